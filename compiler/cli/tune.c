// `tilec tune` and `tilec explain`.
#include "compiler/cli/workload.h"
#include "compiler/jit/value_list.h"
#include "compiler/tune/winner.h"
#include "runtime/describe.h"
#include "runtime/error.h"

#include <string.h>
#include <tile/tune.h>
#include <unistd.h>

#define MAX_CANDIDATES 4096
#define CLEAR_LINE "\r\033[K"

// The product of the lists of --try.
static tile_status read_candidates(invocation *call, tile_tune_options *options)
{
    const assignment_list *lists = &call->options.tries;
    int64_t count = lists->count ? 1 : 0;
    for (int i = 0; i < lists->count; i++) {
        count *= count_values(lists->items[i].value);
        if (count > MAX_CANDIDATES) {
            return FAIL(TILE_ERROR_USAGE, "--try gives more than %d candidates", MAX_CANDIDATES);
        }
    }
    tile_candidate *candidates = POOL_NEW(&call->memory, tile_candidate, count);
    for (int number = 0; candidates && number < count; number++) {
        tile_define *defines = POOL_NEW(&call->memory, tile_define, lists->count);
        for (int i = lists->count - 1, rest = number; defines && i >= 0; i--) {
            const tile_define *list = &lists->items[i];
            int size = count_values(list->value);
            const char *value = value_start(list->value, rest % size);
            defines[i] =
                (tile_define){list->name, pool_string(&call->memory, value, value_length(value))};
            rest /= size;
        }
        candidates[number] = (tile_candidate){defines, lists->count};
    }
    options->candidates = candidates;
    options->candidate_count = (int)count;
    return call->memory.failed ? FAIL_MEMORY() : TILE_OK;
}

static void show_progress(const char *phase, int done, int total, void *user)
{
    const workload *load = user;
    fprintf(stderr, CLEAR_LINE "tuning %s: %s %d/%d", load->signature->name, phase, done, total);
}

static void report(const workload *load, const tile_tuning *tuning)
{
    fprintf(load->report, "%s\n  on %s\n", load->signature->text, load->gpu->name);
    for (int i = 0; i < tuning->trial_count; i++) {
        const tile_trial *trial = tuning->trials[i];
        if (trial->problem) {
            fprintf(load->report, "     dropped  %s: %.*s\n", trial->label,
                    (int)strcspn(trial->problem, "\n"), trial->problem);
        } else {
            fprintf(load->report, "%9.1f us  %s\n", trial->microseconds, trial->label);
        }
    }
    if (!tuning->trial_count) {
        fputs("  a winner among these candidates is stored; --force measures again\n",
              load->report);
    }
    if (!tile_internal_stores_winners(load->kernel) && !load->call->options.winners) {
        fputs("  the winner is not stored, because of --no-cache or TILE_CACHE=0\n", load->report);
    }
    fprintf(load->report, "best: %s\n", tuning->best->label);
}

// --stats, --verify and --out are of the winner.
static tile_status run_winner(const tile_tuning *tuning, tile_kernel *winner,
                              const tile_launch_options *launch, void *user)
{
    workload *load = user;
    fputs(isatty(STDERR_FILENO) ? CLEAR_LINE : "", stderr);
    report(load, tuning);
    if (load->call->options.then) {
        return TILE_OK;
    }
    load->kernel = winner;
    load->launch = *launch;
    tile_arg *results = NULL;
    TRY(workload_show_statistics(load));
    TRY(workload_run(load, &results));
    return workload_deliver(load, results, false);
}

static tile_status find_then(const invocation *call, tile_kernel **then)
{
    const char *name = call->options.then;
    return name ? tile_module_find_kernel(call->module, name, then) : TILE_OK;
}

// A chain's first kernel is given no results, and so is told the extents that they might have told.
static tile_status tune_chain(const workload *load, const tile_tune_options *options)
{
    tile_arg *args = POOL_NEW(&load->call->memory, tile_arg, load->count + load->given_count);
    if (!args) {
        return FAIL_MEMORY();
    }
    int count = 0;
    for (; count < load->count; count++) {
        bool is_result = load->signature->params[count]->kind == TILE_PARAM_RESULT;
        args[count] = is_result ? tile_none() : load->device[count];
    }
    for (int i = 0; i < load->given_count; i++) {
        if (described_find_param(load->signature, load->given[i].name) < 0) {
            args[count++] = load->given[i];
        }
    }
    return tile_internal_tune(load->kernel, args, count, options, run_winner, NULL);
}

static tile_status tune_and_run(workload *load)
{
    bool shows_progress = isatty(STDERR_FILENO);
    tile_tune_options options = {
        .size = sizeof options,
        .flags = load->call->options.force ? TILE_TUNE_FORCE : 0,
        .launch = &load->launch,
        .on_progress = shows_progress ? show_progress : NULL,
        .user = load,
    };
    TRY(read_candidates(load->call, &options));
    TRY(workload_upload(load));
    TRY(find_then(load->call, &options.then));
    tile_status status = options.then ? tune_chain(load, &options)
                                      : tile_internal_tune(load->kernel, load->device, load->count,
                                                           &options, run_winner, NULL);
    fputs(shows_progress ? CLEAR_LINE : "", stderr);
    const char *path = load->call->options.winners;
    return status || !path ? status : tile_winners_save(load->call->module, path);
}

tile_status command_tune(invocation *call)
{
    if (call->options.device == ON_CPU) {
        return FAIL(TILE_ERROR_USAGE, "tuning times the GPU, so it cannot go with --device cpu");
    }
    call->options.device = ON_CUDA;
    return workload_perform(call, tune_and_run);
}

static tile_status explain(workload *load)
{
    tile_kernel *then = NULL;
    tile_explanation *explanation = NULL;
    TRY(find_then(load->call, &then));
    TRY(tile_internal_explain(load->kernel, then, load->given, load->given_count, &load->launch,
                              !load->gpu, &explanation));
    fputs(explanation->text, load->report);
    tile_explanation_free(explanation);
    return TILE_OK;
}

tile_status command_explain(invocation *call)
{
    return workload_perform(call, explain);
}
