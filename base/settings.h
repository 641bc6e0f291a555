/* Every setting, in one table that feeds parsing and help. A value comes from the variable, else
 * from kiln.conf, else from the table. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum setting {
    /* Read for each request. */
    SETTING_CACHE_PATH,
    SETTING_SERVER,
    SETTING_SERVICE,
    SETTING_NVRTC,
    SETTING_NVJITLINK,
    SETTING_STD_HEADERS,
    SETTING_PCH,
    SETTING_DISABLE,
    SETTING_LOG,
    SETTING_BASE_DIRS,

    /* Read when a daemon starts or reloads. */
    SETTING_MAX_SIZE,
    SETTING_MEMORY_SIZE,
    SETTING_WORKERS,
    SETTING_TIMEOUT,
    SETTING_WORKER_MEMORY,
    SETTING_PCH_SIZE,
    SETTING_IDLE_TIMEOUT,
    SETTING_COMPILERS,
    SETTING_LOG_LEVEL,
    /* The same, by the system service alone. */
    SETTING_USER_CONNECTIONS,
    SETTING_USER_QUEUE,
    SETTING_USER_BYTES,
    /* Read only when a daemon starts. */
    SETTING_LOCAL_PATH,

    /* A client sends these to its daemon. A daemon's own are for the clients that send none. */
    SETTING_BUNDLES,
    SETTING_REMOTE,
    SETTING_REMOTE_READ_ONLY,
    SETTING_REMOTE_SOURCE,
    SETTING_REMOTE_TIMEOUT,
    SETTING_REMOTE_LEASE,
    SETTING_REMOTE_EXPIRY,
    SETTING_SIGNING_KEY,
    SETTING_TRUSTED_KEYS,
    SETTING_COUNT
};

#define FIRST_DAEMON_SETTING SETTING_MAX_SIZE
#define FIRST_SERVICE_SETTING SETTING_USER_CONNECTIONS
#define FIRST_FIXED_SETTING SETTING_LOCAL_PATH
#define FIRST_CLIENT_SETTING SETTING_BUNDLES
#define SETTING_PREFIX "KILN_"

struct setting_info {
    const char *variable, *name; /* the second is for kiln.conf */
    enum {
        KIND_TEXT,
        KIND_URL,
        KIND_PATH,
        KIND_PATHS,
        KIND_SWITCH,
        KIND_SIZE, /* this and those below are numbers */
        KIND_COUNT,
        KIND_AGE,
        KIND_SECONDS
    } kind;
    const char *default_value;
    const char *help;
};

extern const struct setting_info setting_table[SETTING_COUNT];

/* By either of its names, in any case and with dashes for underscores. SETTING_COUNT if there is
 * none, and then `ret_similar` is the name that may have been meant, or NULL. */
enum setting setting_named(const char *name, const char **ret_similar);

/* NULL when unset or empty, and always in a set-id program. */
const char *env_text(const char *variable);

/* Off when empty, 0, false, no or off in any case; on otherwise. */
bool env_switch_is_on(const char *value);

struct setting_value {
    const char *text; /* may be NULL */
    enum { FROM_TABLE, FROM_FILE, FROM_VARIABLE } source;
    const char *location; /* "PATH:LINE", the variable, or NULL */
};

struct setting_value setting_value(enum setting setting);
const char *setting_text(enum setting setting);

/* Its text without any secret in it; NULL if it has none. This is all that may be shown. */
struct redacted_text {
    char text[2048];
};
const char *setting_redacted(enum setting setting, struct redacted_text *out);
const char *setting_redact(enum setting setting, const char *text, struct redacted_text *out);

/* Appends its text, with each relative path in it joined to `directory`, which ends with a slash.
 */
void setting_append_anchored(enum setting setting, const char *dir, struct buffer *out);
bool setting_has_relative_path(enum setting setting);

/* A number that is equal in two processes if their values mean the same, and that reveals no
 * secret. It is 0 for a setting that is empty or off. `directory` is as above. */
uint64_t setting_tag(enum setting setting, const char *dir);

/* Whether it comes from a variable, or from a file other than the system's. */
bool setting_is_personal(enum setting setting);

bool setting_is_on(enum setting setting);

/* For a setting that is a switch or a path: a path has a slash or a dot. */
bool setting_names_file(const char *value);

/* Bytes, a count or milliseconds, by the setting's kind; 0 for other kinds. */
bool setting_number(enum setting setting, uint64_t *ret_value, struct error *err);

/* The same for a value that came from elsewhere. */
bool setting_parse_number(enum setting setting, const char *text, uint64_t *ret_value,
                          struct error *err);
