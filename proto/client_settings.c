#include "proto/client_settings.h"

#include <strings.h>

#include "base/fs.h"
#include "base/text.h"
#include "proto/limits.h"

/* A key's text is a prefix and 64 hex digits. */
#define KEY_DIGITS 64

enum {
    REMOTE_IS_S3 = 1 << 0,
    REMOTE_IS_HTTP = 1 << 1,
    REMOTE_IS_REDIS_TLS = 1 << 2,
    REMOTE_USES_HTTP = REMOTE_IS_S3 | REMOTE_IS_HTTP,
};

static const struct {
    const char *name;
    unsigned readers; /* the kinds of remote cache that read it */
    bool is_path;
} remote_variables[] = {
    {"AWS_ACCESS_KEY_ID", REMOTE_IS_S3, false},
    {"AWS_SECRET_ACCESS_KEY", REMOTE_IS_S3, false},
    {"AWS_SESSION_TOKEN", REMOTE_IS_S3, false},
    {"AWS_REGION", REMOTE_IS_S3, false},
    {"AWS_DEFAULT_REGION", REMOTE_IS_S3, false},
    {"AWS_ENDPOINT_URL", REMOTE_IS_S3, false},
    {"AWS_ENDPOINT_URL_S3", REMOTE_IS_S3, false},
    {"AWS_CA_BUNDLE", REMOTE_IS_S3, true},
    {"AWS_PROFILE", REMOTE_IS_S3, false},
    {"AWS_DEFAULT_PROFILE", REMOTE_IS_S3, false},
    {"AWS_SHARED_CREDENTIALS_FILE", REMOTE_IS_S3, true},
    {"AWS_CONFIG_FILE", REMOTE_IS_S3, true},
    {"HOME", REMOTE_IS_S3, true},
    {"PATH", REMOTE_IS_S3, false},
    /* Only a credential_process reads these, to find the role of a pod or a container. */
    {"AWS_ROLE_ARN", REMOTE_IS_S3, false},
    {"AWS_ROLE_SESSION_NAME", REMOTE_IS_S3, false},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", REMOTE_IS_S3, true},
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", REMOTE_IS_S3, false},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", REMOTE_IS_S3, false},
    {"AWS_CONTAINER_AUTHORIZATION_TOKEN", REMOTE_IS_S3, false},
    {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", REMOTE_IS_S3, true},
    {"AWS_EC2_METADATA_DISABLED", REMOTE_IS_S3, false},

    {"CURL_CA_BUNDLE", REMOTE_USES_HTTP, true},
    {"SSL_CERT_FILE", REMOTE_USES_HTTP | REMOTE_IS_REDIS_TLS, true},
    {"http_proxy", REMOTE_USES_HTTP, false},
    {"https_proxy", REMOTE_USES_HTTP, false},
    {"HTTPS_PROXY", REMOTE_USES_HTTP, false},
    {"all_proxy", REMOTE_USES_HTTP, false},
    {"ALL_PROXY", REMOTE_USES_HTTP, false},
    {"no_proxy", REMOTE_USES_HTTP, false},
    {"NO_PROXY", REMOTE_USES_HTTP, false},
};

void client_settings_encode(struct buffer *out, const struct client_settings *settings) {
    uint32_t count = 0;
    for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++)
        if (settings->values[each]) count++;
    buffer_u32(out, settings->flags);
    buffer_u32(out, count);
    for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++) {
        if (!settings->values[each]) continue;
        buffer_text(out, setting_table[each].name);
        buffer_text(out, settings->values[each]);
    }
    buffer_list(out, settings->variables);
    buffer_bytes(out, settings->signing_files);
    buffer_bytes(out, settings->trusted_files);
}

bool key_file_next(struct reader *files, struct key_file *ret) {
    if (!files->left) return false;
    ret->path = reader_text(files);
    ret->error = reader_text(files);
    ret->content = reader_bytes(files);
    return !files->bad;
}

static struct slice reader_key_files(struct reader *in) {
    struct slice bytes = reader_bytes(in);
    struct reader files = reader_of(bytes);
    while (key_file_next(&files, &(struct key_file){0})) continue;
    in->bad |= files.bad;
    return bytes;
}

bool client_settings_decode(struct slice payload, struct client_settings *ret) {
    struct reader in = reader_of(payload);
    *ret = (struct client_settings){.flags = reader_u32(&in)};
    for (uint32_t count = reader_u32(&in); count && !in.bad; count--) {
        const char *name = reader_text(&in);
        const char *value = reader_text(&in);
        for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++)
            if (text_equals(name, setting_table[each].name)) ret->values[each] = value;
    }
    ret->variables = reader_list(&in);
    ret->signing_files = reader_key_files(&in);
    ret->trusted_files = reader_key_files(&in);
    return !in.bad;
}

void client_settings_free(struct buffer *encoded) {
    if (encoded->at) explicit_bzero(encoded->at, encoded->size);
    buffer_free(encoded);
}

static bool is_key_text(const char *name) {
    bool has_mark = text_after(name, "kiln-secret-") || text_after(name, "kiln-public-");
    return has_mark && strlen(name) >= KEY_DIGITS;
}

static void append_key_file(struct buffer *out, const char *path) {
    struct buffer content = BUFFER_UP_TO(MIB);
    struct error err = {0};
    if (is_key_text(basename(path))) {
        error_set(&err, ERROR_INVALID, "a key is given where its file's path should be");
        path = "";
    } else {
        file_read(path, &content, &err);
    }
    buffer_text(out, path);
    buffer_text(out, err.text);
    buffer_bytes(out, err.code ? (struct slice){0} : buffer_slice(&content));
    if (content.error == BUFFER_OUT_OF_MEMORY) out->error = content.error;
    client_settings_free(&content);
}

void key_files_read(struct buffer *out, const char *paths, const char *separators) {
    for (struct slice item; (item = text_next_item(&paths, separators)).size;) {
        char path[PATH_MAX];
        text_format(path, sizeof path, "%.*s", (int)item.size, item.at);
        append_key_file(out, path);
    }
}

static bool has_scheme(const char *url, const char *scheme) {
    size_t length = strlen(scheme);
    return strncasecmp(url, scheme, length) == 0 && url[length] == ':';
}

/* The REMOTE_IS_* bit for that URL; 0 if its backend reads no variable. */
static unsigned kind_of(const char *url) {
    if (has_scheme(url, "s3")) return REMOTE_IS_S3;
    if (has_scheme(url, "http") || has_scheme(url, "https")) return REMOTE_IS_HTTP;
    return has_scheme(url, "rediss") || has_scheme(url, "valkeys") ? REMOTE_IS_REDIS_TLS : 0;
}

/* The value of that row's variable; NULL if it is unset, or a remote cache at `url` ignores it. */
static const char *variable_for(const char *url, size_t row) {
    return remote_variables[row].readers & kind_of(url) ? env_text(remote_variables[row].name)
                                                        : NULL;
}

/* As for the AWS CLI, ~/ at the start of a path is the home directory. */
static bool is_relative_path(size_t row, const char *value) {
    return remote_variables[row].is_path && *value != '/' && !text_after(value, "~/");
}

void remote_variables_read(struct list_builder *variables, const char *url) {
    for (size_t i = 0; i < COUNT_OF(remote_variables); i++) {
        const char *value = variable_for(url, i);
        char path[PATH_MAX];
        if (!value) continue;
        if (is_relative_path(i, value) && path_make_absolute(value, path)) value = path;
        struct buffer item = BUFFER_UP_TO(LIMIT_SETTINGS);
        text_append(&item, "%s=%s", remote_variables[i].name, value);
        list_add(variables, buffer_string(&item));
        if (item.error) variables->items.error = item.error;
        client_settings_free(&item);
    }
}

const char *remote_variable(struct text_list variables, const char *name) {
    while (variables.count) {
        const char *rest = text_after(list_next(&variables), name);
        if (rest && *rest == '=') return rest + 1;
    }
    return NULL;
}

const char *remote_first_variable(struct text_list variables, const char *const names[]) {
    for (; *names; names++) {
        const char *value = remote_variable(variables, *names);
        if (value && *value) return value;
    }
    return "";
}

void client_settings_read(struct buffer *out, uint32_t flags, const char *more_bundles,
                          bool is_for_other_machine) {
    struct client_settings settings = {.flags = flags};
    const char **values = settings.values;
    for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++) {
        struct setting_value value = setting_value(each);
        if (value.source != FROM_TABLE) values[each] = value.text;
    }
    if (is_for_other_machine) {
        values[SETTING_BUNDLES] = NULL;
        if (values[SETTING_REMOTE] && env_switch_is_on(values[SETTING_REMOTE]))
            values[SETTING_REMOTE] = NULL;
    }

    struct buffer bundles = BUFFER_UP_TO(LIMIT_SETTINGS);
    struct buffer signing = BUFFER_UP_TO(LIMIT_SETTINGS), trusted = BUFFER_UP_TO(LIMIT_SETTINGS);
    struct list_builder variables = LIST_BUILDER_UP_TO(LIMIT_SETTINGS);
    if (more_bundles)
        text_append(&bundles, "%s%s", more_bundles, values[SETTING_BUNDLES] ? ":" : "");
    if (values[SETTING_BUNDLES]) {
        char dir[PATH_MAX] = "";
        path_make_absolute("", dir);
        setting_append_anchored(SETTING_BUNDLES, dir, &bundles);
    }
    if (more_bundles || values[SETTING_BUNDLES]) values[SETTING_BUNDLES] = buffer_string(&bundles);
    if (values[SETTING_REMOTE]) remote_variables_read(&variables, values[SETTING_REMOTE]);
    if (values[SETTING_SIGNING_KEY] && !is_for_other_machine)
        key_files_read(&signing, values[SETTING_SIGNING_KEY], "");
    if (values[SETTING_TRUSTED_KEYS]) key_files_read(&trusted, values[SETTING_TRUSTED_KEYS], ":");
    settings.variables = list_built(&variables);
    settings.signing_files = buffer_slice(&signing);
    settings.trusted_files = buffer_slice(&trusted);
    client_settings_encode(out, &settings);

    struct buffer *const parts[] = {&bundles, &variables.items, &signing, &trusted};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i]->error) out->error = parts[i]->error;
        client_settings_free(parts[i]);
    }
}

/* Every request pays for this, so it reads no file. */
uint64_t client_settings_fingerprint(uint64_t hash) {
    bool needs_dir = false;
    for (enum setting each = FIRST_CLIENT_SETTING; each < SETTING_COUNT; each++) {
        struct setting_value value = setting_value(each);
        if (value.source == FROM_TABLE) continue;
        hash = text_hash(hash + each, value.text);
        needs_dir |= setting_has_relative_path(each);
        if (each != SETTING_REMOTE || !kind_of(value.text)) continue;
        for (size_t i = 0; i < COUNT_OF(remote_variables); i++) {
            const char *variable = variable_for(value.text, i);
            if (!variable) continue;
            hash = text_hash(hash + i, variable);
            needs_dir |= is_relative_path(i, variable);
        }
    }
    char dir[PATH_MAX];
    return needs_dir && path_make_absolute("", dir) ? text_hash(hash, dir) : hash;
}
