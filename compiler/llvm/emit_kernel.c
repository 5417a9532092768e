// The entry function: its parameters (see runtime/entry.h), and the threads of each role.
#include "compiler/analysis/premises.h"
#include "compiler/llvm/emit.h"
#include "compiler/ptx/library.h"

#include <string.h>

#define TENSOR_MAP_BYTES 128
#define TENSOR_MAP_ALIGNMENT 64

// Scalars arrive as integers of their size.
static LLVMTypeRef *parameter_types(const emitter *e, int *count)
{
    const kernel_signature *signature = e->plan->kernel->signature;
    LLVMTypeRef *types = NULL;
    for (int i = 0; i < signature->param_count; i++) {
        const signature_param *param = &signature->params[i];
        bool is_scalar = param->kind == PARAM_SCALAR;
        unsigned bits = is_scalar ? 8 * (unsigned)dtype_bytes(param->type) : 64;
        for (int k = 0; k <= (param->is_list ? 0 : param->rank); k++) {
            ARENA_PUSH(e->memory, types, *count, LLVMIntTypeInContext(e->unit->llvm, bits));
        }
    }
    for (int i = 0; i < signature->extent_count + 3; i++) {
        ARENA_PUSH(e->memory, types, *count, i < signature->extent_count ? e->i64 : e->i32);
    }
    if (signature->assert_count) {
        ARENA_PUSH(e->memory, types, *count, e->i64);
    }
    if (signature_count_lists(signature)) {
        ARENA_PUSH(e->memory, types, *count, e->i64);
        ARENA_PUSH(e->memory, types, *count, LLVMPointerTypeInContext(e->unit->llvm, 0));
    }
    for (int i = 0; i < e->plan->entry.map_count; i++) {
        ARENA_PUSH(e->memory, types, *count, LLVMPointerTypeInContext(e->unit->llvm, 0));
    }
    return types;
}

static void add_text_attribute(const emitter *e, LLVMAttributeIndex index, const char *name,
                               const char *value)
{
    LLVMAddAttributeAtIndex(e->function, index,
                            LLVMCreateStringAttribute(e->unit->llvm, name, (unsigned)strlen(name),
                                                      value, (unsigned)strlen(value)));
}

static void add_number_attribute(const emitter *e, const char *name, int value)
{
    add_text_attribute(e, LLVMAttributeFunctionIndex, name, arena_printf(e->memory, "%d", value));
}

// Without `grid_constant` LLVM copies the bytes to local memory, where TMA cannot read a map.
static LLVMValueRef take_bytes(const emitter *e, unsigned param, unsigned size, unsigned alignment)
{
    LLVMContextRef llvm = e->unit->llvm;
    LLVMTypeRef bytes = LLVMArrayType2(LLVMInt8TypeInContext(llvm), size);
    unsigned byval = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
    LLVMAddAttributeAtIndex(e->function, param + 1, LLVMCreateTypeAttribute(llvm, byval, bytes));
    LLVMSetParamAlignment(LLVMGetParam(e->function, param), alignment);
    add_text_attribute(e, param + 1, "nvvm.grid_constant", "");
    return LLVMGetParam(e->function, param);
}

static void declare_function(emitter *e)
{
    const gpu_plan *plan = e->plan;
    int count = 0;
    LLVMTypeRef *types = parameter_types(e, &count);
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(e->unit->llvm), types, (unsigned)count, false);
    e->function = LLVMAddFunction(e->unit->module, plan->entry.symbol, type);
    LLVMSetFunctionCallConv(e->function, LLVMPTXKernelCallConv);
    llvm_add_attribute(e->unit, e->function, LLVMAttributeFunctionIndex, "convergent");
    add_number_attribute(e, "nvvm.reqntid", plan->entry.threads);
    if (gpu_launched_cluster(plan) > 1) {
        add_number_attribute(e, "nvvm.cluster_dim", gpu_launched_cluster(plan));
    }
    if (plan->entry_registers) {
        add_number_attribute(e, "nvvm.maxnreg", plan->entry_registers);
    } else if (plan->spends_registers || ((plan->ring_count || plan->options->for_size) &&
                                          ir_contains(plan->kernel->body, IR_DOT))) {
        add_number_attribute(e, "nvvm.minctasm", 1);
    }
}

static LLVMValueRef scalar_from(emitter *e, tile_dtype type, LLVMValueRef integer)
{
    if (type == TILE_BOOL) {
        return emit_compare(e, LLVMIntNE, integer, 0);
    }
    return LLVMBuildBitCast(e->builder, integer, llvm_element_type(e->unit, type), "");
}

// LLVM and ptxas take `ld.global.nc` and pure calls to depend on no memory, so the wait alone would
// not hold them back. It stands in a loop that, for all that they know, never ends, and they start
// no load that may fault ahead of such a loop. They do learn from its end that its test was false,
// so that is not on the first axis, which other code relies on them not to know.
static void await_earlier(emitter *e)
{
    LLVMBasicBlockRef waiting = emit_block(e);
    LLVMBasicBlockRef after = emit_block(e);
    LLVMBuildBr(e->builder, waiting);
    emit_continue_at(e, waiting);
    emit_ptx(e, "griddepcontrol.wait;");
    LLVMBuildCondBr(e->builder, emit_compare(e, LLVMIntSLT, e->grid[2], 0), waiting, after);
    emit_continue_at(e, after);
}

void emit_launch_order(emitter *e, const ir_inst *inst)
{
    if (inst->op == IR_AWAIT_EARLIER) {
        await_earlier(e);
    } else {
        emit_ptx(e, "%ggriddepcontrol.launch_dependents;",
                 inst->operand_count ? emit_scalar_of(e, inst->operands[0]) : emit_true(e));
    }
}

// Views get the same extent or stride from one parameter, so that they share the work on it.
static void merge_view_parameters(emitter *e, const premises *given)
{
    LLVMValueRef *by_step = ARENA_NEW(e->memory, LLVMValueRef, given->derived.step_count);
    LLVMValueRef *extent = e->extents + given->declared->extent_count;
    for (int i = 0; i < given->derived.view_count; i++) {
        const view_recipe *view = &given->derived.views[i];
        LLVMValueRef *strides = e->params[given->declared->param_count + i].strides;
        for (int axis = 0; axis < view->rank; axis++) {
            LLVMValueRef *numbers[] = {extent++, &strides[axis]};
            int steps[] = {view->extents[axis], view->strides[axis]};
            for (int k = 0; k < 2; k++) {
                bool is_first = !by_step[steps[k]] || LLVMIsConstant(*numbers[k]);
                *numbers[k] = by_step[steps[k]] = is_first ? *numbers[k] : by_step[steps[k]];
            }
        }
    }
}

static void read_parameters(emitter *e)
{
    const kernel_signature *signature = e->plan->kernel->signature;
    unsigned next = 0;
    e->params = ARENA_NEW(e->memory, emitted_param, signature->param_count);
    for (int i = 0; i < signature->param_count; i++) {
        const signature_param *param = &signature->params[i];
        const array_facts *facts = &e->plan->entry.facts.arrays[i];
        e->params[i].value = LLVMGetParam(e->function, next++);
        if (param->kind == PARAM_SCALAR) {
            e->params[i].value = scalar_from(e, param->type, e->params[i].value);
            continue;
        }
        for (int axis = 0; axis < param->rank && !param->is_list; axis++, next++) {
            bool is_unit = facts->has_unit_axis && facts->unit_axis == axis;
            e->params[i].strides[axis] =
                is_unit ? LLVMConstInt(e->i64, 1, false) : LLVMGetParam(e->function, next);
        }
    }
    e->extents = ARENA_NEW(e->memory, LLVMValueRef, signature->extent_count);
    for (int i = 0; i < signature->extent_count; i++) {
        e->extents[i] = LLVMGetParam(e->function, next++);
    }
    if (e->plan->kernel->premises) {
        merge_view_parameters(e, e->plan->kernel->premises);
    }
    for (int axis = 0; axis < 3; axis++) {
        e->grid[axis] = LLVMGetParam(e->function, next++);
    }
    e->assert_record = signature->assert_count ? LLVMGetParam(e->function, next++) : NULL;
    if (signature_count_lists(signature)) {
        if (e->plan->entry.waits) {
            await_earlier(e); // a kernel just before this one may be writing the table
        }
        LLVMValueRef apart = LLVMGetParam(e->function, next++);
        LLVMValueRef within =
            LLVMBuildPtrToInt(e->builder, take_bytes(e, next++, INLINE_TABLE_BYTES, 8), e->i64, "");
        e->list_table = emit_select(e, emit_compare(e, LLVMIntNE, apart, 0), apart, within);
    }
    e->maps = ARENA_NEW(e->memory, LLVMValueRef, e->plan->entry.map_count);
    for (int i = 0; i < e->plan->entry.map_count; i++, next++) {
        e->maps[i] = take_bytes(e, next, TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT);
    }
}

static LLVMValueRef special_register(emitter *e, const char *name)
{
    const char *intrinsic = arena_printf(e->memory, "llvm.nvvm.read.ptx.sreg.%s", name);
    return llvm_call(e->unit, intrinsic, e->i32, NULL, 0);
}

static void run_role(emitter *e, const ir_kernel *kernel, thread_space space)
{
    ir_type scalar = ir_scalar_type(TILE_I32);
    e->scalar_layout = layout_coalesced(e->memory, &scalar, space, (layout_wishes){0});
    e->values = ARENA_NEW(e->memory, LLVMValueRef *, kernel->value_count);
    e->ranges = find_ranges(kernel);
    emit_region(e, kernel->body);
}

void emit_worker_query(emitter *e, const ir_inst *inst)
{
    const kernel_entry *entry = &e->plan->entry;
    if (inst->op == IR_NUM_MULTIPROCESSORS || inst->op == IR_MEMBER_ID) {
        *emit_define(e, inst->results[0]) =
            inst->op == IR_MEMBER_ID ? e->member : special_register(e, "nsmid");
        return;
    }
    bool is_count = inst->op == IR_NUM_WORKERS;
    LLVMValueRef value = special_register(e, is_count ? "nctaid.x" : "ctaid.x");
    if (entry->cluster > 1 || e->plan->members) {
        value = LLVMBuildUDiv(e->builder, value, emit_i32(e, gpu_launched_cluster(e->plan)), "");
    } else if (entry->packed > 1) {
        LLVMValueRef warp = LLVMBuildUDiv(e->builder, e->warp_start, emit_i32(e, WARP_SIZE), "");
        value = emit_add(e, emit_times(e, value, entry->packed), is_count ? emit_i32(e, 0) : warp);
    }
    *emit_define(e, inst->results[0]) = value;
}

// Numbers the threads within their worker (see gpu/schedule/grid.c).
static void join_worker(emitter *e)
{
    const kernel_entry *entry = &e->plan->entry;
    if (entry->cluster > 1) {
        emit_cluster_setup(e);
        LLVMValueRef rank = special_register(e, "cluster.ctarank");
        e->thread = emit_add(e, e->thread, emit_times(e, rank, entry->threads));
    } else if (entry->packed > 1) {
        e->thread = emit_masked(e, e->thread, WARP_SIZE - 1);
    } else if (e->plan->members) {
        e->member = special_register(e, "cluster.ctarank");
    } else if (e->plan->has_twins) {
        e->twin = special_register(e, "cluster.ctarank");
        LLVMValueRef rest = emit_masked(e, e->grid[e->plan->grid_axes[0]], TWINS - 1);
        e->are_twins = emit_compare(e, LLVMIntEQ, rest, 0);
    }
}

static void run_producer(emitter *e)
{
    const gpu_plan *plan = e->plan;
    bool only_tma = gpu_fills_only_by_tma(plan);
    if (plan->producer_registers) {
        emit_ptx(e, "setmaxnreg.dec.sync.aligned.u32 %d;", plan->producer_registers);
    }
    e->thread = emit_plus(e, e->thread, -plan->space.count);
    LLVMValueRef takes_part = emit_true(e);
    e->is_leader = emit_compare(e, LLVMIntEQ, e->thread, 0);
    if (only_tma) {
        // An elected lane is known to be alone, which lets ptxas use uniform registers.
        emit_ptx_to(e, (ptx_results){&takes_part, 1, e->i1}, "elect.sync _|%o, -1;");
        takes_part =
            emit_and(e, takes_part, emit_compare(e, LLVMIntEQ, e->warp_start, plan->space.count));
        e->is_leader = emit_true(e);
    }
    branch working = emit_if(e, takes_part);
    run_role(e, plan->producer, thread_space_of(WARPGROUP_THREADS));
    emit_ring_drain(e);
    if (!only_tma) {
        emit_ptx(e, "cp.async.wait_all;");
    }
    emit_end_if(e, &working, NULL, NULL, 0);
}

static void run_roles(emitter *e)
{
    const gpu_plan *plan = e->plan;
    branch consumes = emit_if(e, emit_compare(e, LLVMIntULT, e->warp_start, plan->space.count));
    if (plan->producer_registers) {
        emit_ptx(e, "setmaxnreg.inc.sync.aligned.u32 %d;", plan->consumer_registers);
    }
    run_role(e, plan->kernel, plan->space);
    if (plan->staging) {
        emit_ptx(e, "cp.async.bulk.wait_group.read 0;");
    }
    emit_else(e, &consumes);
    run_producer(e);
    emit_end_if(e, &consumes, NULL, NULL, 0);
}

void emit_kernel(llvm_unit *unit, const gpu_plan *plan)
{
    LLVMContextRef llvm = unit->llvm;
    emitter e = {.unit = unit,
                 .memory = plan->memory,
                 .plan = plan,
                 .builder = unit->builder,
                 .i1 = LLVMInt1TypeInContext(llvm),
                 .i16 = LLVMInt16TypeInContext(llvm),
                 .i32 = LLVMInt32TypeInContext(llvm),
                 .i64 = LLVMInt64TypeInContext(llvm)};
    declare_function(&e);
    LLVMPositionBuilderAtEnd(e.builder, emit_block(&e));
    llvm_begin_lines(unit, e.function, plan->kernel->span);
    llvm_set_line(unit, plan->kernel->span);
    read_parameters(&e);

    LLVMTypeRef unsized = LLVMArrayType2(LLVMInt8TypeInContext(llvm), 0);
    e.shared_array = LLVMAddGlobalInAddressSpace(unit->module, unsized, OWN_SHARED, 3);
    LLVMSetAlignment(e.shared_array, OWN_SHARED_ALIGNMENT);
    e.shared = LLVMBuildPtrToInt(e.builder, e.shared_array, e.i32, "");
    e.thread = special_register(&e, "tid.x");
    e.turn = emit_i32(&e, 0);
    if (plan->entry.packed > 1 || ir_contains(plan->kernel->body, IR_DOT) || plan->producer) {
        // The shuffle tells ptxas that the value is the same across the warp.
        e.warp_start = emit_shuffle(&e, "idx", e.thread, emit_i32(&e, 0));
    }
    if (plan->producer) {
        // Or ptxas would work this address out again, from a slow register, in each iteration.
        e.shared = emit_shuffle(&e, "idx", e.shared, emit_i32(&e, 0));
    }

    emit_ring_setup(&e);
    join_worker(&e);
    if (plan->producer) {
        run_roles(&e);
    } else {
        run_role(&e, plan->kernel, plan->space);
    }
    LLVMBuildRetVoid(e.builder);
}
