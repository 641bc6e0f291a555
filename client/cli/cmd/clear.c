#include "client/cli/change.h"

static const struct flag flag_all = {
    "--all", .help = "also remove pinned entries, registered programs and kiln.db.damaged"};

/* On a network home the remote cache is inside the cache directory, and so is cleared too. */
static bool clear_remote(const struct arguments *arguments, struct report *report) {
    if (!text_equals(json_string(report->root, "shared"), "own")) {
        change_mention_remote(report);
        return true;
    }
    cJSON *query = query_new("sweep_remote");
    json_add_flag(query, "dry_run", has_flag(arguments, &flag_dry_run));
    json_add_count(query, "max_size", 0);
    cJSON *answer = query_json(query, report);
    if (!answer) return false;
    report_printf(report, "%s %s that was shared with other machines\n", removal_verb(arguments),
                  size_field(answer, "size").text);
    cJSON_Delete(answer);
    return true;
}

static bool clear(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {REMOVAL, .activity = "removing"};
    bool all = has_flag(arguments, &flag_all);
    struct entry_walk walk = walk_begin("remove", arguments, report);
    json_add_flag(walk.query, "clear", true);
    json_add_flag(walk.query, "force", all);
    return change_apply(&change, &walk, arguments, report) &&
           change_tidy(all ? TIDY_CLEAR_ALL : TIDY_CLEAR, arguments, report) &&
           clear_remote(arguments, report);
}

const struct command clear_command = {
    .name = "clear",
    .summary = "remove all the entries that are not pinned",
    .synopsis = "kiln clear [OPTIONS]",
    .description =
        "Empties the cache, and forgets past requests. Pinned entries, registered programs, "
        "mounted bundles and the counts stay. So does a remote cache, unless it is the one inside "
        "a cache directory that several machines use.",
    .example = "kiln clear --all",
    .flags = FLAGS(&flag_all, &flag_dry_run, &flag_user, &flag_json),
    .report = clear};
