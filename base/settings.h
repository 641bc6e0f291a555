/* The values of the settings. A value comes from the variable, else from kiln.conf, else from the
 * table. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/setting_table.h"

/* Off when empty, 0, false, no or off in any case; on otherwise. */
bool env_switch_is_on(const char *value);

struct setting_value {
    const char *text; /* may be NULL */
    enum { FROM_TABLE, FROM_FILE, FROM_VARIABLE } source;
    const char *location; /* "PATH:LINE", the variable, or NULL */
};

struct setting_value setting_value(enum setting setting);
const char *setting_text(enum setting setting);

struct redacted_text {
    char text[2048];
};

/* The setting's text without any secret in it, or NULL. Nothing else may be shown or logged. */
const char *setting_redacted(enum setting setting, struct redacted_text *out);
const char *setting_redact(enum setting setting, const char *text, struct redacted_text *out);

/* Appends the setting's text, with each relative path joined to `dir`, which ends with a slash. */
void setting_append_anchored(enum setting setting, const char *dir, struct buffer *out);
bool setting_has_relative_path(enum setting setting);

/* A number that is equal in two processes if their values mean the same, and that reveals no
 * secret. It is 0 for a setting that is empty or off. `dir` anchors relative paths. */
uint64_t setting_tag(enum setting setting, const char *dir);

/* Whether the value comes from a variable, or from a file other than the system's. */
bool setting_is_personal(enum setting setting);

bool setting_is_on(enum setting setting);

/* For a setting that is a switch or a path, whether the value is a path: has a slash or a dot. */
bool setting_names_file(const char *value);

/* Bytes, a count or milliseconds, by the setting's kind; 0 for other kinds. */
bool setting_number(enum setting setting, uint64_t *ret_value, struct error *err);

/* As setting_number, for a text that came from elsewhere, such as a client. */
bool setting_parse_number(enum setting setting, const char *text, uint64_t *ret_value,
                          struct error *err);
