/* signal_printer [read]: prints its process id, a line of input if asked, and then each signal that
 * it gets, apart from those that stop it. SIGTERM ends it with status 5. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argv;
    sigset_t awaited;
    sigfillset(&awaited);
    sigdelset(&awaited, SIGTSTP);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    char line[64];
    printf("%d\n", getpid());
    if (argc > 1 && fgets(line, sizeof line, stdin)) printf("read %s", line);
    puts("ready");
    for (int number = 0; number != SIGTERM;) {
        fflush(stdout);
        if (sigwait(&awaited, &number) == 0) printf("signal %d.\n", number);
    }
    return 5;
}
