/* Compiles ahead for one process. A guess is a request that the daemon makes for the process, as a
 * client with no connection. It is looked up, compiled and stored like any other, so the process's
 * own request later finds its entry or joins its job.
 *
 * A caller here is one of the process's own requests that has REQUEST_AHEAD. */
#pragma once

#include "cache/order.h"
#include "daemon/request/request.h"

/* At the process's first miss. `asked` is borrowed until guesser_close. */
struct guesser *guesser_new(const struct client *client, uint64_t program,
                            const struct order *asked);

/* Ends all guesses. The guesser frees itself. */
void guesser_close(struct guesser *guesser);

/* The first may come several times for one caller. The second must come before the caller's key is
 * added to `asked`; `entry` is NULL if it got none. It returns whether a guess made the entry. */
void guesser_note_wait(struct guesser *guesser, struct request *request);
bool guesser_note_end(struct guesser *guesser, const struct request *request,
                      const struct entry *entry);

/* For an answer about files, before its caller gets it. */
void guesser_note_files(struct guesser *guesser, const struct request *request,
                        struct slice answer);

/* For an OP_FILES with id 0. Returns false if the guesser had no question for that client. An empty
 * answer says that the client has gone. */
bool guesser_take_files(struct guesser *guesser, const struct client *client, struct slice answer);
