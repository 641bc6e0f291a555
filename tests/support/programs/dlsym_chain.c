/* A program that never loads NVRTC, and relies on dlsym knowing who calls it. With -DLAYER=N it is
 * a library in a chain, each of which calls the next. */
#include <dlfcn.h>
#include <stdio.h>

typedef int number_fn(void);
number_fn chain, find_own;

#ifdef LAYER

int chain(void) {
    number_fn *next = (number_fn *)dlsym(RTLD_NEXT, "chain");
    return LAYER + (next ? 10 * next() : 0);
}

int find_own(void) {
    return dlsym(RTLD_DEFAULT, "plugin_only") != NULL;
}

#if LAYER == 0
int plugin_only;
#endif

#else

__attribute__((weak)) int nvrtcCreateProgram(void);

int main(void) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW | RTLD_LOCAL);
    printf("chain %d, own %d\n", chain(), ((number_fn *)dlsym(plugin, "find_own"))());
    printf("weak %d\n", nvrtcCreateProgram != NULL);
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, plugin, dlopen(NULL, RTLD_NOW)};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        void *found = dlsym(handles[i], "nvrtcCreateProgram");
        printf("found %d: %s\n", found != NULL, dlerror());
    }
    return 0;
}

#endif
