#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "client/cli/service.h"

struct ls_state {
    const struct arguments *arguments;
    struct report *report;
    size_t order;
    uint64_t limit;
    const cJSON *owner; /* NULL unless all users are being listed */
};

static const char *const orders[] = {"name", "size", "time", "hits", "used", "created", NULL};

/* As report_item, with a first column for the owner if there is one. */
static bool begin_row(const struct ls_state *listing, cJSON *item, void (*print_columns)(void)) {
    const cJSON *owner = listing->owner;
    if (owner) json_add_count(item, "user", json_count(owner, "user"));
    if (!report_item(listing->report, item)) return false;
    if (listing->report->listed == 1) {
        if (owner) printf("%s%-11s%s", ansi(BOLD), "USER", ansi(PLAIN));
        print_columns();
    }
    if (owner) printf("%-10s ", user_field(owner));
    return true;
}

static void print_program_heading(void) {
    printf("%s%9s  %-12s NAME%s\n", ansi(BOLD), "SIZE", "REGISTERED", ansi(PLAIN));
}

static bool list_programs(const struct ls_state *listing) {
    cJSON *answer = query_json(query_new("programs"), listing->report);
    JSON_EACH (program, json_member(answer, "programs")) {
        if (!begin_row(listing, program, print_program_heading)) continue;
        printf("%9s  %-12s %s%s\n", size_field(program, "size").text,
               age_field(program, "registered_ms").text, escaped_field(program, "name"),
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
        log_line("no entry has that id or name; `kiln ls '*%s*'` looks inside names",
                 escaped(word));
    else if (arguments->words.count || (arguments->given & TAKES_FILTERS))
        log_line("no entry matches");
    else
        log_line("the cache is empty");
}

static bool list_entries(const struct ls_state *listing) {
    const struct arguments *arguments = listing->arguments;
    struct report *report = listing->report;
    struct entry_walk walk;
    walk_begin(&walk, "list", arguments, report);
    json_add_text(walk.query, "sort", orders[listing->order]);
    json_add_flag(walk.query, "descending", (listing->order != 0) != HAS(arguments, REVERSE));
    json_add_count(walk.query, "limit", arguments->numbers[FLAG_LIMIT]);
    while (report->listed < listing->limit && !ferror(stdout) && walk_next(&walk, report))
        JSON_EACH (entry, WALK_ENTRIES(&walk))
            if (report->listed < listing->limit && begin_row(listing, entry, print_entry_heading))
                print_entry(entry);
    return walk_end(&walk);
}

static bool list_for_everyone(struct ls_state *listing, bool (*list_one)(const struct ls_state *)) {
    cJSON *users = service_list_users(listing->arguments);
    bool ok = users || list_one(listing);
    JSON_EACH (user, users) {
        listing->owner = user;
        query_set_user(json_count(user, "user"));
        ok = ok && list_one(listing);
    }
    cJSON_Delete(users);
    return ok;
}

static bool list(const struct arguments *arguments, struct report *report) {
    struct ls_state listing = {arguments, report, .limit = UINT64_MAX};
    if (HAS(arguments, PROGRAMS)) {
        if (arguments->words.count ||
            (arguments->given & ~(TAKES(PROGRAMS) | TAKES(USER) | TAKES(JSON))))
            return usage_error(report, "--programs takes no pattern, filter or order");
        report_begin_list(report, "programs");
        return list_for_everyone(&listing, list_programs);
    }
    if (HAS(arguments, SORT) &&
        !flag_choose("--sort", arguments->texts[FLAG_SORT], orders, &listing.order, &report->err)) {
        report->status = EXIT_USAGE;
        return false;
    }
    if (HAS(arguments, LIMIT)) listing.limit = arguments->numbers[FLAG_LIMIT];
    report_begin_list(report, "entries");
    if (!list_for_everyone(&listing, list_entries)) return false;
    if (!report->listed && listing.limit && report_begin_text(report)) explain_nothing(arguments);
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
    .flags =
        TAKES_FILTERS | TAKES(SORT) | TAKES(REVERSE) | TAKES(LIMIT) | TAKES(PROGRAMS) | TAKES(USER),
    .covers_all_users = true,
    .max_operands = SIZE_MAX};
