#include "compiler/cli/options.h"

#include "runtime/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(list) ((int)(sizeof(list) / sizeof *(list)))

const char usage_text[] =
    "usage: tilec FILE.tile [-o OUT] [--emit STAGE] [options]\n"
    "       tilec check FILE.tile [options]\n"
    "       tilec run   FILE.tile|FILE.ptx [NAME=VALUE]... [options]\n"
    "       tilec bench FILE.tile|FILE.ptx [NAME=VALUE]... [options]\n"
    "       tilec tune  FILE.tile [NAME=VALUE]... [--try NAME=V1,V2]... [options]\n"
    "       tilec explain FILE.tile [NAME=VALUE]... [options]\n"
    "\n"
    "Compiling:\n"
    "  -o OUT               where to write; - is standard output (FILE.ptx)\n"
    "  --emit STAGE         ast, ir, gpu-ir, llvm, ptx or header; to standard output without -o\n"
    "  --after PASS         show the IR after a pass, such as optimiser; a wrong name lists them\n"
    "  --prefix NAME        what the names in a header start with (FILE)\n"
    "  --entries LIST       the kinds of launch that get code of their own, such as usual,b.T+odd\n"
    "  --instances NAME=V1,V2  an instance for each value, of which a launch picks one\n"
    "  -D NAME=VALUE        set a compile-time parameter, or warps or stages\n"
    "  -I DIR               also look for imports in DIR\n"
    "  --arch ARCH          sm_80 or later (this machine's GPU, else sm_80)\n"
    "  --kernel NAME        only this kernel\n"
    "  --link FILE          device code for `extern fn`: .bc, .ll, .ptx or .cu\n"
    "  -g                   line information, for profilers\n"
    "  --stats              show resources, and the path of each load, store and dot\n"
    "  --color WHEN         auto, always or never\n"
    "\n"
    "Running:\n"
    "  NAME=VALUE           an array (a=a.npy), scalar, extent or compile-time parameter;\n"
    "                       an input that is left out gets random values\n"
    "  --out NAME=FILE.npy  save a result or a mut array, instead of showing a summary\n"
    "  --grid X[,Y[,Z]]     replace the kernel's grid\n"
    "  --device DEVICE      auto, cuda or cpu (the reference interpreter)\n"
    "  --verify             run on both, and compare\n"
    "  --seed N             of the random values (0)\n"
    "  --e4m3fn             .npy files of unnamed one-byte elements hold float8_e4m3fn\n"
    "  --no-cache           neither read nor write the cache on disk\n"
    "\n"
    "Tuning:\n"
    "  --try NAME=V1,V2     for tune: values to try, in place of the kernel's @tune\n"
    "  --force              for tune: measure again, even if a winner is stored\n"
    "  --then KERNEL        for tune and explain: the kernel that takes this one's results\n"
    "  --winners FILE       use the winners in FILE; tune adds its own to it\n"
    "  --tune               for run and bench: tune first, unless a winner serves\n"
    "\n"
    "Exit status: 0; 1 for an error in the program, its arguments or the launch; 2 for a wrong\n"
    "command line. `man tilec` has more.\n";

// Indexed by cli_command.
static const char *const command_names[] = {"", "check", "run", "bench", "tune", "explain"};

#define COMPILING (1U << COMMAND_COMPILE)
#define CALLING (~(COMPILING | 1U << COMMAND_CHECK))
#define RUNNING (CALLING & ~(1U << COMMAND_EXPLAIN))
#define ALWAYS (~0U)

typedef enum {
    OPTION_OUTPUT,
    OPTION_EMIT,
    OPTION_AFTER,
    OPTION_PREFIX,
    OPTION_ENTRIES,
    OPTION_INSTANCES,
    OPTION_DEFINE,
    OPTION_INCLUDE,
    OPTION_ARCH,
    OPTION_KERNEL,
    OPTION_LINK,
    OPTION_LINES,
    OPTION_STATS,
    OPTION_COLOR,
    OPTION_OUT,
    OPTION_GRID,
    OPTION_DEVICE,
    OPTION_VERIFY,
    OPTION_SEED,
    OPTION_E4M3FN,
    OPTION_NO_CACHE,
    OPTION_TRY,
    OPTION_FORCE,
    OPTION_THEN,
    OPTION_WINNERS,
    OPTION_TUNE,
} option_id;

static const struct {
    const char *name;
    bool takes_value;
    unsigned commands;
} option_table[] = {
    [OPTION_OUTPUT] = {"-o", true, COMPILING},
    [OPTION_EMIT] = {"--emit", true, COMPILING},
    [OPTION_AFTER] = {"--after", true, COMPILING},
    [OPTION_PREFIX] = {"--prefix", true, COMPILING},
    [OPTION_ENTRIES] = {"--entries", true, COMPILING},
    [OPTION_INSTANCES] = {"--instances", true, COMPILING},
    [OPTION_DEFINE] = {"-D", true, ALWAYS},
    [OPTION_INCLUDE] = {"-I", true, ALWAYS},
    [OPTION_ARCH] = {"--arch", true, ALWAYS},
    [OPTION_KERNEL] = {"--kernel", true, ALWAYS},
    [OPTION_LINK] = {"--link", true, ALWAYS},
    [OPTION_LINES] = {"-g", false, ALWAYS},
    [OPTION_STATS] = {"--stats", false, COMPILING | CALLING},
    [OPTION_COLOR] = {"--color", true, ALWAYS},
    [OPTION_OUT] = {"--out", true, RUNNING},
    [OPTION_GRID] = {"--grid", true, CALLING},
    [OPTION_DEVICE] = {"--device", true, CALLING},
    [OPTION_VERIFY] = {"--verify", false, RUNNING},
    [OPTION_SEED] = {"--seed", true, RUNNING},
    [OPTION_E4M3FN] = {"--e4m3fn", false, CALLING},
    [OPTION_NO_CACHE] = {"--no-cache", false, ALWAYS},
    [OPTION_TRY] = {"--try", true, 1U << COMMAND_TUNE},
    [OPTION_FORCE] = {"--force", false, 1U << COMMAND_TUNE},
    [OPTION_THEN] = {"--then", true, 1U << COMMAND_TUNE | 1U << COMMAND_EXPLAIN},
    [OPTION_WINNERS] = {"--winners", true, CALLING},
    [OPTION_TUNE] = {"--tune", false, 1U << COMMAND_RUN | 1U << COMMAND_BENCH},
};

// `choices` is "a, b, c".
static tile_status read_choice(const char *option, const char *value, const char *choices,
                               int *index)
{
    *index = 0;
    for (const char *choice = choices; *choice; ++*index) {
        size_t length = strcspn(choice, ",");
        if (strlen(value) == length && strncmp(value, choice, length) == 0) {
            return TILE_OK;
        }
        choice += length + strspn(choice + length, ", ");
    }
    return FAIL(TILE_ERROR_USAGE, "%s takes one of %s; not `%s`", option, choices, value);
}

static tile_status add_assignment(pool *memory, assignment_list *list, const char *text)
{
    size_t length = strcspn(text, "=");
    if (!length || !text[length] || !text[length + 1]) {
        return FAIL(TILE_ERROR_USAGE, "expected NAME=VALUE, but got `%s`", text);
    }
    const char *name = pool_string(memory, text, length);
    list->items[list->count++] = (tile_define){name, text + length + 1};
    return name ? TILE_OK : FAIL_MEMORY();
}

// Gives where the digits end, or NULL.
static const char *read_count(const char *text, int64_t *count)
{
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

static tile_status read_grid(const char *text, cli_options *options)
{
    options->grid_rank = 0;
    for (const char *at = text; options->grid_rank < 3; at++) {
        at = read_count(at, &options->grid[options->grid_rank++]);
        if (at && !*at) {
            return TILE_OK;
        }
        if (!at || *at != ',') {
            break;
        }
    }
    return FAIL(TILE_ERROR_USAGE, "--grid takes 1 to 3 numbers, such as 4,8; not `%s`", text);
}

static tile_status read_seed(const char *text, cli_options *options)
{
    int64_t seed = 0;
    const char *end = read_count(text, &seed);
    options->seed = (uint64_t)seed;
    return end && !*end ? TILE_OK : FAIL(TILE_ERROR_USAGE, "--seed takes a number, not `%s`", text);
}

static bool terminal_has_colour(void)
{
    const char *refused = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(refused && *refused) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static tile_status apply_choice(option_id id, const char *value, cli_options *options)
{
    const char *name = option_table[id].name;
    int index = 0;
    if (id == OPTION_EMIT) {
        TRY(read_choice(name, value, "ptx, ast, ir, gpu-ir, llvm, header", &index));
        options->has_stage = true;
        options->stage = (tile_stage)index;
    } else if (id == OPTION_DEVICE) {
        TRY(read_choice(name, value, "auto, cuda, cpu", &index));
        options->device = (cli_device)index;
    } else {
        TRY(read_choice(name, value, "auto, always, never", &index));
        options->colour = index == 0 ? terminal_has_colour() : index == 1;
    }
    return TILE_OK;
}

static tile_status apply(pool *memory, option_id id, const char *value, cli_options *options)
{
    switch (id) {
    case OPTION_OUTPUT:
        options->output = value;
        break;
    case OPTION_AFTER:
        options->after = value;
        options->stage = options->has_stage ? options->stage : TILE_STAGE_IR;
        options->has_stage = true;
        break;
    case OPTION_PREFIX:
        options->prefix = value;
        break;
    case OPTION_ENTRIES:
        options->entries = value;
        break;
    case OPTION_ARCH:
        options->arch = value;
        break;
    case OPTION_KERNEL:
        options->kernel = value;
        break;
    case OPTION_INCLUDE:
        options->include_dirs.items[options->include_dirs.count++] = value;
        break;
    case OPTION_LINK:
        options->link_files.items[options->link_files.count++] = value;
        break;
    case OPTION_LINES:
        options->line_info = true;
        break;
    case OPTION_STATS:
        options->stats = true;
        break;
    case OPTION_VERIFY:
        options->verify = true;
        break;
    case OPTION_E4M3FN:
        options->has_e4m3fn = true;
        break;
    case OPTION_NO_CACHE:
        options->no_cache = true;
        break;
    case OPTION_FORCE:
        options->force = true;
        break;
    case OPTION_TUNE:
        options->tune = true;
        break;
    case OPTION_THEN:
        options->then = value;
        break;
    case OPTION_WINNERS:
        options->winners = value;
        break;
    case OPTION_DEFINE:
        return add_assignment(memory, &options->defines, value);
    case OPTION_INSTANCES:
        return add_assignment(memory, &options->instances, value);
    case OPTION_OUT:
        return add_assignment(memory, &options->outs, value);
    case OPTION_TRY:
        return add_assignment(memory, &options->tries, value);
    case OPTION_GRID:
        return read_grid(value, options);
    case OPTION_SEED:
        return read_seed(value, options);
    default:
        return apply_choice(id, value, options);
    }
    return TILE_OK;
}

// `*value` is what is joined to the option, as in `-DN=4` and `--arch=sm_80`, or NULL.
static int find_option(const char *word, const char **value)
{
    for (int id = 0; id < COUNT_OF(option_table); id++) {
        size_t length = strlen(option_table[id].name);
        if (strncmp(word, option_table[id].name, length) != 0) {
            continue;
        }
        const char *rest = word + length;
        bool is_long = word[1] == '-';
        if (!*rest || (option_table[id].takes_value && (!is_long || *rest == '='))) {
            *value = *rest ? rest + is_long : NULL;
            return id;
        }
    }
    return -1;
}

// Moves `*words` past the option's value, if that is a word of its own.
static tile_status read_option(pool *memory, char ***words, cli_options *options)
{
    const char *value = NULL;
    int id = find_option(**words, &value);
    if (id < 0) {
        return FAIL(TILE_ERROR_USAGE, "there is no option %s", **words);
    }
    const char *name = option_table[id].name;
    if (id == OPTION_OUTPUT && (RUNNING & 1U << options->command)) {
        const char *path = value ? value : (*words)[1];
        return FAIL(
            TILE_ERROR_USAGE,
            "-o is not an option of `tilec %s`; to save the result NAME, write `--out NAME=%s`",
            command_names[options->command], path ? path : "FILE.npy");
    }
    if (!(option_table[id].commands & 1U << options->command)) {
        return FAIL(TILE_ERROR_USAGE, "%s is not an option of `tilec %s`", name,
                    options->command ? command_names[options->command] : "FILE");
    }
    if (option_table[id].takes_value && !value) {
        value = *++*words;
    }
    if (option_table[id].takes_value && (!value || !*value)) {
        return FAIL(TILE_ERROR_USAGE, "%s needs a value", name);
    }
    return apply(memory, (option_id)id, value, options);
}

static tile_status read_operand(pool *memory, const char *word, cli_options *options)
{
    bool is_running = CALLING & 1U << options->command;
    bool is_assignment = strchr(word, '=') && (options->source || access(word, F_OK) != 0);
    if (is_assignment && is_running) {
        return add_assignment(memory, &options->values, word);
    }
    if (options->source && is_assignment) {
        return FAIL(TILE_ERROR_USAGE, "to set a compile-time parameter, write -D %s", word);
    }
    if (options->source && options->command == COMMAND_COMPILE && !strchr(options->source, '.')) {
        return FAIL(TILE_ERROR_USAGE,
                    "`%s` is not a command; they are check, run, bench, tune and explain",
                    options->source);
    }
    if (options->source) {
        return FAIL(TILE_ERROR_USAGE, "expected one file, but got `%s` and `%s`", options->source,
                    word);
    }
    options->source = word;
    return TILE_OK;
}

static tile_status read_words(pool *memory, char **words, cli_options *options)
{
    bool may_be_option = true;
    for (; *words; words++) {
        if (!may_be_option || (*words)[0] != '-' || !(*words)[1]) {
            TRY(read_operand(memory, *words, options));
        } else if (strcmp(*words, "--") == 0) {
            may_be_option = false;
        } else if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0) {
            options->command = COMMAND_HELP;
            return TILE_OK;
        } else if (strcmp(*words, "--query") == 0) {
            options->command = COMMAND_QUERY;
            return TILE_OK;
        } else if (strcmp(*words, "--version") == 0) {
            options->command = COMMAND_VERSION;
            return TILE_OK;
        } else {
            TRY(read_option(memory, &words, options));
        }
    }
    if (options->verify && options->device == ON_CPU) {
        return FAIL(TILE_ERROR_USAGE, "--verify needs the GPU, so it cannot go with --device cpu");
    }
    if (options->then && (options->verify || options->stats || options->outs.count)) {
        return FAIL(TILE_ERROR_USAGE, "--then cannot go with --verify, --stats or --out");
    }
    return options->source ? TILE_OK : FAIL(TILE_ERROR_USAGE, "no file was given");
}

tile_status options_parse(pool *memory, int count, char **words, cli_options *options)
{
    *options = (cli_options){
        .defines.items = POOL_NEW(memory, tile_define, count),
        .values.items = POOL_NEW(memory, tile_define, count),
        .instances.items = POOL_NEW(memory, tile_define, count),
        .outs.items = POOL_NEW(memory, tile_define, count),
        .tries.items = POOL_NEW(memory, tile_define, count),
        .include_dirs.items = POOL_NEW(memory, const char *, count),
        .link_files.items = POOL_NEW(memory, const char *, count),
        .colour = terminal_has_colour(),
    };
    if (memory->failed) {
        return FAIL_MEMORY();
    }
    for (int i = 1; count > 1 && i < COUNT_OF(command_names); i++) {
        if (strcmp(words[1], command_names[i]) == 0) {
            options->command = (cli_command)i;
        }
    }
    return read_words(memory, words + (count > 0) + (options->command != COMMAND_COMPILE), options);
}
