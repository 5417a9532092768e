// What the files that read PTX share: lexer.c, parse_*.c and link.c.
#ifndef SIM_PARSER_H
#define SIM_PARSER_H

#include <setjmp.h>

#include "tests/sim/ptx.h"

#pragma GCC visibility push(hidden)

typedef enum {
    SYMBOL_REGISTER, // value: the first register; size: how many, if declared as %r<n>
    SYMBOL_SHARED,   // value: the index of a shared variable
    SYMBOL_ADDRESS,  // value: an address in global, local or parameter space
    SYMBOL_TARGETS,  // value and size: a range of `branch_targets`
} symbol_kind;

typedef struct {
    span name;
    symbol_kind kind;
    uint64_t value;
    uint32_t size;
    bool is_predicate;
} symbol;

typedef struct {
    span label;
    int scope, instruction;
} label_use;

typedef struct {
    uint64_t bits;
    ptx_type type; // S64, F32 or F64
} literal;

typedef struct {
    ptx_module *module;
    void *owner;
    int device;
    char *message;
    jmp_buf failure;

    span token; // empty at the end of the text
    int line;

    LIST(symbol) symbols; // innermost last
    LIST(int) scope_parents;
    int scope;
    name_table labels, spellings, constants;
    LIST(form *) forms;
    LIST(label_use) label_uses;
    LIST(span) branch_targets;
    LIST(uint8_t) initialiser;

    ptx_function *function;
    uint32_t local_top;
    bool named_predicate; // whether the last register that was named is one
} parser;

_Noreturn void parse_error(parser *p, const char *format, ...) PRINTF_LIKE(2);

// Each of these consumes what it reads.
span next_token(parser *p);
bool accept_token(parser *p, const char *text);
void expect_token(parser *p, const char *text);
span expect_name(parser *p);
literal expect_literal(parser *p);
uint32_t expect_count(parser *p);
bool skip_annotation(parser *p);
bool at_literal(const parser *p);

uint64_t literal_bits(literal value, ptx_type type);
const symbol *find_symbol(const parser *p, span name);
int find_function(const parser *p, span name);

// Reads a declaration, if one stands here.
bool parse_variables(parser *p);
parameter parse_parameter(parser *p, ptx_function *function);
void parse_body(parser *p);

// Reads an operand whose literals have this type.
operand parse_operand(parser *p, ptx_type type);
operand operand_of_slot(parser *p, int slot);
int constant_slot(parser *p, uint64_t bits);
int parse_register(parser *p);

// Resolves calls, gives registers their slots, and lays out each kernel's shared memory.
void link_module(parser *p);

#pragma GCC visibility pop

#endif
