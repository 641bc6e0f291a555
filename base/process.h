/* Child processes. No shell is involved, and the caller's signal settings and other descriptors are
 * neither changed nor passed on. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"
#include "base/error.h"

struct process_spec {
    const char *program; /* NULL for argv[0]; searched for on PATH */
    const char *const *argv;
    char *const *environment; /* NULL for this process's */
    const char *variable;     /* NAME=VALUE, a change to this process's environment; may be NULL */
    const int *fds;           /* the child's, from 0; -1 means /dev/null */
    int fd_count;
    bool detaches; /* from the terminal, in a session of its own */

    /* The child closes every other descriptor itself, which spares the caller listing them. */
    bool closes_the_rest;
};

bool process_launch(const struct process_spec *spec, pid_t *ret_pid, struct error *err);

/* The exit status is unknown when the program reaps children itself or ignores SIGCHLD. */
enum { PROCESS_STATUS_UNKNOWN = -1 };

/* Reaps `pid`, killing it if it is still there at the deadline. Returns its exit status, or 128
 * plus the signal that ended it. */
int process_finish(pid_t pid, int64_t deadline_ms);

/* These work on any process. A process that has exited and waits to be reaped is not running. */
bool process_is_running(pid_t pid);
bool process_is_stopped(pid_t pid);
uint64_t process_resident_bytes(pid_t pid);

struct process_output {
    struct buffer out, err; /* the first PROCESS_OUTPUT_LIMIT bytes of each */
    int status;
};

#define PROCESS_OUTPUT_LIMIT (16 * MIB)

enum capture {
    CAPTURE_ALL,
    CAPTURE_LINE, /* stop at a line on stdout, as another thread's fork may keep the pipe open */
};

/* Runs a child to its end. A child that outlasts `timeout_ms` is killed, and that is ERROR_TIMEOUT.
 * Free `ret_output` whatever the result. */
bool process_run(const char *const argv[], unsigned timeout_ms, enum capture extent,
                 struct process_output *ret_output, struct error *err);

/* As process_run, for a spec whose descriptors are left unset. If the child `detaches`, a timeout
 * also kills the processes that it has started. */
bool process_capture(struct process_spec spec, unsigned timeout_ms, enum capture extent,
                     struct process_output *ret_output, struct error *err);

void process_output_free(struct process_output *output);
