#include "compiler/tune/winners_text.h"

#include "runtime/error.h"
#include "runtime/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK "tile-winners"
#define SPACES " \t"
#define MAX_USES 1024

// Spaces are left out, since editors and formatters change them.
static void hash_words(hasher *hash, const char *text)
{
    for (; *text; text++) {
        hash_bytes(hash, text, !strchr(SPACES, *text));
    }
    hash_bytes(hash, "\n", 1);
}

static uint64_t seal_of(const winner_entry *entry)
{
    const tuning_record *record = &entry->record;
    hasher hash = hash_begin();
    hash_words(&hash, entry->kernel);
    hash_words(&hash, entry->gpu);
    hash_words(&hash, record->call);
    for (int i = 0; i < record->winner.define_count; i++) {
        hash_words(&hash, record->winner.defines[i].name);
        hash_words(&hash, record->winner.defines[i].value);
    }
    hash_field(&hash, &entry->key, sizeof entry->key);
    const uint64_t numbers[] = {entry->meaning, record->shown, record->among, record->time};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        hash_number(&hash, (int64_t)numbers[i]);
    }
    return hash_end_short(&hash);
}

// ---- Reading ----

typedef struct {
    pool *memory;
    const char *name;
    char *text, *next; // a copy, which is cut into words; and its first line that is not yet read
    int line;
    char *word, *rest; // of the present line. `word` is NULL at the end.
} reader;

static void advance(reader *in)
{
    for (in->word = NULL; !in->word && *in->next;) {
        char *start = in->next + strspn(in->next, SPACES);
        char *end = start + strcspn(start, "\r\n");
        in->next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        in->line++;
        while (end > start && strchr(SPACES, end[-1])) {
            end--;
        }
        if (end > start && *start != '#') {
            *end = '\0';
            in->word = start;
        }
    }
    if (in->word) {
        char *gap = in->word + strcspn(in->word, SPACES);
        in->rest = gap + strspn(gap, SPACES);
        *gap = '\0';
    }
}

static bool is_at(const reader *in, const char *word)
{
    return in->word && strcmp(in->word, word) == 0;
}

static tile_status expect(const reader *in, const char *word)
{
    if (is_at(in, word)) {
        return TILE_OK;
    }
    return FAIL(TILE_ERROR_FILE, "%s:%d: expected `%s`, but %s%.40s%s", in->name, in->line, word,
                in->word ? "found `" : "the file ends", in->word ? in->word : "",
                in->word ? "`" : "");
}

static tile_status take(reader *in, const char *word, const char **rest)
{
    TRY(expect(in, word));
    *rest = in->rest;
    advance(in);
    return TILE_OK;
}

static tile_status read_uses(reader *in, tile_candidate *winner)
{
    tile_define defines[MAX_USES];
    int count = 0;
    TRY(expect(in, "use"));
    for (; count < MAX_USES && is_at(in, "use"); advance(in)) {
        char *equals = strchr(in->rest, '=');
        if (equals) {
            in->rest[strcspn(in->rest, "=" SPACES)] = '\0';
            defines[count++] = (tile_define){in->rest, equals + 1 + strspn(equals + 1, SPACES)};
        } else if (strcmp(in->rest, "defaults") != 0) {
            return FAIL(TILE_ERROR_FILE, "%s:%d: expected NAME=VALUE", in->name, in->line);
        }
    }
    tile_define *kept = POOL_NEW(in->memory, tile_define, count);
    if (!kept) {
        return FAIL_MEMORY();
    }
    *winner = (tile_candidate){memcpy(kept, defines, (size_t)count * sizeof *kept), count};
    return TILE_OK;
}

static tile_status read_entry(reader *in, winner_entry *entry)
{
    tuning_record *record = &entry->record;
    int line = in->line;
    const char *took = NULL;
    const char *key = NULL;
    entry->start = (size_t)(in->word - in->text);
    TRY(take(in, "kernel", &entry->kernel));
    TRY(take(in, "on", &entry->gpu));
    TRY(take(in, "for", &record->call));
    TRY(read_uses(in, &record->winner));
    TRY(take(in, "took", &took));
    TRY(take(in, "key", &key));
    TRY(expect(in, "proof"));
    record->nanoseconds = strtoull(took, NULL, 10);
    uint64_t seal = 0;
    uint64_t *numbers[] = {&entry->meaning, &record->shown, &record->among, &record->time, &seal};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        *numbers[i] = strtoull(in->rest, &in->rest, 16);
    }
    if (*in->rest || !digest_from_hex(key, &entry->key) || seal != seal_of(entry)) {
        return FAIL(TILE_ERROR_FILE,
                    "%s:%d: this winner has been changed, so it is not what tuning checked. Delete "
                    "its lines and tune again; to choose values yourself, use `specialize` or -D",
                    in->name, line);
    }
    entry->end = (size_t)(in->next - in->text);
    advance(in);
    return TILE_OK;
}

tile_status winners_parse(pool *memory, const char *text, size_t size, const char *name,
                          winners_text *parsed)
{
    if (memchr(text, 0, size)) {
        return FAIL(TILE_ERROR_FILE, "%s: " FILE_NOT_TEXT, name);
    }
    reader in = {.memory = memory, .name = name, .text = pool_string(memory, text, size)};
    size_t most = 1;
    for (const char *at = in.text; at && (at = strstr(at, "proof")); at++) {
        most++;
    }
    *parsed = (winners_text){text, POOL_NEW(memory, winner_entry, most), 0};
    if (!in.text || !parsed->entries) {
        return FAIL_MEMORY();
    }
    in.next = in.text + file_mark_length(text, size);
    advance(&in);
    if (!is_at(&in, MARK)) {
        return FAIL(TILE_ERROR_FILE, "%s is not a file of winners, which starts with `" MARK "`",
                    name);
    }
    if (strcmp(in.rest, "1") != 0) {
        return FAIL(TILE_ERROR_FILE, "%s is of version %.20s, and this tilec reads version 1", name,
                    in.rest);
    }
    for (advance(&in); in.word; parsed->count++) {
        TRY(read_entry(&in, &parsed->entries[parsed->count]));
    }
    return TILE_OK;
}

// ---- Writing ----

static void write_entry(FILE *out, const winner_entry *entry)
{
    const tuning_record *record = &entry->record;
    fprintf(out, "kernel %s\n    on    %s\n    for   %s\n", entry->kernel, entry->gpu,
            record->call);
    for (int i = 0; i < record->winner.define_count; i++) {
        const tile_define *define = &record->winner.defines[i];
        fprintf(out, "    use   %s=%s\n", define->name, define->value);
    }
    char key[DIGEST_HEX_LENGTH + 1];
    digest_to_hex(&entry->key, key);
    fprintf(out, "%s    took  %" PRIu64 " ns\n    key   %s\n",
            record->winner.define_count ? "" : "    use   defaults\n", record->nanoseconds, key);
    fprintf(out,
            "    proof %016" PRIx64 " %016" PRIx64 " %016" PRIx64 " %016" PRIx64 " %016" PRIx64
            "\n",
            entry->meaning, record->shown, record->among, record->time, seal_of(entry));
}

static bool has_same_place(const winner_entry *a, const winner_entry *b)
{
    return a->record.shown == b->record.shown && memcmp(&a->key, &b->key, sizeof a->key) == 0;
}

static int compare_entries(const void *left, const void *right)
{
    const winner_entry *a = left;
    const winner_entry *b = right;
    int order = strcmp(a->kernel, b->kernel);
    order = order ? order : strcmp(a->gpu, b->gpu);
    order = order ? order : strverscmp(a->record.call, b->record.call);
    return order ? order : (a->record.time > b->record.time) - (a->record.time < b->record.time);
}

// The first of the latest among `entries` for the place of `wanted`, or NULL.
static const winner_entry *latest_for(const winner_entry *wanted, const winner_entry *entries,
                                      int count)
{
    const winner_entry *latest = NULL;
    for (const winner_entry *each = entries; each < entries + count; each++) {
        if (has_same_place(each, wanted) && (!latest || latest->record.time < each->record.time)) {
            latest = each;
        }
    }
    return latest;
}

static void write_merged(FILE *out, const winners_text *old, const winner_entry *entries, int count)
{
    size_t copied = 0;
    for (int i = 0; i < old->count; i++) {
        const winner_entry *known = &old->entries[i];
        const winner_entry *latest = latest_for(known, entries, count);
        if (latest && latest->record.time > known->record.time) {
            fwrite(old->text + copied, 1, known->start - copied, out);
            write_entry(out, latest);
            copied = known->end;
        }
    }
    const char *tail = *old->text ? old->text + copied : MARK " 1\n";
    fprintf(out, "%s%s", tail, *tail && tail[strlen(tail) - 1] != '\n' ? "\n" : "");
    for (const winner_entry *each = entries; each < entries + count; each++) {
        if (each == latest_for(each, entries, count) &&
            !(old->count && latest_for(each, old->entries, old->count))) {
            fputc('\n', out);
            write_entry(out, each);
        }
    }
}

char *winners_merge(const winners_text *old, winner_entry *entries, int count)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out) {
        return NULL;
    }
    qsort(entries, (size_t)count, sizeof *entries, compare_entries);
    write_merged(out, old, entries, count);
    bool has_failed = ferror(out);
    if (fclose(out) || has_failed) {
        free(text);
        return NULL;
    }
    return text;
}
