#include "client/cli/cli.h"

#include "base/log.h"
#include "base/text.h"
#include "client/lib/dial.h"

bool cli_has_flag(int argc, char **argv, const char *flag) {
    for (int i = 1; i < argc && !text_equals(argv[i], "--"); i++)
        if (text_equals(argv[i], flag)) return true;
    return false;
}

enum exit_status cli_misuse(const struct command *command, const char *complaint) {
    log_line("%s; see `kiln %s --help`", complaint, command->name);
    return EXIT_USAGE;
}

void cli_warn_of_fallback(void) {
    if (dial_notice()) log_line("warning: %s", dial_notice());
}

void json_add_text(cJSON *object, const char *name, const char *text) {
    struct buffer valid_name = BUFFER_UP_TO(GIB), valid_text = BUFFER_UP_TO(4 * GIB);
    text_append_utf8(&valid_name, name);
    if (text) text_append_utf8(&valid_text, text);
    cJSON *value = text ? cJSON_CreateString(buffer_string(&valid_text)) : cJSON_CreateNull();
    cJSON_DeleteItemFromObjectCaseSensitive(object, buffer_string(&valid_name));
    cJSON_AddItemToObject(object, buffer_string(&valid_name), must(value));
    buffer_free(&valid_name);
    buffer_free(&valid_text);
}

void json_add_error(cJSON *object, const struct error *err) {
    json_add_text(object, "error", err->code ? err->text : NULL);
    json_add_text(object, "error_code", err->code ? error_name(err->code) : NULL);
}

void json_print(cJSON *value) {
    char *text = must(cJSON_PrintUnformatted(value));
    puts(text);
    cJSON_free(text);
    cJSON_Delete(value);
}
