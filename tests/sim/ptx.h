// A PTX module, decoded once so that a warp can run it with no look-up by name.
#ifndef SIM_PTX_H
#define SIM_PTX_H

#include "tests/sim/modifiers.h"
#include "tests/sim/number.h"

#pragma GCC visibility push(hidden)

enum {
    LANES = 32,
    MAX_OPERANDS = 8,
    MESSAGE_BYTES = 4096,
    // The driver keeps the first KiB of a block's shared memory.
    SHARED_START = 1024,
    // Kernel parameters lie above this address. Those of calls live in local memory, below it.
    PARAM_START = 1 << 30,
};

// One register of a warp.
typedef struct {
    uint64_t lane[LANES];
} warp_value;

typedef enum {
    SPACE_GENERIC,
    SPACE_GLOBAL, // .const too
    SPACE_SHARED,
    SPACE_CLUSTER, // shared memory of any block in the cluster
    SPACE_LOCAL,
    SPACE_PARAM,
} state_space;

typedef struct warp warp;
typedef struct instruction instruction;
typedef struct form form;

// Which lanes must reach an instruction before it runs.
typedef enum {
    MEET_NONE,
    MEET_MASK,   // those named by the last operand
    MEET_LIVING, // those that have not exited
    MEET_ALL,    // all 32
} meeting;

// A row of the instruction set. Each file that implements instructions has a table of these.
typedef struct {
    const char *name;
    // A letter for each operand: destination, source, address, label, or * for a source or an
    // address. Those after ? are optional.
    const char *operands;
    uint32_t types;        // a bit for each type allowed
    const char *modifiers; // those allowed, with spaces between
    void (*run)(warp *, const instruction *);
    meeting meets;
    const char *then; // the opcode of a second step, which takes the same operands
    // For an instruction that is a function of one lane's sources, in place of `run`.
    uint64_t (*compute)(const form *, const uint64_t *);
    int variant; // tells apart rows that share a function
} opcode;

// An opcode with its modifiers, shared by the instructions that spell it alike.
struct form {
    const opcode *op;
    void (*run)(warp *, const instruction *);
    uint64_t modifiers[(MODIFIER_COUNT + 63) / 64];
    ptx_type type[4];
    int type_count;
    int vector;
    int m, n, k;
    state_space space; // the first that is named
    rounding rounding;
    meeting meets;
};

// A slot is a register's index, or ~i for constant i. A vector, `d|p` or a tensor's address and
// coordinates has several.
typedef struct {
    int *slots;
    int count;
    bool negated, is_predicate, is_address, is_written;
    int64_t offset;
} operand;

struct instruction {
    const form *form;
    operand *operands;
    int operand_count;
    int guard; // a slot, or -1
    bool guard_negated;
    bool watched; // it names a register that a wgmma may own
    int target;   // the instruction that a branch or call goes to
    int rank;     // of lanes that have parted, those at the lowest rank run first
    int line;
    const char *text;
};

typedef struct {
    span name;
    uint32_t offset, size;
} parameter;

// A register that is filled when a warp starts: a special register, or a shared variable's address.
typedef struct {
    int slot;
    int special; // or -1
    int variable;
} preset;

typedef struct {
    uint32_t size, alignment;
    bool is_dynamic;
} shared_variable;

typedef struct {
    span name;
    uint64_t address, size;
} global_variable;

typedef struct ptx_module ptx_module;

typedef struct ptx_function {
    ptx_module *module;
    span name;
    bool is_kernel, is_defined;
    int first, end;     // its instructions
    int register_count; // as declared; a kernel's becomes the slots that a warp needs
    int link_slot;      // holds the return address, since no function may call itself
    LIST(parameter) parameters;
    parameter result;
    LIST(preset) presets; // a kernel's come to include its callees'
    LIST(int) callees;

    // Kernels only. The directives are 0 where absent.
    uint32_t parameter_bytes;
    uint32_t required_threads[3], max_threads[3], required_cluster[3];
    uint32_t max_registers, min_blocks, max_cluster;
    bool needs_cluster, uses_wgmma;
    uint32_t *shared_offsets; // for each shared variable of the module
    uint32_t static_shared, dynamic_start;
} ptx_function;

struct ptx_module {
    char *text;
    int version, target; // 83 for PTX 8.3, 90 for sm_90
    char suffix[2];      // the `a` of sm_90a, the `f` of sm_100f, or empty
    uint32_t local_bytes;
    LIST(instruction) code;
    LIST(warp_value) constants;
    LIST(ptx_function *) functions;
    LIST(shared_variable) shared;
    LIST(global_variable) globals;
    arena pool;
};

// Gives NULL and a message for text that is not understood. Global variables are allocated for
// `owner`, a context.
ptx_module *ptx_load(const char *text, void *owner, int device, char message[MESSAGE_BYTES]);
void ptx_free(ptx_module *module);

// Decodes an opcode such as ld.global.v4.b32. Gives NULL, or what is wrong with it.
const char *form_decode(form *decoded, span text, const ptx_module *module);

// The special register with this name, or -1.
int special_named(span name);

static inline bool has(const form *f, modifier word)
{
    return f->modifiers[word / 64] >> (word % 64) & 1;
}

#define ONLY(type) (UINT32_C(1) << (type))
#define NO_TYPE ONLY(TYPE_NONE)
#define BIT_TYPES (ONLY(B16) | ONLY(B32) | ONLY(B64))
#define WORD_BITS (ONLY(B32) | ONLY(B64))
#define SIGNED_TYPES (ONLY(S16) | ONLY(S32) | ONLY(S64))
#define INTEGER_TYPES (ONLY(U16) | ONLY(U32) | ONLY(U64) | SIGNED_TYPES)
#define WORD_TYPES (ONLY(U32) | ONLY(U64) | ONLY(S32) | ONLY(S64))
#define HALF_TYPES (ONLY(F16) | ONLY(BF16) | ONLY(F16X2) | ONLY(BF16X2))
#define FLOAT_TYPES (ONLY(F32) | ONLY(F64))
#define REGISTER_TYPES (BIT_TYPES | INTEGER_TYPES | FLOAT_TYPES)
#define MEMORY_TYPES (REGISTER_TYPES | ONLY(B8) | ONLY(U8) | ONLY(S8))

#define SHARED_SPACES " shared shared::cta shared::cluster "
#define ORDERINGS " relaxed acquire release acq_rel cta cluster gpu sys "
#define CACHE_HINTS " hints L2::cache_hint "

// Each ends with a row that has no name.
extern const opcode atomic_opcodes[], barrier_opcodes[], bit_opcodes[], bulk_opcodes[],
    collective_opcodes[], compare_opcodes[], control_opcodes[], convert_opcodes[], copy_opcodes[],
    float_opcodes[], integer_opcodes[], mbarrier_opcodes[], memory_opcodes[], mma_opcodes[],
    wgmma_opcodes[];

// Runs an opcode's `compute` for each lane.
void run_computed(warp *w, const instruction *in);

#pragma GCC visibility pop

#endif
