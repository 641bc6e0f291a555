#include "client/cli/report.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "client/cli/service.h"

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

void report_merge(struct report *report, cJSON *object) {
    while (object->child) {
        cJSON *member = cJSON_DetachItemViaPointer(object, object->child);
        cJSON_AddItemToObject(report->root, member->string, member);
    }
}

static void print_json(struct report *report, bool ok) {
    json_add_flag(report->root, "ok", ok);
    json_add_error(report->root, ok ? &(struct error){ERROR_NONE} : &report->err);
    char *text = json_format(report->root);
    printf("%s%s\n", report->list_name ? "]," : "{", text + 1);
    free(text);
}

/* The commands that take --user are those that work on a cache. */
static void choose_cache(const struct command *command, const struct arguments *arguments) {
    struct error reason;
    if (HAS(arguments, USER)) query_set_user(arguments->numbers[FLAG_USER]);
    if (HAS(arguments, USER) || HAS(arguments, REMOTE) || !(command->flags & TAKES(USER))) return;
    if (service_is_partial(&reason)) log_line("warning: %s", reason.text);
    cJSON *users = command->covers_all_users ? NULL : service_list_users(arguments);
    if (cJSON_GetArraySize(users) > 1)
        log_line("warning: this covers only root's own entries; add --user NAME for another's");
    cJSON_Delete(users);
}

enum exit_status report_run(const struct command *command, int argc, char **argv) {
    struct arguments arguments;
    struct report report = {.as_json = cli_has_flag(argc, argv, "--json"),
                            .root = json_new_object(),
                            .status = EXIT_USAGE,
                            .progress = progress_begin()};
    bool ok = arguments_parse(command, argc, argv, &arguments, &report.err);
    if (ok) {
        report.status = EXIT_OTHER;
        choose_cache(command, &arguments);
    }
    ok = ok && command->report(&arguments, &report);
    if (!report_begin_text(&report)) print_json(&report, ok);
    fflush(stdout);
    if (!ok && report.status == EXIT_USAGE)
        print_usage_error(command, report.err.text);
    else if (!ok)
        log_line("%s", report.err.text);
    cJSON_Delete(report.root);
    arguments_free(&arguments);
    return ok ? EXIT_DONE : report.status;
}
