#include "daemon/remote/profile.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/remote/choice.h"
#include "daemon/server.h"
#include "proto/limits.h"

#define SHORTEST_PERIOD_MS 100

/* A client's settings, the daemon's, and the bundles from a reload. */
#define LIMIT_PROFILE (3 * LIMIT_SETTINGS)

const char *profile_value(const struct profile *profile, enum setting setting) {
    const char *value = profile->settings.values[setting];
    return value ? value : setting_table[setting].default_value;
}

/* A mistake here keeps the tier from being used, and stops no compile. */
static uint64_t read_period(struct profile *profile, enum setting setting, uint64_t shortest_ms) {
    uint64_t ms;
    struct error *err = &profile->period_error;
    if (setting_parse_number(setting, profile_value(profile, setting), &ms, err) &&
        ms < shortest_ms)
        error_set(err, ERROR_INVALID, "%s must be at least %g", setting_table[setting].variable,
                  (double)shortest_ms / 1000);
    return ms;
}

static void read_settings(struct profile *profile) {
    const char *bundles = profile_value(profile, SETTING_BUNDLES);
    profile->bundles = bundles ? bundles : "";
    profile->bundles_tag = store_bundles_tag(profile->bundles);
    if (!keyring_load(&profile->keyring, &profile->settings, &profile->key_error))
        error_prefix(&profile->key_error, "the keys are unusable");
    profile->uploads_source = env_switch_is_on(profile_value(profile, SETTING_REMOTE_SOURCE));
    profile->lease_ms = read_period(profile, SETTING_REMOTE_LEASE, SHORTEST_PERIOD_MS);

    struct remote_options *options = &profile->remote_options;
    options->timeout_ms = read_period(profile, SETTING_REMOTE_TIMEOUT, SHORTEST_PERIOD_MS);
    options->expiry_ms = read_period(profile, SETTING_REMOTE_EXPIRY, 0);
    options->variables = profile->settings.variables;
    options->is_read_only = env_switch_is_on(profile_value(profile, SETTING_REMOTE_READ_ONLY));
    /* What it cannot sign, it would not take itself. */
    options->is_read_only |= profile->keyring.needs_signatures && !profile->keyring.can_sign;
}

/* Takes `encoded`. */
static struct profile *profile_new(struct server *server, const struct digest *id,
                                   struct buffer encoded) {
    struct profile *profile = must(calloc(1, sizeof *profile));
    profile->id = *id;
    profile->encoded = encoded;
    client_settings_decode(buffer_slice(&encoded), &profile->settings);
    read_settings(profile);
    profile->remote = remote_queue_new(&server->loop);
    tier_choose(server, profile);
    return profile;
}

static void profile_free(struct profile *profile) {
    remote_queue_close(profile->remote);
    client_settings_free(&profile->encoded);
    sodium_memzero(profile, sizeof *profile);
    free(profile);
}

/* A trip reads its profile's keys until it comes back, even if nobody waits for it any more. */
static bool is_unused(const struct profile *profile) {
    return !profile->refcount && !profile->remote->op_count;
}

static void keep_unused(struct profiles *profiles, size_t most) {
    size_t unused = 0;
    struct profile *profile, *next;
    DL_FOREACH (profiles->all, profile)
        if (is_unused(profile)) unused++;
    DL_FOREACH_SAFE (profiles->all, profile, next) {
        if (unused <= most) break;
        if (!is_unused(profile)) continue;
        DL_DELETE(profiles->all, profile);
        profile_free(profile);
        unused--;
    }
}

void profiles_trim(struct profiles *profiles) {
    keep_unused(profiles, MAX_UNUSED_PROFILES);
}

static size_t count_profiles(const struct profiles *profiles) {
    size_t count = 0;
    for (const struct profile *each = profiles->all; each; each = each->next) count++;
    return count;
}

static bool make_room(struct profiles *profiles) {
    keep_unused(profiles, count_profiles(profiles) < MAX_PROFILES ? MAX_UNUSED_PROFILES : 0);
    return count_profiles(profiles) < MAX_PROFILES;
}

/* Returns it held. NULL if it `may_fail`, and there are too many. */
static struct profile *find_or_make(struct server *server, struct client_settings settings,
                                    bool may_fail) {
    struct profiles *profiles = &server->profiles;
    struct buffer encoded = BUFFER_UP_TO(LIMIT_PROFILE);
    settings.flags = 0;
    client_settings_encode(&encoded, &settings);
    must(encoded.error ? NULL : &encoded);
    struct digest id = digest_of(buffer_slice(&encoded));

    struct profile *profile = profiles->all;
    while (profile && !digest_equals(&profile->id, &id)) profile = profile->next;
    if (profile) {
        DL_DELETE(profiles->all, profile);
        client_settings_free(&encoded);
    } else if (make_room(profiles) || !may_fail) {
        profile = profile_new(server, &id, encoded);
    } else {
        client_settings_free(&encoded);
        return NULL;
    }
    DL_APPEND(profiles->all, profile);
    return profile_ref(profile);
}

void profiles_load_own(struct server *server) {
    struct client_settings settings;
    client_settings_decode(buffer_slice(&server->config->client_settings), &settings);
    settings.values[SETTING_BUNDLES] = *server->config->bundles ? server->config->bundles : NULL;
    struct profile *before = server->profiles.own;
    server->profiles.own = find_or_make(server, settings, false);
    profile_unref(before);
}

static void inherit_value(struct client_settings *settings, const struct client_settings *own,
                          enum setting setting) {
    if (!settings->values[setting]) settings->values[setting] = own->values[setting];
}

/* NULL if the settings name none. */
static const char *s3_endpoint(const struct client_settings *settings) {
    const char *endpoint = remote_variable(settings->variables, "AWS_ENDPOINT_URL_S3");
    return endpoint ? endpoint : remote_variable(settings->variables, "AWS_ENDPOINT_URL");
}

static bool is_unset_or_equal(const char *value, const char *own_value) {
    return !value || (own_value && text_equals(value, own_value));
}

/* An s3:// URL names a bucket, and the endpoint says on which server. */
static bool names_other_remote(const struct client_settings *settings,
                               const struct client_settings *own) {
    return !is_unset_or_equal(settings->values[SETTING_REMOTE], own->values[SETTING_REMOTE]) ||
           !is_unset_or_equal(s3_endpoint(settings), s3_endpoint(own));
}

/* The daemon's options and credentials are for the daemon's tier, and go to no other. */
static void inherit_remote(struct client_settings *settings, const struct client_settings *own,
                           struct list_builder *variables) {
    if (names_other_remote(settings, own)) return;
    for (enum setting each = SETTING_REMOTE; each <= SETTING_REMOTE_EXPIRY; each++)
        inherit_value(settings, own, each);
    if (remote_variable(settings->variables, "AWS_ACCESS_KEY_ID")) return;
    list_add_all(variables, settings->variables);
    for (struct text_list rest = own->variables; rest.count;)
        list_add_new(variables, list_next(&rest));
    must(variables->items.error ? NULL : variables);
    settings->variables = list_built(variables);
}

/* A keyring trusts its signing key, so a client that names the keys that it trusts does not get
 * the daemon's. It may ask for that key by naming it without sending its file. */
static void inherit_keys(struct client_settings *settings, const struct client_settings *own) {
    bool names_trusted = settings->values[SETTING_TRUSTED_KEYS];
    bool names_signing = settings->values[SETTING_SIGNING_KEY];
    if (!settings->signing_files.size && (names_signing || !names_trusted)) {
        settings->values[SETTING_SIGNING_KEY] = own->values[SETTING_SIGNING_KEY];
        settings->signing_files = own->signing_files;
    }
    if (!names_trusted) {
        settings->values[SETTING_TRUSTED_KEYS] = own->values[SETTING_TRUSTED_KEYS];
        settings->trusted_files = own->trusted_files;
    }
}

struct profile *profile_for_client(struct server *server, const struct client_settings *sent,
                                   struct error *err) {
    struct client_settings settings = *sent;
    struct list_builder variables = LIST_BUILDER_UP_TO(LIMIT_PROFILE);
    if ((sent->flags & SETTINGS_INHERIT) || !server->config->is_on_demand) {
        const struct client_settings *own = &server->profiles.own->settings;
        inherit_value(&settings, own, SETTING_BUNDLES);
        inherit_remote(&settings, own, &variables);
        inherit_keys(&settings, own);
    }
    struct profile *profile = find_or_make(server, settings, true);
    client_settings_free(&variables.items);
    if (!profile)
        error_set(err, ERROR_IO, "the daemon's clients already have %d different sets of settings",
                  MAX_PROFILES);
    return profile;
}

struct profile *profile_ref(struct profile *profile) {
    profile->refcount++;
    return profile;
}

void profile_unref(struct profile *profile) {
    if (profile) profile->refcount--;
}

bool profiles_are_busy(const struct profiles *profiles) {
    for (const struct profile *each = profiles->all; each; each = each->next)
        if (each->remote->awaited) return true;
    return false;
}
