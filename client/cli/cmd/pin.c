/* pin, and unpin, which differs from it by one word of the query. */
#include "client/cli/change.h"

static bool set_pins(bool pinned, struct entry_change change, const struct arguments *arguments,
                     struct report *report) {
    if (!change_check_choice(arguments, report)) return false;
    struct entry_walk walk = walk_begin("pin", arguments, report);
    json_add_flag(walk.query, "to", pinned);
    return change_apply(&change, &walk, arguments, report);
}

static bool pin(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {.verb = "pin", .past = "pinned", .activity = "pinning"};
    return set_pins(true, change, arguments, report);
}

static bool unpin(const struct arguments *arguments, struct report *report) {
    struct entry_change change = {.verb = "unpin", .past = "unpinned", .activity = "unpinning"};
    return set_pins(false, change, arguments, report);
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
    .report = pin,
    .max_operands = SIZE_MAX};

const struct command unpin_command = {
    .name = "unpin",
    .summary = "let pinned entries be evicted again",
    .synopsis = "kiln unpin [ID or PATTERN]... [OPTIONS]",
    .description = "Unpins the entries that `kiln ls` lists for the same arguments.",
    .example = "kiln unpin --compiler 12.9",
    .flags = FLAGS(FILTERS, &flag_dry_run, &flag_user, &flag_json),
    .report = unpin,
    .max_operands = SIZE_MAX};
