#include "compiler/cli/commands.h"
#include "compiler/cli/output.h"

#include <signal.h>
#include <stdlib.h>

#define EXIT_USAGE 2

static tile_status perform(invocation *call)
{
    switch (call->options.command) {
    case COMMAND_HELP:
        fputs(usage_text, stdout);
        return TILE_OK;
    case COMMAND_VERSION:
        printf("tilec %s\n", tile_version());
        return TILE_OK;
    case COMMAND_QUERY:
        return command_query();
    case COMMAND_CHECK:
        return command_check(call);
    case COMMAND_RUN:
        return command_run(call);
    case COMMAND_BENCH:
        return command_bench(call);
    case COMMAND_TUNE:
        return command_tune(call);
    case COMMAND_EXPLAIN:
        return command_explain(call);
    default:
        return command_compile(call);
    }
}

int main(int count, char **words)
{
    // So that a file past the size limit is an error like any other, and is cleared away.
    signal(SIGXFSZ, SIG_IGN);

    invocation call = {0};
    tile_status status = options_parse(&call.memory, count, words, &call.options);
    status = output_finish(status ? status : perform(&call));
    if (status && !call.has_shown_error) {
        fprintf(stderr, "tilec: %s %s\n",
                call.options.colour ? "\033[1;31merror:\033[0m" : "error:", tile_last_error());
    }
    if (status == TILE_ERROR_USAGE) {
        fputs(count > 1 ? "`tilec --help` shows how it is used.\n" : usage_text, stderr);
    }
    tile_module_free(call.module);
    pool_free(&call.memory);
    if (status == TILE_ERROR_USAGE) {
        return EXIT_USAGE;
    }
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
