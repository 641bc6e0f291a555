/* A process's command in a few words, such as "python train.py". Entries keep it, and entries go to
 * bundles and remote caches. So it has no directory, and no argument but an interpreter's script:
 * any other may be a secret. */
#pragma once

#include "base/bytes.h"

struct short_command {
    char text[64];
};

/* Each of `arguments` ends with a NUL. One that is cut short is ignored. */
struct short_command command_shorten(struct slice arguments);

/* This process's, as it was at the calling thread's first call. It lasts as long as that thread. */
const char *command_of_self(void);
