#include "client/cli/cli.h"

#include <pwd.h>
#include <stdarg.h>
#include <strings.h>
#include <unistd.h>

#include "base/settings_file.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/conn/connect.h"

static bool parse_user(const char *text, uint64_t *ret_user) {
    const struct passwd *known = getpwnam(text);
    if (known) *ret_user = known->pw_uid;
    return known || text_parse_count(text, ret_user);
}

static const struct flag_type user_type = {"a login name or a user id", parse_user};

const struct flag flag_user = {"--user", "USER",
                               .help = "as root: this user's entries in the system service",
                               .type = &user_type};
const struct flag flag_json = {"--json", .help = "print one JSON object, on failure too"};

enum exit_status print_usage_error(const struct arguments *arguments, const char *message) {
    log_line("%s%s `kiln %s --help`", message, text_ends_with(message, "?") ? " See" : "; see",
             arguments->argv[0]);
    return EXIT_USAGE;
}

bool is_stdin(const char *path) {
    return text_equals(path, "-");
}

bool is_stdout(const char *path) {
    return path && (text_equals(path, "-") || text_equals(path, "/dev/stdout"));
}

const char *input_name(const char *path) {
    return is_stdin(path) ? "stdin" : path;
}

const char *daemon_setting_if_different(const cJSON *stats, enum setting setting) {
    const cJSON *settings = json_member(stats, "settings");
    struct redacted_text storage;
    const char *ours = setting_redacted(setting, &storage), *name = setting_table[setting].name;
    bool is_sent = setting >= FIRST_CLIENT_SETTING;
    /* The service, or a daemon that was named, has settings of its own. */
    bool has_own_settings = json_flag(stats, "service") || setting_text(SETTING_SERVER);
    if (is_sent || has_own_settings || !json_member(settings, name)) return NULL;
    cJSON *valid = json_new_text(ours ? ours : "");
    bool same = text_equals(valid->valuestring, json_string(settings, name));
    cJSON_Delete(valid);
    return same ? NULL : json_string(settings, name);
}

void warn_of_fallback(void) {
    if (connect_notice()) log_line("warning: %s", connect_notice());
}

void warn_of_daemon_settings(void) {
    const char *notice = settings_take_notice();
    if (notice) log_line("warning: %s", notice);
}

void list_setting_warnings(struct buffer *lines) {
    const struct buffer *warnings = &settings_file()->warnings;
    buffer_append(lines, warnings->at, warnings->size);
    for (char **variable = environ; *variable; variable++) {
        char name[64];
        const char *similar;
        text_format(name, sizeof name, "%.*s", (int)strcspn(*variable, "="), *variable);
        if (strncasecmp(name, SETTING_PREFIX, strlen(SETTING_PREFIX)) != 0) continue;
        setting_named(name, &similar);
        if (similar && !text_equals(name, similar))
            text_append(lines, "%s is not a setting%s\n", name, text_of_suggestion(similar).text);
    }
}

void json_add_error(cJSON *object, const struct error *err) {
    json_add_text(object, "error", err->code ? err->text : NULL);
    json_add_text(object, "error_code", err->code ? error_name(err->code) : NULL);
}

/* cJSON leaves DEL and the controls from U+0080 as they are, and a terminal obeys those too. */
char *json_format(const cJSON *value) {
    char *text = must(cJSON_PrintUnformatted(value));
    struct buffer safe = BUFFER_UP_TO(SIZE_MAX / 2);
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        if (is_c1_control) at++;
        if (is_c1_control || *at == 0x7f)
            text_append(&safe, "\\u%04x", *at);
        else
            buffer_append(&safe, at, 1);
    }
    cJSON_free(text);
    must_fit(&safe);
    return (char *)buffer_string(&safe);
}

void json_print(FILE *stream, cJSON *value) {
    char *text = json_format(value);
    fprintf(stream, "%s\n", text);
    free(text);
    cJSON_Delete(value);
}

void report_begin_list(struct report *report, const char *name) {
    report->list_name = name;
    if (report->as_json) printf("{\"%s\":[", name);
}

bool report_item(struct report *report, const cJSON *item) {
    bool is_first = report->listed++ == 0;
    if (report_begin_text(report)) return true;
    char *text = json_format(item);
    printf("%s%s", is_first ? "" : ",", text);
    free(text);
    return false;
}

bool report_begin_text(struct report *report) {
    progress_hide(&report->progress);
    return !report->as_json;
}

void report_printf(struct report *report, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (report_begin_text(report)) vprintf(format, arguments);
    va_end(arguments);
}

void report_merge(struct report *report, cJSON *object) {
    while (object->child) {
        cJSON *member = cJSON_DetachItemViaPointer(object, object->child);
        cJSON_AddItemToObject(report->root, member->string, member);
    }
}
