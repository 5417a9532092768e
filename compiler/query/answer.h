// The parts of the answer to a query.
#ifndef COMPILER_QUERY_ANSWER_H
#define COMPILER_QUERY_ANSWER_H

#include "compiler/check/check.h"
#include "lang/ast.h"

#include <stdio.h>

// records.c. A record is begun, given its fields, and ended.
void record_begin(FILE *out, const char *kind, source_span span);
void record_text(FILE *out, const char *key, const char *text);
void record_span(FILE *out, const char *key, source_span span);
void record_flag(FILE *out, const char *key, bool flag);
void record_texts(FILE *out, const char *key, const char *const *texts, int count);
void record_end(FILE *out);
void answer_file(FILE *out, const ast_module *module);
void answer_message(FILE *out, const diagnostic *message);

// names.c. These need no checking, so they cover code that is never reached.
void answer_names(FILE *out, arena *memory, const ast_program *program, const ast_module *module);
void answer_predefined(FILE *out);

// values.c
typedef struct value_table value_table;

// Starts to note what the checker finds in the files that have been read.
value_table *values_watch(compilation *context);
// An outline declares variables that stand for nothing, so those count only after this.
void values_watch_variables(value_table *table);
void answer_values(FILE *out, const value_table *table);

#endif
