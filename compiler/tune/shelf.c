#include "compiler/tune/shelf.h"

#include "runtime/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_FILE_BYTES ((size_t)64 << 20)

bool shelf_add(jit_module *module, const winner_entry *entry, const char *file)
{
    shelved_winner *added = POOL_NEW(&module->winner_memory, shelved_winner, 1);
    if (added) {
        *added = (shelved_winner){module->shelf, *entry, file};
        module->shelf = added;
    }
    return added;
}

static tile_status shelve_text(jit_module *module, const char *text, size_t size, const char *name)
{
    pool *memory = &module->winner_memory;
    winners_text parsed;
    TRY(winners_parse(memory, text, size, name, &parsed));
    const char *file = pool_string(memory, name, strlen(name));
    for (int i = 0; i < parsed.count; i++) {
        if (!file || !shelf_add(module, &parsed.entries[i], file)) {
            return FAIL_MEMORY();
        }
    }
    module->files_loaded++;
    return TILE_OK;
}

tile_status tile_winners_load(tile_module *base, const char *text, size_t size, const char *name)
{
    TRY(jit_require_source(base, "loading winners"));
    if (!text) {
        return FAIL(TILE_ERROR_USAGE, "tile_winners_load: `text` is NULL");
    }
    jit_module *module = (jit_module *)base;
    pthread_mutex_lock(&module->lock);
    module->winner_memory.failed = false;
    tile_status status = shelve_text(module, text, size, name ? name : "<winners>");
    pthread_mutex_unlock(&module->lock);
    return status;
}

tile_status tile_winners_load_file(tile_module *module, const char *path)
{
    if (!path) {
        return FAIL(TILE_ERROR_USAGE, "tile_winners_load_file: `path` is NULL");
    }
    char *text = NULL;
    size_t size = 0;
    int error = file_read(path, MAX_FILE_BYTES, &text, &size);
    tile_status status =
        error ? file_error("read", path, error) : tile_winners_load(module, text, size, path);
    free(text);
    return status;
}

// Gives 0 or an errno value. A reader sees the old file or the new, and never a part.
static int replace_file(const char *path, const char *text)
{
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.%d.draft", path, (int)syscall(SYS_gettid));
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (file < 0) {
        return errno;
    }
    struct stat old;
    int error = stat(path, &old) == 0 && fchmod(file, old.st_mode & ACCESSPERMS) ? errno : 0;
    error = error ? error : file_write_descriptor(file, text, strlen(text));
    error = !error && fsync(file) ? errno : error;
    error = close(file) && !error ? errno : error;
    error = !error && rename(draft, path) ? errno : error;
    if (error) {
        unlink(draft);
    }
    return error;
}

static tile_status merge_into(const jit_module *module, pool *memory, const char *path)
{
    const shelved_winner *shelf = module->shelf;
    int count = 0;
    for (const shelved_winner *each = shelf; each; each = each->next) {
        count++;
    }
    winner_entry *entries = POOL_NEW(memory, winner_entry, count);
    if (!entries) {
        return FAIL_MEMORY();
    }
    for (int i = 0; shelf; shelf = shelf->next) {
        entries[i++] = shelf->entry;
    }
    char *text = NULL;
    size_t size = 0;
    int error = file_read(path, MAX_FILE_BYTES, &text, &size);
    if (error && error != ENOENT) {
        return file_error("read", path, error);
    }
    winners_text old = {.text = ""};
    tile_status status = size ? winners_parse(memory, text, size, path, &old) : TILE_OK;
    char *merged = status ? NULL : winners_merge(&old, entries, count);
    if (!status && !merged) {
        status = FAIL_MEMORY();
    }
    error = !merged || strcmp(merged, old.text) == 0 ? 0 : replace_file(path, merged);
    free(merged);
    free(text);
    return error ? file_error("write", path, error) : status;
}

tile_status tile_winners_save(tile_module *module, const char *path)
{
    TRY(jit_require_source(module, "saving winners"));
    if (!path) {
        return FAIL(TILE_ERROR_USAGE, "tile_winners_save: `path` is NULL");
    }
    char target[PATH_MAX];
    struct stat found;
    if (realpath(path, target)) {
        path = target;
    }
    if (stat(path, &found) == 0 && !S_ISREG(found.st_mode)) {
        return FAIL(TILE_ERROR_FILE, "cannot save winners to %s: it is not a plain file", path);
    }
    pool memory = {0};
    char *copy = pool_string(&memory, path, strlen(path));
    if (!copy) {
        return FAIL_MEMORY();
    }
    // Processes that save to one file take turns. Its folder is locked, since the file is replaced.
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    tile_status status = folder < 0 ? file_error("write", path, errno) : TILE_OK;
    if (!status) {
        while (flock(folder, LOCK_EX) && errno == EINTR) {
        }
        status = merge_into((jit_module *)module, &memory, path);
        flock(folder, LOCK_UN);
        close(folder);
    }
    pool_free(&memory);
    return status;
}
