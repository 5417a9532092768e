// The driver's settings, its lock, its list of objects, and its error names.
#include "tests/sim/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/sim/tile_sim.h"

typedef struct {
    void *object;
    object_kind kind;
    context *owner;
    void (*finish)(void *);
} object_record;

static const architecture architectures[] = {
    {"sm_90", 90, 227 * 1024, 2048, 32, 16},   {"sm_80", 80, 163 * 1024, 2048, 32, 1},
    {"sm_86", 86, 99 * 1024, 1536, 16, 1},     {"sm_87", 87, 163 * 1024, 1536, 16, 1},
    {"sm_89", 89, 99 * 1024, 1536, 24, 1},     {"sm_100", 100, 227 * 1024, 2048, 32, 16},
    {"sm_103", 103, 227 * 1024, 2048, 32, 16}, {"sm_110", 110, 227 * 1024, 1536, 24, 8},
    {"sm_120", 120, 99 * 1024, 1536, 24, 8},   {"sm_121", 121, 99 * 1024, 1536, 24, 8},
};

driver_state driver;
static LIST(object_record) objects;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void report_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(driver.last_error, sizeof driver.last_error, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "tile-sim: %s\n", driver.last_error);
}

static bool choose_arch(const char *name)
{
    for (int i = 0; i < COUNT_OF(architectures); i++) {
        if (strcmp(name, architectures[i].name) == 0) {
            driver.arch = &architectures[i];
            return true;
        }
    }
    return false;
}

static bool choose_async(const char *mode)
{
    bool is_known = strcmp(mode, "early") == 0 || strcmp(mode, "late") == 0;
    if (is_known) {
        driver.options.early = strcmp(mode, "early") == 0;
    }
    return is_known;
}

static void refuse_setting(const char *name, const char *value)
{
    report_error("%s cannot be '%s'", name, value);
    driver.is_misconfigured = true;
}

static void read_choice(const char *name, bool (*choose)(const char *))
{
    const char *value = getenv(name);
    if (value && *value && !choose(value)) {
        refuse_setting(name, value);
    }
}

static long read_number(const char *name, long usual, long greatest)
{
    const char *value = getenv(name);
    if (!value || !*value) {
        return usual;
    }
    char *end;
    long number = strtol(value, &end, 10);
    if (*end || number < 0 || number > greatest) {
        refuse_setting(name, value);
        return usual;
    }
    return number;
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
    if (driver.arch) {
        return;
    }
    driver.arch = architectures;
    read_choice("TILE_SIM_ARCH", choose_arch);
    read_choice("TILE_SIM_ASYNC", choose_async);
    driver.failing_call = read_number("TILE_SIM_FAIL_CALL", 0, INT32_MAX);
    driver.device_count = (int)read_number("TILE_SIM_DEVICES", MAX_DEVICES, MAX_DEVICES);
    driver.driver_version = (int)read_number("TILE_SIM_DRIVER", 13000, INT32_MAX);
    driver.device_sms = (int)read_number("TILE_SIM_SMS", SM_COUNT, 1024);
    driver.context_sms = (int)read_number("TILE_SIM_CONTEXT_SMS", SM_COUNT, SM_COUNT);
    driver.most_cluster = (int)read_number("TILE_SIM_CLUSTER", 16, 16);
    driver.options.timeout = (double)read_number("TILE_SIM_TIMEOUT", 120, INT32_MAX);
    driver.options.trace = read_number("TILE_SIM_TRACE", 0, 1);
}

static void note_fork(void)
{
    driver.is_forked = true;
    pthread_mutex_init(&lock, NULL);
}

static void tear_down(void)
{
    driver.is_torn_down = true;
}

void driver_watch_process(void)
{
    pthread_atfork(NULL, NULL, note_fork);
    (void)atexit(tear_down);
}

CUresult call_begin(call_needs needs, CUresult injected)
{
    take_lock();
    if (++driver.calls == driver.failing_call) {
        return injected;
    }
    if (driver.is_torn_down) {
        return CUDA_ERROR_DEINITIALIZED;
    }
    if (needs >= NEEDS_INIT && (!driver.is_initialised || driver.is_forked)) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (needs == NEEDS_CONTEXT && !context_current()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    return needs == NEEDS_CONTEXT && !context_current()->is_alive ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                                                  : CUDA_SUCCESS;
}

void call_end(const CUresult *status)
{
    (void)status;
    pthread_mutex_unlock(&lock);
}

void *object_create(object_kind kind, size_t size, context *owner, void (*finish)(void *))
{
    void *object = allocate_zeroed(size);
    *LIST_ADD(objects) = (object_record){object, kind, owner, finish};
    return object;
}

static object_record *record_of(const void *object)
{
    for (int i = objects.count - 1; i >= 0; i--) {
        if (objects.at[i].object == object) {
            return &objects.at[i];
        }
    }
    return NULL;
}

bool object_exists(const void *object, object_kind kind)
{
    const object_record *record = record_of(object);
    return record && record->kind == kind;
}

context *object_owner(const void *object)
{
    return record_of(object)->owner;
}

void *object_next(object_kind kind, int *position)
{
    while (*position < objects.count) {
        const object_record *record = &objects.at[(*position)++];
        if (record->kind == kind) {
            return record->object;
        }
    }
    return NULL;
}

CUresult object_destroy(void *object, object_kind kind)
{
    if (!object_exists(object, kind)) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    object_record *record = record_of(object);
    void (*finish)(void *) = record->finish;
    *record = objects.at[--objects.count];
    if (finish) {
        finish(object);
    }
    free(object);
    return CUDA_SUCCESS;
}

void objects_destroy_owned(const context *owner)
{
    for (int i = objects.count - 1; i >= 0; i--) {
        if (i < objects.count && objects.at[i].owner == owner) {
            object_destroy(objects.at[i].object, objects.at[i].kind);
        }
    }
}

#define RESULT_ROW(name, code, text) {"CUDA_" #name, text, code},
static const struct {
    const char *name, *text;
    int code;
} results[] = {RESULTS(RESULT_ROW)};

static CUresult describe_result(int code, bool by_name, const char **text)
{
    for (int i = 0; text && i < COUNT_OF(results); i++) {
        *text = results[i].code != code ? NULL : (by_name ? results[i].name : results[i].text);
        if (*text) {
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

// These two are not counted as calls, so that an injected failure can always be described.
CUresult cuGetErrorName(int code, const char **name)
{
    return describe_result(code, true, name);
}

CUresult cuGetErrorString(int code, const char **text)
{
    return describe_result(code, false, text);
}

static int change_setting(bool (*choose)(const char *), const char *value)
{
    take_lock();
    bool is_known = value && choose(value);
    pthread_mutex_unlock(&lock);
    return is_known ? 0 : -1;
}

int tile_sim_set_arch(const char *name)
{
    return change_setting(choose_arch, name);
}

int tile_sim_set_async(const char *mode)
{
    return change_setting(choose_async, mode);
}

void tile_sim_fail_call(long n)
{
    take_lock();
    driver.calls = 0;
    driver.failing_call = n;
    pthread_mutex_unlock(&lock);
}

static long read_counter(const long *counter)
{
    take_lock();
    long count = *counter;
    pthread_mutex_unlock(&lock);
    return count;
}

long tile_sim_call_count(void)
{
    return read_counter(&driver.calls);
}

long tile_sim_launch_count(void)
{
    return read_counter(&driver.launches);
}

long tile_sim_early_launch_count(void)
{
    return read_counter(&driver.early_launches);
}

long tile_sim_last_blocks(void)
{
    return read_counter(&driver.last_blocks);
}

void tile_sim_restrict(unsigned long long address, const unsigned char *reachable)
{
    take_lock();
    allocation *memory = heap_find(address);
    free(memory->reachable);
    memory->reachable = memcpy(allocate_zeroed(memory->size), reachable, memory->size);
    pthread_mutex_unlock(&lock);
}

long tile_sim_live_objects(void)
{
    take_lock();
    long count = objects.count + heap_count() + contexts_created_and_alive();
    pthread_mutex_unlock(&lock);
    return count;
}

const char *tile_sim_last_error(void)
{
    return driver.last_error;
}
