/* The commands that remove and pin entries: rm, clear, gc, pin and unpin. */
#include "client/cli/query.h"

#define ENTRIES_PER_PAGE 1000

static const struct flag flag_dry_run = {
    "--dry-run", .help = "show what it would do, and change nothing", .short_name = "-n"};
static const struct flag flag_all = {
    "--all", .help = "also remove pinned entries, registered programs and kiln.db.damaged"};

struct entry_change {
    const char *verb, *past, *activity; /* such as "pin", "pinned" and "pinning" */
    bool lists_entries;                 /* in text too; a dry run always does */

    /* What change_apply counted. */
    uint64_t changed, bytes, pinned, read_only, unchanged;
};

#define REMOVAL .verb = "remove", .past = "removed"

static const char *removal_verb(const struct arguments *arguments) {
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

static void print_totals(const struct entry_change *change, bool is_dry) {
    printf("%s%s %s, with %s of code", is_dry ? "would " : "", is_dry ? change->verb : change->past,
           counted(change->changed, "entry"), text_of_size(change->bytes).text);
    if (change->unchanged) printf("; %" PRIu64 " already so", change->unchanged);
    if (change->pinned)
        printf("; kept %" PRIu64 " pinned, which %s removes", change->pinned,
               change->lists_entries ? "--force" : "--all");
    if (change->read_only) printf("; passed over %" PRIu64 " read-only", change->read_only);
    putchar('\n');
}

/* Has the daemon act on every page of the walk, reports the outcome, and ends the walk. */
static bool change_apply(struct entry_change *change, struct entry_walk *walk,
                         const struct arguments *arguments, struct report *report) {
    bool is_dry = has_flag(arguments, &flag_dry_run);
    walk->activity = change->activity;
    json_add_flag(walk->query, "dry_run", is_dry);
    json_add_count(walk->query, "limit", ENTRIES_PER_PAGE);
    report_begin_list(report, "entries");
    while (walk_next(walk, report))
        JSON_EACH (entry, WALK_ENTRIES(walk))
            count_entry(change, entry, change->lists_entries || is_dry, report);
    json_add_flag(report->root, "dry_run", is_dry);
    json_add_count(report->root, "count", change->changed);
    json_add_count(report->root, "size", change->bytes);
    json_add_count(report->root, "kept_pinned", change->pinned);
    json_add_count(report->root, "read_only", change->read_only);
    bool ok = walk_end(walk);
    if ((ok || change->changed) && report_begin_text(report)) print_totals(change, is_dry);
    return ok;
}

enum tidy_level { TIDY_SPACE, TIDY_COLLECT, TIDY_CLEAR };

/* Gives free space back after a removal. TIDY_COLLECT also trims the PCHs. TIDY_CLEAR removes them
 * all, forgets past requests, and with --all removes the registered programs too. */
static bool tidy(enum tidy_level level, const struct arguments *arguments, struct report *report) {
    cJSON *query = query_new("tidy");
    json_add_flag(query, "collect", level == TIDY_COLLECT);
    query_add_number(query, "older_ms", arguments, &flag_older_than);
    json_add_flag(query, "clear", level == TIDY_CLEAR);
    json_add_flag(query, "force", has_flag(arguments, &flag_all));
    json_add_flag(query, "dry_run", has_flag(arguments, &flag_dry_run));
    cJSON *answer = query_send(query, NULL, report);
    if (!answer) return false;
    uint64_t programs = json_count(answer, "programs");
    if (programs)
        report_printf(report, "%s %s\n", removal_verb(arguments),
                      counted(programs, "registered program"));
    const cJSON *pchs = json_member(answer, "pchs");
    if (json_count(pchs, "count"))
        report_printf(report, "%s %s, taking %s\n", removal_verb(arguments),
                      counted(json_count(pchs, "count"), "precompiled header"),
                      size_field(pchs, "size").text);
    if (json_count(answer, "bytes") && !has_flag(arguments, &flag_dry_run))
        report_printf(report, "the store takes %s\n", size_field(answer, "bytes").text);
    report_merge(report, answer);
    return true;
}

/* Call this after tidy, whose answer says whether there is a remote cache. */
static void mention_remote(struct report *report) {
    if (*json_string(report->root, "shared") && report_begin_text(report))
        puts("the remote cache keeps its copies; `kiln gc --remote --max-size 0` empties it");
}

/* A bare command must not mean every entry. */
static bool check_choice(const struct arguments *arguments, struct report *report) {
    if (picks_entries(arguments)) return true;
    return usage_error(report, "say which entries: by id, pattern or filter, or '*' for all");
}

static const struct flag flag_force = {"--force", .help = "remove pinned entries too",
                                       .short_name = "-f"};

static bool remove_entries(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {REMOVAL, .activity = "removing", .lists_entries = true};
    if (!check_choice(arguments, report)) return false;
    struct entry_walk walk = walk_begin("remove", arguments, report);
    json_add_flag(walk.query, "force", has_flag(arguments, &flag_force));
    if (!change_apply(&change, &walk, arguments, report) || !tidy(TIDY_SPACE, arguments, report))
        return false;
    if (change.changed) mention_remote(report);
    if (change.changed || (!change.pinned && !change.read_only)) return true;
    return fail(&report->err, ERROR_STORE, "all that match are %s",
                change.pinned ? "pinned; use --force"
                              : "in a mounted bundle or a read-only store, and stay");
}

const struct command rm_command = {
    .name = "rm",
    .summary = "remove entries, by id, pattern, age or size",
    .synopsis = "kiln rm [ID or PATTERN]... [OPTIONS]",
    .description =
        "Removes the entries that `kiln ls` lists for the same arguments, and gives their space "
        "back. It needs an id, a pattern or a filter. Pinned entries stay, as do those in a "
        "mounted bundle or a read-only store. If an id or pattern picks nothing, or an id fits "
        "two entries, nothing is removed. Precompiled headers always stay.",
    .example = "kiln rm 'axpy.*' --older-than 30d --dry-run",
    .flags = FLAGS(FILTERS, &flag_force, &flag_dry_run, &flag_user, &flag_json),
    .report = remove_entries,
    .max_operands = SIZE_MAX};

/* On a network home the remote cache is inside the cache directory, and so is cleared too. */
static bool clear_remote(const struct arguments *arguments, struct report *report) {
    if (!text_equals(json_string(report->root, "shared"), "own")) {
        mention_remote(report);
        return true;
    }
    cJSON *query = query_new("sweep_remote");
    json_add_flag(query, "dry_run", has_flag(arguments, &flag_dry_run));
    json_add_count(query, "max_size", 0);
    cJSON *answer = query_send(query, NULL, report);
    if (!answer) return false;
    report_printf(report, "%s %s that was shared with other machines\n", removal_verb(arguments),
                  size_field(answer, "size").text);
    return true;
}

static bool clear(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {REMOVAL, .activity = "removing"};
    struct entry_walk walk = walk_begin("remove", arguments, report);
    json_add_flag(walk.query, "clear", true);
    json_add_flag(walk.query, "force", has_flag(arguments, &flag_all));
    return change_apply(&change, &walk, arguments, report) && tidy(TIDY_CLEAR, arguments, report) &&
           clear_remote(arguments, report);
}

const struct command clear_command = {
    .name = "clear",
    .summary = "remove all the entries that are not pinned",
    .synopsis = "kiln clear [OPTIONS]",
    .description =
        "Empties the cache, with its precompiled headers, and forgets past requests. Pinned "
        "entries, registered programs, "
        "mounted bundles and the counts stay. So does a remote cache, unless it is the one inside "
        "a cache directory that several machines use.",
    .example = "kiln clear --all",
    .flags = FLAGS(&flag_all, &flag_dry_run, &flag_user, &flag_json),
    .report = clear};

static const struct flag flag_max_size = {
    "--max-size", "SIZE", .help = "shrink the store to this; by default KILN_MAX_SIZE",
    .type = &size_type};

static bool collect_remote(const struct arguments *arguments, struct report *report) {
    bool is_dry = has_flag(arguments, &flag_dry_run);
    if (has_flag(arguments, &flag_user))
        return usage_error(report, "give --remote or --user, not both");
    cJSON *query = query_new("sweep_remote");
    json_add_flag(query, "dry_run", is_dry);
    query_add_number(query, "max_size", arguments, &flag_max_size);
    query_add_number(query, "older_ms", arguments, &flag_older_than);
    cJSON *answer = query_send(query, NULL, report);
    if (!answer) return false;
    report_printf(report, "%s %s, taking %s; the remote cache keeps %" PRIu64 ", taking %s\n",
                  removal_verb(arguments), counted(json_count(answer, "count"), "entry"),
                  size_field(answer, "size").text, json_count(answer, "kept"),
                  size_field(answer, "bytes").text);
    json_add_flag(report->root, "dry_run", is_dry);
    report_merge(report, answer);
    return true;
}

static bool collect(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {REMOVAL, .activity = "collecting"};
    if (has_flag(arguments, &flag_remote)) return collect_remote(arguments, report);
    struct entry_walk walk = walk_begin("gc", arguments, report);
    query_add_number(walk.query, "max_size", arguments, &flag_max_size);
    return change_apply(&change, &walk, arguments, report) && tidy(TIDY_COLLECT, arguments, report);
}

const struct command gc_command = {
    .name = "gc",
    .summary = "remove the least recently used entries, and give space back",
    .synopsis = "kiln gc [OPTIONS]",
    .description =
        "Removes the entries that are too old, and then the least recently used until the store "
        "is small enough. Pinned entries stay. Precompiled headers go if they are too old or over "
        "their budget, whatever --max-size says. Free space goes back to the file system. In the "
        "remote cache, too old is by default KILN_REMOTE_EXPIRY.",
    .example = "kiln gc --older-than 90d --max-size 2G",
    .flags = FLAGS(&flag_max_size, &flag_remote, &flag_older_than, &flag_dry_run, &flag_user,
                   &flag_json),
    .report = collect};

/* Runs both pin and unpin. */
static bool set_pins(const struct arguments *arguments, struct report *report) {
    struct entry_change pin = {.verb = "pin", .past = "pinned", .activity = "pinning"};
    struct entry_change unpin = {.verb = "unpin", .past = "unpinned", .activity = "unpinning"};
    bool pins = text_equals(arguments->argv[0], pin.verb);
    if (!check_choice(arguments, report)) return false;
    struct entry_walk walk = walk_begin("pin", arguments, report);
    json_add_flag(walk.query, "to", pins);
    return change_apply(pins ? &pin : &unpin, &walk, arguments, report);
}

const struct command pin_command = {
    .name = "pin",
    .summary = "keep entries from being evicted",
    .synopsis = "kiln pin [ID or PATTERN]... [OPTIONS]",
    .description =
        "Pins the entries that `kiln ls` lists for the same arguments, so that they are never "
        "evicted. They still count towards KILN_MAX_SIZE, and are still checked against the "
        "caller's files.",
    .example = "kiln pin '*' --newer-than 1h",
    .flags = FLAGS(FILTERS, &flag_dry_run, &flag_user, &flag_json),
    .report = set_pins,
    .max_operands = SIZE_MAX};

const struct command unpin_command = {
    .name = "unpin",
    .summary = "let pinned entries be evicted again",
    .synopsis = "kiln unpin [ID or PATTERN]... [OPTIONS]",
    .description = "Unpins the entries that `kiln ls` lists for the same arguments.",
    .example = "kiln unpin --compiler 12.9",
    .flags = FLAGS(FILTERS, &flag_dry_run, &flag_user, &flag_json),
    .report = set_pins,
    .max_operands = SIZE_MAX};
