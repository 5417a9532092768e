// `tilec --query`, which the language server runs.
#include "compiler/query/query.h"

#include "compiler/cli/commands.h"
#include "runtime/file.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_REQUEST_BYTES ((size_t)256 << 20)

tile_status command_query(void)
{
    char *request = NULL;
    size_t size = 0;
    int error = file_read_descriptor(STDIN_FILENO, MAX_REQUEST_BYTES, &request, &size);
    tile_status status = error ? file_error("read", "standard input", error)
                               : tile_internal_query(request, size, stdout);
    free(request);
    return status;
}
