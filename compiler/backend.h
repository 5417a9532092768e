// The way from tile IR to PTX, and all that the rest of the compiler sees of it.
#ifndef COMPILER_BACKEND_H
#define COMPILER_BACKEND_H

#include "compiler/gpu/target.h"
#include "compiler/ir/ir.h"
#include "runtime/entry.h"

typedef enum {
    BACKEND_GPU_IR,
    BACKEND_LLVM,
    BACKEND_PTX
} backend_stage;

typedef enum {
    LINKED_LLVM, // bitcode or text
    LINKED_PTX
} linked_kind;

// What a parameter or a result is in C, which PTX does not say.
typedef enum {
    C_UNKNOWN,
    C_OTHER, // not 0, which PTX may leave out at the end of a list
    C_BOOL,
    C_INTEGER_8,
    C_INTEGER_16,
    C_INTEGER_32,
    C_INTEGER_64,
    C_FLOAT,
    C_DOUBLE,
    C_POINTER
} c_type;

typedef struct {
    const char *name;
    c_type *types; // the result's, then each parameter's
    int type_count;
} c_prototype;

// The user's own device code.
typedef struct {
    const char *name;
    linked_kind kind;
    const char *data; // followed by a zero byte
    size_t size;
    bool is_from_cuda;       // PTX that we have compiled
    c_prototype *prototypes; // then, those that are known
    int prototype_count;
} linked_code;

typedef struct {
    const gpu_target *target;
    launch_facts facts; // the most that the entry may assume
    const char *symbol;
    backend_stage stage;
    bool for_size;  // the general entry of a file
    bool line_info; // -g
    const linked_code *linked;
    int linked_count;
} backend_options;

typedef struct {
    const char *text; // of the stage asked for; PTX is a whole module with the one entry
    kernel_entry entry;
    const char *statistics; // the paths that were taken, for people to read
} backend_result;

// Optimises and compiles a copy of the checker's kernel. False after reporting an error.
bool backend_compile(const ir_kernel *kernel, const backend_options *options,
                     backend_result *result);

#endif
