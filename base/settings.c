#include "base/settings.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

const struct setting_info setting_table[SETTING_COUNT] = {
    [SETTING_CACHE_PATH] = {"KILN_CACHE_PATH", KIND_TEXT, NULL,
                            "the cache folder (default ~/.cache/kiln)"},
    [SETTING_SERVER] = {"KILN_SERVER", KIND_TEXT, NULL, "a daemon's socket, or exec:COMMAND"},
    [SETTING_NVRTC] = {"KILN_NVRTC", KIND_TEXT, NULL, "the path of libnvrtc.so"},
    [SETTING_NVJITLINK] = {"KILN_NVJITLINK", KIND_TEXT, NULL,
                           "the path of libnvJitLink.so (default beside NVRTC)"},
    [SETTING_STD_HEADERS] = {"KILN_STD_HEADERS", KIND_SWITCH, "on",
                             "offer <cstdint>, <tuple> and the like"},
    [SETTING_PCH] = {"KILN_PCH", KIND_SWITCH, "on", "reuse parsed headers between compiles"},
    [SETTING_DISABLE] = {"KILN_DISABLE", KIND_SWITCH, "off", "compile without the cache"},
    [SETTING_LOG] = {"KILN_LOG", KIND_TEXT, NULL,
                     "log `kiln run`'s compiles: 1 for stderr, or a file"},
    [SETTING_MAX_SIZE] = {"KILN_MAX_SIZE", KIND_SIZE, "5 GiB",
                          "the store's size on disk; 0 for no limit"},
    [SETTING_MEMORY_SIZE] = {"KILN_MEMORY_SIZE", KIND_SIZE, "128 MiB",
                             "results kept in the daemon's memory"},
    [SETTING_WORKERS] = {"KILN_WORKERS", KIND_COUNT, "0", "compiles at once; 0 for one a core"},
    [SETTING_TIMEOUT] = {"KILN_TIMEOUT", KIND_SECONDS, "900",
                         "seconds for one compile; 0 for no limit"},
    [SETTING_WORKER_MEMORY] = {"KILN_WORKER_MEMORY", KIND_SIZE, "16 GiB",
                               "memory for one compile; 0 for no limit"},
    [SETTING_PCH_SIZE] = {"KILN_PCH_SIZE", KIND_SIZE, "1 GiB",
                          "precompiled headers that each worker keeps"},
    [SETTING_IDLE_TIMEOUT] = {"KILN_IDLE_TIMEOUT", KIND_SECONDS, "900",
                              "idle seconds until the daemon leaves; 0 for never"},
};

const char *env_text(const char *variable) {
    const char *value = secure_getenv(variable);
    return value && *value ? value : NULL;
}

bool env_switch_is_on(const char *value) {
    static const char *const off[] = {"", "0", "false", "no", "off"};
    for (size_t i = 0; i < COUNT_OF(off); i++)
        if (strcasecmp(value, off[i]) == 0) return false;
    return true;
}

const char *setting_text(enum setting setting) {
    const char *value = env_text(setting_table[setting].variable);
    return value ? value : setting_table[setting].fallback;
}

bool setting_is_on(enum setting setting) {
    const char *value = secure_getenv(setting_table[setting].variable);
    return env_switch_is_on(value ? value : setting_table[setting].fallback);
}

bool setting_names_file(const char *value) {
    return strpbrk(value, "/.");
}

bool setting_number(enum setting setting, uint64_t *ret_value, struct error *err) {
    static const struct {
        bool (*parse)(const char *, uint64_t *);
        const char *expected;
    } kinds[] = {
        [KIND_SIZE] = {text_parse_size, "a size such as 500M or 5 GiB"},
        [KIND_COUNT] = {text_parse_count, "a whole number such as 4"},
        [KIND_SECONDS] = {text_parse_seconds, "a number of seconds such as 60"},
    };
    const struct setting_info *info = &setting_table[setting];
    const char *text = setting_text(setting);
    assert(kinds[info->kind].parse);
    return kinds[info->kind].parse(text, ret_value) ||
           fail(err, ERROR_INVALID, "%s is \"%s\"; set it to %s", info->variable, text,
                kinds[info->kind].expected);
}
