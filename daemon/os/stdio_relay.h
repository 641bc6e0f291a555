/* For --stdio: copies between stdin and stdout and a socket, which is this daemon's or another's.
 * It uses blocking threads, since they work with any kind of descriptor and change no flags. */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct stdio_relay {
    int socket;
    pthread_t writer;
};

/* Takes `socket`. The relay must last as long as the process. */
bool stdio_relay_start(struct stdio_relay *relay, int socket, struct error *err);

/* Returns when the socket's other end has closed and all that it sent is on stdout. */
void stdio_relay_finish(struct stdio_relay *relay);
