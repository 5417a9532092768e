// The table of names, which variables.c and scope.c share.
#ifndef COMPILER_CHECK_NAMES_H
#define COMPILER_CHECK_NAMES_H

#include "compiler/check/checker.h"

typedef struct global {
    const ast_item *item;
    struct global *next; // another file's item of this name
    value content;       // absent until it is known
    bool is_being_evaluated;
} global;

// What one check knows of a name.
typedef struct name_entry {
    const symbol *name;
    struct name_entry *next;
    int innermost; // a variable, or -1
    global *globals;
    bool is_predefined_known;
    value predefined;
    // The latest search through imports.
    const ast_module *searched_from;
    global *found, *rival;
} name_entry;

// It holds only the names that were met, so a check costs nothing for the rest of the program.
typedef struct name_table {
    name_entry **buckets;
    int bucket_count, count;
    int *visits; // by module: the latest search to reach it
    int search_count;
} name_table;

// Each ends in NULL.
extern const builtin *const builtin_tables[];
extern const char *const predefined_constants[];

name_entry *entry_of(checker *check, const symbol *name);
bool is_in_program(const checker *check, const symbol *name);

#endif
