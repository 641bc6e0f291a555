#include "client/cli/change.h"

static const struct flag flag_force = {"--force", .help = "remove pinned entries too",
                                       .short_name = "-f"};

static bool remove_entries(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {REMOVAL, .activity = "removing", .lists_entries = true};
    if (!change_check_choice(arguments, report)) return false;
    struct entry_walk walk = walk_begin("remove", arguments, report);
    json_add_flag(walk.query, "force", has_flag(arguments, &flag_force));
    if (!change_apply(&change, &walk, arguments, report) ||
        !change_tidy(TIDY_SPACE, arguments, report))
        return false;
    if (change.changed) change_mention_remote(report);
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
        "two entries, nothing is removed.",
    .example = "kiln rm 'axpy.*' --older-than 30d --dry-run",
    .flags = FLAGS(FILTERS, &flag_force, &flag_dry_run, &flag_user, &flag_json),
    .report = remove_entries,
    .max_operands = SIZE_MAX};
