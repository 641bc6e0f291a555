#include "daemon/worker/install_headers.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/install_headers.h"

/* In a namespace of its own, NVRTC binds to libc's file calls and not to the worker's. */
static install_headers_fn *load(const char *library_path, const char *builtins_path) {
    Lmid_t namespace;
    void *builtins = dlmopen(LM_ID_NEWLM, builtins_path, RTLD_LAZY);
    if (!builtins || dlinfo(builtins, RTLD_DI_LMID, &namespace) != 0) return NULL;
    void *library = dlmopen(namespace, library_path, RTLD_LAZY);
    void *address = library ? dlsym(library, INSTALL_HEADERS_SYMBOL) : NULL;
    install_headers_fn *install;
    memcpy(&install, &address, sizeof address);
    return install;
}

int install_headers(const char *library_path, const char *builtins_path, const char *dir) {
    install_headers_fn *install = load(library_path, builtins_path);
    const char *cause = install ? NULL : dlerror();
    bool is_done = install && install(dir, 0, &cause) == 0;
    if (is_done)
        fputs(INSTALL_HEADERS_DONE, stdout);
    else
        puts(cause ? cause : "NVRTC gave no cause");
    fflush(stdout);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
