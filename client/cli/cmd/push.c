#include "client/cli/query.h"

#define ENTRIES_PER_PAGE 100

struct push_totals {
    uint64_t chosen, sent, present, untrusted, temporary;
};

static void count_page(struct push_totals *totals, const cJSON *page) {
    JSON_EACH (entry, json_member(page, "entries")) {
        const char *skipped = json_string(entry, "skipped");
        if (text_equals(skipped, "untrusted")) totals->untrusted++;
        if (text_equals(skipped, "temporary")) totals->temporary++;
        if (!*skipped) totals->chosen++;
    }
    totals->sent += json_count(page, "sent");
    totals->present += json_count(page, "present");
}

static void print_totals(const struct push_totals *totals) {
    printf("uploaded %s", counted(totals->sent, "entry"));
    if (totals->present) printf("; %" PRIu64 " already there", totals->present);
    if (totals->untrusted) printf("; passed over %" PRIu64 " untrusted", totals->untrusted);
    if (totals->temporary)
        printf("; passed over %" PRIu64 " with a temporary path", totals->temporary);
    putchar('\n');
}

static bool push(const struct arguments *arguments, struct report *report) {
    struct push_totals totals = {0};
    struct error stall = {0};
    struct entry_walk walk = walk_begin("push", arguments, report);
    walk.activity = "uploading";
    json_add_count(walk.query, "limit", ENTRIES_PER_PAGE);
    while (walk_next(&walk, report)) {
        const cJSON *page = walk.page.json;
        const char *cause = json_string(page, "cause");
        count_page(&totals, page);
        if (!json_count(page, "unsent")) continue;
        error_set(&stall, ERROR_IO, "not all entries are uploaded: %s",
                  *cause ? cause : "the daemon could not go on");
        /* If others arrived, the server refuses only some entries, such as large ones. */
        if (!json_count(page, "sent") && !json_count(page, "present")) break;
    }
    if (!walk_end(&walk)) return false;
    uint64_t failed = totals.chosen - totals.sent - totals.present;
    json_add_count(report->root, "uploaded", totals.sent);
    json_add_count(report->root, "present", totals.present);
    json_add_count(report->root, "skipped", totals.untrusted + totals.temporary);
    json_add_count(report->root, "failed", failed);
    if (report_begin_text(report)) print_totals(&totals);
    if (stall.code) return fail(&report->err, stall.code, "%s", stall.text);
    if (!failed) return true;
    return fail(
        &report->err, ERROR_STORE,
        "%s could not be uploaded: too large, damaged, or removed meanwhile; see `kiln verify`",
        counted(failed, "entry"));
}

const struct command push_command = {
    .name = "push",
    .summary = "upload stored entries to the remote cache",
    .synopsis = "kiln push [ID or PATTERN]... [OPTIONS]",
    .description =
        "Uploads the entries that `kiln ls` lists for the same arguments, unless the remote cache "
        "has them already, and returns when they are there. Use it for entries that were compiled "
        "before KILN_REMOTE was set, or were imported. Entries that your keys do not trust stay "
        "here, and a signing key signs no entry that came unsigned. If the remote cache keeps "
        "failing, it stops and exits 3.",
    .example = "KILN_REMOTE=s3://team-cache/kiln kiln push --newer-than 30d",
    .flags = FLAGS(FILTERS, &flag_user, &flag_json),
    .report = push,
    .max_operands = SIZE_MAX};
