/* A plug-in that calls NVRTC where the loader is busy, and asks the loader about it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

int nvrtcCreateProgram(void **, const char *, const char *, int, char **, char **);
int nvrtcDestroyProgram(void **program);
int user_main(void);

static void *create_and_destroy(void *program) {
    nvrtcCreateProgram(&program, "", "k.cu", 0, NULL, NULL);
    nvrtcDestroyProgram(&program);
    nvrtcDestroyProgram(&program);
    return NULL;
}

__attribute__((constructor)) static void load(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, create_and_destroy, NULL);
    pthread_join(thread, NULL);
    puts("loaded");
}

__attribute__((destructor)) static void unload(void) {
    create_and_destroy(NULL);
    puts("unloaded");
}

static const char *file_of(void *function) {
    Dl_info info;
    return dladdr(function, &info) ? strrchr(info.dli_fname, '/') + 1 : "nothing";
}

int user_main(void) {
    printf("linked in %s\n", file_of((void *)nvrtcCreateProgram));
    printf("found in %s\n", file_of(dlsym(RTLD_DEFAULT, "nvrtcCompileProgram")));
    dlopen("absent.so", RTLD_NOW);
    create_and_destroy(NULL);
    const char *complaint = dlerror();
    puts(complaint ? complaint : "no complaint");
    return 0;
}
