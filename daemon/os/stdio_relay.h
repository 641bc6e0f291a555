/* --stdio: joins stdin and stdout to a socket, which is this daemon's or another's. Blocking
 * threads take any kind of descriptor, and leave the flags of inherited ones alone. */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct relay {
    int socket;
    pthread_t outward;
};

/* Takes `socket`. The relay must last as long as the process. */
bool relay_start(struct relay *relay, int socket, struct error *err);

/* Returns when the socket's other end has closed and all that it sent is on stdout. */
void relay_finish(struct relay *relay);
