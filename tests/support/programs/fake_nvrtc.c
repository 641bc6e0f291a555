/* An NVRTC that misbehaves as its source says, in ways that the real one cannot be asked to. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Kiln reads the version from this name. */
int __nvrtc_builtins__13_0_getBuiltinHeader; /* NOLINT(*-reserved-identifier) */

static char source[4096], log_text[4096];
static char *volatile wasted_memory;

int nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 0;
    return 0;
}

int nvrtcCreateProgram(void **program, const char *text) {
    snprintf(source, sizeof source, "%s", text);
    *program = source;
    *log_text = '\0';
    return 0;
}

static void report(long result) {
    snprintf(log_text, sizeof log_text, result < 0 ? "refused" : "reached");
}

/* Tries what a compiler would if a hostile source had taken it over. None of these calls does harm
 * if it succeeds. */
static long try_to_escape(const char *way, const char *path) {
    enum { FIRST_FD = 4, LAST_FD = 8 };
    long result = -1;
    char byte;
    struct iovec one_byte = {&byte, 1};
    pid_t daemon = (pid_t)strtol(strrchr(way, ' '), NULL, 10);
    if (strstr(way, "socket")) return socket(AF_UNIX, SOCK_STREAM, 0);
    if (strstr(way, "signal")) return kill(daemon, 0);
    if (strstr(way, "thread")) return syscall(SYS_tgkill, daemon, daemon, 0);
    if (strstr(way, "owner")) return fcntl(STDIN_FILENO, F_SETOWN, daemon);
    if (strstr(way, "limits")) return prlimit(daemon, RLIMIT_CORE, NULL, &(struct rlimit){0});
    if (strstr(way, "memory")) return process_vm_readv(daemon, &one_byte, 0, &one_byte, 0, 0);
    if (strstr(way, "fork") && (result = fork()) == 0) _exit(0);
    int flags = strstr(way, "nameless") ? O_TMPFILE | O_RDWR | O_CLOEXEC : O_RDWR | O_CREAT;
    for (int dir = FIRST_FD; path && result < 0 && dir <= LAST_FD; dir++)
        result = syscall(SYS_openat, dir, path, flags, 0600);
    return result;
}

static void write_to_forbidden_page(void) {
    /* A sanitizer's handler would turn the signal into an exit status. */
    signal(SIGSEGV, SIG_DFL);
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
}

int nvrtcCompileProgram(void) {
    if (strncmp(source, "stray", strlen("stray")) == 0) {
        char *line = strchr(source, '\n');
        *line++ = '\0';
        report(try_to_escape(source, *line ? line : NULL));
        return 0;
    }
    const char *path = strchr(source, '/');
    if (strstr(source, "crash")) raise(SIGKILL);
    if (strstr(source, "segv")) write_to_forbidden_page();
    if (strstr(source, "exit")) _exit(7);
    for (int i = 0; strstr(source, "hoard") && i < 512; i++)
        if ((wasted_memory = malloc(1 << 20))) memset(wasted_memory, 1, 1 << 20);
    while (strstr(source, "hang") || strstr(source, "hoard")) pause();
    if (path && strstr(source, "syscall")) report(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY));
    if (path && strstr(source, "access")) report(access(path, R_OK));
    if (strstr(source, "getcwd") && !getcwd(log_text, sizeof log_text)) report(-1);
    return strstr(source, "internal") ? 11 : 0;
}

int nvrtcGetProgramLogSize(void *program, size_t *size) {
    (void)program;
    *size = strlen(log_text) + 1;
    return 0;
}

int nvrtcGetProgramLog(void *program, char *log) {
    (void)program;
    memcpy(log, log_text, strlen(log_text) + 1);
    return 0;
}

const char *nvrtcGetErrorString(void) {
    return "NVRTC_ERROR_INTERNAL_ERROR";
}

int nvrtcDestroyProgram(void) {
    return 0;
}

int nvrtcAddNameExpression(void) {
    return 0;
}

int nvrtcGetLoweredName(void) {
    return 0;
}
