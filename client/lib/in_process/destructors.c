#include "client/lib/in_process/destructors.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

/* glibc calls these in reverse order, when `library` is unloaded or else at exit. */
int cxa_atexit(void (*destroy)(void *), void *argument, void *library) __asm__("__cxa_atexit");

struct destructor {
    void (*destroy)(void *);
    void *argument;
};

static _Thread_local bool is_unloading;

static void run_if_unloading(void *context) {
    struct destructor *destructor = context;
    if (is_unloading) destructor->destroy(destructor->argument);
    free(destructor);
}

int destructor_register(void (*destroy)(void *), void *argument, void *library) {
    struct destructor *destructor = malloc(sizeof *destructor);
    if (!destructor) return -1;
    *destructor = (struct destructor){destroy, argument};
    int status = cxa_atexit(run_if_unloading, destructor, library);
    if (status) free(destructor);
    return status;
}

void dlclose_with_destructors(void *handle) {
    is_unloading = true;
    dlclose(handle);
    is_unloading = false;
}
