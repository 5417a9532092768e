// Syntax trees.
#ifndef LANG_AST_H
#define LANG_AST_H

#include "lang/parse.h"

// Of expressions, of blocks, of imports and of calls, each by itself.
#define MAX_NESTING 200

// The range of untyped integers.
__extension__ typedef __int128 exact_int;
__extension__ typedef unsigned __int128 exact_magnitude;

// Each name is stored once, so names compare as pointers.
typedef struct symbol {
    const char *text;
    int id; // from 0, through the base's names and then the table's
    struct symbol *next;
} symbol;

typedef struct symbol_table {
    const struct symbol_table *base; // has the first names, and is only read
    symbol **buckets;
    int bucket_count, count;
} symbol_table;

const symbol *symbol_intern(arena *memory, symbol_table *table, const char *text, size_t length);
// NULL if the table lacks it.
const symbol *symbol_find(const symbol_table *table, const char *text, size_t length);
bool symbol_is(const symbol *name, const char *text);

// clang-format off
#define AST_OPERATORS(X) \
    X(NONE, "") X(ADD, "+") X(SUBTRACT, "-") X(MULTIPLY, "*") X(DIVIDE, "/") X(REMAINDER, "%") \
    X(SHIFT_LEFT, "<<") X(SHIFT_RIGHT, ">>") X(BIT_AND, "&") X(BIT_XOR, "^") X(BIT_OR, "|") \
    X(EQUAL, "==") X(UNEQUAL, "!=") X(LESS, "<") X(AT_MOST, "<=") X(GREATER, ">") \
    X(AT_LEAST, ">=") X(AND, "&&") X(OR, "||") X(NEGATE, "-") X(NOT, "!") X(COMPLEMENT, "~")

// X(KIND, printed name). A plural field is the first of a list that is linked by `next`.
#define AST_KINDS(X) \
    X(INTEGER, "integer")     /* `integer` */ \
    X(REAL, "float")          /* `real` */ \
    X(STRING, "string")       /* `text` */ \
    X(NAME, "name")           /* `name` */ \
    X(LIST, "list")           /* first: items */ \
    X(UNARY, "unary")         /* `op`; first: operand */ \
    X(CHAIN, "chain")         /* first: operand; second: links, applied in turn; third: the last */ \
    X(LINK, "link")           /* `op`, whose span this is; first: its right operand */ \
    X(CAST, "cast")           /* first: operand; second: type */ \
    X(CALL, "call")           /* first: function; second: arguments */ \
    X(NAMED, "named")         /* `name`; first: value, which a declaration may leave out */ \
    X(SUBSCRIPT, "subscript") /* first: operand; second: subscripts */ \
    X(SLICE, "slice")         /* low, high and step, each of which may be missing */ \
    X(PARAM, "param")         /* `name`; first: type; second: LIST of extents; third: default */ \
    X(BLOCK, "block")         /* first: statements */ \
    X(LET, "let")             /* first: NAMEs; second: values */ \
    X(CONST, "const")         /* `name`; first: value */ \
    X(ASSIGN, "assign")       /* `op` or none; first: targets; second: values */ \
    X(IF, "if")               /* first: condition; second: BLOCK; third: BLOCK, IF or nothing */ \
    X(FOR, "for")             /* first: NAME; second: the CALL of range; third: BLOCK */ \
    X(WHILE, "while")         /* first: condition; third: BLOCK */ \
    X(BREAK, "break") \
    X(CONTINUE, "continue") \
    X(RETURN, "return")       /* first: values */
// clang-format on

typedef enum {
#define X(name, text) OPERATOR_##name,
    AST_OPERATORS(X)
#undef X
} ast_operator;

typedef enum {
#define X(name, text) AST_##name,
    AST_KINDS(X)
#undef X
} ast_kind;

enum {
    AST_IS_MUT = 1 << 0,
    AST_IS_TILE = 1 << 1,
    AST_IS_UNROLLED = 1 << 2,
    AST_IS_LIST = 1 << 3,
    AST_IN_PARENTHESES = 1 << 3,
    AST_IS_GROUP = 1 << 4, // an extent with `...`
};

// Operators that group to the left form one CHAIN, whatever their precedence: `a * b + c - d * e`
// is a, * b, + c, - (d * e). So a sum of any length is not deep, and no pass recurses along it.
typedef struct ast_node {
    uint8_t kind; // an ast_kind, narrow because a source may have millions of nodes
    uint8_t op;   // an ast_operator
    uint8_t flags;
    int depth; // of expressions in an expression, and of blocks in a statement
    source_span span;
    struct ast_node *next;
    const symbol *name;
    union {
        struct {
            struct ast_node *first, *second, *third;
        };
        exact_int integer;
        double real;
        const char *text;
    };
} ast_node;

typedef enum {
    ITEM_IMPORT,
    ITEM_CONST,
    ITEM_FUNCTION,
    ITEM_EXTERN,
    ITEM_KERNEL
} ast_item_kind;

typedef struct ast_item {
    ast_item_kind kind;
    const symbol *name;
    source_span span; // of the name
    struct ast_module *module;
    ast_node *attributes;              // CALLs
    ast_node *constants;               // NAMEDs
    ast_node *params;                  // NAMEDs for a function, else PARAMs
    ast_node *results;                 // PARAMs; an extern's has no name
    ast_node *clauses;                 // CALLs of grid and require
    ast_node *body;                    // a BLOCK, a constant's value, or an import's STRING
    const struct ast_module *imported; // NULL if that failed
} ast_item;

typedef struct ast_module {
    const source_file *file;
    int index; // in the program
    ast_item **items;
    int item_count;
    const struct ast_module **imports;
    int import_count;
} ast_module;

struct ast_program {
    symbol_table *symbols;
    ast_module **modules; // the main file first, and the standard library last
    int module_count;
    size_t bytes; // that all this takes
};

static inline bool is_library(const ast_module *module)
{
    return module->file->origin == SOURCE_LIBRARY;
}

const char *ast_operator_text(ast_operator op);
int ast_count(const ast_node *list);
bool ast_has_children(const ast_node *node);

const char *exact_int_text(arena *memory, exact_int number);
// The shortest text that reads back as this float, and never as an integer.
const char *real_text(arena *memory, double number);
// The source of a span on one line, without comments, however the file was saved.
const char *source_excerpt(compilation *context, source_span span);

// Parses the value that the caller gives a compile-time parameter. NULL after reporting an error.
const ast_node *parse_value(compilation *context, const ast_program *program, const char *name,
                            const char *text);

#endif
