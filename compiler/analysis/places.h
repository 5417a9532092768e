// How an integer depends on the number of the block that computes it.
//
// Each is described as `factor * term + base + rest`. The term comes from `bid`, the base is the
// same in every block, and the rest lies between two constants. With `i = bid(0)`,
//
//     start + i * 64 + arange(64)      is      64 * BID + start + [0, 63]
//
// so no two blocks compute the same value. Terms and bases are known only by keys, which are equal
// for equal expressions.
#ifndef COMPILER_ANALYSIS_PLACES_H
#define COMPILER_ANALYSIS_PLACES_H

#include "compiler/analysis/ranges.h"

typedef enum {
    TERM_NONE,
    TERM_COUNT,    // the number of blocks along `axes`
    TERM_BID,      // the block's number along `axes`, below that count
    TERM_SPREAD,   // that, times the count along `gaps`, into which another number may be added
    TERM_ROUNDS,   // some multiple of the count along `axes`, to which a BID may be added
    TERM_TURN,     // a number that only this block has, as in a loop that steps by the count
    TERM_QUOTIENT, // of a BID or a TURN. These two tell the block only together.
    TERM_REMAINDER,
} term_kind;

typedef struct {
    bool is_known;
    term_kind kind;
    unsigned axes, gaps; // sets of the grid's axes
    uint64_t term, base; // keys; the base's is 0 if there is none
    int turn;            // tells apart ROUNDS, and TURNs that have one key
    int64_t factor, low, high;
} place_form;

// A table indexed by value id.
const place_form *find_place_forms(const ir_kernel *kernel, const value_range *ranges);
// The places along one of the array's axes that an access may touch.
place_form access_place_form(const place_form *forms, const ir_inst *access, int axis);
// Gives a slice's bounds as they were written, within which lies all that it holds.
bool access_is_sliced(const ir_inst *access, int axis, ir_value **first, ir_value **end);

uint64_t mix_keys(uint64_t a, uint64_t b);

#endif
