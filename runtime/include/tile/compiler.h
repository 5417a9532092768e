/* libtilec: compile Tile source, and interpret it. Link with -ltilec -ltilert.
 *
 * A module from source is used just like one from PTX, through <tile/runtime.h>, whose rules on
 * errors, threads and structs hold here too. Its kernels are generic: a launch takes the
 * compile-time parameters that its arguments decide, measures their strides and alignment, and
 * compiles the code for that case the first time that it meets it. So errors in a kernel's body may
 * come from any call that needs the kernel, as TILE_ERROR_COMPILE. */
#ifndef TILE_COMPILER_H
#define TILE_COMPILER_H

#include <tile/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Diagnostics ---- */

typedef enum tile_severity {
    TILE_SEVERITY_ERROR = 0,
    TILE_SEVERITY_WARNING = 1,
    TILE_SEVERITY_NOTE = 2 /* from `static_print` */
} tile_severity;

typedef struct tile_diagnostic {
    tile_severity severity;
    const char *file; /* "" if it has no place */
    int line, column; /* from 1; 0 if it has no place. After `#line` the column is 0. */
    const char *message;
    const char *text; /* all of it, as tilec prints it: place, source line, caret, notes, hints */
} tile_diagnostic;

/* Called on the thread whose call found the problem, before that call returns. The diagnostic lasts
 * until the handler returns. A handler must not use the module. */
typedef void tile_diagnostic_handler(const tile_diagnostic *diagnostic, void *user);

/* ---- Compiling ---- */

#define TILE_COMPILE_LINE_INFO 1u     /* -g: profilers show .tile lines */
#define TILE_COMPILE_NO_DISK_CACHE 2u /* as TILE_CACHE=0 does for the whole process */
#define TILE_COMPILE_COLOR 4u         /* terminal colours in the text of diagnostics */
#define TILE_COMPILE_TUNE 8u          /* tune on first use: see <tile/tune.h> */

/* Everything is copied, but `user`, which must last as long as the module. */
typedef struct tile_compile_options {
    size_t size;
    unsigned flags;
    /* "sm_80" or later. By default, launches use the best for their device, and tile_emit the best
     * for the current device, or sm_80 if there is none. */
    const char *arch;
    /* For every kernel that has such a parameter, as by tile_kernel_specialize. */
    const tile_define *defines;
    int define_count;
    /* Where `import` looks after the importing file's folder. */
    const char *const *include_dirs;
    int include_dir_count;
    /* Files that define `extern fn`s: LLVM bitcode or IR, PTX, or CUDA C++ (.cu). */
    const char *const *link_files;
    int link_file_count;
    /* For tile_compile: the file name in messages, which imports are relative to. */
    const char *source_name;
    /* Receives each error and warning. Errors are also in tile_last_error(). */
    tile_diagnostic_handler *on_diagnostic;
    void *user;
} tile_compile_options;

/* Read and parse the source, its imports and the linked files, which may change afterwards with no
 * effect. These touch no GPU. */
TILE_API tile_status tile_compile_file(const char *path, const tile_compile_options *options,
                                       tile_module **module);
TILE_API tile_status tile_compile(const char *source, const tile_compile_options *options,
                                  tile_module **module);
/* The same for source that is not terminated. */
TILE_API tile_status tile_compile_bytes(const char *source, size_t size,
                                        const tile_compile_options *options, tile_module **module);

/* Checks every kernel now, with the module's defines and the defaults. If the module has
 * `link_files`, this compiles the kernels too, to check their calls. */
TILE_API tile_status tile_check(tile_module *module);

/* ---- Text of each stage ---- */

typedef enum tile_stage {
    TILE_STAGE_PTX = 0, /* with its manifest: tile_module_load reads it */
    TILE_STAGE_AST = 1,
    TILE_STAGE_IR = 2,
    TILE_STAGE_GPU_IR = 3,
    TILE_STAGE_LLVM = 4,
    TILE_STAGE_HEADER = 5, /* C, with the PTX embedded and a typed function for each kernel */
    TILE_STAGE_STATS = 6   /* resources, and the path of each load, store and dot */
} tile_stage;

typedef struct tile_emit_options {
    size_t size;
    tile_stage stage;
    /* One of the module's kernels, specialised or not. NULL for all of them. */
    tile_kernel *kernel;
    /* If not NULL, gives the one entry of `kernel` that a launch with these arguments would run.
     * Only the addresses of the arrays matter, so they may be on the host. Otherwise `entries`
     * says which each kernel has. */
    const tile_arg *args;
    int arg_count;
    /* TILE_STAGE_HEADER: what the header's names start with. By default, the source's name. */
    const char *prefix;
    /* With `args`, or NULL. Unless it has a grid, a stored winner of tuning for the current device
     * takes the kernel's place, as in a launch. */
    const tile_launch_options *launch;
    /* TILE_STAGE_IR or TILE_STAGE_GPU_IR, or NULL: the IR as it stands after the compiler's pass of
     * this name, such as "optimiser". The error for a wrong name lists them. Neither the names nor
     * the form of IR are stable. */
    const char *after;
    /* Without `args`, or NULL: the kinds of launch that get an entry beside the general one, as for
     * `tilec --entries`. PTX and headers have "default", and the other stages show "usual". */
    const char *entries;
    /* Without `args`: compile-time parameters, each with commas between its values, as for `tilec
     * --instances`. A kernel gets an instance for each combination of those that it has. */
    const tile_define *instances;
    int instance_count;
} tile_emit_options;

/* Needs no GPU. Release `*text` with tile_text_free, which accepts NULL. */
TILE_API tile_status tile_emit(tile_module *module, const tile_emit_options *options, char **text);
TILE_API void tile_text_free(char *text);

/* ---- Notes, for a program that generates Tile source ---- */

/* Keeps text in the disk cache under a name of any length, for this build of the compiler. It may
 * be evicted at any time, and a cache that is off or cannot be written is no error. */
TILE_API tile_status tile_note_store(const char *name, const char *text);
/* `*text` is NULL if there is no such note. Release it with tile_text_free. */
TILE_API tile_status tile_note_load(const char *name, char **text);

/* ---- The reference interpreter ---- */

/* Receives what one `print` makes, with its newline or other `end`. */
typedef void tile_print_handler(const char *text, size_t size, void *user);

/* Do not look for races between blocks, unwritten results, loads wholly outside their arrays and
 * stores that lose data, which takes time and memory. They are reported as warnings. */
#define TILE_INTERPRET_UNCHECKED 1u

/* What a `let`, an assignment, a loop or a call has just given to a name. */
typedef struct tile_named_value {
    const char *name; /* `y`, or `f.y` in the function `f` */
    const char *file;
    int line;
    tile_dtype type;
    /* Its elements, as a row-major array of that type; but of TILE_F32 for bf16, tf32 and the 8-bit
     * floats. */
    tile_arg elements;
} tile_named_value;

/* The value lasts until the handler returns. */
typedef void tile_value_handler(const tile_named_value *value, void *user);

typedef struct tile_interpret_options {
    size_t size;
    unsigned flags;
    int grid_rank; /* 1 to 3 to replace the kernel's grid */
    int64_t grid[3];
    tile_print_handler *on_print;           /* if NULL, the text is dropped */
    tile_diagnostic_handler *on_diagnostic; /* for what the run finds; if NULL, the module's */
    void *user;
    /* Asked at each block and iteration, so it must be quick. Nonzero gives TILE_ERROR_STOPPED. */
    int (*should_stop)(void *user);
    /* If not NULL, receives each tile and scalar that `block` names, which must be in the grid. */
    tile_value_handler *on_value;
    int64_t block[3];
} tile_interpret_options;

/* Runs a kernel from source on arrays in host memory, to the end, with the checks of tile_launch.
 * A failed `assert` gives TILE_ERROR_ASSERT, after all the blocks have run. */
TILE_API tile_status tile_interpret(tile_kernel *kernel, const tile_arg *args, int count,
                                    const tile_interpret_options *options);

#ifdef __cplusplus
}
#endif

#endif
