// Inline PTX, and the instructions by which threads meet.
#include "compiler/llvm/emit.h"

#include <inttypes.h>
#include <llvm-c/Target.h>
#include <string.h>

struct ptx_call {
    emitter *e;
    ptx_results results;
    text_buffer text, constraints;
    LLVMTypeRef *types; // of the results
    LLVMValueRef *arguments;
    int argument_count;
};

static const char *constraint_of(LLVMTypeRef type)
{
    switch (LLVMGetTypeKind(type)) {
    case LLVMFloatTypeKind:
        return "f";
    case LLVMDoubleTypeKind:
        return "d";
    case LLVMPointerTypeKind:
        return "l";
    case LLVMIntegerTypeKind:
        break;
    default:
        return "h";
    }
    unsigned width = LLVMGetIntTypeWidth(type);
    return width == 1 ? "b" : width == 16 ? "h" : width == 32 ? "r" : "l";
}

static void put(text_buffer *text, const char *string)
{
    text_append(text, string, strlen(string));
}

static void add_constraint(ptx_call *call, const char *prefix, const char *constraint)
{
    put(&call->constraints, call->constraints.length ? "," : "");
    put(&call->constraints, prefix);
    put(&call->constraints, constraint);
}

static void add_argument(ptx_call *call, LLVMValueRef value)
{
    add_constraint(call, "", constraint_of(LLVMTypeOf(value)));
    ARENA_PUSH(call->e->memory, call->arguments, call->argument_count, value);
}

static void put_register(ptx_call *call, LLVMValueRef value)
{
    text_printf(&call->text, "$%d", call->results.count + call->argument_count);
    add_argument(call, value);
}

static void put_value(ptx_call *call, LLVMValueRef value)
{
    if (LLVMIsAConstantInt(value) && LLVMTypeOf(value) == call->e->i32) {
        text_printf(&call->text, "%" PRId64, (int64_t)LLVMConstIntGetSExtValue(value));
    } else {
        put_register(call, value);
    }
}

// Operands are numbered from the results on.
static void put_operands(ptx_call *call, int first, int count, bool braces)
{
    put(&call->text, braces ? "{" : "");
    for (int i = 0; i < count; i++) {
        text_printf(&call->text, i ? ", $%d" : "$%d", first + i);
    }
    put(&call->text, braces ? "}" : "");
}

static void put_list(ptx_call *call, const LLVMValueRef *values, int count, bool is_written)
{
    if (is_written) {
        put_operands(call, call->results.count + call->argument_count, count, true);
    }
    for (int i = 0; i < count; i++) {
        add_argument(call, values[i]);
    }
}

static void put_format(ptx_call *call, const char *format, va_list arguments)
{
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            text_append(&call->text, at, 1);
            continue;
        }
        at++;
        if (*at == 'v') {
            put_value(call, va_arg(arguments, LLVMValueRef));
        } else if (*at == 'l' || *at == 'k') {
            const LLVMValueRef *values = va_arg(arguments, const LLVMValueRef *);
            put_list(call, values, va_arg(arguments, int), *at == 'l');
        } else if (*at == 'o' || *at == 'O') {
            put_operands(call, 0, call->results.count, *at == 'O' || call->results.count > 1);
        } else if (*at == 'r') {
            int first = va_arg(arguments, int);
            put_operands(call, first, va_arg(arguments, int), true);
        } else if (*at == 's') {
            put(&call->text, va_arg(arguments, const char *));
        } else if (*at == 'd') {
            text_printf(&call->text, "%d", va_arg(arguments, int));
        } else {
            LLVMValueRef guard = va_arg(arguments, LLVMValueRef);
            if (!emit_is_true(guard)) {
                text_printf(&call->text, "@");
                put_register(call, guard);
                text_printf(&call->text, " ");
            }
        }
    }
}

static ptx_call *begin(emitter *e, ptx_results results, const char *output_prefix)
{
    ptx_call *call = ARENA_NEW(e->memory, ptx_call, 1);
    *call = (ptx_call){.e = e, .results = results};
    call->text.memory = call->constraints.memory = e->memory;
    call->types = ARENA_NEW(e->memory, LLVMTypeRef, results.count);
    for (int i = 0; i < results.count; i++) {
        call->types[i] = results.type ? results.type : LLVMTypeOf(results.values[i]);
        add_constraint(call, output_prefix, constraint_of(call->types[i]));
    }
    for (int i = 0; i < results.count && !results.type; i++) {
        text_printf(&call->constraints, ",%d", i);
        ARENA_PUSH(e->memory, call->arguments, call->argument_count, results.values[i]);
    }
    return call;
}

ptx_call *emit_ptx_begin(emitter *e, ptx_results results)
{
    // One instruction may write a result before the next reads its operands.
    return begin(e, results, "=&");
}

void emit_ptx_add(ptx_call *call, const char *format, ...)
{
    put(&call->text, call->text.length ? "\n\t" : "");
    va_list arguments;
    va_start(arguments, format);
    put_format(call, format, arguments);
    va_end(arguments);
}

void emit_ptx_end(ptx_call *call)
{
    emitter *e = call->e;
    ptx_results results = call->results;
    LLVMContextRef llvm = e->unit->llvm;
    LLVMTypeRef type = results.count == 1 ? call->types[0] : LLVMVoidTypeInContext(llvm);
    if (results.count > 1) {
        type = LLVMStructTypeInContext(llvm, call->types, (unsigned)results.count, false);
    }
    LLVMValueRef result =
        llvm_asm(e->unit, ASM_COLLECTIVE, text_string(&call->text), text_string(&call->constraints),
                 type, call->arguments, call->argument_count);
    for (int i = 0; i < results.count; i++) {
        results.values[i] =
            results.count > 1 ? LLVMBuildExtractValue(e->builder, result, (unsigned)i, "") : result;
    }
}

static void build_ptx(emitter *e, ptx_results results, const char *format, va_list arguments)
{
    ptx_call *call = begin(e, results, "=");
    put_format(call, format, arguments);
    emit_ptx_end(call);
}

void emit_ptx(emitter *e, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    build_ptx(e, (ptx_results){0}, format, arguments);
    va_end(arguments);
}

void emit_ptx_to(emitter *e, ptx_results results, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    build_ptx(e, results, format, arguments);
    va_end(arguments);
}

void emit_barrier(emitter *e)
{
    if (e->plan->entry.cluster > 1) {
        emit_ptx(e, "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;");
    } else if (e->plan->entry.packed > 1) {
        emit_warp_barrier(e);
    } else if (e->plan->producer) {
        emit_ptx(e, "bar.sync 1, %d;", e->plan->space.count);
    } else {
        emit_ptx(e, "bar.sync 0;");
    }
}

void emit_warp_barrier(emitter *e)
{
    emit_ptx(e, "bar.warp.sync -1;");
}

void emit_proxy_fence(emitter *e)
{
    emit_ptx(e, "fence.proxy.async.shared::cta;");
}

static void wait_for_phase(emitter *e, const char *order, LLVMValueRef barrier, LLVMValueRef phase)
{
    emit_ptx(e,
             "{ .reg .pred done; again: mbarrier.try_wait.parity%s.shared::cta.b64 done, [%v], %v; "
             "@!done bra again; }",
             order, barrier, phase);
}

void emit_wait_for_phase(emitter *e, LLVMValueRef barrier, LLVMValueRef phase)
{
    wait_for_phase(e, "", barrier, phase);
}

// Acquiring all memory from the cluster empties the L1 cache. Acquiring shared memory is free.
void emit_wait_for_cluster(emitter *e, LLVMValueRef barrier, LLVMValueRef phase)
{
    if (!gpu_target_allows(e->unit->options->target, 86)) {
        wait_for_phase(e, ".acquire.cluster", barrier, phase);
        return;
    }
    llvm_require_ptx(e->unit, 86);
    wait_for_phase(e, ".relaxed.cluster", barrier, phase);
    emit_ptx(e, "fence.acquire.sync_restrict::shared::cluster.cluster;");
}

LLVMValueRef emit_remote_address(emitter *e, LLVMValueRef local, int rank)
{
    LLVMValueRef remote = NULL;
    emit_ptx_to(e, (ptx_results){&remote, 1, e->i32}, "mapa.shared::cluster.u32 %o, %v, %d;", local,
                rank);
    return remote;
}

static LLVMValueRef shuffle_word(emitter *e, const char *mode, LLVMValueRef word,
                                 LLVMValueRef lanes)
{
    LLVMValueRef arguments[] = {emit_i32(e, -1), word, lanes, emit_i32(e, 31)};
    return llvm_call(e->unit, arena_printf(e->memory, "llvm.nvvm.shfl.sync.%s.i32", mode), e->i32,
                     arguments, 4);
}

LLVMValueRef emit_shuffle(emitter *e, const char *mode, LLVMValueRef value, LLVMValueRef lanes)
{
    LLVMBuilderRef builder = e->builder;
    LLVMTypeRef type = LLVMTypeOf(value);
    unsigned width = (unsigned)LLVMSizeOfTypeInBits(LLVMGetModuleDataLayout(e->unit->module), type);
    LLVMTypeRef integer = LLVMIntTypeInContext(e->unit->llvm, width);
    LLVMValueRef bits = LLVMBuildBitCast(builder, value, integer, "");
    LLVMValueRef low =
        shuffle_word(e, mode, LLVMBuildIntCast2(builder, bits, e->i32, false, ""), lanes);
    LLVMValueRef result = LLVMBuildIntCast2(builder, low, integer, false, "");
    if (width == 64) {
        LLVMValueRef half = LLVMConstInt(e->i64, 32, false);
        LLVMValueRef high =
            LLVMBuildTrunc(builder, LLVMBuildLShr(builder, bits, half, ""), e->i32, "");
        high = LLVMBuildShl(builder, emit_widen(e, shuffle_word(e, mode, high, lanes)), half, "");
        result = LLVMBuildOr(builder, result, high, "");
    }
    return LLVMBuildBitCast(builder, result, type, "");
}
