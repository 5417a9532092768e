// What the files that finish a unit share. Whatever gives false or NULL has reported an error.
#ifndef COMPILER_LINK_LINK_H
#define COMPILER_LINK_LINK_H

#include "compiler/llvm/unit.h"
#include "compiler/ptx/library.h"

// What the user's `asm` and LLVM IR need cannot be told, so they get this if the driver has it.
#define USER_CODE_PTX_VERSION 84

#define NOWHERE ((source_span){0, 0})

#define FOR_EACH_FUNCTION(function, module)                              \
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; \
         function = LLVMGetNextFunction(function))

// unit.c
// Moves a message of LLVM's, which may be NULL, into the arena.
const char *llvm_take_message(llvm_unit *unit, char *message);
// The text of the errors that LLVM has diagnosed since the last call.
const char *llvm_take_diagnostics(llvm_unit *unit);
// On one function, or on the module if that is NULL.
bool llvm_run_passes(llvm_unit *unit, LLVMValueRef function, const char *passes);

// lines.c
void llvm_end_lines(llvm_unit *unit);

// link.c: brings in, and inlines, all that the entry calls.
bool llvm_link(llvm_unit *unit, ptx_library *library);

// probe.c: sets the bytes of shared memory that the code which a kernel calls declares, if any.
bool llvm_measure_linked(const ir_kernel *kernel, const backend_options *options, int *bytes);

// ptx/mend.c
const char *ptx_mend(arena *memory, const char *module);

// files.c
bool llvm_read_user_code(llvm_unit *unit, ptx_library *library);
// Adds to the latest error the likeliest reason why no linked file defines a symbol.
void llvm_help_with_missing(llvm_unit *unit, const char *name);
// Gives a module the unit's target.
void llvm_adopt(llvm_unit *unit, LLVMModuleRef module);
const char *llvm_name_of(LLVMValueRef value);
bool llvm_has_attribute(LLVMValueRef function, const char *name);

// call.c
// Remembers the types of the called functions that a module of the user's defines.
void llvm_note_prototypes(llvm_unit *unit, LLVMModuleRef module);
// Points each call of the user's functions at its definition: in the module, the library or else
// libdevice, which may be NULL if `llvm_calls_libdevice` is false.
bool llvm_bind_user_calls(llvm_unit *unit, const ptx_library *library, LLVMModuleRef libdevice);
bool llvm_calls_libdevice(const llvm_unit *unit);
// Of the first of the user's functions that is called, for a fault that has no nearer place.
source_span llvm_user_span(const llvm_unit *unit);

#endif
