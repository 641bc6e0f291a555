/* Every KILN_* variable, in one table that feeds parsing and help. */
#pragma once

#include "base/error.h"

enum setting {
    SETTING_CACHE_PATH,
    SETTING_SERVER,
    SETTING_NVRTC,
    SETTING_NVJITLINK,
    SETTING_STD_HEADERS,
    SETTING_PCH,
    SETTING_DISABLE,
    SETTING_LOG,
    SETTING_MAX_SIZE,
    SETTING_MEMORY_SIZE,
    SETTING_WORKERS,
    SETTING_TIMEOUT,
    SETTING_WORKER_MEMORY,
    SETTING_PCH_SIZE,
    SETTING_IDLE_TIMEOUT,
    SETTING_COUNT
};

struct setting_info {
    const char *variable;
    enum { KIND_TEXT, KIND_SWITCH, KIND_SIZE, KIND_COUNT, KIND_SECONDS } kind;
    const char *fallback;
    const char *help;
};

extern const struct setting_info setting_table[SETTING_COUNT];

/* NULL when unset or empty, and always in a set-id program. */
const char *env_text(const char *variable);

/* Off when empty, 0, false, no or off in any case; on otherwise. */
bool env_switch_is_on(const char *value);

/* The variable's value, else the table's fallback, which may be NULL. */
const char *setting_text(enum setting setting);
bool setting_is_on(enum setting setting);

/* For a setting that is a switch or a path: a path has a slash or a dot. */
bool setting_names_file(const char *value);

/* Bytes, a count or milliseconds, by the setting's kind. */
bool setting_number(enum setting setting, uint64_t *ret_value, struct error *err);
