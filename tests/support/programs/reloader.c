/* reloader LIBRARY ROUNDS: loads a small library at ever new addresses, and prints in how many
 * rounds dlsym gave a function that is not in it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    int elsewhere = 0;
    for (long round = argc == 3 ? strtol(argv[2], NULL, 10) : 0; round > 0; round--) {
        void *library = dlopen(argv[1], RTLD_NOW);
        char *version = dlsym(library, "nvrtcVersion"),
             *create = dlsym(library, "nvrtcCreateProgram");
        Dl_info own;
        if (!dladdr(version, &own)) return 1;
        elsewhere += labs(create - version) > 4096;
        dlclose(library);
        (void)mmap(own.dli_fbase, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    printf("%d\n", elsewhere);
    return 0;
}
