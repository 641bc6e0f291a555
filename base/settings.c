#include "base/settings.h"

#include <stdlib.h>
#include <strings.h>

#include "base/settings_file.h"
#include "base/text.h"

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

/* Skips what can only be a host, a port, a path and a prefix. Other tools take a password after
 * those, as in "host:6379,password=x", and a query may hold a token. */
static const char *skip_address(const char *text) {
    size_t host = strspn(text, *text == '[' ? DIGITS "abcdefABCDEF:.[]" : URL_UNRESERVED);
    if (!host) return text;
    text += host;
    size_t port = *text == ':' ? strspn(text + 1, DIGITS) : 0;
    if (port && strchr("/?, ", text[1 + port])) text += 1 + port;
    if (*text == '/') text += strspn(text, URL_UNRESERVED "/%+");
    const char *prefix = text_after(text, "?prefix=");
    return prefix && !strpbrk(prefix, "&,; ") ? prefix + strlen(prefix) : text;
}

/* A password may hold any character, so everything up to the last @ is hidden. */
const char *setting_redact(enum setting setting, const char *text, struct redacted_text *out) {
    const char *key = text ? strstr(text, "kiln-secret-") : NULL; /* given in place of its path */
    if (key && strspn(key + strlen("kiln-secret-"), HEX_DIGITS) >= 32) return "***";
    if (!text || setting_table[setting].kind != KIND_URL) return text;
    const char *scheme_end = strstr(text, "://"), *at = strrchr(text, '@');
    if (*text == '/' || text_after(text, "file:///")) return text;
    int scheme = scheme_end && (!at || scheme_end < at) ? (int)(scheme_end + 3 - text) : 0;
    const char *address = at ? at + 1 : text + scheme, *rest = skip_address(address);
    bool has_secret_tail = *rest != '\0';
    if (*rest == '?') rest++;
    text_format(out->text, sizeof out->text, "%.*s%s%.*s%s", scheme, text, at ? "***@" : "",
                (int)(rest - address), address, has_secret_tail ? "***" : "");
    return out->text;
}

const char *setting_redacted(enum setting setting, struct redacted_text *out) {
    return setting_redact(setting, setting_text(setting), out);
}

/* Takes the first path from the value of a setting of paths. Returns an empty slice at the end. */
static struct slice next_path(enum setting setting, const char **rest) {
    return text_next_item(rest, setting_table[setting].kind == KIND_PATHS ? ":" : "");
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
