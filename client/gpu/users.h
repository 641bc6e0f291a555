/* The streams that may still be at work on some device memory, whose context must be current.
 *
 * Nothing is recorded when work is put in a stream, since an event costs a good part of a launch.
 * Only when a second stream comes is it made to wait, for all that the first has by then. */
#pragma once

#include "client/gpu/stream.h"

#define MAX_STREAM_USERS 8

struct stream_users {
    struct gpu_stream streams[MAX_STREAM_USERS];
    unsigned count;
    bool first_writes; /* the others only read, and already wait for its write */
};

/* Call it before putting the work in `stream`. */
bool stream_users_add(struct stream_users *users, struct gpu_stream stream, bool writes,
                      struct error *err);

/* These wait for one of them, if it is one, or for all, and forget them. */
bool stream_users_remove(struct stream_users *users, struct gpu_stream stream, struct error *err);
bool stream_users_remove_all(struct stream_users *users, struct error *err);
