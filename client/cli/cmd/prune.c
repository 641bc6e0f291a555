/* rm, clear, gc, pin and unpin. */
#include <inttypes.h>
#include <stdio.h>

#include "client/cli/query.h"

#define ENTRIES_PER_PAGE 1000

struct entry_change {
    const char *action, *verb, *past, *activity;
    bool lists; /* every entry, for people; a dry run always does */
};

struct change_totals {
    uint64_t changed, bytes, pinned, read_only, unchanged;
};

static void count_entry(struct change_totals *totals, const cJSON *entry, bool lists,
                        struct report *report) {
    const char *skipped = json_string(entry, "skipped");
    totals->pinned += text_equals(skipped, "pinned");
    totals->read_only += text_equals(skipped, "read-only");
    totals->unchanged += text_equals(skipped, "unchanged");
    if (*skipped) return;
    totals->changed++;
    totals->bytes += json_count(entry, "size");
    if ((lists || report->as_json) && report_item(report, entry)) print_entry(entry);
}

static void print_totals(const struct entry_change *change, const struct change_totals *totals,
                         const struct arguments *arguments) {
    if (HAS(arguments, DRY_RUN))
        printf("would %s", change->verb);
    else
        printf("%s", change->past);
    printf(" %" PRIu64 " %s, with %s of code", totals->changed, entries_word(totals->changed),
           text_of_size(totals->bytes).text);
    if (totals->unchanged) printf("; %" PRIu64 " already so", totals->unchanged);
    if (totals->pinned)
        printf("; kept %" PRIu64 " pinned, which %s removes", totals->pinned,
               change->lists ? "--force" : "--all");
    if (totals->read_only) printf("; passed over %" PRIu64 " read-only", totals->read_only);
    putchar('\n');
}

/* Ends the walk, which has been begun. */
static bool apply(const struct entry_change *change, struct entry_walk *walk,
                  const struct arguments *arguments, struct report *report,
                  struct change_totals *ret_totals) {
    *ret_totals = (struct change_totals){0};
    walk->activity = change->activity;
    json_add_flag(walk->query, "dry_run", HAS(arguments, DRY_RUN));
    json_add_count(walk->query, "limit", ENTRIES_PER_PAGE);
    report_begin_list(report, "entries");
    while (walk_next(walk, report))
        JSON_EACH (entry, WALK_ENTRIES(walk))
            count_entry(ret_totals, entry, change->lists || HAS(arguments, DRY_RUN), report);
    json_add_flag(report->root, "dry_run", HAS(arguments, DRY_RUN));
    json_add_count(report->root, "count", ret_totals->changed);
    json_add_count(report->root, "size", ret_totals->bytes);
    json_add_count(report->root, "kept_pinned", ret_totals->pinned);
    json_add_count(report->root, "read_only", ret_totals->read_only);
    bool ok = walk_end(walk);
    if ((ok || ret_totals->changed) && report_begin_text(report))
        print_totals(change, ret_totals, arguments);
    return ok;
}

static bool tidy(bool clears, const struct arguments *arguments, struct report *report) {
    cJSON *query = query_new("tidy");
    json_add_flag(query, "clear", clears);
    json_add_flag(query, "force", HAS(arguments, ALL));
    json_add_flag(query, "dry_run", HAS(arguments, DRY_RUN));
    cJSON *answer = query_json(query, report);
    if (!answer) return false;
    uint64_t programs = json_count(answer, "programs");
    if (programs && report_begin_text(report))
        printf("%s %" PRIu64 " registered program%s\n",
               HAS(arguments, DRY_RUN) ? "would remove" : "removed", programs,
               text_plural(programs));
    if (json_count(answer, "bytes") && !HAS(arguments, DRY_RUN) && report_begin_text(report))
        printf("the store takes %s\n", size_field(answer, "bytes").text);
    report_merge(report, answer);
    cJSON_Delete(answer);
    return true;
}

/* After `tidy`. */
static void mention_remote(struct report *report) {
    if (*json_string(report->root, "shared") && report_begin_text(report))
        puts("the remote cache keeps its copies; `kiln gc --remote --max-size 0` empties it");
}

/* On a network home the tier is in the cache directory, and so is a part of the cache. */
static bool clear_remote(const struct arguments *arguments, struct report *report) {
    if (!text_equals(json_string(report->root, "shared"), "own")) {
        mention_remote(report);
        return true;
    }
    cJSON *query = query_new("sweep_remote");
    json_add_flag(query, "dry_run", HAS(arguments, DRY_RUN));
    json_add_count(query, "max_size", 0);
    cJSON *answer = query_json(query, report);
    if (!answer) return false;
    if (report_begin_text(report))
        printf("%s %s that was shared with other machines\n",
               HAS(arguments, DRY_RUN) ? "would remove" : "removed",
               size_field(answer, "size").text);
    cJSON_Delete(answer);
    return true;
}

static bool names_some(const struct arguments *arguments, struct report *report) {
    return arguments->words.count || (arguments->given & TAKES_FILTERS) ||
           usage_error(report, "say which entries: by id, pattern or filter, or '*' for all");
}

static bool remove_entries(const struct arguments *arguments, struct report *report) {
    static const struct entry_change change = {"remove", "remove", "removed", "removing", true};
    struct entry_walk walk;
    struct change_totals totals;
    if (!names_some(arguments, report)) return false;
    walk_begin(&walk, change.action, arguments, report);
    json_add_flag(walk.query, "force", HAS(arguments, FORCE));
    if (!apply(&change, &walk, arguments, report, &totals) || !tidy(false, arguments, report))
        return false;
    if (totals.changed) mention_remote(report);
    return totals.changed || !(totals.pinned || totals.read_only) ||
           fail(&report->err, ERROR_STORE, "all that match are %s",
                totals.pinned ? "pinned; use --force"
                              : "in a mounted bundle or a read-only store, and stay");
}

static bool clear(const struct arguments *arguments, struct report *report) {
    static const struct entry_change change = {"remove", "remove", "removed", "removing", false};
    struct entry_walk walk;
    walk_begin(&walk, change.action, arguments, report);
    json_add_flag(walk.query, "clear", true);
    json_add_flag(walk.query, "force", HAS(arguments, ALL));
    return apply(&change, &walk, arguments, report, &(struct change_totals){0}) &&
           tidy(true, arguments, report) && clear_remote(arguments, report);
}

static bool collect_remote(const struct arguments *arguments, struct report *report) {
    bool is_dry = HAS(arguments, DRY_RUN);
    if (HAS(arguments, USER)) return usage_error(report, "give --remote or --user, not both");
    cJSON *query = query_new("sweep_remote");
    json_add_flag(query, "dry_run", is_dry);
    if (HAS(arguments, MAX_SIZE))
        json_add_count(query, "max_size", arguments->numbers[FLAG_MAX_SIZE]);
    if (HAS(arguments, OLDER_THAN))
        json_add_count(query, "older_ms", arguments->numbers[FLAG_OLDER_THAN]);
    cJSON *answer = query_json(query, report);
    if (!answer) return false;
    uint64_t count = json_count(answer, "count");
    if (report_begin_text(report))
        printf("%s %" PRIu64 " %s, taking %s; the remote cache keeps %" PRIu64 ", taking %s\n",
               is_dry ? "would remove" : "removed", count, entries_word(count),
               size_field(answer, "size").text, json_count(answer, "kept"),
               size_field(answer, "bytes").text);
    json_add_flag(report->root, "dry_run", is_dry);
    report_merge(report, answer);
    cJSON_Delete(answer);
    return true;
}

static bool collect(const struct arguments *arguments, struct report *report) {
    static const struct entry_change change = {"gc", "remove", "removed", "collecting", false};
    if (HAS(arguments, REMOTE)) return collect_remote(arguments, report);
    struct entry_walk walk;
    walk_begin(&walk, change.action, arguments, report);
    if (HAS(arguments, MAX_SIZE))
        json_add_count(walk.query, "max_size", arguments->numbers[FLAG_MAX_SIZE]);
    return apply(&change, &walk, arguments, report, &(struct change_totals){0}) &&
           tidy(false, arguments, report);
}

static bool set_pins(bool pinned, const struct arguments *arguments, struct report *report) {
    static const struct entry_change changes[] = {{"pin", "unpin", "unpinned", "unpinning", false},
                                                  {"pin", "pin", "pinned", "pinning", false}};
    struct entry_walk walk;
    if (!names_some(arguments, report)) return false;
    walk_begin(&walk, changes[pinned].action, arguments, report);
    json_add_flag(walk.query, "to", pinned);
    return apply(&changes[pinned], &walk, arguments, report, &(struct change_totals){0});
}

static bool pin(const struct arguments *arguments, struct report *report) {
    return set_pins(true, arguments, report);
}

static bool unpin(const struct arguments *arguments, struct report *report) {
    return set_pins(false, arguments, report);
}

const struct command rm_command = {
    .name = "rm",
    .summary = "remove entries, by id, pattern, age or size",
    .help =
        "Usage: kiln rm [ID or PATTERN]... [OPTIONS]\n"
        "\n"
        "Removes the entries that `kiln ls` lists for the same arguments, apart from pinned ones.\n"
        "If an id or pattern picks nothing, or an id is too short, nothing is removed.\n",
    .example = "  kiln rm 'axpy.*' --older-than 30d --dry-run\n",
    .report = remove_entries,
    .flags = TAKES_FILTERS | TAKES(FORCE) | TAKES(DRY_RUN) | TAKES(USER),
    .max_operands = SIZE_MAX};

const struct command clear_command = {
    .name = "clear",
    .summary = "remove all the entries that are not pinned",
    .help = "Usage: kiln clear [OPTIONS]\n"
            "\n"
            "Empties the cache, and forgets past requests. Pinned entries, registered programs,\n"
            "mounted bundles and the counts stay.\n",
    .example = "  kiln clear --all\n",
    .report = clear,
    .flags = TAKES(ALL) | TAKES(DRY_RUN) | TAKES(USER)};

const struct command gc_command = {
    .name = "gc",
    .summary = "remove the least recently used entries, and give space back",
    .help =
        "Usage: kiln gc [OPTIONS]\n"
        "\n"
        "Removes the entries that are too old, and then the least recently used until the store\n"
        "is small enough. Pinned entries stay. Free space goes back to the file system.\n"
        "In the remote cache, too old is by default KILN_REMOTE_EXPIRY.\n",
    .example = "  kiln gc --older-than 90d --max-size 2G\n",
    .report = collect,
    .flags = TAKES(MAX_SIZE) | TAKES(REMOTE) | TAKES(OLDER_THAN) | TAKES(DRY_RUN) | TAKES(USER)};

const struct command pin_command = {
    .name = "pin",
    .summary = "keep entries from being evicted",
    .help =
        "Usage: kiln pin [ID or PATTERN]... [OPTIONS]\n"
        "\n"
        "Pins the entries that `kiln ls` lists for the same arguments. They still count towards\n"
        "KILN_MAX_SIZE, and are still checked against the caller's files.\n",
    .example = "  kiln pin '*' --newer-than 1h\n",
    .report = pin,
    .flags = TAKES_FILTERS | TAKES(DRY_RUN) | TAKES(USER),
    .max_operands = SIZE_MAX};

const struct command unpin_command = {
    .name = "unpin",
    .summary = "let pinned entries be evicted again",
    .help = "Usage: kiln unpin [ID or PATTERN]... [OPTIONS]\n"
            "\n"
            "Unpins the entries that `kiln ls` lists for the same arguments.\n",
    .example = "  kiln unpin --compiler 12.9\n",
    .report = unpin,
    .flags = TAKES_FILTERS | TAKES(DRY_RUN) | TAKES(USER),
    .max_operands = SIZE_MAX};
