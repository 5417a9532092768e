// Writing files so that a failure leaves no part of one, and spoils none that was there.
#ifndef COMPILER_CLI_OUTPUT_H
#define COMPILER_CLI_OUTPUT_H

#include "compiler/cli/options.h"

// The content is `head` and then `body`. A path of "-" is standard output.
typedef struct {
    const char *path;
    const void *head, *body;
    size_t head_size, body_size;
} output_file;

// Writes them all under other names, and then renames them all.
tile_status output_write(const output_file *files, int count);
// Refuses a path that is one of the files that the command line reads.
tile_status output_check_path(const cli_options *options, const char *path);

#endif
