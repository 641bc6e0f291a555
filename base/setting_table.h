/* Every setting, in one table that feeds parsing, help and the reference manual. Settings travel
 * between processes by name, so a new one may go anywhere in its group. */
#pragma once

#include "base/common.h"

enum setting {
    /* Read for each request. */
    SETTING_CACHE_PATH,
    SETTING_SERVER,
    SETTING_SERVICE,
    SETTING_NVRTC,
    SETTING_NVJITLINK,
    SETTING_NVFATBIN,
    SETTING_STD_HEADERS,
    SETTING_PCH,
    SETTING_COMPILE_AHEAD,
    SETTING_DISABLE,
    SETTING_LOG,
    SETTING_BASE_DIRS,
    SETTING_INSTALLED_DIRS,
    SETTING_KEEP_CLIENT_CACHES,
    SETTING_UPLOAD_WAIT,

    /* Read when a daemon starts or reloads. */
    SETTING_MAX_SIZE,
    SETTING_MEMORY_SIZE,
    SETTING_WORKERS,
    SETTING_TIMEOUT,
    SETTING_WORKER_MEMORY,
    SETTING_PCH_SIZE,
    SETTING_PCH_SHARE,
    SETTING_IDLE_TIMEOUT,
    SETTING_COMPILERS,
    SETTING_LOG_LEVEL,
    /* Read at those times by the system service alone. */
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
    const char *variable, *name; /* `name` is for kiln.conf */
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
    const char *help;    /* a phrase that fits one line */
    const char *details; /* whole sentences that follow it in the reference, or NULL */
};

/* Only the first setting of each group has a row here. */
struct setting_group {
    const char *title, *description;
};

extern const struct setting_group setting_groups[SETTING_COUNT];

extern const struct setting_info setting_table[SETTING_COUNT];

/* Finds a setting by either of its names, in any case and with dashes for underscores.
 * SETTING_COUNT if there is none, and then `ret_similar` is the name that may have been meant, or
 * NULL. */
enum setting setting_named(const char *name, const char **ret_similar);

/* NULL when unset or empty, and always in a set-id program. */
const char *env_text(const char *variable);
