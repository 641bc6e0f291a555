/* Preloaded, it writes to stderr the name of each variable that NVRTC or nvJitLink reads. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *look_up(const char *name, const void *caller) {
    Dl_info object;
    if (dladdr(caller, &object) && strstr(object.dli_fname, "/libnv"))
        dprintf(STDERR_FILENO, "reads %s\n", name);
    size_t length = strlen(name);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=')
            return *variable + length + 1;
    return NULL;
}

char *getenv(const char *name) {
    return look_up(name, __builtin_return_address(0));
}

char *secure_getenv(const char *name) {
    return look_up(name, __builtin_return_address(0));
}
