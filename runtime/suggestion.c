#include "runtime/suggestion.h"

#include "runtime/error.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define MAX_COMPARED_LENGTH 48

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

// In half edits: a change of case costs one, and an insertion, deletion, change or swap two.
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int cost[MAX_COMPARED_LENGTH + 1][MAX_COMPARED_LENGTH + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = 2 * (i + j);
                continue;
            }
            int change = (a[i - 1] != b[j - 1]) + (tolower(a[i - 1]) != tolower(b[j - 1]));
            int best =
                smaller(cost[i - 1][j - 1] + change, smaller(cost[i - 1][j], cost[i][j - 1]) + 2);
            bool is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            cost[i][j] = is_swap ? smaller(best, cost[i - 2][j - 2] + 2) : best;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(suggestion *nearest, const char *candidate)
{
    int wanted_length = (int)strnlen(nearest->wanted, MAX_COMPARED_LENGTH);
    int length = (int)strnlen(candidate, MAX_COMPARED_LENGTH);
    int allowed = wanted_length < 3 ? wanted_length : 2 * smaller(wanted_length / 3, 3);
    if (2 * (length - wanted_length) > allowed || 2 * (wanted_length - length) > allowed) {
        return;
    }
    int distance = edit_distance(nearest->wanted, wanted_length, candidate, length);
    // Of two that are as near, the longer wins: a letter is more often left out than mistaken.
    bool is_better = !nearest->best || distance < nearest->distance ||
                     (distance == nearest->distance && length > wanted_length &&
                      (size_t)length > strlen(nearest->best));
    if (distance && distance <= allowed && is_better) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

tile_status suggestion_add_to_error(const tile_signature *signature, const char *wanted)
{
    suggestion nearest = {.wanted = wanted};
    for (int i = 0; i < signature->constant_count; i++) {
        suggestion_consider(&nearest, signature->constants[i].name);
    }
    for (int i = 0; i < signature->param_count; i++) {
        suggestion_consider(&nearest, signature->params[i]->name);
    }
    for (int i = 0; i < signature->extent_count; i++) {
        suggestion_consider(&nearest, signature->extents[i]);
    }
    suggestion_consider(&nearest, "warps");
    suggestion_consider(&nearest, "stages");
    if (nearest.best) {
        tile_internal_set_error("%s; did you mean `%s`?", tile_last_error(), nearest.best);
    }
    return TILE_ERROR_NOT_FOUND;
}
