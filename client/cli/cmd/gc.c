#include "client/cli/change.h"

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
    cJSON *answer = query_json(query, report);
    if (!answer) return false;
    uint64_t count = json_count(answer, "count");
    report_printf(
        report, "%s %" PRIu64 " %s, taking %s; the remote cache keeps %" PRIu64 ", taking %s\n",
        removal_verb(arguments), count, entries_word(count), size_field(answer, "size").text,
        json_count(answer, "kept"), size_field(answer, "bytes").text);
    json_add_flag(report->root, "dry_run", is_dry);
    report_merge(report, answer);
    cJSON_Delete(answer);
    return true;
}

static bool collect(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {REMOVAL, .activity = "collecting"};
    if (has_flag(arguments, &flag_remote)) return collect_remote(arguments, report);
    struct entry_walk walk = walk_begin("gc", arguments, report);
    query_add_number(walk.query, "max_size", arguments, &flag_max_size);
    return change_apply(&change, &walk, arguments, report) &&
           change_tidy(TIDY_SPACE, arguments, report);
}

const struct command gc_command = {
    .name = "gc",
    .summary = "remove the least recently used entries, and give space back",
    .synopsis = "kiln gc [OPTIONS]",
    .description =
        "Removes the entries that are too old, and then the least recently used until the store "
        "is small enough. Pinned entries stay. Free space goes back to the file system. In the "
        "remote cache, too old is by default KILN_REMOTE_EXPIRY.",
    .example = "kiln gc --older-than 90d --max-size 2G",
    .flags = FLAGS(&flag_max_size, &flag_remote, &flag_older_than, &flag_dry_run, &flag_user,
                   &flag_json),
    .report = collect};
