#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "client/cli/inspect/ask.h"

static bool list_programs(const struct arguments *arguments, struct report *report) {
    if (arguments->words.count || (arguments->given & ~(TAKES(PROGRAMS) | TAKES(JSON))))
        return report_misuse(report, "--programs takes no pattern, filter or order");
    cJSON *answer = ask_once(question_new("programs"), report);
    report_begin_list(report, "programs");
    JSON_EACH (program, json_member(answer, "programs")) {
        if (!report_item(report, program)) continue;
        if (report->listed == 1)
            printf("%s%9s  %-12s NAME%s\n", paint(BOLD), "SIZE", "REGISTERED", paint(PLAIN));
        printf("%9s  %-12s %s%s\n", size_field(program, "size").text,
               age_field(program, "registered_ms").text, clean_field(program, "name"),
               *json_string(program, "bundle") ? " (mounted)" : "");
    }
    bool ok = answer;
    cJSON_Delete(answer);
    return ok;
}

static void explain_nothing(const struct arguments *arguments) {
    struct text_list words = list_built(&arguments->words);
    const char *word = words.count == 1 ? list_next(&words) : "*";
    if (!strpbrk(word, "*?") && !(arguments->given & TAKES_FILTERS))
        log_line("no entry has that id or name; `kiln ls '*%s*'` looks inside names", clean(word));
    else if (arguments->words.count || (arguments->given & TAKES_FILTERS))
        log_line("no entry matches");
    else
        log_line("the cache is empty");
}

static bool list(const struct arguments *arguments, struct report *report) {
    static const char *const orders[] = {"name", "size", "time", "hits", "used", "created", NULL};
    if (HAS(arguments, PROGRAMS)) return list_programs(arguments, report);
    size_t order = 0;
    if (HAS(arguments, SORT) &&
        !flag_choose("--sort", arguments->texts[FLAG_SORT], orders, &order, &report->err)) {
        report->status = EXIT_USAGE;
        return false;
    }
    uint64_t limit = HAS(arguments, LIMIT) ? arguments->numbers[FLAG_LIMIT] : UINT64_MAX;
    struct walk walk;
    walk_begin(&walk, "list", arguments, report);
    json_add_text(walk.question, "sort", orders[order]);
    json_add_flag(walk.question, "descending", (order != 0) != HAS(arguments, REVERSE));
    json_add_count(walk.question, "limit", arguments->numbers[FLAG_LIMIT]);
    report_begin_list(report, "entries");
    while (report->listed < limit && !ferror(stdout) && walk_next(&walk, report)) {
        JSON_EACH (entry, WALK_ENTRIES(&walk)) {
            if (report->listed == limit || !report_item(report, entry)) continue;
            if (report->listed == 1) print_entry_heading();
            print_entry(entry);
        }
    }
    if (!walk_end(&walk)) return false;
    if (!report->listed && limit && report_speaks(report)) explain_nothing(arguments);
    return true;
}

const struct command ls_command = {
    .name = "ls",
    .summary = "list the entries",
    .help =
        "Usage: kiln ls [ID or PATTERN]... [OPTIONS]\n"
        "\n"
        "Lists entries as program.kernel<args>, with the size of their code, their compile time,\n"
        "hits and last use. A pattern names a program, a kernel with or without its arguments, or\n"
        "both with a dot between, and may have * and ?. An id can be cut to four digits.\n",
    .example = "  kiln ls 'axpy<float, *>' --arch sm_90 --sort time --limit 10\n",
    .report = list,
    .flags = TAKES_FILTERS | TAKES(SORT) | TAKES(REVERSE) | TAKES(LIMIT) | TAKES(PROGRAMS),
    .most_words = SIZE_MAX};
