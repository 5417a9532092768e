// The reference interpreter: runs the checker's tile IR on host arrays, one block after another.
#ifndef COMPILER_INTERP_INTERP_H
#define COMPILER_INTERP_INTERP_H

#include "compiler/ir/ir.h"
#include "runtime/entry.h"

// An array uses the first three members, and a scalar the last. A list has a shape and items, which
// have its axes, with a stride of 0 for the first.
typedef struct interp_argument {
    void *data;                     // needs no alignment
    int64_t shape[TILE_MAX_RANK];   // as the signature gives it
    int64_t strides[TILE_MAX_RANK]; // in elements, of any sign
    const struct interp_argument *items;
    scalar_bits scalar;
} interp_argument;

typedef enum {
    // These two end the run.
    INTERP_DEVICE_CODE, // the kernel has code that only a GPU runs; nothing was run or written
    INTERP_DEADLOCK,    // a loop can never end, as when a block waits for a later one
    // The run goes on after these. All but the first are looked for only under `check`.
    INTERP_ASSERT_FAILED,
    INTERP_RACE,
    INTERP_READ_UNWRITTEN, // an element of a result was read before anything wrote it
    INTERP_LEFT_UNWRITTEN, // at the kernel's span
    INTERP_STRAY,          // wholly outside its array: a load whose padding reached a store, or an
                           // access whose tile numbers are positions
    INTERP_LOST_DATA,      // a store dropped elements that came from a longer array
    INTERP_OUTSIDE_PARENT, // an element of a strided view is none of its parent's
} interp_report_kind;

// Each instruction gives at most one report of a kind. It lasts only as long as the callback.
typedef struct {
    interp_report_kind kind;
    source_span span;
    const char *message; // names the array, element and blocks, but not the line
    int64_t block[3];
    const assert_record *failure; // for INTERP_ASSERT_FAILED
    source_span note_span;        // the other access
    const char *note, *help;      // or NULL
} interp_report;

// The caller has checked the arguments against the signature.
typedef struct {
    const interp_argument *arguments; // one for each parameter
    const int64_t *extents;           // one for each run-time extent
    int64_t grid[3];                  // 1 for an axis that is not used
    bool check;                       // costs about 16 bytes for each element of a written array
    bool has_all_memory;              // some argument is, so accesses are not followed
    // Any may be NULL. `line` is terminated, and ends with a newline.
    void (*print)(void *user, const char *line);
    void (*report)(void *user, const interp_report *report);
    // For each WATCH, with the elements of its operand if it has one.
    void (*watch)(void *user, const ir_inst *inst, const int64_t *block, const scalar_bits *tile);
    bool (*should_stop)(void *user);
    void *user;
} interp_launch;

typedef enum {
    INTERP_FINISHED, // perhaps with reports
    INTERP_STOPPED,  // by `should_stop`, or after a report that says why
    INTERP_OUT_OF_MEMORY
} interp_status;

// Fills the results that have a constant, even if the grid is empty, and then runs the grid, axis
// 0 fastest. Changes neither the kernel nor its compilation, so threads may share them.
interp_status interp_run(const ir_kernel *kernel, const interp_launch *launch);
// The first of those alone.
void interp_fill_results(const kernel_signature *signature, const interp_argument *arguments);

#endif
