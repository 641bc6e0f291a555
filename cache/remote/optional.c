#include "cache/remote/optional.h"

#include <dlfcn.h>

#include "base/text.h"

const char *optional_missing_libraries(void) {
    return ""
#ifndef HAS_HIREDIS
           "built without hiredis, so it lacks: redis valkey\n"
#endif
#ifndef HAS_CURL
           "built without libcurl, so it lacks: http https s3\n"
#endif
        ;
}

bool optional_load(const struct optional_library *library, void *ret_pointers, struct error *err) {
    void *handle = NULL;
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = dlopen(*file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return fail(err, ERROR_NOT_FOUND,
                    "this URL needs %s (%s); install it, as with `apt-get install %s`",
                    library->files[0], dlerror(), library->package);
    for (const char *next = library->symbols; *next; next = strchr(next, ' ') + 1) {
        char name[64];
        text_format(name, sizeof name, "%.*s", (int)strcspn(next, " "), next);
        void *address = dlsym(handle, name);
        if (!address)
            return fail(err, ERROR_NOT_FOUND, "%s lacks %s; install a newer %s", library->files[0],
                        name, library->package);
        ret_pointers = mempcpy(ret_pointers, &address, sizeof address);
    }
    return true;
}
