/* A preloaded library that says when the process runs its exit handlers. */
#include <stdio.h>

__attribute__((destructor)) static void on_process_exit(void) {
    fputs("exit handlers ran\n", stderr);
}
