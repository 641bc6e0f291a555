/* Somebody else's preload library, which watches the NVRTC function named by -DWATCHED. */
#include <dlfcn.h>
#include <stdio.h>

#ifndef WATCHED
#define WATCHED nvrtcGetCUBIN
#endif

#define QUOTE(name) #name
#define NAME_OF(name) QUOTE(name)

typedef int watched_fn(void *, void *, void *);
watched_fn WATCHED;

int WATCHED(void *program, void *second, void *third) {
    puts("watched");
    return ((watched_fn *)dlsym(RTLD_NEXT, NAME_OF(WATCHED)))(program, second, third);
}
