/* For the daemon under ThreadSanitizer, which sees neither libuv's closes, made by number, nor
 * openat. It would take a descriptor that one thread opens for the one that another had closed. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

static long (*real_syscall)(long number, ...);
static atomic_bool exiting;

__attribute__((constructor)) static void find_real_syscall(void) {
    *(void **)&real_syscall = dlsym(RTLD_NEXT, "syscall");
}

/* On the way out libuv closes its signal pipe before it joins the threads whose handlers used it.
 */
__attribute__((destructor)) static void stop_showing(void) {
    exiting = true;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
__attribute__((visibility("default"))) long syscall(long number, ...) {
    long word[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) word[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_close && !exiting) return close((int)word[0]);
    return real_syscall(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}
