// An entry is a file named by its key in hex. It holds a line with the format's version, the digest
// of the key and the data, and then the data. It is written under another name and renamed, so no
// process needs a lock. A hit renews its time, and the oldest go when the folder is too large.
#include "compiler/jit/cache.h"

#include "runtime/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ENTRY_MARK "tile-cache 1 "
#define HEX_LENGTH (2 * sizeof(digest))
#define HEADER_BYTES (sizeof ENTRY_MARK - 1 + HEX_LENGTH + 1)
#define NAME_BYTES (HEX_LENGTH + 32)
#define DEFAULT_LIMIT ((uint64_t)128 << 20)
#define MAX_ENTRY_BYTES ((size_t)256 << 20)
// A file that has not been renamed by then was left by a process that died.
#define ABANDONED_SECONDS 600

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static uint64_t size_limit(void)
{
    const char *text = setting("TILE_CACHE_SIZE");
    char *unit = NULL;
    uint64_t limit = text ? strtoull(text, &unit, 10) : 0;
    if (!text || unit == text) {
        return DEFAULT_LIMIT;
    }
    static const char units[] = "KMG";
    const char *found = *unit ? strchr(units, *unit & ~0x20) : NULL;
    int shift = found ? 10 * (int)(found - units + 1) : 0;
    return limit > UINT64_MAX >> shift ? UINT64_MAX : limit << shift;
}

// Each user has a folder within the cache's, so that several can share a TILE_CACHE_DIR.
static bool find_folder(char path[PATH_MAX])
{
    const char *enabled = setting("TILE_CACHE");
    const char *base = setting("TILE_CACHE_DIR");
    const char *below = "";
    if (!base && (base = setting("XDG_CACHE_HOME"))) {
        base = *base == '/' ? base : NULL;
        below = "/tilec";
    }
    if (!base) {
        base = setting("HOME");
        below = "/.cache/tilec";
    }
    return base && !(enabled && strcmp(enabled, "0") == 0) &&
           snprintf(path, PATH_MAX, "%s%s/user-%u", base, below, (unsigned)geteuid()) < PATH_MAX;
}

static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    mkdir(path, S_IRWXU);
}

// Entries are code, so a folder that anyone else can write is not used. Gives -1 for none.
static int open_folder(bool may_create)
{
    char path[PATH_MAX];
    if (!find_folder(path)) {
        return -1;
    }
    if (may_create) {
        make_folders(path);
    }
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (folder >= 0 && (fstat(folder, &status) || status.st_uid != geteuid() ||
                        (status.st_mode & (S_IWGRP | S_IWOTH)))) {
        close(folder);
        return -1;
    }
    return folder;
}

static void write_hex(char *text, const digest *value)
{
    for (size_t i = 0; i < sizeof value->bytes; i++) {
        snprintf(text + (2 * i), 3, "%02x", value->bytes[i]);
    }
}

static void make_header(char *header, const digest *key, const char *data, size_t size)
{
    hasher hash = hash_begin();
    hash_bytes(&hash, key, sizeof *key);
    hash_bytes(&hash, data, size);
    digest checksum = hash_end(&hash);
    write_hex(stpcpy(header, ENTRY_MARK), &checksum);
    header[HEADER_BYTES - 1] = '\n';
}

static char *read_entry(int file, const digest *key, size_t *size)
{
    char *entry = NULL;
    size_t total = 0;
    char header[HEADER_BYTES];
    if (file_read_descriptor(file, MAX_ENTRY_BYTES, &entry, &total) || total < HEADER_BYTES) {
        free(entry);
        return NULL;
    }
    *size = total - HEADER_BYTES;
    make_header(header, key, entry + HEADER_BYTES, *size);
    if (memcmp(header, entry, HEADER_BYTES) != 0) {
        free(entry);
        return NULL;
    }
    futimens(file, NULL);
    return memmove(entry, entry + HEADER_BYTES, *size + 1);
}

char *cache_get(const digest *key, size_t *size)
{
    int folder = open_folder(false);
    if (folder < 0) {
        return NULL;
    }
    char name[NAME_BYTES];
    write_hex(name, key);
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(folder);
    if (file < 0) {
        return NULL;
    }
    char *data = read_entry(file, key, size);
    close(file);
    return data;
}

typedef struct {
    char name[NAME_BYTES];
    struct timespec used;
    uint64_t size;
} listed_file;

typedef struct {
    listed_file *files;
    size_t count;
    uint64_t total;
} listing;

static int compare_age(const void *left, const void *right)
{
    struct timespec a = ((const listed_file *)left)->used;
    struct timespec b = ((const listed_file *)right)->used;
    if (a.tv_sec != b.tv_sec) {
        return a.tv_sec < b.tv_sec ? -1 : 1;
    }
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

// Only files with the cache's own kind of name are ever listed, and so removed.
static void list_file(listing *list, int folder, const char *name)
{
    size_t length = strlen(name);
    struct stat status;
    if (strspn(name, "0123456789abcdef") != HEX_LENGTH || length >= NAME_BYTES ||
        fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW)) {
        return;
    }
    if (length > HEX_LENGTH && time(NULL) - status.st_mtime > ABANDONED_SECONDS) {
        unlinkat(folder, name, 0);
        return;
    }
    if ((list->count & (list->count - 1)) == 0) {
        listed_file *larger = realloc(list->files, 2 * (list->count + 1) * sizeof *larger);
        if (!larger) {
            return;
        }
        list->files = larger;
    }
    listed_file *file = &list->files[list->count++];
    *file = (listed_file){.used = status.st_mtim, .size = (uint64_t)status.st_size};
    memcpy(file->name, name, length);
    list->total += file->size;
}

// Closes the folder.
static void trim_folder(int folder, uint64_t limit)
{
    DIR *stream = fdopendir(folder);
    if (!stream) {
        close(folder);
        return;
    }
    listing list = {0};
    for (const struct dirent *item = readdir(stream); item; item = readdir(stream)) {
        list_file(&list, folder, item->d_name);
    }
    if (list.total > limit) {
        qsort(list.files, list.count, sizeof *list.files, compare_age);
    }
    for (size_t i = 0; i < list.count && list.total > limit; i++) {
        unlinkat(folder, list.files[i].name, 0);
        list.total -= list.files[i].size;
    }
    free(list.files);
    closedir(stream);
}

static void write_entry(int folder, const digest *key, const char *data, size_t size)
{
    char name[NAME_BYTES];
    char draft[NAME_BYTES];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    write_hex(name, key);
    snprintf(draft, sizeof draft, "%.*s.%x.%x", (int)HEX_LENGTH, name, (unsigned)getpid(),
             (unsigned)now.tv_nsec);
    int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) {
        return;
    }
    char header[HEADER_BYTES];
    make_header(header, key, data, size);
    bool failed = file_write_descriptor(file, header, sizeof header) ||
                  file_write_descriptor(file, data, size);
    failed |= close(file) != 0;
    if (failed || renameat(folder, draft, folder, name)) {
        unlinkat(folder, draft, 0);
    }
}

void cache_put(const digest *key, const char *data, size_t size)
{
    // Writing past the process's limit on a file's size would end it by a signal.
    struct rlimit allowed = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &allowed);
    uint64_t limit = size_limit();
    size_t total = HEADER_BYTES + size;
    int folder = total <= limit && total <= allowed.rlim_cur ? open_folder(true) : -1;
    if (folder >= 0) {
        write_entry(folder, key, data, size);
        trim_folder(folder, limit);
    }
}

static bool hash_build_id(hasher *hash, const char *notes, size_t size)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = at + sizeof *note + ((note->n_namesz + 3) & ~3U);
        if (note->n_type == NT_GNU_BUILD_ID && content + note->n_descsz <= size) {
            hash_field(hash, notes + content, note->n_descsz);
            return true;
        }
        at = content + ((note->n_descsz + 3) & ~3U);
    }
    return false;
}

// Ends the search at the object that holds this code: with 1 if it has a build id, else -1.
static int visit_object(struct dl_phdr_info *object, size_t size, void *hash)
{
    (void)size;
    uintptr_t own_code = (uintptr_t)visit_object;
    bool is_own = false;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        is_own |= segment->p_type == PT_LOAD &&
                  own_code - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz;
    }
    for (int i = 0; is_own && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const char *start = (const char *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_NOTE && hash_build_id(hash, start, segment->p_memsz)) {
            return 1;
        }
    }
    return is_own ? -1 : 0;
}

bool cache_hash_compiler(hasher *hash)
{
    return dl_iterate_phdr(visit_object, hash) == 1;
}
