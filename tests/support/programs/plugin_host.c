/* plugin-host SOURCE STEP...: takes the steps in turn, with plug-ins built from nvrtc_caller.c.
 *
 *   local:PATH, global:PATH   load it so
 *   deferred:PATH             load it local, to be bound lazily
 *   call:PATH                 have it compile SOURCE
 *   unload:PATH
 *   attach:PATH               load the drop-in, and print whether NVRTC had compiled by then */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool attach(const char *path) {
    void *dropin = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    typedef const char *attach_fn(void ***heap_words, size_t count, bool *ret_has_compiled);
    attach_fn *run = (attach_fn *)dlsym(dropin, "kiln_dropin_attach");
    bool has_compiled;
    const char *failure = run(NULL, 0, &has_compiled);
    fprintf(stderr, "%s\n", failure ? failure : has_compiled ? "late" : "in time");
    return !failure;
}

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        const char *step = argv[i], *path = strchr(step, ':') + 1;
        if (*step == 'a' && !attach(path)) return 1;
        if (*step == 'a') continue;
        int binding = *step == 'd' || *step == 'c' ? RTLD_LAZY : RTLD_NOW;
        void *plugin = dlopen(path, binding | (*step == 'g' ? RTLD_GLOBAL : RTLD_LOCAL));
        if (!plugin) return puts(dlerror());
        int (*user_main)(int, char **) = (int (*)(int, char **))dlsym(plugin, "user_main");
        if (*step == 'c' && user_main(4, (char *[]){"user", "k.cu", argv[1], "-arch=sm_80"}))
            return 1;
        if (*step == 'c' || *step == 'u') dlclose(plugin);
        if (*step == 'u') dlclose(plugin);
    }
    return 0;
}
