/* The threads that a tool starts, as for --split-compile. It detaches some, which then run its code
 * for a moment after the compile has returned. Unloading the tool in that moment would crash. */
#pragma once

#include <pthread.h>

#include "base/object.h"

/* Takes the place of pthread_create among a tool's imports. */
int tool_thread_create(pthread_t *ret_thread, const pthread_attr_t *attributes,
                       void *(*run)(void *), void *argument);

/* Also forgets the threads that have ended. Call it from one thread at a time. */
bool tool_has_threads(const struct object *tool);
