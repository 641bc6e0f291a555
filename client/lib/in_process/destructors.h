/* A tool's static destructors run when its copy is unloaded, and not when the process exits. At
 * exit, a queue's thread may still be compiling with what they would destroy. */
#pragma once

/* Takes the place of __cxa_atexit among a tool's imports. */
int destructor_register(void (*destroy)(void *), void *argument, void *library);

/* As dlclose, and runs the destructors. */
void dlclose_with_destructors(void *handle);
