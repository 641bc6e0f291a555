#include "client/cli/service.h"

static const char *const orders[] = {"name", "size", "time", "hits", "used", "created", NULL};
static const struct flag_type count_type = {"20", text_parse_count};

static const struct flag flag_sort = {
    "--sort", "KEY",
    .help = "by name (the default), or highest first by size, time, hits, used or created",
    .short_name = "-s", .choices = orders};
static const struct flag flag_reverse = {"--reverse", .help = "reverse the order",
                                         .short_name = "-r"};
static const struct flag flag_limit = {"--limit", "N", .help = "stop after this many",
                                       .type = &count_type};
static const struct flag flag_programs = {"--programs",
                                          .help = "list the registered programs instead"};

struct ls_state {
    const struct arguments *arguments;
    struct report *report;
    uint64_t limit;
    const cJSON *owner; /* NULL unless all users are being listed */
};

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
    cJSON *answer = query_send(query_new("programs"), NULL, listing->report);
    JSON_EACH (program, json_member(answer, "programs")) {
        if (!begin_row(listing, program, print_program_heading)) continue;
        printf("%9s  %-12s %s%s\n", size_field(program, "size").text,
               age_field(program, "registered_ms").text, escaped_field(program, "name"),
               *json_string(program, "bundle") ? " (mounted)" : "");
    }
    return answer != NULL;
}

static void explain_nothing(const struct arguments *arguments) {
    const char *word = arguments->operand_count == 1 ? arguments->operands[0] : "*";
    if (!strpbrk(word, "*?") && !has_filter(arguments))
        log_line("no entry has that id or name; `kiln ls '*%s*'` looks inside names",
                 escaped(word));
    else if (picks_entries(arguments))
        log_line("no entry matches");
    else
        log_line("the cache is empty");
}

static void list_entry(const struct ls_state *listing, cJSON *entry) {
    /* An older daemon does not know commands. */
    if (!json_member(entry, "command")) json_add_text(entry, "command", NULL);
    if (begin_row(listing, entry, print_entry_heading)) print_entry(entry);
}

static bool list_entries(const struct ls_state *listing) {
    const struct arguments *arguments = listing->arguments;
    struct report *report = listing->report;
    struct entry_walk walk = walk_begin("list", arguments, report);
    uint64_t order = flag_number(arguments, &flag_sort);
    bool descending = order != 0; /* only names ascend */
    if (has_flag(arguments, &flag_reverse)) descending = !descending;
    json_add_text(walk.query, "sort", orders[order]);
    json_add_flag(walk.query, "descending", descending);
    json_add_flag(walk.query, "commands", true);
    json_add_count(walk.query, "limit", flag_number(arguments, &flag_limit));
    while (report->listed < listing->limit && !ferror(stdout) && walk_next(&walk, report))
        JSON_EACH (entry, WALK_ENTRIES(&walk))
            if (report->listed < listing->limit) list_entry(listing, entry);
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
    if (has_flag(arguments, &flag_programs)) {
        if (picks_entries(arguments) || has_flag(arguments, &flag_sort) ||
            has_flag(arguments, &flag_reverse) || has_flag(arguments, &flag_limit))
            return usage_error(report, "--programs takes no pattern, filter or order");
        report_begin_list(report, "programs");
        return list_for_everyone(&listing, list_programs);
    }
    if (has_flag(arguments, &flag_limit)) listing.limit = flag_number(arguments, &flag_limit);
    report_begin_list(report, "entries");
    if (!list_for_everyone(&listing, list_entries)) return false;
    if (!report->listed && listing.limit && report_begin_text(report)) explain_nothing(arguments);
    return true;
}

const struct command ls_command = {
    .name = "ls",
    .summary = "list the entries",
    .synopsis = "kiln ls [ID or PATTERN]... [OPTIONS]",
    .description =
        "Lists entries as program.kernel<args>, with the size of their code, their compile time, "
        "hits, last use and the command that first asked. Long labels are cut; `kiln show` and "
        "--json have them whole. A pattern names a program, a kernel with or without its "
        "arguments, or "
        "both with a dot between, and may have * and ?. An id can be cut to four digits.\n"
        "Entries made during a listing are left out, and one whose hits or last use change may be "
        "missed. By hits or use, one that is both stored and mounted can come twice.",
    .example = "kiln ls 'axpy<float, *>' --arch sm_90 --sort time --limit 10",
    .flags = FLAGS(FILTERS, &flag_sort, &flag_reverse, &flag_limit, &flag_programs, &flag_user,
                   &flag_json),
    .report = list,
    .max_operands = SIZE_MAX,
    .covers_all_users = true};
