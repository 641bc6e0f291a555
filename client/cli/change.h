/* Removing and pinning entries: what rm, clear, gc, pin and unpin share. */
#pragma once

#include "client/cli/query.h"

extern const struct flag flag_dry_run;

struct entry_change {
    const char *verb, *past, *activity; /* such as "pin", "pinned" and "pinning" */
    bool lists_entries;                 /* in text too; a dry run always does */

    /* What change_apply counted. */
    uint64_t changed, bytes, pinned, read_only, unchanged;
};

#define REMOVAL .verb = "remove", .past = "removed"

/* Fails unless the command line picks entries, so that a bare command cannot mean all of them. */
bool change_check_choice(const struct arguments *arguments, struct report *report);

/* Has the daemon act on every page of the walk, reports the outcome, and ends the walk. */
bool change_apply(struct entry_change *change, struct entry_walk *walk,
                  const struct arguments *arguments, struct report *report);

/* Gives free space back after a removal. Clearing also forgets past requests, and clearing all
 * removes the registered programs too. */
enum tidy_level { TIDY_SPACE, TIDY_CLEAR, TIDY_CLEAR_ALL };
bool change_tidy(enum tidy_level level, const struct arguments *arguments, struct report *report);

/* After change_tidy: says that the remote cache, if there is one, keeps its copies. */
void change_mention_remote(struct report *report);

/* "removed", or "would remove" in a dry run. */
const char *removal_verb(const struct arguments *arguments);
