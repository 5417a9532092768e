// The manifest: comment lines in a PTX file that say how to launch its kernels. docs/abi.md defines
// it, and compiler/ptx/manifest_write.c writes it.
#ifndef RUNTIME_MANIFEST_H
#define RUNTIME_MANIFEST_H

#include "runtime/derivation.h"
#include "runtime/entry.h"
#include "runtime/pool.h"

#include <tile/status.h>

#define MANIFEST_VERSION 2
#define MANIFEST_START "// tile-manifest "
// Around the code of each entry; the first is followed by its symbol.
#define ENTRY_START "// tile-entry "
#define ENTRY_END "// tile-entry-end"

// What every driver accepts as the parameters of one launch.
#define MAX_PARAMETER_BYTES 4096
#define TENSOR_MAP_BYTES 128
#define MAX_TENSOR_MAPS (MAX_PARAMETER_BYTES / TENSOR_MAP_BYTES)

typedef struct {
    const char *start;
    size_t size;
} text_span;

typedef struct {
    kernel_entry entry;
    derivation derived;
    text_span code; // with the file's header, a whole PTX module
} manifest_entry;

// Of an entry that was read from a manifest, as every one that is launched was.
static inline const derivation *entry_derivation(const kernel_entry *entry)
{
    return &((const manifest_entry *)entry)->derived;
}

typedef struct {
    kernel_signature signature;
    manifest_entry *entries; // the first whose facts hold is used
    int entry_count;
} manifest_kernel;

typedef struct {
    text_span header;      // all that comes before the manifest
    int ptx_version;       // 80 for `.version 8.0`
    int capability;        // 90 for `.target sm_90a`
    char suffix[2];        // `a`, `f` or empty
    bool matches_checksum; // if not, the rest is safe to use, but may not be what was written
    manifest_kernel *kernels;
    int kernel_count;
} manifest;

// Trusts nothing in the text, which is followed by a zero byte and must outlive the result.
tile_status manifest_read(pool *memory, const char *text, size_t size, manifest *result);

// Of the manifest, up to the end of the line before its last, whatever its line endings.
uint32_t manifest_checksum(const char *text, size_t size);

// These give what is wrong, or NULL. Nothing that passes can lead a launch out of its tables.
const char *signature_find_fault(const kernel_signature *signature);
const char *entry_find_fault(const kernel_signature *signature, const kernel_entry *entry,
                             const derivation *derived);

extern const char *const param_kind_names[PARAM_RESULT + 1];

#endif
