/* The streams that may still be at work on some device memory, whose context must be current.
 *
 * Nothing is recorded when work is put in a stream, since an event costs a good part of a launch.
 * Only when a second stream comes is it made to wait, for all that the first has by then. */
#pragma once

#include "client/gpu/stream.h"

#define MAX_USERS 8

struct users {
    struct stream streams[MAX_USERS];
    unsigned count;
    bool first_writes; /* the others only read, and already wait for its write */
};

/* Call it before putting the work in `stream`. */
bool users_join(struct users *users, struct stream stream, bool writes, struct error *err);

/* These wait for one of them, if it is one, or for all, and forget them. */
bool users_dismiss(struct users *users, struct stream stream, struct error *err);
bool users_dismiss_all(struct users *users, struct error *err);
