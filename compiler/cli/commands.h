// What tilec can do. A failure leaves its cause in tile_last_error().
#ifndef COMPILER_CLI_COMMANDS_H
#define COMPILER_CLI_COMMANDS_H

#include "compiler/cli/options.h"

#include <stdio.h>

typedef struct {
    cli_options options;
    pool memory;
    tile_module *module; // once it is opened
    bool is_ptx;
    bool has_shown_error; // as a diagnostic
    struct claim *claims;
} invocation;

// A handler whose `user` is the invocation.
void show_diagnostic(const tile_diagnostic *diagnostic, void *user);
// Compiles or loads the file that the command line names.
tile_status source_open(invocation *call);
// Prints a stage of the module.
tile_status source_show(const invocation *call, tile_emit_options options, FILE *stream);

tile_status command_compile(invocation *call);
tile_status command_check(invocation *call);
tile_status command_run(invocation *call);
tile_status command_bench(invocation *call);
tile_status command_tune(invocation *call);
tile_status command_explain(invocation *call);
tile_status command_query(void);

#endif
