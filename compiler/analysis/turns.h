// How an integer moves from one turn of each loop around it to the next.
//
// Each is described as an unknown part plus a known range. In `for j in range(n)`,
//
//     start + j * 64 + arange(64)      is      (start + j * 64) + [0, 63]
//
// whose unknown part moves by 64 a turn, so no two turns compute the same value. Loops are numbered
// by their depth, and a set of them has a bit for each.
#ifndef COMPILER_ANALYSIS_TURNS_H
#define COMPILER_ANALYSIS_TURNS_H

#include "compiler/analysis/ranges.h"

// Any deeper loop shares one more bit, and nothing is known of it.
#define KNOWN_DEPTHS 6

// A number that tells turns apart though it has no step: a ticket, or half of a division.
typedef struct {
    enum {
        TELLS_NOTHING = 0,
        TELLS_QUOTIENT = 1,
        TELLS_REMAINDER = 2,
        TELLS_ALL = 3
    } part;
    uint64_t key;   // of the division
    unsigned loops; // whose turns all its parts together tell apart
    int64_t factor;
} telling;

typedef struct {
    uint64_t key;     // of the unknown part; equal for equal expressions, and 0 if there is none
    int64_t multiple; // which divides that
    int64_t low, high;
    bool is_uneven;              // that part differs among a tile's elements
    unsigned wild;               // the loops with which it changes in no known way
    int64_t steps[KNOWN_DEPTHS]; // for the others
    int64_t trips[KNOWN_DEPTHS]; // the most turns of each loop that it steps in, or 0 if not known
    unsigned inexact;            // those where it moves by some multiple of the step
    const ir_region *stepping;   // if not NULL, only a turn that runs this takes the steps
    telling tells;
} turn_form;

// A table indexed by value id, with NULL for what is no integer.
const turn_form *const *find_turn_forms(const ir_kernel *kernel, const value_range *ranges);
// The places along one of the array's axes that an access may touch.
turn_form access_turn_form(const turn_form *const *forms, const ir_inst *access, int axis);

// A region in which `next` is always `*step`, a sum or a difference of the counter, while elsewhere
// it is the counter; or NULL. `around` is the loop's body.
const ir_region *find_stepping(const ir_value *next, const ir_value *counter,
                               const ir_region *around, const ir_value **step);

unsigned loops_down_to(int depth);
// The loops with which it changes at all.
unsigned turn_changes(const turn_form *form);
// The loops in which `width` places from it are new in each turn, while the outer ones stand still.
unsigned turn_tells(const turn_form *form, int64_t width);

#endif
