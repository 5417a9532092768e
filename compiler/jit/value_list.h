// The values of `--try` and `--instances`. Commas separate them, except within parentheses.
#ifndef COMPILER_JIT_VALUE_LIST_H
#define COMPILER_JIT_VALUE_LIST_H

#include <string.h>

static inline size_t value_length(const char *list)
{
    size_t length = 0;
    for (int depth = 0; list[length] && (depth > 0 || list[length] != ','); length++) {
        depth += (list[length] == '(') - (list[length] == ')');
    }
    return length;
}

static inline int count_values(const char *list)
{
    int count = 1;
    for (list += value_length(list); *list; list += 1 + value_length(list + 1)) {
        count++;
    }
    return count;
}

static inline const char *value_start(const char *list, int index)
{
    for (; index > 0; index--) {
        list += value_length(list) + 1;
    }
    return list + strspn(list, " ");
}

#endif
