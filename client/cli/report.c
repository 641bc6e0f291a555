#include "client/cli/report.h"

#include <stdarg.h>

struct report report_begin(const struct arguments *arguments) {
    return (struct report){.as_json = arguments_mention(arguments, "--json"),
                           .root = json_new_object(),
                           .err = arguments->error,
                           .status = arguments->error.code ? EXIT_USAGE : EXIT_OTHER,
                           .progress = progress_begin()};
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

static void print_json(struct report *report, bool ok) {
    json_add_flag(report->root, "ok", ok);
    json_add_error(report->root, ok ? &(struct error){ERROR_NONE} : &report->err);
    char *text = json_format(report->root);
    /* If a list was printed, the object is open already. */
    printf("%s%s\n", report->list_name ? "]," : "{", text + 1);
    free(text);
}

enum exit_status report_end(struct report *report, const struct arguments *arguments, bool ok) {
    if (!report_begin_text(report)) print_json(report, ok);
    fflush(stdout);
    cJSON_Delete(report->root);
    if (ok) return EXIT_DONE;
    if (report->status == EXIT_USAGE) return print_usage_error(arguments, report->err.text);
    log_line("%s", report->err.text);
    return report->status;
}
