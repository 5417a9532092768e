// Turns the spelling of an opcode into a form. Whatever no table allows is an error.
#include <stdlib.h>

#include "tests/sim/ptx.h"

static const opcode *const tables[] = {
    integer_opcodes, float_opcodes,   bit_opcodes,        compare_opcodes, convert_opcodes,
    memory_opcodes,  control_opcodes, collective_opcodes, barrier_opcodes, mbarrier_opcodes,
    atomic_opcodes,  copy_opcodes,    bulk_opcodes,       mma_opcodes,     wgmma_opcodes,
};

#define MODIFIER_TEXT(name, text) text,
static const char *const modifier_names[] = {MODIFIERS(MODIFIER_TEXT)};

// These change only speed. An opcode that lists "hints" takes them all.
static const char cache_hints[] =
    "ca cg cs lu cv wb wt L1 L2 fractional L2::64B L2::128B L2::256B L1::evict_normal "
    "L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate L2::evict_normal "
    "L2::evict_unchanged L2::evict_first L2::evict_last";

// The least target and PTX version for an opcode that starts with one text and contains another.
static const struct {
    const char *start, *part;
    int target, version;
    enum {
        ONWARDS,
        WITH_SUFFIX,
        ONLY_WITH_A
    } reach;
} requirements[] = {
    {"wgmma", "", 90, 80, ONLY_WITH_A},
    {"wgmma", "s8.u8", 90, 84, ONLY_WITH_A},
    {"wgmma", "u8.s8", 90, 84, ONLY_WITH_A},
    {"setmaxnreg", "", 90, 80, WITH_SUFFIX},
    {"", "cluster", 90, 78, ONWARDS},
    {"", "shared::cta", 80, 78, ONWARDS},
    {"", "L2::cache_hint", 80, 74, ONWARDS},
    {"", "::evict", 80, 74, ONWARDS},
    {"", "16x2", 80, 70, ONWARDS},
    {"", "s16x2", 90, 80, ONWARDS},
    {"", "u16x2", 90, 80, ONWARDS},
    {"cp", "bulk", 90, 80, ONWARDS},
    {"cp.async.bulk", "shared::cta.global", 90, 86, ONWARDS},
    {"st.async", "", 90, 81, ONWARDS},
    {"red.async", "", 90, 81, ONWARDS},
    {"stmatrix", "", 90, 78, ONWARDS},
    {"elect", "", 90, 80, ONWARDS},
    {"mapa", "", 90, 78, ONWARDS},
    {"griddepcontrol", "", 90, 78, ONWARDS},
    {"prefetch", "tensormap", 90, 80, ONWARDS},
    {"fence.proxy.async", "", 90, 80, ONWARDS},
    {"fence.mbarrier_init", "", 90, 80, ONWARDS},
    {"fence.acquire", "", 90, 86, ONWARDS},
    {"fence.release", "", 90, 86, ONWARDS},
    {"mbarrier", "_tx", 90, 80, ONWARDS},
    {"mbarrier", "parity", 80, 71, ONWARDS},
    {"mbarrier", "relaxed", 90, 80, ONWARDS},
    {"mbarrier.try_wait", "relaxed", 90, 86, ONWARDS},
    {"mbarrier.try_wait", "", 90, 78, ONWARDS},
    {"cvt", "e4m3", 89, 78, ONWARDS},
    {"cvt", "e5m2", 89, 78, ONWARDS},
    {"cvt", "satfinite.tf32", 80, 81, ONWARDS},
    {"cvt.rn.", "tf32", 90, 78, ONWARDS},
    {"cvt.rz.", "tf32", 90, 78, ONWARDS},
    {"cvt.f32.bf16", "", 80, 71, ONWARDS},
    {"mma", "e4m3", 89, 84, ONWARDS},
    {"mma", "e5m2", 89, 84, ONWARDS},
    {"mma.sync.aligned.m16", "f64", 90, 78, ONWARDS},
    {"add", "bf16", 90, 78, ONWARDS},
    {"sub", "bf16", 90, 78, ONWARDS},
    {"mul", "bf16", 90, 78, ONWARDS},
    {"set", "bf16", 90, 78, ONWARDS},
    {"ex2", "bf16", 90, 78, ONWARDS},
    {"tanh", "bf16", 90, 78, ONWARDS},
    {"add", "f32.f16", 100, 86, ONWARDS},
    {"add", "f32.bf16", 100, 86, ONWARDS},
    {"sub", "f32.f16", 100, 86, ONWARDS},
    {"sub", "f32.bf16", 100, 86, ONWARDS},
    {"fma", "f32.f16", 100, 86, ONWARDS},
    {"fma", "f32.bf16", 100, 86, ONWARDS},
    {"", "xorsign", 86, 72, ONWARDS},
    {"atom", "bf16", 90, 78, ONWARDS},
    {"red.", "bf16", 90, 78, ONWARDS},
    {"atom", ".v", 90, 81, ONWARDS},
    {"red.", ".v", 90, 81, ONWARDS},
};

static bool is_listed(const char *list, span word)
{
    while (list && *list) {
        span item = {list, (int)strcspn(list, " ")};
        if (span_equals(item, word)) {
            return true;
        }
        list += item.length + (list[item.length] == ' ');
    }
    return false;
}

// A shape, such as m16n8k8.
static bool decode_shape(form *f, span word)
{
    const char *at = word.start;
    int *sizes[] = {&f->m, &f->n, &f->k};
    for (int i = 0; i < 3 && *at == "mnk"[i]; i++) {
        char *end;
        *sizes[i] = (int)strtol(at + 1, &end, 10);
        at = end;
    }
    return at == word.start + word.length;
}

static void note_modifier(form *f, modifier word)
{
    static const state_space spaces[MODIFIER_COUNT] = {
        [MOD_GLOBAL] = SPACE_GLOBAL,
        [MOD_CONST] = SPACE_GLOBAL,
        [MOD_SHARED] = SPACE_SHARED,
        [MOD_SHARED_CTA] = SPACE_SHARED,
        [MOD_SHARED_CLUSTER] = SPACE_CLUSTER,
        [MOD_LOCAL] = SPACE_LOCAL,
        [MOD_PARAM] = SPACE_PARAM,
        [MOD_PARAM_ENTRY] = SPACE_PARAM,
        [MOD_PARAM_FUNC] = SPACE_PARAM,
    };
    f->modifiers[word / 64] |= UINT64_C(1) << (word % 64);
    if (f->space == SPACE_GENERIC) {
        f->space = spaces[word];
    }
    if (word >= MOD_V2 && word <= MOD_V8) {
        f->vector = 2 << (word - MOD_V2);
    } else if (word >= MOD_RN && word <= MOD_RNA) {
        f->rounding = (rounding)(word - MOD_RN);
    } else if (word >= MOD_RNI && word <= MOD_RPI) {
        f->rounding = (rounding)(word - MOD_RNI);
    }
}

static bool decode_word(form *f, span word)
{
    const char *allowed = f->op->modifiers;
    for (ptx_type type = PRED; type < TYPE_COUNT; type++) {
        if (span_is(word, types[type].name) && f->type_count < COUNT_OF(f->type)) {
            f->type[f->type_count++] = type;
            return f->op->types & ONLY(type);
        }
    }
    if (is_listed(allowed, word)) {
        for (modifier known = 0; known < MODIFIER_COUNT; known++) {
            if (span_is(word, modifier_names[known])) {
                note_modifier(f, known);
                return true;
            }
        }
    }
    if (is_listed(allowed, (span){"hints", 5}) && is_listed(cache_hints, word)) {
        return true;
    }
    return is_listed(allowed, (span){"shape", 5}) && decode_shape(f, word);
}

static bool decode_as(form *f, const opcode *op, const char *text)
{
    size_t length = strlen(op->name);
    if (strncmp(text, op->name, length) != 0 || (text[length] && text[length] != '.')) {
        return false;
    }
    *f = (form){.op = op, .run = op->run ? op->run : run_computed, .vector = 1, .meets = op->meets};
    for (const char *at = text + length; *at;) {
        span word = {at + 1, (int)strcspn(at + 1, ".")};
        if (!decode_word(f, word)) {
            return false;
        }
        at += 1 + word.length;
    }
    if (f->meets == MEET_NONE && has(f, MOD_ALIGNED)) {
        f->meets = MEET_LIVING;
    }
    return f->type_count || (op->types & NO_TYPE);
}

// Before sm_90, bf16 converts only to and from f32.
static bool is_late_bf16_conversion(const char *text, const form *f)
{
    bool with_f32 = f->type[0] == F32 || f->type[1] == F32;
    return strncmp(text, "cvt.", 4) == 0 && strstr(text, "bf16") && !with_f32;
}

static const char *check_target(const char *text, const form *f, const ptx_module *module)
{
    static const char too_old[] = "is not available on this .target";
    for (int i = 0; i < COUNT_OF(requirements); i++) {
        if (strncmp(text, requirements[i].start, strlen(requirements[i].start)) != 0 ||
            !strstr(text, requirements[i].part)) {
            continue;
        }
        if (module->target < requirements[i].target ||
            (requirements[i].reach != ONWARDS && !module->suffix[0]) ||
            (requirements[i].reach == ONLY_WITH_A && module->target != requirements[i].target)) {
            return too_old;
        }
        if (module->version < requirements[i].version) {
            return "needs a later .version";
        }
    }
    if (module->target == 89 && module->version < 81 && strncmp(text, "cvt", 3) == 0 &&
        (strstr(text, "e4m3") || strstr(text, "e5m2"))) {
        return "needs a later .version";
    }
    return module->target < 90 && is_late_bf16_conversion(text, f) ? too_old : NULL;
}

const char *form_decode(form *decoded, span text, const ptx_module *module)
{
    char name[256] = "";
    if (text.length < (int)sizeof name) {
        memcpy(name, text.start, (size_t)text.length);
    }
    for (int i = 0; i < COUNT_OF(tables); i++) {
        for (const opcode *op = tables[i]; op->name; op++) {
            if (op->name[0] == name[0] && decode_as(decoded, op, name)) {
                return check_target(name, decoded, module);
            }
        }
    }
    return "is an unknown instruction";
}
