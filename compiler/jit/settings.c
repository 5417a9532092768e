#include "compiler/jit/settings.h"

#include "runtime/error.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define MAX_INSTANCES 100000000

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : otherwise;
}

// Not strtod, which follows the locale and takes "-1", "nan" and "0x10" too.
static bool parse_size(const char *text, uint64_t *bytes)
{
    size_t whole = strspn(text, DIGITS);
    size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    const char *rest = text + whole + (decimals ? decimals + 1 : 0);
    double number = 0;
    for (const char *at = text; at < rest; at++) {
        number = *at == '.' ? number : (number * 10) + (*at - '0');
    }
    static const char units[] = "KMGT";
    const char *unit = *rest ? strchr(units, *rest & ~0x20) : NULL;
    unit = unit && *unit ? unit : NULL;
    rest += unit != NULL;
    number = ldexp(number / pow(10, (double)decimals), unit ? 10 * (int)(unit - units + 1) : 0);
    *bytes = number < 0x1p62 ? (uint64_t)number : (uint64_t)1 << 62;
    bool ends = !*rest || strcasecmp(rest, "B") == 0 || (unit && strcasecmp(rest, "iB") == 0);
    return whole + decimals > 0 && (unit || !decimals) && ends;
}

static tile_status read_switch(const char *name, const char *otherwise, bool *is_on)
{
    const char *text = setting(name, otherwise);
    if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0) {
        return FAIL(TILE_ERROR_USAGE, "%s: expected 0 or 1, but got `%s`", name, text);
    }
    *is_on = *text == '1';
    return TILE_OK;
}

tile_status settings_read(jit_settings *settings)
{
    TRY(read_switch("TILE_CACHE", "1", &settings->uses_disk));
    TRY(read_switch("TILE_VERIFY_IR", "0", &settings->verifies));
    TRY(read_switch("TILE_SPLIT", "1", &settings->splits));
    const char *text = setting("TILE_CACHE_SIZE", "128M");
    if (!parse_size(text, &settings->cache_bytes)) {
        return FAIL(TILE_ERROR_USAGE,
                    "TILE_CACHE_SIZE: expected a size such as 4096, 500M or 1.5G, but got `%s`",
                    text);
    }
    text = setting("TILE_INSTANCES", "1024");
    long count = text[strspn(text, DIGITS)] ? 0 : strtol(text, NULL, 10);
    if (count < 1 || count > MAX_INSTANCES) {
        return FAIL(TILE_ERROR_USAGE,
                    "TILE_INSTANCES: expected a whole number from 1 to %d, but got `%s`",
                    MAX_INSTANCES, text);
    }
    settings->instance_limit = (int)count;
    return TILE_OK;
}

// By the XDG Base Directory Specification, which says to ignore a relative path.
static bool find_folder(char path[PATH_MAX], const char *own, const char *xdg, const char *in_home,
                        const char *below)
{
    const char *base = setting(own, NULL);
    if (base) {
        return snprintf(path, PATH_MAX, "%s", base) < PATH_MAX;
    }
    base = setting(xdg, "");
    if (*base == '/') {
        return snprintf(path, PATH_MAX, "%s/%s", base, below) < PATH_MAX;
    }
    base = setting("HOME", NULL);
    return base && snprintf(path, PATH_MAX, "%s/%s/%s", base, in_home, below) < PATH_MAX;
}

// Each user has a folder within the cache's, so that several can share a TILE_CACHE_DIR.
bool settings_cache_folder(char path[PATH_MAX])
{
    char base[PATH_MAX];
    return find_folder(base, "TILE_CACHE_DIR", "XDG_CACHE_HOME", ".cache", "tilec") &&
           snprintf(path, PATH_MAX, "%s/user-%u", base, (unsigned)geteuid()) < PATH_MAX;
}

bool settings_tuning_folder(char path[PATH_MAX])
{
    return find_folder(path, "TILE_TUNING_DIR", "XDG_DATA_HOME", ".local/share", "tilec/tuning");
}
