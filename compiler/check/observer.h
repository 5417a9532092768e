// How an editor learns what the checker finds. It sets `observer` in the compilation.
#ifndef COMPILER_CHECK_OBSERVER_H
#define COMPILER_CHECK_OBSERVER_H

#include "compiler/check/checker.h"

typedef struct observer {
    // For each expression that is evaluated, with no `name`, and for each variable that is
    // declared.
    void (*see)(struct observer *self, const checker *check, const symbol *name, value seen);
} observer;

static inline void observe(const checker *check, const symbol *name, source_span span, value seen)
{
    observer *watching = check->context->observer;
    if (watching) {
        seen.span = span;
        watching->see(watching, check, name, seen);
    }
}

#endif
