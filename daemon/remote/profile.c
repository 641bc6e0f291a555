#include "daemon/remote/profile.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"

#define MIN_PERIOD_MS 100

/* The remote cache of the nodes that share a cache directory, within that directory. */
#define REMOTE_SUBDIR "/shared"

/* A client's settings, the daemon's, and the bundles from a reload. */
#define LIMIT_PROFILE (3 * LIMIT_SETTINGS)

const char *profile_value(const struct profile *profile, enum setting setting) {
    const char *value = profile->settings.values[setting];
    return value ? value : setting_table[setting].default_value;
}

/* A mistake here keeps the remote cache from being used, and stops no compile. */
static uint64_t read_period(struct profile *profile, enum setting setting, uint64_t min_ms) {
    uint64_t ms;
    struct error *err = &profile->period_error;
    if (setting_parse_number(setting, profile_value(profile, setting), &ms, err) && ms < min_ms)
        error_set(err, ERROR_INVALID, "%s must be at least %g", setting_table[setting].variable,
                  (double)min_ms / 1000);
    return ms;
}

static void read_settings(struct profile *profile) {
    const char *bundles = profile_value(profile, SETTING_BUNDLES);
    profile->access = (struct store_access){bundles ? bundles : "", &profile->keyring};
    profile->bundles_tag = text_tag(profile->access.bundles);
    if (!keyring_load(&profile->keyring, &profile->settings, &profile->key_error))
        error_prefix(&profile->key_error, "the keys are unusable");
    profile->uploads_source = env_switch_is_on(profile_value(profile, SETTING_REMOTE_SOURCE));
    profile->lease_ms = read_period(profile, SETTING_REMOTE_LEASE, MIN_PERIOD_MS);

    struct remote_options *options = &profile->remote_options;
    options->timeout_ms = read_period(profile, SETTING_REMOTE_TIMEOUT, MIN_PERIOD_MS);
    options->expiry_ms = read_period(profile, SETTING_REMOTE_EXPIRY, 0);
    options->variables = profile->settings.variables;
    options->is_read_only = env_switch_is_on(profile_value(profile, SETTING_REMOTE_READ_ONLY));
    /* A node that needs signatures and cannot sign would reject its own uploads. */
    options->is_read_only |= profile->keyring.needs_signatures && !profile->keyring.can_sign;
}

bool profile_uploads(const struct profile *profile) {
    return profile->remote->config && !profile->remote->options.is_read_only;
}

bool profile_may_upload(const struct profile *profile, const struct provenance *provenance) {
    const struct keyring *keyring = &profile->keyring;
    if (provenance->kind == PROVENANCE_LOCAL) return true;
    /* Without trusted keys, what came from elsewhere is unchecked, and must not be signed. */
    return keyring->needs_signatures ? keyring_trusts(keyring, provenance) : !keyring->can_sign;
}

static uint64_t destination_of(const struct profile *profile) {
    const struct keyring *keyring = &profile->keyring;
    uint64_t hash = remote_config_location_tag(profile->remote->config) + profile->uploads_source;
    if (!keyring->can_sign) return hash;
    struct provenance own = keyring_own_provenance(keyring);
    return text_hash_bytes(hash, own.signer, sizeof own.signer);
}

/* `max_bytes` applies only to a directory. */
static void open_remote(struct profile *profile, const char *url, uint64_t max_bytes) {
    struct remote_queue *remote = profile->remote;
    struct redacted_text redacted;
    text_format(remote->url, sizeof remote->url, "%s",
                setting_redact(SETTING_REMOTE, url, &redacted));
    remote->options = profile->remote_options;
    remote->config = remote_config_new(url, &profile->remote_options, &remote->unusable);
    const struct error *mistake =
        profile->key_error.code ? &profile->key_error : &profile->period_error;
    if (remote->config && mistake->code) {
        remote_config_free(remote->config);
        remote->config = NULL;
        remote->unusable = *mistake;
    }
    if (remote->config)
        profile->destination = destination_of(profile);
    else
        log_event(LEVEL_ERROR, "the remote cache is not used: %s", remote->unusable.text);
    uint64_t expiry_ms = profile->remote_options.expiry_ms;
    if (*url == '/' || text_after(url, "file:"))
        profile->dir_limits =
            (struct remote_gc){expiry_ms ? expiry_ms : UINT64_MAX, .max_bytes = max_bytes};
}

/* The owner of a cache directory offers it to a group with `chmod g+ws`. A write bit alone may come
 * from a umask. The subdirectory inherits the group, and the backend copies its mode. */
static void make_remote_subdir(const struct profiles *profiles, const char *path) {
    const mode_t group_bits = S_ISGID | S_IWGRP;
    struct stat dir;
    if (stat(profiles->config->cache_dir, &dir) == 0 && (dir.st_mode & group_bits) == group_bits) {
        if (mkdir(path, 0700) == 0) chmod(path, dir.st_mode & (S_ISGID | S_IRWXU | S_IRWXG));
    } else if (profiles->is_among_hosts) {
        dir_make(path, &(struct error){0});
    }
}

/* The remote cache is KILN_REMOTE, or else the cache directory if other nodes or users use that. */
static void choose_remote(const struct profiles *profiles, struct profile *profile) {
    const struct config *config = profiles->config;
    const char *url = profile_value(profile, SETTING_REMOTE);
    if (*profile->remote->url) return;
    if (url) {
        if (env_switch_is_on(url)) open_remote(profile, url, UINT64_MAX);
        return;
    }
    char path[PATH_MAX];
    if (config->is_service || config->has_foreign_dir || !*config->cache_dir ||
        !text_format(path, sizeof path, "%s" REMOTE_SUBDIR, config->cache_dir))
        return;
    make_remote_subdir(profiles, path);
    profile->remote_is_in_cache_dir = access(path, R_OK | X_OK) == 0;
    if (profile->remote_is_in_cache_dir) open_remote(profile, path, config->max_size);
}

/* Takes `encoded`. */
static struct profile *profile_new(const struct profiles *profiles, const struct digest *id,
                                   struct buffer encoded) {
    struct profile *profile = must(calloc(1, sizeof *profile));
    profile->id = *id;
    profile->encoded = encoded;
    client_settings_decode(buffer_slice(&encoded), &profile->settings);
    read_settings(profile);
    profile->remote = remote_queue_new(profiles->loop);
    choose_remote(profiles, profile);
    return profile;
}

/* A remote operation reads its profile's keys until it ends, even if nobody waits for it. */
static bool is_unused(const struct profile *profile) {
    return !profile->refcount && !profile->remote->op_count;
}

static void keep_unused(struct profiles *profiles, size_t max_unused) {
    size_t unused = 0;
    struct profile *profile, *next;
    DL_FOREACH (profiles->all, profile)
        if (is_unused(profile)) unused++;
    DL_FOREACH_SAFE (profiles->all, profile, next) {
        if (unused <= max_unused) break;
        if (!is_unused(profile)) continue;
        DL_DELETE(profiles->all, profile); /* NOLINT(*.NullDereference): the list holds it */
        profiles->count--;
        remote_queue_close(profile->remote);
        client_settings_free(&profile->encoded);
        sodium_memzero(profile, sizeof *profile);
        free(profile);
        unused--;
    }
}

void profiles_maintain(struct profiles *profiles) {
    keep_unused(profiles, MAX_UNUSED_PROFILES);
    for (struct profile *each = profiles->all; each; each = each->next)
        choose_remote(profiles, each);
}

/* Returns a reference. NULL if it `may_fail`, and there are too many profiles. */
static struct profile *find_or_make(struct profiles *profiles, struct client_settings settings,
                                    bool may_fail) {
    struct buffer encoded = BUFFER_UP_TO(LIMIT_PROFILE);
    settings.flags = 0;
    client_settings_encode(&encoded, &settings);
    must_fit(&encoded);
    struct digest id = digest_of(buffer_slice(&encoded));

    struct profile *profile = profiles->all;
    while (profile && !digest_equals(&profile->id, &id)) profile = profile->next;
    if (!profile) keep_unused(profiles, profiles->count < MAX_PROFILES ? MAX_UNUSED_PROFILES : 0);
    if (profile) {
        DL_DELETE(profiles->all, profile);
        client_settings_free(&encoded);
    } else if (profiles->count < MAX_PROFILES || !may_fail) {
        profile = profile_new(profiles, &id, encoded);
        profiles->count++;
    } else {
        client_settings_free(&encoded);
        return NULL;
    }
    DL_APPEND(profiles->all, profile);
    return profile_ref(profile);
}

void profiles_load_own(struct profiles *profiles) {
    struct client_settings settings;
    client_settings_decode(buffer_slice(&profiles->config->client_settings), &settings);
    settings.values[SETTING_BUNDLES] =
        *profiles->config->bundles ? profiles->config->bundles : NULL;
    struct profile *before = profiles->own;
    profiles->own = find_or_make(profiles, settings, false);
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

static const char *const aws_profile_variables[] = {
    "AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", NULL};

/* An s3:// URL names a bucket. The endpoint says on which server, and so may an AWS profile. */
static bool names_other_remote(const struct client_settings *settings,
                               const struct client_settings *own) {
    for (const char *const *name = aws_profile_variables; *name; name++)
        if (!is_unset_or_equal(remote_variable(settings->variables, *name),
                               remote_variable(own->variables, *name)))
            return true;
    return !is_unset_or_equal(settings->values[SETTING_REMOTE], own->values[SETTING_REMOTE]) ||
           !is_unset_or_equal(s3_endpoint(settings), s3_endpoint(own));
}

static bool names_aws_credentials(const struct client_settings *settings) {
    return remote_variable(settings->variables, "AWS_ACCESS_KEY_ID") ||
           *remote_first_variable(settings->variables, aws_profile_variables);
}

/* Whether a variable has the name of `item`, which is NAME=VALUE. */
static bool has_variable_of(struct text_list variables, const char *item) {
    while (variables.count)
        if (strncmp(list_next(&variables), item, strcspn(item, "=") + 1) == 0) return true;
    return false;
}

/* The daemon's options and credentials are for its own remote cache, and go to no other. */
static void inherit_remote(struct client_settings *settings, const struct client_settings *own,
                           struct list_builder *variables) {
    if (names_other_remote(settings, own)) return;
    for (enum setting each = SETTING_REMOTE; each <= SETTING_REMOTE_EXPIRY; each++)
        inherit_value(settings, own, each);
    if (names_aws_credentials(settings)) return;
    /* The daemon's credentials go with its own HOME and PATH. The client's could lead to a profile
     * with another endpoint, or to another credential_process. */
    for (struct text_list rest = settings->variables; rest.count;) {
        const char *item = list_next(&rest);
        bool finds_profile = text_after(item, "HOME=") || text_after(item, "PATH=");
        if (!finds_profile || !names_aws_credentials(own)) list_add(variables, item);
    }
    for (struct text_list rest = own->variables; rest.count;) {
        const char *item = list_next(&rest);
        if (!has_variable_of(list_built(variables), item)) list_add(variables, item);
    }
    must_fit(&variables->items);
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

struct profile *profiles_for_client(struct profiles *profiles, const struct client_settings *sent,
                                    struct error *err) {
    struct client_settings settings = *sent;
    struct list_builder variables = LIST_BUILDER_UP_TO(LIMIT_PROFILE);
    if ((sent->flags & SETTINGS_INHERIT) || !profiles->config->is_on_demand) {
        const struct client_settings *own = &profiles->own->settings;
        inherit_value(&settings, own, SETTING_BUNDLES);
        inherit_remote(&settings, own, &variables);
        inherit_keys(&settings, own);
    }
    struct profile *profile = find_or_make(profiles, settings, true);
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
