#include "base/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/settings_file.h"
#include "base/suggest.h"
#include "base/text.h"

const struct setting_info setting_table[SETTING_COUNT] = {
    [SETTING_CACHE_PATH] = {"KILN_CACHE_PATH", "cache_path", KIND_PATH, NULL,
                            "the cache directory (default ~/.cache/kiln)"},
    [SETTING_SERVER] = {"KILN_SERVER", "server", KIND_TEXT, NULL,
                        "a daemon's socket, or exec:COMMAND"},
    [SETTING_SERVICE] = {"KILN_SERVICE", "service", KIND_TEXT, "on",
                         "use the system service: on, off, or its socket"},
    [SETTING_NVRTC] = {"KILN_NVRTC", "nvrtc", KIND_PATH, NULL, "the path of libnvrtc.so"},
    [SETTING_NVJITLINK] = {"KILN_NVJITLINK", "nvjitlink", KIND_PATH, NULL,
                           "the path of libnvJitLink.so (default beside NVRTC)"},
    [SETTING_STD_HEADERS] = {"KILN_STD_HEADERS", "std_headers", KIND_SWITCH, "on",
                             "offer <cstdint>, <tuple> and the like"},
    [SETTING_PCH] = {"KILN_PCH", "pch", KIND_SWITCH, "on", "reuse parsed headers between compiles"},
    [SETTING_DISABLE] = {"KILN_DISABLE", "disable", KIND_SWITCH, "off",
                         "compile without the cache"},
    [SETTING_LOG] = {"KILN_LOG", "log", KIND_TEXT, NULL,
                     "log `kiln run`'s compiles: 1 for stderr, or a file"},
    [SETTING_BASE_DIRS] = {"KILN_BASE_DIRS", "base_dirs", KIND_PATHS, NULL,
                           "directories whose place does not count, joined by colons"},
    [SETTING_MAX_SIZE] = {"KILN_MAX_SIZE", "max_size", KIND_SIZE, "5 GiB",
                          "the store's size on disk; 0 for no limit"},
    [SETTING_BUNDLES] = {"KILN_BUNDLES", "bundles", KIND_PATHS, NULL,
                         "bundles to mount, or directories of them, joined by colons"},
    [SETTING_MEMORY_SIZE] = {"KILN_MEMORY_SIZE", "memory_size", KIND_SIZE, "128 MiB",
                             "results kept in the daemon's memory"},
    [SETTING_WORKERS] = {"KILN_WORKERS", "workers", KIND_COUNT, "0",
                         "compiles at once; 0 for one a core"},
    [SETTING_TIMEOUT] = {"KILN_TIMEOUT", "timeout", KIND_SECONDS, "900",
                         "seconds for one compile; 0 for no limit"},
    [SETTING_WORKER_MEMORY] = {"KILN_WORKER_MEMORY", "worker_memory", KIND_SIZE, "16 GiB",
                               "memory for one compile; 0 for no limit"},
    [SETTING_PCH_SIZE] = {"KILN_PCH_SIZE", "pch_size", KIND_SIZE, "1 GiB",
                          "precompiled headers that each worker keeps"},
    [SETTING_IDLE_TIMEOUT] = {"KILN_IDLE_TIMEOUT", "idle_timeout", KIND_SECONDS, "900",
                              "idle seconds until the daemon leaves; 0 for never"},
    [SETTING_COMPILERS] = {"KILN_COMPILERS", "compilers", KIND_PATHS, NULL,
                           "a daemon's own libraries or toolkits, joined by colons"},
    [SETTING_LOG_LEVEL] =
        {"KILN_LOG_LEVEL", "log_level", KIND_TEXT, "info",
         "how much the daemon logs: error, warning, info, or debug, which follows each request"},
    [SETTING_USER_CONNECTIONS] = {"KILN_USER_CONNECTIONS", "user_connections", KIND_COUNT, "1024",
                                  "service: one user's connections; 0 for no limit"},
    [SETTING_USER_QUEUE] = {"KILN_USER_QUEUE", "user_queue", KIND_COUNT, "4096",
                            "service: one user's requests in flight; 0 for no limit"},
    [SETTING_USER_BYTES] = {"KILN_USER_BYTES", "user_bytes", KIND_SIZE, "4 GiB",
                            "service: one user's bytes in flight; 0 for no limit"},
    [SETTING_REMOTE] = {"KILN_REMOTE", "remote", KIND_URL, NULL,
                        "a remote cache: redis://, s3://, http(s):// or file://"},
    [SETTING_REMOTE_READ_ONLY] = {"KILN_REMOTE_READ_ONLY", "remote_read_only", KIND_SWITCH, "off",
                                  "fetch from it, and write nothing"},
    [SETTING_REMOTE_SOURCE] = {"KILN_REMOTE_SOURCE", "remote_source", KIND_SWITCH, "off",
                               "upload sources and headers too"},
    [SETTING_REMOTE_TIMEOUT] = {"KILN_REMOTE_TIMEOUT", "remote_timeout", KIND_SECONDS, "5",
                                "seconds to wait for its answer"},
    [SETTING_REMOTE_LEASE] = {"KILN_REMOTE_LEASE", "remote_lease", KIND_SECONDS, "15",
                              "seconds until a dead node's compile is taken over"},
    [SETTING_REMOTE_EXPIRY] = {"KILN_REMOTE_EXPIRY", "remote_expiry", KIND_AGE, "30d",
                               "how long it keeps an unused entry; 0 for ever"},
    [SETTING_SIGNING_KEY] = {"KILN_SIGNING_KEY", "signing_key", KIND_PATH, NULL,
                             "sign uploads and bundles with this file's key"},
    [SETTING_TRUSTED_KEYS] = {"KILN_TRUSTED_KEYS", "trusted_keys", KIND_PATHS, NULL,
                              "take only what these files' keys have signed"},
    [SETTING_LOCAL_PATH] = {"KILN_LOCAL_PATH", "local_path", KIND_PATH, NULL,
                            "where the store goes if its directory is shared (default /var/tmp)"},
};

enum setting setting_named(const char *name, const char **ret_similar) {
    bool prefixed = strncasecmp(name, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0;
    struct suggestion suggestion = {.typed = prefixed ? name + strlen(SETTING_PREFIX) : name};
    enum setting nearest = SETTING_COUNT;
    for (enum setting each = 0; each < SETTING_COUNT; each++)
        if (suggestion_offer(&suggestion, setting_table[each].name)) nearest = each;
    *ret_similar = prefixed && suggestion.best ? setting_table[nearest].variable : suggestion.best;
    return suggestion.distance ? SETTING_COUNT : nearest;
}

const char *env_text(const char *variable) {
    const char *value = secure_getenv(variable);
    return value && *value ? value : NULL;
}

bool env_switch_is_on(const char *value) {
    static const char *const off[] = {"", "0", "false", "no", "off"};
    for (size_t i = 0; i < COUNT_OF(off); i++)
        if (strcasecmp(value, off[i]) == 0) return false;
    return true;
}

struct setting_value setting_value(enum setting setting) {
    const struct setting_info *info = &setting_table[setting];
    const char *text = secure_getenv(info->variable);
    if (text && (*text || info->kind == KIND_SWITCH))
        return (struct setting_value){text, FROM_VARIABLE, info->variable};
    const struct settings_file *file = settings_file();
    text = file->values[setting].text;
    if (text && (*text || info->kind == KIND_SWITCH))
        return (struct setting_value){text, FROM_FILE, file->values[setting].location};
    return (struct setting_value){info->default_value, FROM_TABLE, NULL};
}

const char *setting_text(enum setting setting) {
    return setting_value(setting).text;
}

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._~"

/* Passes what can only be a host, a port, a path and a prefix. Other tools take a password after
 * those, as in "host:6379,password=x", and a query may hold a token. */
static const char *pass_address(const char *text) {
    size_t host = strspn(text, *text == '[' ? DIGITS "abcdefABCDEF:.[]" : NAME_CHARACTERS);
    if (!host) return text;
    text += host;
    size_t port = *text == ':' ? strspn(text + 1, DIGITS) : 0;
    if (port && strchr("/?, ", text[1 + port])) text += 1 + port;
    if (*text == '/') text += strspn(text, NAME_CHARACTERS "/%+");
    const char *prefix = text_after(text, "?prefix=");
    return prefix && !strpbrk(prefix, "&,; ") ? prefix + strlen(prefix) : text;
}

/* A password may hold any character, so all up to the last @ goes. */
const char *setting_redact(enum setting setting, const char *text, struct redacted_text *out) {
    const char *key = text ? strstr(text, "kiln-secret-") : NULL; /* given in place of its path */
    if (key && strspn(key + strlen("kiln-secret-"), DIGITS "abcdef") >= 32) return "***";
    if (!text || setting_table[setting].kind != KIND_URL) return text;
    const char *scheme_end = strstr(text, "://"), *at = strrchr(text, '@');
    if (*text == '/' || text_after(text, "file:///")) return text;
    int scheme = scheme_end && (!at || scheme_end < at) ? (int)(scheme_end + 3 - text) : 0;
    const char *address = at ? at + 1 : text + scheme, *rest = pass_address(address);
    text_format(out->text, sizeof out->text, "%.*s%s%.*s%s", scheme, text, at ? "***@" : "",
                (int)(rest - address) + (*rest == '?'), address, *rest ? "***" : "");
    return out->text;
}

const char *setting_redacted(enum setting setting, struct redacted_text *out) {
    return setting_redact(setting, setting_text(setting), out);
}

/* Takes the first path from the value of a setting of paths. Returns an empty slice at the end. */
static struct slice next_path(enum setting setting, const char **rest) {
    const char *separator = setting_table[setting].kind == KIND_PATHS ? ":" : "";
    const char *path = *rest + strspn(*rest, separator);
    size_t length = strcspn(path, separator);
    *rest = path + length;
    return (struct slice){(const uint8_t *)path, length};
}

static bool holds_paths(enum setting setting) {
    return setting_table[setting].kind == KIND_PATH || setting_table[setting].kind == KIND_PATHS;
}

void setting_append_anchored(enum setting setting, const char *dir, struct buffer *out) {
    const char *rest = setting_text(setting), *separator = "";
    if (!rest) return;
    if (!holds_paths(setting)) {
        buffer_append_string(out, rest);
        return;
    }
    for (struct slice path; (path = next_path(setting, &rest)).size; separator = ":") {
        buffer_append_string(out, separator);
        if (*path.at != '/') buffer_append_string(out, dir);
        buffer_append(out, path.at, path.size);
    }
}

bool setting_has_relative_path(enum setting setting) {
    const char *rest = holds_paths(setting) ? setting_text(setting) : NULL;
    for (struct slice path; rest && (path = next_path(setting, &rest)).size;)
        if (*path.at != '/') return true;
    return false;
}

uint64_t setting_tag(enum setting setting, const char *dir) {
    const char *text = setting_text(setting);
    unsigned kind = setting_table[setting].kind;
    uint64_t number;
    if (!text || (kind == KIND_URL && !env_switch_is_on(text))) return 0;
    if (kind == KIND_SWITCH) return env_switch_is_on(text);
    if (kind >= KIND_SIZE && setting_number(setting, &number, &(struct error){0})) return number;

    struct buffer anchored = BUFFER_UP_TO(MIB);
    struct redacted_text out;
    setting_append_anchored(setting, dir, &anchored);
    text = setting_redact(setting, buffer_string(&anchored), &out);
    uint64_t tag = text_hash(TEXT_HASH_START, text);
    buffer_free(&anchored);
    return tag;
}

bool setting_is_personal(enum setting setting) {
    const char *location = setting_value(setting).location;
    return location && !text_after(location, SYSTEM_CONFIG ":");
}

bool setting_is_on(enum setting setting) {
    return env_switch_is_on(setting_text(setting));
}

bool setting_names_file(const char *value) {
    return strpbrk(value, "/.");
}

static bool parse_age_or_zero(const char *text, uint64_t *ret_ms) {
    return text_equals(text, "0") || text_parse_age(text, ret_ms);
}

static const struct {
    bool (*parse)(const char *, uint64_t *);
    const char *expected;
} number_kinds[] = {
    [KIND_SIZE] = {text_parse_size, "a size such as 500M or 5 GiB"},
    [KIND_COUNT] = {text_parse_count, "a whole number such as 4"},
    [KIND_AGE] = {parse_age_or_zero, "an age such as 12h or 30d"},
    [KIND_SECONDS] = {text_parse_seconds, "a number of seconds such as 60"},
};

/* `name` is what the error calls the setting. */
static bool parse_number(enum setting setting, const char *name, const char *text,
                         uint64_t *ret_value, struct error *err) {
    unsigned kind = setting_table[setting].kind;
    *ret_value = 0;
    if (kind < KIND_SIZE || number_kinds[kind].parse(text, ret_value)) return true;
    return fail(err, ERROR_INVALID, "%s is \"%s\"; set it to %s", name, text,
                number_kinds[kind].expected);
}

bool setting_parse_number(enum setting setting, const char *text, uint64_t *ret_value,
                          struct error *err) {
    return parse_number(setting, setting_table[setting].variable, text, ret_value, err);
}

bool setting_number(enum setting setting, uint64_t *ret_value, struct error *err) {
    struct setting_value value = setting_value(setting);
    if (value.source != FROM_FILE) return setting_parse_number(setting, value.text, ret_value, err);
    if (parse_number(setting, setting_table[setting].name, value.text, ret_value, err)) return true;
    error_prefix(err, "%s", value.location);
    return false;
}
