#include "daemon/remote/choice.h"

#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/server.h"

#define SHARED_DIR "/shared"

/* `max_bytes` is for a directory. */
static void open_at(struct profile *profile, const char *url, uint64_t max_bytes) {
    struct remote_queue *tier = profile->remote;
    struct redacted_text room;
    remote_queue_open(tier, url, setting_redact(SETTING_REMOTE, url, &room),
                      &profile->remote_options);
    const struct error *flaw =
        profile->key_error.code ? &profile->key_error : &profile->period_error;
    if (tier->site && flaw->code) {
        remote_config_free(tier->site);
        tier->site = NULL;
        tier->unusable = *flaw;
    }
    if (!tier->site)
        log_event(LEVEL_ERROR, "the remote cache is not used: %s", tier->unusable.text);
    uint64_t expiry_ms = profile->remote_options.expiry_ms;
    if (*url == '/' || text_after(url, "file:"))
        profile->dir_bounds =
            (struct remote_gc){expiry_ms ? expiry_ms : UINT64_MAX, .max_bytes = max_bytes};
}

static void open_in_cache_dir(struct server *server, struct profile *profile) {
    const struct config *config = server->config;
    char path[PATH_MAX];
    if (config->is_service || config->has_foreign_dir || !*config->cache_dir ||
        !text_format(path, sizeof path, "%s" SHARED_DIR, config->cache_dir))
        return;
    if (server->instance_lock->location.why) dir_make(path, &(struct error){0});
    profile->remote_is_in_cache_dir = access(path, F_OK) == 0;
    if (profile->remote_is_in_cache_dir) open_at(profile, path, config->max_size);
}

void tier_choose(struct server *server, struct profile *profile) {
    const char *url = profile_value(profile, SETTING_REMOTE);
    if (*profile->remote->url) return;
    if (!url)
        open_in_cache_dir(server, profile);
    else if (env_switch_is_on(url))
        open_at(profile, url, UINT64_MAX);
}
