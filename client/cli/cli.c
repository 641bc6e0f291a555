#include "client/cli/cli.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings_file.h"
#include "base/suggest.h"
#include "base/text.h"
#include "client/lib/conn/conn_settings.h"

bool cli_has_flag(int argc, char **argv, const char *flag) {
    for (int i = 1; i < argc && !text_equals(argv[i], "--"); i++)
        if (text_equals(argv[i], flag)) return true;
    return false;
}

enum exit_status print_usage_error(const struct command *command, const char *message) {
    log_line("%s%s `kiln %s --help`", message, text_ends_with(message, "?") ? " See" : "; see",
             command->name);
    return EXIT_USAGE;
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
        bool is_wide = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
        if (is_wide || *at == 0x7f)
            text_append(&safe, "\\u%04x", *(at += is_wide));
        else
            buffer_append(&safe, at, 1);
    }
    cJSON_free(text);
    return must(*buffer_string(&safe) ? safe.at : NULL);
}

void json_print(cJSON *value) {
    char *text = json_format(value);
    puts(text);
    free(text);
    cJSON_Delete(value);
}
