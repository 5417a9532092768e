// From NAME=VALUE to a kernel's arguments.
#include "compiler/cli/claims.h"
#include "compiler/cli/npy.h"
#include "compiler/cli/workload.h"
#include "runtime/bind.h"
#include "runtime/describe.h"
#include "runtime/error.h"
#include "runtime/suggestion.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_run_time(const tile_signature *signature, const char *name)
{
    bool is_extent = false;
    for (int i = 0; i < signature->extent_count; i++) {
        is_extent |= strcmp(signature->extents[i], name) == 0;
    }
    return is_extent || described_find_param(signature, name) >= 0;
}

static bool is_compile_time(const tile_signature *signature, const char *name)
{
    bool is_hint = strcmp(name, "warps") == 0 || strcmp(name, "stages") == 0;
    return (is_hint || described_find_constant(signature, name)) && !is_run_time(signature, name);
}

// `bias=none` and `bias=given` say whether an optional array is there, and name no file.
static bool tells_presence(const tile_signature *signature, const tile_define *given)
{
    int index = described_find_param(signature, given->name);
    return index >= 0 && signature->params[index]->is_optional &&
           (strcmp(given->value, ARRAY_GIVEN) == 0 || strcmp(given->value, ARRAY_ABSENT) == 0);
}

// As the language writes it: decimal, 0x or 0b.
static bool read_integer(const char *text, tile_arg *arg)
{
    bool is_negative = *text == '-';
    text += is_negative || *text == '+';
    int base = 10;
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'b')) {
        base = text[1] == 'x' ? 16 : 2;
        text += 2;
    }
    char *end = NULL;
    errno = 0;
    uint64_t magnitude = strtoull(text, &end, base);
    if (!isxdigit((unsigned char)*text) || *end || errno ||
        (is_negative && magnitude > (uint64_t)INT64_MAX + 1)) {
        return false;
    }
    *arg = is_negative ? tile_int((int64_t)(0 - magnitude)) : tile_uint(magnitude);
    return true;
}

static tile_status read_scalar(pool *memory, const tile_define *given, tile_arg *arg)
{
    char *text = pool_alloc(memory, strlen(given->value) + 1, 1);
    if (!text) {
        return FAIL_MEMORY();
    }
    char *end = text;
    for (const char *at = given->value; *at; at++) {
        *end = (char)(*at == '_' ? '\0' : *at);
        end += *at != '_';
    }
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
        *arg = tile_bool(*text == 't');
        return TILE_OK;
    }
    if (read_integer(text, arg)) {
        return TILE_OK;
    }
    errno = 0;
    double real = strtod(text, &end);
    if (*end || end == text) {
        return FAIL(TILE_ERROR_TYPE, "%s: expected a number, but got `%s`", given->name,
                    given->value);
    }
    if (errno == ERANGE && isinf(real)) {
        return FAIL(TILE_ERROR_TYPE, "%s: %s is out of range for any type", given->name,
                    given->value);
    }
    *arg = tile_float(real);
    return TILE_OK;
}

static bool is_named(const assignment_list *list, const char *name)
{
    for (int i = 0; i < list->count; i++) {
        if (strcmp(list->items[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

// A file may have been compiled for an optional array to be there. One that is left out is still
// `none`, and gets no random values.
static tile_status leave_out_optional_arrays(workload *load)
{
    const cli_options *options = &load->call->options;
    const tile_signature *signature = tile_kernel_signature(load->kernel);
    for (int i = 0; i < signature->param_count; i++) {
        tile_define absence = {signature->params[i]->name, ARRAY_ABSENT};
        if (signature->params[i]->is_optional && !is_named(&options->values, absence.name) &&
            !is_named(&options->defines, absence.name)) {
            TRY(tile_kernel_specialize(load->kernel, &absence, 1, &load->kernel));
        }
    }
    return TILE_OK;
}

static tile_status specialize(workload *load)
{
    const cli_options *options = &load->call->options;
    const tile_signature *signature = tile_kernel_signature(load->kernel);
    tile_define *defines =
        POOL_NEW(&load->call->memory, tile_define, options->defines.count + options->values.count);
    if (!defines) {
        return FAIL_MEMORY();
    }
    int count = 0;
    // Source has had them already.
    for (int i = 0; load->call->is_ptx && i < options->defines.count; i++) {
        defines[count++] = options->defines.items[i];
    }
    for (int i = 0; i < options->values.count; i++) {
        const tile_define *given = &options->values.items[i];
        if (is_compile_time(signature, given->name) || tells_presence(signature, given)) {
            defines[count++] = *given;
        }
    }
    TRY(tile_kernel_specialize(load->kernel, defines, count, &load->kernel));
    return load->call->is_ptx ? leave_out_optional_arrays(load) : TILE_OK;
}

// The arguments that were given, all by name.
typedef struct {
    tile_arg *args;
    const char **paths; // for those that came from files
    int count;
} given_arguments;

static tile_status read_array(invocation *call, const tile_param *param, const char *path,
                              tile_arg *arg)
{
    tile_status status = npy_read(&call->memory, path, arg);
    if (!status && arg->type == TILE_F8E4M3 && !call->options.has_e4m3fn) {
        return FAIL(
            TILE_ERROR_TYPE,
            "%s: %s holds bytes of a type that it does not name ('V1'). If they are "
            "float8_e4m3fn, add --e4m3fn; save any other, such as float8_e4m3fnuz, as float32",
            param->name, path);
    }
    if (status && param->kind == TILE_PARAM_RESULT && access(path, F_OK) != 0) {
        return FAIL(status, "%s; `%s` is a result: to save it, write `--out %s=%s`",
                    tile_last_error(), param->name, param->name, path);
    }
    return status;
}

static tile_status read_given(const workload *load, given_arguments *given)
{
    pool *memory = &load->call->memory;
    const assignment_list *values = &load->call->options.values;
    const tile_signature *signature = tile_kernel_signature(load->kernel);
    given->args = POOL_NEW(memory, tile_arg, values->count);
    given->paths = POOL_NEW(memory, const char *, values->count);
    if (!given->args || !given->paths) {
        return FAIL_MEMORY();
    }
    for (int i = 0; i < values->count; i++) {
        const tile_define *value = &values->items[i];
        int index = described_find_param(signature, value->name);
        tile_arg *arg = &given->args[given->count];
        if (tells_presence(signature, value)) {
            continue;
        }
        if (index >= 0 && signature->params[index]->kind != TILE_PARAM_SCALAR) {
            TRY(read_array(load->call, signature->params[index], value->value, arg));
            TRY(claim_input(load->call, value->value));
            given->paths[given->count] = value->value;
        } else if (is_run_time(signature, value->name)) {
            TRY(read_scalar(memory, value, arg));
        } else {
            continue;
        }
        arg->name = value->name;
        given->count++;
    }
    return TILE_OK;
}

static tile_status convert_file(pool *memory, tile_arg *array, const char *path, tile_dtype type)
{
    static const char *const python_names[DTYPE_COUNT] = {
        [TILE_BF16] = "bfloat16", [TILE_F8E4M3] = "float8_e4m3fn", [TILE_F8E5M2] = "float8_e5m2"};
    const char *found = dtype_table[array->type].name;
    const char *wanted = dtype_table[type].name;
    if (array->type == type) {
        return TILE_OK;
    }
    if (npy_has_type(type)) {
        return FAIL(TILE_ERROR_TYPE, "%s: the element type of %s is %s, but must be %s",
                    array->name, path, found, wanted);
    }
    // People save these types by viewing them as integers of the same size.
    if (!dtype_is_float(array->type) && array->type != TILE_BOOL && python_names[type] &&
        dtype_bytes(array->type) == dtype_bytes(type)) {
        return FAIL(TILE_ERROR_TYPE,
                    "%s: %s holds %s, which may be the values or the bits of %s. Save values as "
                    "float32, and bits with `.view(ml_dtypes.%s)`",
                    array->name, path, found, wanted, python_names[type]);
    }
    for (size_t i = 0, count = array_count(array); i < count; i++) {
        tile_arg element = scalar_to_arg(array->type, array_get(array, i));
        if (bind_scalar(path, type, &element, &(scalar_bits){0}) != TILE_OK) {
            return FAIL(TILE_ERROR_TYPE, "%s: element %zu of %s", array->name, i,
                        tile_last_error());
        }
    }
    return array_convert(memory, array, type);
}

static tile_status convert_given(const workload *load, const given_arguments *given)
{
    for (int i = 0; i < given->count; i++) {
        tile_arg *array = &given->args[i];
        if (!given->paths[i]) {
            continue;
        }
        int index = described_find_param(load->signature, array->name);
        tile_dtype type = load->signature->params[index]->type;
        TRY(convert_file(&load->call->memory, array, given->paths[i], type));
    }
    return TILE_OK;
}

static tile_status make_up_the_rest(const workload *load)
{
    for (int i = 0; i < load->count; i++) {
        const tile_param *param = load->signature->params[i];
        tile_arg *array = &load->host[i];
        if (array->kind != TILE_ARG_ARRAY || array->value.data) {
            continue;
        }
        TRY(array_allocate(&load->call->memory, array));
        if (param->kind != TILE_PARAM_RESULT) {
            array_randomize(array, load->call->options.seed, param->name);
        }
    }
    return TILE_OK;
}

// Adds to the runtime's advice on an unknown extent how a command line follows it.
static tile_status explain_unresolved(const workload *load, tile_status status)
{
    pool *memory = &load->call->memory;
    const char *message = tile_last_error();
    const char *file = "";
    for (int i = 0; i < load->count; i++) {
        const char *name = load->signature->params[i]->name;
        if (strstr(message, pool_printf(memory, "pass the array `%s`", name))) {
            file = pool_printf(memory, " or `%s=FILE.npy`", name);
        }
    }
    for (int i = 0; i < load->signature->extent_count && !memory->failed; i++) {
        const char *name = load->signature->extents[i];
        if (strstr(message, pool_printf(memory, "extent `%s` is not known", name))) {
            return FAIL(status, "%s (write `%s=...`%s)", message, name, file);
        }
    }
    return status;
}

// The first NAME that means nothing to the kernel, or NULL.
static const char *find_unknown_name(const workload *load)
{
    const assignment_list *values = &load->call->options.values;
    const tile_signature *signature = tile_kernel_signature(load->kernel);
    for (int i = 0; i < values->count; i++) {
        const char *name = values->items[i].name;
        if (!is_compile_time(signature, name) && !is_run_time(signature, name)) {
            return name;
        }
    }
    return NULL;
}

// The fault may be the program's, which uses the name and fails to declare it. So the program's own
// errors are shown first.
static tile_status refuse_name(const workload *load, const given_arguments *given, const char *name)
{
    invocation *call = load->call;
    tile_emit_options emit = {.stage = TILE_STAGE_IR};
    if (!call->is_ptx &&
        tile_kernel_instantiate(load->kernel, given->args, given->count, &emit.kernel) == TILE_OK) {
        source_show(call, emit, NULL);
    }
    call->has_shown_error = false;
    const tile_signature *signature = tile_kernel_signature(load->kernel);
    tile_internal_set_error("nothing is called %s in %s", name, signature->text);
    return suggestion_add_to_error(signature, name);
}

tile_status workload_read_arguments(workload *load)
{
    given_arguments given = {0};
    tile_kernel *instance = NULL;
    TRY(specialize(load));
    TRY(read_given(load, &given));
    const char *unknown = find_unknown_name(load);
    if (unknown) {
        return refuse_name(load, &given, unknown);
    }
    TRY(tile_kernel_instantiate(load->kernel, given.args, given.count, &instance));
    load->signature = tile_kernel_signature(instance);
    load->count = load->signature->param_count;
    TRY(convert_given(load, &given));
    load->given = given.args;
    load->given_count = given.count;
    load->host = POOL_NEW(&load->call->memory, tile_arg, load->count);
    if (!load->host) {
        return FAIL_MEMORY();
    }
    tile_status status = tile_resolve(instance, given.args, given.count, load->host);
    return status ? explain_unresolved(load, status) : make_up_the_rest(load);
}
