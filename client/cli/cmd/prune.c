/* rm, clear, gc, pin and unpin. */
#include <inttypes.h>
#include <stdio.h>

#include "client/cli/ask.h"

#define ENTRIES_A_STEP 1000

struct change {
    const char *action, *verb, *past, *doing;
    bool lists; /* every entry, for people; a dry run always does */
};

struct tally {
    uint64_t changed, bytes, pinned, read_only, unchanged;
};

static void count_entry(struct tally *tally, const cJSON *entry, bool lists,
                        struct report *report) {
    const char *skipped = json_string(entry, "skipped");
    tally->pinned += text_equals(skipped, "pinned");
    tally->read_only += text_equals(skipped, "read-only");
    tally->unchanged += text_equals(skipped, "unchanged");
    if (*skipped) return;
    tally->changed++;
    tally->bytes += json_count(entry, "size");
    if ((lists || report->as_json) && report_item(report, entry)) print_entry(entry);
}

static void print_tally(const struct change *change, const struct tally *tally,
                        const struct arguments *arguments) {
    if (HAS(arguments, DRY_RUN))
        printf("would %s", change->verb);
    else
        printf("%s", change->past);
    printf(" %" PRIu64 " %s, with %s of code", tally->changed, entries_word(tally->changed),
           text_of_size(tally->bytes).text);
    if (tally->unchanged) printf("; %" PRIu64 " already so", tally->unchanged);
    if (tally->pinned)
        printf("; kept %" PRIu64 " pinned, which %s removes", tally->pinned,
               change->lists ? "--force" : "--all");
    if (tally->read_only) printf("; passed over %" PRIu64 " read-only", tally->read_only);
    putchar('\n');
}

/* Ends the walk, which has been begun. */
static bool apply(const struct change *change, struct walk *walk, const struct arguments *arguments,
                  struct report *report, struct tally *ret_tally) {
    *ret_tally = (struct tally){0};
    walk->doing = change->doing;
    json_add_flag(walk->question, "dry_run", HAS(arguments, DRY_RUN));
    json_add_count(walk->question, "limit", ENTRIES_A_STEP);
    report_begin_list(report, "entries");
    while (walk_next(walk, report))
        JSON_EACH (entry, WALK_ENTRIES(walk))
            count_entry(ret_tally, entry, change->lists || HAS(arguments, DRY_RUN), report);
    json_add_flag(report->root, "dry_run", HAS(arguments, DRY_RUN));
    json_add_count(report->root, "count", ret_tally->changed);
    json_add_count(report->root, "size", ret_tally->bytes);
    json_add_count(report->root, "kept_pinned", ret_tally->pinned);
    json_add_count(report->root, "read_only", ret_tally->read_only);
    bool ok = walk_end(walk);
    if ((ok || ret_tally->changed) && report_speaks(report))
        print_tally(change, ret_tally, arguments);
    return ok;
}

static bool tidy(bool clears, const struct arguments *arguments, struct report *report) {
    cJSON *question = question_new("tidy");
    json_add_flag(question, "clear", clears);
    json_add_flag(question, "force", HAS(arguments, ALL));
    json_add_flag(question, "dry_run", HAS(arguments, DRY_RUN));
    cJSON *answer = ask_once(question, report);
    if (!answer) return false;
    uint64_t programs = json_count(answer, "programs");
    if (programs && report_speaks(report))
        printf("%s %" PRIu64 " registered program%s\n",
               HAS(arguments, DRY_RUN) ? "would remove" : "removed", programs,
               text_plural(programs));
    if (json_count(answer, "bytes") && !HAS(arguments, DRY_RUN) && report_speaks(report))
        printf("the store takes %s\n", size_field(answer, "bytes").text);
    report_take(report, answer);
    cJSON_Delete(answer);
    return true;
}

/* After `tidy`. */
static void tell_of_tier(struct report *report) {
    if (*json_string(report->root, "shared") && report_speaks(report))
        puts("the remote cache keeps its copies; `kiln gc --remote --max-size 0` empties it");
}

/* On a network home the tier is in the cache directory, and so is a part of the cache. */
static bool clear_tier(const struct arguments *arguments, struct report *report) {
    if (!text_equals(json_string(report->root, "shared"), "own")) {
        tell_of_tier(report);
        return true;
    }
    cJSON *question = question_new("sweep_remote");
    json_add_flag(question, "dry_run", HAS(arguments, DRY_RUN));
    json_add_count(question, "max_size", 0);
    cJSON *answer = ask_once(question, report);
    if (!answer) return false;
    if (report_speaks(report))
        printf("%s %s that was shared with other machines\n",
               HAS(arguments, DRY_RUN) ? "would remove" : "removed",
               size_field(answer, "size").text);
    cJSON_Delete(answer);
    return true;
}

static bool names_some(const struct arguments *arguments, struct report *report) {
    return arguments->words.count || (arguments->given & TAKES_FILTERS) ||
           report_misuse(report, "say which entries: by id, pattern or filter, or '*' for all");
}

static bool remove_entries(const struct arguments *arguments, struct report *report) {
    static const struct change change = {"remove", "remove", "removed", "removing", true};
    struct walk walk;
    struct tally tally;
    if (!names_some(arguments, report)) return false;
    walk_begin(&walk, change.action, arguments, report);
    json_add_flag(walk.question, "force", HAS(arguments, FORCE));
    if (!apply(&change, &walk, arguments, report, &tally) || !tidy(false, arguments, report))
        return false;
    if (tally.changed) tell_of_tier(report);
    return tally.changed || !(tally.pinned || tally.read_only) ||
           fail(&report->err, ERROR_STORE, "all that match are %s",
                tally.pinned ? "pinned; use --force"
                             : "in a mounted bundle or a read-only store, and stay");
}

static bool clear(const struct arguments *arguments, struct report *report) {
    static const struct change change = {"remove", "remove", "removed", "removing", false};
    struct walk walk;
    walk_begin(&walk, change.action, arguments, report);
    json_add_flag(walk.question, "clear", true);
    json_add_flag(walk.question, "force", HAS(arguments, ALL));
    return apply(&change, &walk, arguments, report, &(struct tally){0}) &&
           tidy(true, arguments, report) && clear_tier(arguments, report);
}

static bool collect_remote(const struct arguments *arguments, struct report *report) {
    bool is_dry = HAS(arguments, DRY_RUN);
    if (HAS(arguments, USER)) return report_misuse(report, "give --remote or --user, not both");
    cJSON *question = question_new("sweep_remote");
    json_add_flag(question, "dry_run", is_dry);
    if (HAS(arguments, MAX_SIZE))
        json_add_count(question, "max_size", arguments->numbers[FLAG_MAX_SIZE]);
    if (HAS(arguments, OLDER_THAN))
        json_add_count(question, "older_ms", arguments->numbers[FLAG_OLDER_THAN]);
    cJSON *answer = ask_once(question, report);
    if (!answer) return false;
    uint64_t count = json_count(answer, "count");
    if (report_speaks(report))
        printf("%s %" PRIu64 " %s, taking %s; the remote cache keeps %" PRIu64 ", taking %s\n",
               is_dry ? "would remove" : "removed", count, entries_word(count),
               size_field(answer, "size").text, json_count(answer, "kept"),
               size_field(answer, "bytes").text);
    json_add_flag(report->root, "dry_run", is_dry);
    report_take(report, answer);
    cJSON_Delete(answer);
    return true;
}

static bool collect(const struct arguments *arguments, struct report *report) {
    static const struct change change = {"gc", "remove", "removed", "collecting", false};
    if (HAS(arguments, REMOTE)) return collect_remote(arguments, report);
    struct walk walk;
    walk_begin(&walk, change.action, arguments, report);
    if (HAS(arguments, MAX_SIZE))
        json_add_count(walk.question, "max_size", arguments->numbers[FLAG_MAX_SIZE]);
    return apply(&change, &walk, arguments, report, &(struct tally){0}) &&
           tidy(false, arguments, report);
}

static bool set_pins(bool pinned, const struct arguments *arguments, struct report *report) {
    static const struct change changes[] = {{"pin", "unpin", "unpinned", "unpinning", false},
                                            {"pin", "pin", "pinned", "pinning", false}};
    struct walk walk;
    if (!names_some(arguments, report)) return false;
    walk_begin(&walk, changes[pinned].action, arguments, report);
    json_add_flag(walk.question, "to", pinned);
    return apply(&changes[pinned], &walk, arguments, report, &(struct tally){0});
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
    .most_words = SIZE_MAX};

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
    .most_words = SIZE_MAX};

const struct command unpin_command = {
    .name = "unpin",
    .summary = "let pinned entries be evicted again",
    .help = "Usage: kiln unpin [ID or PATTERN]... [OPTIONS]\n"
            "\n"
            "Unpins the entries that `kiln ls` lists for the same arguments.\n",
    .example = "  kiln unpin --compiler 12.9\n",
    .report = unpin,
    .flags = TAKES_FILTERS | TAKES(DRY_RUN) | TAKES(USER),
    .most_words = SIZE_MAX};
