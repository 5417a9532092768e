// The C types of the functions in a .cu file. PTX gives only their sizes, so C++ is added to the
// file that makes its compiler write the types into a variable, which is then read from the PTX.
#ifndef COMPILER_JIT_PROTOTYPES_H
#define COMPILER_JIT_PROTOTYPES_H

#include "compiler/backend.h"
#include "lang/parse.h"

// The C++ that asks about each `extern fn` of the program, whether or not the file has it.
const char *prototypes_write_probes(arena *memory, const ast_program *program);
// Fills `prototypes` from the answers in the PTX.
void prototypes_read(arena *memory, linked_code *code);

#endif
