/* Finding a daemon, or starting one, and greeting it. */
#pragma once

#include <sys/types.h>

#include "proto/stream.h"

/* How long a daemon may be silent before it is asked whether it is alive. */
#define PING_AFTER_MS 2000

struct line {
    struct stream stream;
    pid_t child; /* the process on the other end of the pipes, or 0 */
    bool is_private;
};

enum dial_mode {
    DIAL_ANY,     /* KILN_SERVER, else the user's own daemon, else a private one */
    DIAL_SHARED,  /* the same, but never a private one, which would be the program's child */
    DIAL_MEANT,   /* KILN_SERVER if it is set, and then no other: for looking at a cache */
    DIAL_PRIVATE, /* for when the daemon that was found has failed us */
};

bool dial(enum dial_mode mode, struct line *ret_line, struct error *err);

/* KILN_SERVER's socket, else the user's own daemon. Starts nothing: where none runs, it fails
 * with ERROR_NONE. */
bool dial_running(struct line *ret_line, struct error *err);

void line_close(struct line *line);

/* Changes when a variable that steers dialling does. */
uint64_t dial_fingerprint(void);

/* Why this thread last passed over the daemon that it should have used; NULL if it did not. */
const char *dial_notice(void);
void dial_note_failure(const struct error *cause);
