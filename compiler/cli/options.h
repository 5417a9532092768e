// The command line.
#ifndef COMPILER_CLI_OPTIONS_H
#define COMPILER_CLI_OPTIONS_H

#include "runtime/pool.h"

#include <tile/compiler.h>

typedef enum {
    COMMAND_COMPILE,
    COMMAND_CHECK,
    COMMAND_RUN,
    COMMAND_BENCH,
    COMMAND_TUNE,
    COMMAND_EXPLAIN,
    COMMAND_QUERY,
    COMMAND_HELP,
    COMMAND_VERSION
} cli_command;

typedef enum {
    ON_AUTO,
    ON_CUDA,
    ON_CPU
} cli_device;

// NAME=VALUE
typedef struct {
    tile_define *items;
    int count;
} assignment_list;

typedef struct {
    const char **items;
    int count;
} path_list;

typedef struct {
    cli_command command;
    const char *source, *output, *arch, *kernel, *prefix, *after, *entries, *winners, *then;
    assignment_list defines, instances, values, outs, tries;
    path_list include_dirs, link_files;
    bool has_stage;
    tile_stage stage;
    bool line_info, stats, verify, no_cache, force, tune, colour, has_e4m3fn;
    cli_device device;
    int grid_rank;
    int64_t grid[3];
    uint64_t seed;
} cli_options;

// A wrong command line gives TILE_ERROR_USAGE.
tile_status options_parse(pool *memory, int count, char **words, cli_options *options);

extern const char usage_text[];

#endif
