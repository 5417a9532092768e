// The state of one run of the interpreter, which its files share.
#ifndef COMPILER_INTERP_MACHINE_H
#define COMPILER_INTERP_MACHINE_H

#include "compiler/interp/interp.h"

// An instruction, with what the run keeps for it.
typedef struct interp_step {
    const ir_inst *inst;
    struct interp_step *next, *regions[2];
    void *scratch;                    // of `interp_scratch_count` 8-byte items
    unsigned reported;                // a bit for each kind of report
    struct interp_coverage *coverage; // of a load, once it is looked up
    struct interp_numbers *numbers;   // likewise, of an access by tile numbers
} interp_step;

typedef struct {
    arena memory;
    const ir_kernel *kernel;
    const interp_launch *launch;
    interp_step *steps; // in the order of IR_WALK
    int step_count;
    scalar_bits **tiles; // by value id: the elements, row-major
    int64_t block[3];
    uint32_t block_number;
    uint64_t changes; // how often a write has altered memory
    // These are NULL unless the launch asks for checks.
    struct interp_shadow *shadow;
    struct interp_origin *origins; // by value id
    struct interp_stray *strays;
    struct interp_doubt *doubts, *last_doubt;
    struct interp_coverage *coverage;
    struct interp_numbers *numbers;
    interp_report *reports;
    int report_count;
    text_buffer line;
    bool stopped;
} interp_machine;

static inline scalar_bits *interp_tile(const interp_machine *machine, const ir_value *value)
{
    return machine->tiles[value->id];
}

static inline bool interp_writes(const ir_inst *inst)
{
    return inst->op == IR_STORE || (inst->op == IR_ATOMIC && inst->access->atomic != ATOMIC_LOAD);
}

// Moves to the next element in row-major order. False after the last.
static inline bool interp_advance(int64_t *index, const int64_t *shape, int rank)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < shape[axis]) {
            return true;
        }
        index[axis] = 0;
    }
    return false;
}

// plan.c: makes the steps, and gives each value its storage.
void interp_plan(interp_machine *machine);

// run.c: runs a region from its first step, and gives its YIELD. NULL if there is none, or if
// the run has stopped, after which no value may be used.
const ir_inst *interp_run_region(interp_machine *machine, interp_step *first);

// tiles.c
int64_t interp_scratch_count(const ir_inst *inst);
void interp_run_tile_op(interp_machine *machine, const interp_step *step);

// libdevice.c: an `extern fn` that the host has too.
bool interp_can_call(const ir_inst *call);
void interp_call(const interp_machine *machine, const ir_inst *call);

// top.c
void interp_run_top(interp_machine *machine, const ir_inst *inst);

// access.c
void interp_access(interp_machine *machine, interp_step *step);
bool interp_is_empty(const interp_argument *array, int rank);
// The parameter, or its item if it is a list that has one of that number.
const interp_argument *interp_array(const interp_machine *machine, int param, int64_t item);
// The one that an access is about to touch, or just has.
const interp_argument *interp_array_of(const interp_machine *machine, const ir_inst *inst);
char *interp_address(const interp_machine *machine, int param, const int64_t *index);

// edges.c: after an access, which has `touched` some element of its array or none.
void interp_check_edges(interp_machine *machine, interp_step *step, bool touched);
// For an element within a strided view and its mask, at a position that the parent lacks.
void interp_leave_parent(interp_machine *machine, interp_step *step);
// For any other element within its mask and outside its array, under `@inside`.
void interp_leave_array(interp_machine *machine, interp_step *step);
// After the last block.
void interp_finish_edges(interp_machine *machine);

// numbers.c: after an access, and after the last block.
void interp_note_numbers(interp_machine *machine, interp_step *step);
void interp_finish_numbers(interp_machine *machine);

// shadow.c
void interp_shadow_start(interp_machine *machine);
void interp_shadow_touch(interp_machine *machine, interp_step *step, const char *address,
                         const int64_t *index);
// After the last element of an access that has touched some.
void interp_shadow_end_access(interp_machine *machine, const ir_inst *inst);
void interp_shadow_end_block(interp_machine *machine);
void interp_shadow_finish(interp_machine *machine);

// print.c
void interp_print(interp_machine *machine, const ir_inst *inst);

// report.c
// True once for each step and kind, so that a message is not built again.
bool interp_first_report(interp_step *step, interp_report_kind kind);
// Fills in the block. Drops a report that repeats an earlier one's kind and span.
void interp_send_report(interp_machine *machine, interp_report report);
void interp_locate_block(const interp_machine *machine, uint32_t block_number, int64_t block[3]);
const char *interp_block_text(interp_machine *machine, uint32_t block_number);
const char *interp_element_text(interp_machine *machine, int param, const int64_t *index);
void interp_assert(interp_machine *machine, interp_step *step);

#endif
