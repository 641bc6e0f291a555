#include "base/settings_file.h"
#include "client/cli/query.h"
#include "client/lib/compile.h"
#include "client/lib/conn/connect.h"
#include "proto/endpoint.h"

/* Starts no daemon. */
static void query_running_daemon(struct report *report) {
    struct daemon_conn conn;
    struct error ignored;
    if (!daemon_connect_running(&conn, &ignored)) return;
    daemon_conn_close(&conn);
    query_stats(false, &report->answer, &ignored);
}

/* What Kiln finds by itself for a setting that has no value, or NULL. */
static const char *found_for(enum setting setting, struct compiler *storage) {
    struct error ignored;
    const struct toolkit *toolkit = setting == SETTING_NVRTC ? toolkit_find(NULL, &ignored) : NULL;
    if (toolkit) return toolkit->nvrtc.library;
    if (setting == SETTING_NVJITLINK && linker_find(NULL, storage, &ignored))
        return storage->library;
    if (setting != SETTING_CACHE_PATH) return NULL;
    endpoint_cache_dir(storage->library);
    return *storage->library ? storage->library : NULL;
}

static cJSON *describe(enum setting setting, const cJSON *stats) {
    static const char *const sources[] = {
        [FROM_TABLE] = "default", [FROM_FILE] = "file", [FROM_VARIABLE] = "environment"};
    const struct setting_info *info = &setting_table[setting];
    struct setting_value value = setting_value(setting);
    struct compiler storage;
    struct error err;
    struct redacted_text redacted;
    value.text = setting_redacted(setting, &redacted);
    if (!value.text) value.text = found_for(setting, &storage);
    if (info->kind == KIND_SWITCH) value.text = env_switch_is_on(value.text) ? "on" : "off";
    cJSON *item = json_new_object();
    json_add_text(item, "name", info->name);
    json_add_text(item, "variable", info->variable);
    json_add_text(item, "value", value.text);
    json_add_text(item, "source", sources[value.source]);
    json_add_text(item, "place", value.location);
    json_add_text(item, "daemon_has", daemon_setting_if_different(stats, setting));
    json_add_text(item, "problem", setting_number(setting, &(uint64_t){0}, &err) ? NULL : err.text);
    json_add_text(item, "help", info->help);
    return item;
}

static void print_setting(const cJSON *item) {
    bool is_set = *json_string(item, "place");
    printf("%-16s %s%-24s%s %s%s%s\n", json_string(item, "name"), ansi(is_set ? BOLD : PLAIN),
           *json_string(item, "value") ? escaped_field(item, "value") : "-", ansi(PLAIN),
           ansi(FAINT), is_set ? escaped_field(item, "place") : "default", ansi(PLAIN));
    if (*json_string(item, "problem"))
        printf("%-16s %s%s%s\n", "", ansi(RED), escaped_field(item, "problem"), ansi(PLAIN));
    else if (cJSON_IsString(json_member(item, "daemon_has")))
        printf("%-16s %sthe running daemon has \"%s\", until `kiln stop`%s\n", "", ansi(YELLOW),
               escaped_field(item, "daemon_has"), ansi(PLAIN));
}

static void list_files(struct report *report, bool as_text) {
    struct buffer paths = settings_file()->paths;
    cJSON *files = json_add_array(report->root, "files");
    if (as_text) printf("\n%skiln.conf is looked for in:%s\n", ansi(FAINT), ansi(PLAIN));
    for (const char *line = buffer_string(&paths); *line; line += strcspn(line, "\n") + 1) {
        char path[PATH_MAX];
        text_format(path, sizeof path, "%.*s", (int)strcspn(line, "\n"), line);
        cJSON_AddItemToArray(files, json_new_text(path));
        if (as_text) printf("  %s\n", escaped(path));
    }
}

static bool show_config(const struct arguments *arguments, struct report *report) {
    const char *name = arguments->operands[0], *similar = NULL;
    enum setting only = name ? setting_named(name, &similar) : SETTING_COUNT;
    if (name && only == SETTING_COUNT)
        return usage_error(report, "there is no setting \"%.80s\"%s", name,
                           text_of_suggestion(similar).text);
    query_running_daemon(report);
    bool ok = true;
    report_begin_list(report, "settings");
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        if (name && each != only) continue;
        cJSON *item = describe(each, report->answer.json);
        if (report_item(report, item)) print_setting(item);
        ok = ok && setting_number(each, &(uint64_t){0}, &report->err);
        cJSON_Delete(item);
    }
    list_files(report, !name && report_begin_text(report));
    return ok;
}

const struct command config_command = {
    .name = "config",
    .summary = "show every setting, its value, and where it came from",
    .synopsis = "kiln config [SETTING] [--json]",
    .description =
        "Shows every setting, or one, with its value and where that came from, and says where the "
        "running daemon has another value. It starts no daemon. `kiln help settings` describes "
        "the settings.\n"
        "A value comes from a KILN_* variable, else from ~/.config/kiln/kiln.conf, else from "
        "/etc/kiln/kiln.conf. KILN_CONFIG names one file to read in place of both. The files have "
        "lines such as `max_size = 20G`.",
    .example = "kiln config max_size",
    .flags = FLAGS(&flag_json),
    .report = show_config,
    .max_operands = 1};
