/* The settings that apply to one client's requests: its bundles, remote cache, credentials and
 * keys. A client sends them once on each connection, as SETTINGS, and a daemon reads its own in the
 * same form. docs/internals/protocol.md has the layout. The encoded form holds secrets. */
#pragma once

#include "base/settings.h"
#include "proto/list.h"

enum client_settings_flag {
    SETTINGS_INHERIT = 1 << 0, /* what the client leaves unset is to be the daemon's own */
};

struct client_settings {
    uint32_t flags;
    const char *values[SETTING_COUNT];         /* from FIRST_CLIENT_SETTING on; NULL where unset */
    struct text_list variables;                /* for the remote cache, each as NAME=VALUE */
    struct slice signing_files, trusted_files; /* key_files, one after another */
};

void client_settings_encode(struct buffer *out, const struct client_settings *settings);
bool client_settings_decode(struct slice payload, struct client_settings *ret);

/* Encodes this process's settings, with relative paths taken from its working directory.
 * `more_bundles`, which may be NULL, go before those of the settings. With `is_for_other_machine`
 * it leaves out bundles, the remote cache's URL, credentials and the secret key. `out` shows any
 * error. */
void client_settings_read(struct buffer *out, uint32_t flags, const char *more_bundles,
                          bool is_for_other_machine);

/* Overwrites the bytes, and frees them. */
void client_settings_free(struct buffer *encoded);

/* Changes when a setting or variable that client_settings_read would encode does. */
uint64_t client_settings_fingerprint(uint64_t hash);

/* Adds those of this process's variables that a remote cache at `url` would read. */
void remote_variables_read(struct list_builder *variables, const char *url);

/* The value of the first variable of that name; NULL if there is none. */
const char *remote_variable(struct text_list variables, const char *name);

/* The value of the first of these names that is set and not empty, or "". */
#define REMOTE_FIRST_VARIABLE(variables, ...) \
    remote_first_variable(variables, (const char *const[]){__VA_ARGS__, NULL})
const char *remote_first_variable(struct text_list variables, const char *const names[]);

/* A file of keys, as the process that named it has read it. */
struct key_file {
    const char *path;
    const char *error; /* why it could not be read, or "" */
    struct slice content;
};

/* Appends a key_file for each path in `paths`, which `separators` may join. */
void key_files_read(struct buffer *out, const char *paths, const char *separators);

/* False at the end, and on an error, which the reader then shows. */
bool key_file_next(struct reader *files, struct key_file *ret);
