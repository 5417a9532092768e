// A stored entry of the cache's first format.
#include "compiler/jit/cache.h"
#include "tests/runtime/cuda_host.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZERO_KEY "0000000000000000000000000000000000000000000000000000000000000000"

static const char stored[] =
    "tile-cache 1 f86cda7b0272e4f5a5b2c82e8c90a943feeebe2f8f824672962f3d9e6417c87d\n"
    "sample";

int main(void)
{
    char root[] = "/tmp/tile-cache-XXXXXX";
    char folder[64];
    char path[160];
    EXPECT(mkdtemp(root) && setenv("TILE_CACHE_DIR", root, 1) == 0 && unsetenv("TILE_CACHE") == 0);
    snprintf(folder, sizeof folder, "%s/user-%u", root, (unsigned)geteuid());
    snprintf(path, sizeof path, "%s/" ZERO_KEY, folder);
    EXPECT(mkdir(folder, S_IRWXU) == 0);
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(stored, file) >= 0 && fclose(file) == 0);

    size_t size = 0;
    char *data = cache_get(&(digest){0}, &size);
    EXPECT(data && size == 6 && strcmp(data, "sample") == 0);
    free(data);
    return unlink(path) || rmdir(folder) || rmdir(root);
}
