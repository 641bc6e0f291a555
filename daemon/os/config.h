/* The daemon's settings. They belong to the loop's thread, apart from the fixed ones. */
#pragma once

#include "base/fs.h"
#include "base/settings.h"
#include "cache/store/store.h"
#include "proto/limits.h"
#include "proto/tools/compiler.h"

/* The compilers of KILN_COMPILERS. The system service uses no others. A user's daemon prefers them
 * to the path that a client names, which may be a path on another machine. */
struct compilers {
    size_t count;
    struct compiler *at[LIMIT_COMPILERS];
};

struct config {
    /* Fixed at the start. */
    bool is_service, has_foreign_dir;
    char cache_dir[PATH_MAX], temp_dir[PATH_MAX], start_dir[PATH_MAX];
    char local_dir[PATH_MAX]; /* may be "" */
    bool is_on_demand;        /* a client started it, so its settings are only that client's */
    uint64_t mounts_tag;
    struct buffer client_settings; /* its own, encoded; `bundles` replaces those in it */
    uint64_t tags[SETTING_COUNT];  /* from setting_tag; a reload renews some */

    /* Read again on a reload. */
    char *texts[SETTING_COUNT]; /* without secrets; may be NULL */
    struct buffer setting_tags; /* the tags, encoded for the hello reply */
    char *bundles;              /* absolute paths */
    char *compiler_paths;       /* absolute paths; NULL once config_compilers has read them */
    struct compilers compilers;
    uint64_t max_size, memory_size, worker_memory, pch_size;
    uint64_t workers;
    bool shares_pchs;
    uint64_t timeout_ms, idle_ms; /* 0 for none */
    uint64_t user_connections, user_queue, user_bytes;
};

bool config_load(struct config *ret_config, bool is_service, struct error *err);

/* Reads kiln.conf again. On failure nothing has changed. */
bool config_reload(struct config *config, struct error *err);

/* A user's daemon looks for its compilers only when it first compiles. */
const struct compilers *config_compilers(struct config *config);

/* Returns the compiler with that identity, or NULL. It lasts until the next reload. */
const struct compiler *compilers_match(const struct compilers *compilers,
                                       const struct compiler_name *wanted, struct error *err);

/* The options point to `dir` and `socket_path`. */
struct store_options config_store_options(const struct config *config, const char *dir,
                                          const char *socket_path);

/* What to do about a limit, such as "raise KILN_TIMEOUT and run `kiln stop`". */
struct advice {
    char text[128];
};
struct advice config_advise_raising(const struct config *config, enum setting setting);
