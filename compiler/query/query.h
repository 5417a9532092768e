// What the language server asks of the compiler, through `tilec --query`. The two are released
// together, so this form may change.
//
// A request is a list of fields, each ending in a zero byte:
//
//   text PATH TEXT      a file as the editor has it; the first is the main file
//   include FOLDER      as -I
//   define NAME VALUE   as -D, for the kernels that have the parameter
//   link PATH           as --link
//   arch NAME           as --arch
//   statistics          also compile each kernel, as --stats does
//
// The answer has a JSON object on each line, whose `record` is one of those below. A span is a pair
// of byte offsets into all the files laid end to end, and [0, 0] is nowhere.
//
//   file         name, span, text, is_library
//   import       span (of its string), file (the start of that)
//   message      text, span, is_error, is_remark, notes (text, span, is_help)
//   declaration  name, kind, span, scope (of a local name), body (of an item or a constant)
//   argument     span (of the name that it is given by), callee (the span of that)
//   predefined   name, kind, parameters
//   value        span, texts (such as ": f32[4]" and " = 3", one for each thing that it has been)
//   statistics   span (of the kernel's name), text
#ifndef COMPILER_QUERY_QUERY_H
#define COMPILER_QUERY_QUERY_H

#include <stdio.h>
#include <tile/status.h>

// Errors in the source are part of the answer, and no failure.
TILE_API tile_status tile_internal_query(const char *request, size_t size, FILE *answer);

#endif
