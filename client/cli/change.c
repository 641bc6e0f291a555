#include "client/cli/change.h"

#define ENTRIES_PER_PAGE 1000

const struct flag flag_dry_run = {"--dry-run", .help = "show what it would do, and change nothing",
                                  .short_name = "-n"};

const char *removal_verb(const struct arguments *arguments) {
    return has_flag(arguments, &flag_dry_run) ? "would remove" : "removed";
}

static void count_entry(struct entry_change *change, const cJSON *entry, bool lists,
                        struct report *report) {
    const char *skipped = json_string(entry, "skipped");
    if (text_equals(skipped, "pinned")) change->pinned++;
    if (text_equals(skipped, "read-only")) change->read_only++;
    if (text_equals(skipped, "unchanged")) change->unchanged++;
    if (*skipped) return;
    change->changed++;
    change->bytes += json_count(entry, "size");
    if ((lists || report->as_json) && report_item(report, entry)) print_entry(entry);
}

static void print_totals(const struct entry_change *change, const struct arguments *arguments) {
    if (has_flag(arguments, &flag_dry_run))
        printf("would %s", change->verb);
    else
        printf("%s", change->past);
    printf(" %" PRIu64 " %s, with %s of code", change->changed, entries_word(change->changed),
           text_of_size(change->bytes).text);
    if (change->unchanged) printf("; %" PRIu64 " already so", change->unchanged);
    if (change->pinned)
        printf("; kept %" PRIu64 " pinned, which %s removes", change->pinned,
               change->lists_entries ? "--force" : "--all");
    if (change->read_only) printf("; passed over %" PRIu64 " read-only", change->read_only);
    putchar('\n');
}

bool change_apply(struct entry_change *change, struct entry_walk *walk,
                  const struct arguments *arguments, struct report *report) {
    walk->activity = change->activity;
    json_add_flag(walk->query, "dry_run", has_flag(arguments, &flag_dry_run));
    json_add_count(walk->query, "limit", ENTRIES_PER_PAGE);
    report_begin_list(report, "entries");
    while (walk_next(walk, report))
        JSON_EACH (entry, WALK_ENTRIES(walk))
            count_entry(change, entry, change->lists_entries || has_flag(arguments, &flag_dry_run),
                        report);
    json_add_flag(report->root, "dry_run", has_flag(arguments, &flag_dry_run));
    json_add_count(report->root, "count", change->changed);
    json_add_count(report->root, "size", change->bytes);
    json_add_count(report->root, "kept_pinned", change->pinned);
    json_add_count(report->root, "read_only", change->read_only);
    bool ok = walk_end(walk);
    if ((ok || change->changed) && report_begin_text(report)) print_totals(change, arguments);
    return ok;
}

bool change_tidy(enum tidy_level level, const struct arguments *arguments, struct report *report) {
    cJSON *query = query_new("tidy");
    json_add_flag(query, "clear", level != TIDY_SPACE);
    json_add_flag(query, "force", level == TIDY_CLEAR_ALL);
    json_add_flag(query, "dry_run", has_flag(arguments, &flag_dry_run));
    cJSON *answer = query_json(query, report);
    if (!answer) return false;
    uint64_t programs = json_count(answer, "programs");
    if (programs)
        report_printf(report, "%s %" PRIu64 " registered program%s\n", removal_verb(arguments),
                      programs, text_plural(programs));
    if (json_count(answer, "bytes") && !has_flag(arguments, &flag_dry_run))
        report_printf(report, "the store takes %s\n", size_field(answer, "bytes").text);
    report_merge(report, answer);
    cJSON_Delete(answer);
    return true;
}

void change_mention_remote(struct report *report) {
    if (*json_string(report->root, "shared") && report_begin_text(report))
        puts("the remote cache keeps its copies; `kiln gc --remote --max-size 0` empties it");
}

bool change_check_choice(const struct arguments *arguments, struct report *report) {
    return picks_entries(arguments) ||
           usage_error(report, "say which entries: by id, pattern or filter, or '*' for all");
}
