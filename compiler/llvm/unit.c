// The life of one LLVM module: its creation, its checks and passes, and the text that it becomes.
#include "compiler/link/link.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define TRIPLE "nvptx64-nvidia-cuda"
// ptxas optimises everything again, so these only keep the PTX short.
#define PASSES "function(sroa,early-cse,instsimplify,simplifycfg,adce)"
// The code generator's own optimisations take more than linear time, and recurse along chains of
// values until the stack ends. Past these sizes they are left to ptxas.
#define MOST_OPTIMISED_BLOCKS 300
#define MOST_OPTIMISED_INSTRUCTIONS 20000
#define MOST_STATIC_SHARED (48 * 1024)

struct llvm_backend {
    LLVMTargetMachineRef machine;
    int machine_version;
    LLVMCodeGenOptLevel level, machine_level;
    LLVMMemoryBufferRef output;
    char diagnostics[512];
    jmp_buf fatal_error;
    bool abandoned; // after a fatal error, LLVM's objects are in no state to be freed
};

// LLVM has one handler of fatal errors for the process, and ends the process if that returns. Ours
// is a private copy of LLVM, so the host's is not affected.
static _Thread_local struct llvm_backend *finishing;
static pthread_once_t initialised = PTHREAD_ONCE_INIT;

static void record_diagnostic(struct llvm_backend *backend, const char *message)
{
    if (!backend->diagnostics[0]) {
        snprintf(backend->diagnostics, sizeof backend->diagnostics, "%.*s",
                 (int)strcspn(message, "\n"), message);
    }
}

static void on_fatal_error(const char *message)
{
    if (finishing) {
        record_diagnostic(finishing, message);
        longjmp(finishing->fatal_error, 1);
    }
    // Only a wrong row of targets is known to come here, and LLVM now ends the process.
    fprintf(stderr, "tilec: LLVM failed: %s\n", message);
}

static void on_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *backend)
{
    if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError) {
        char *message = LLVMGetDiagInfoDescription(diagnostic);
        record_diagnostic(backend, message);
        LLVMDisposeMessage(message);
    }
}

static void initialise(void)
{
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInstallFatalErrorHandler(on_fatal_error);
    // The time of these two grows with the cube of the length of a sum.
    const char *words[] = {"tilec", "-opt-disable=slsr,nary-reassociate"};
    LLVMParseCommandLineOptions(2, words, NULL);
}

// The PTX version is a feature of the machine, so a new version needs a new machine.
static LLVMTargetMachineRef target_machine(llvm_unit *unit)
{
    struct llvm_backend *backend = unit->backend;
    if (backend->machine_version == unit->ptx_version && backend->machine_level == backend->level) {
        return backend->machine;
    }
    LLVMDisposeTargetMachine(backend->machine);
    LLVMTargetRef target = LLVMGetTargetFromName("nvptx64");
    char features[16];
    snprintf(features, sizeof features, "+ptx%d", unit->ptx_version);
    backend->machine =
        LLVMCreateTargetMachine(target, TRIPLE, unit->options->target->name, features,
                                backend->level, LLVMRelocDefault, LLVMCodeModelDefault);
    backend->machine_version = unit->ptx_version;
    backend->machine_level = backend->level;
    return backend->machine;
}

static void release(void *resource)
{
    llvm_unit *unit = resource;
    if (finishing == unit->backend) {
        finishing = NULL; // memory ran out
    }
    if (!unit->llvm || unit->backend->abandoned) {
        return;
    }
    llvm_end_lines(unit);
    LLVMDisposeBuilder(unit->builder);
    LLVMContextDispose(unit->llvm); // with its modules
    LLVMDisposeTargetMachine(unit->backend->machine);
    LLVMDisposeMemoryBuffer(unit->backend->output);
    unit->llvm = NULL;
}

llvm_unit *llvm_unit_new(const ir_kernel *kernel, const backend_options *options)
{
    compilation *context = kernel->context;
    pthread_once(&initialised, initialise);
    llvm_unit *unit = ARENA_NEW(&context->memory, llvm_unit, 1);
    unit->backend = ARENA_NEW(&context->memory, struct llvm_backend, 1);
    arena_defer(&context->memory, release, unit);
    unit->backend->level = LLVMCodeGenLevelDefault;
    unit->context = context;
    unit->options = options;
    unit->kernel = kernel;
    unit->fast = kernel->fast;
    unit->ptx_version = options->target->ptx_version;
    unit->llvm = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(unit->llvm, on_diagnostic, unit->backend);
    unit->builder = LLVMCreateBuilderInContext(unit->llvm);
    unit->module = LLVMModuleCreateWithNameInContext("tile", unit->llvm);
    LLVMSetTarget(unit->module, TRIPLE);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(target_machine(unit));
    LLVMSetModuleDataLayout(unit->module, layout);
    LLVMDisposeTargetData(layout);
    return unit;
}

void llvm_require_ptx(llvm_unit *unit, int version)
{
    version = gpu_target_loadable(unit->options->target, version);
    if (version > unit->ptx_version) {
        unit->ptx_version = version;
    }
}

static void dispose_message(void *message)
{
    LLVMDisposeMessage(message);
}

const char *llvm_take_message(llvm_unit *unit, char *message)
{
    if (!message) {
        return "";
    }
    arena_defer(&unit->context->memory, dispose_message, message);
    return message;
}

const char *llvm_take_diagnostics(llvm_unit *unit)
{
    char *diagnostics = unit->backend->diagnostics;
    const char *copy = arena_string(&unit->context->memory, diagnostics, strlen(diagnostics));
    diagnostics[0] = '\0';
    return copy;
}

static void report_failure(llvm_unit *unit, const char *message)
{
    if (unit->user_functions) {
        report_error(unit->context, llvm_user_span(unit),
                     "the linked code cannot be compiled for %s: %s", unit->options->target->name,
                     message);
    } else {
        report_error(unit->context, NOWHERE, "internal error in LLVM: %s", message);
    }
}

bool llvm_run_passes(llvm_unit *unit, LLVMValueRef function, const char *passes)
{
    LLVMTargetMachineRef machine = target_machine(unit);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = function ? LLVMRunPassesOnFunction(function, passes, machine, options)
                                  : LLVMRunPasses(unit->module, passes, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error) {
        return true;
    }
    char *message = LLVMGetErrorMessage(error);
    record_diagnostic(unit->backend, message);
    LLVMDisposeErrorMessage(message);
    report_failure(unit, llvm_take_diagnostics(unit));
    return false;
}

static bool verify(llvm_unit *unit)
{
    char *raw = NULL;
    bool broken = LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &raw);
    const char *message = llvm_take_message(unit, raw);
    if (broken) {
        report_error(unit->context, NOWHERE, "internal error: invalid LLVM IR: %.2000s", message);
    }
    return !broken;
}

static bool is_huge(const llvm_unit *unit)
{
    int blocks = 0;
    int instructions = 0;
    FOR_EACH_FUNCTION(function, unit->module)
    {
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
             block = LLVMGetNextBasicBlock(block), blocks++) {
            for (LLVMValueRef each = LLVMGetFirstInstruction(block); each;
                 each = LLVMGetNextInstruction(each)) {
                instructions++;
            }
        }
    }
    // The moves that are then left between a wgmma and its wait would hold each of them up.
    int allowance = unit->has_wgmma ? 4 : 1;
    return blocks > allowance * MOST_OPTIMISED_BLOCKS ||
           instructions > allowance * MOST_OPTIMISED_INSTRUCTIONS;
}

static const char *emit_ptx(llvm_unit *unit)
{
    struct llvm_backend *backend = unit->backend;
    if (is_huge(unit)) {
        backend->level = LLVMCodeGenLevelNone;
    }
    char *message = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(target_machine(unit), unit->module, LLVMAssemblyFile,
                                            &message, &backend->output)) {
        record_diagnostic(backend, llvm_take_message(unit, message));
    }
    if (backend->diagnostics[0]) {
        report_failure(unit, llvm_take_diagnostics(unit));
        return NULL;
    }
    return arena_string(&unit->context->memory, LLVMGetBufferStart(backend->output),
                        LLVMGetBufferSize(backend->output));
}

static bool measure_shared(llvm_unit *unit, const char *ptx)
{
    ptx_shared found = ptx_measure_shared(ptx);
    unit->static_shared = found.static_bytes;
    if (found.is_dynamic) {
        report_error(unit->context, llvm_user_span(unit),
                     "the linked code uses dynamic shared memory, which holds the kernel's tiles");
        report_help(unit->context, "give the `extern __shared__` array a size, and drop `extern`");
        return false;
    }
    if (found.static_bytes > MOST_STATIC_SHARED) {
        report_error(unit->context, llvm_user_span(unit),
                     "the linked code declares %d bytes of shared memory, and CUDA allows %d",
                     found.static_bytes, MOST_STATIC_SHARED);
        return false;
    }
    return true;
}

static const char *finish(llvm_unit *unit)
{
    llvm_end_lines(unit);
    if (unit->context->error_count > 0 || !verify(unit)) {
        return NULL;
    }
    ptx_library library = {.context = unit->context, .prefix = unit->options->symbol};
    if (!llvm_link(unit, &library) || !llvm_run_passes(unit, NULL, PASSES)) {
        return NULL;
    }
    if (unit->options->stage != BACKEND_PTX) {
        return llvm_take_message(unit, LLVMPrintModuleToString(unit->module));
    }
    const char *ptx = emit_ptx(unit);
    ptx = ptx ? ptx_library_merge(&library, ptx_mend(&unit->context->memory, ptx)) : NULL;
    return ptx && (!unit->user_functions || measure_shared(unit, ptx)) ? ptx : NULL;
}

const char *llvm_unit_finish(llvm_unit *unit)
{
    // Only the user's IR is expected to get here, say with an intrinsic that the target lacks.
    if (setjmp(unit->backend->fatal_error)) {
        finishing = NULL;
        unit->backend->abandoned = true;
        report_failure(unit, llvm_take_diagnostics(unit));
        return NULL;
    }
    finishing = unit->backend;
    const char *text = finish(unit);
    finishing = NULL;
    release(unit);
    return text;
}
