/* What `kiln run` and the drop-in tell each other. Both are always of the same release. */
#pragma once

#include "proto/message.h"

/* Under --summary or --trace, each process appends its records to the files that this variable
 * names, one on each line: there is a file for each `kiln run` around it that wants them. */
#define RUN_RECORDS_VARIABLE "KILN_RUN_RECORDS"

/* The path of a file that does not exist yet. The process that makes it is the one that warns, if
 * the cache cannot be used. Its name is the prefix, the pid of the command, a dash and a time. */
#define RUN_WARNED_VARIABLE "KILN_RUN_WARNED"
#define RUN_WARNED_PREFIX "kiln-warned-"

/* The pid of a run's command, if KILN_REMOTE is set. That process waits for uploads as it exits,
 * since its children may have ended by _exit or a signal, as in Python's multiprocessing. */
#define RUN_COMMAND_VARIABLE "KILN_RUN_COMMAND"

/* The `reason` of a hit whose entry was compiled for it, ahead of its request. */
#define COMPILED_AHEAD "compiled ahead"

enum record_kind {
    RECORD_START,     /* of a program; a fork has none */
    RECORD_EXIT,      /* a process that is killed, or calls _exit or exec, has none */
    RECORD_REAPED,    /* from `kiln run`, about its command; `status` is a wait status */
    RECORD_LIBRARY,   /* a large library or program: `label` is its path, and `id` its soname */
    RECORD_SERVED,    /* a compile or link that the daemon answered with `outcome` */
    RECORD_DIRECT,    /* one that the program's own library did */
    RECORD_LOST_TIME, /* a request that came to nothing */
    RECORD_KIND_COUNT
};

/* Times are from clock_monotonic_ns. The texts are never NULL once decoded. */
struct run_record {
    uint32_t kind;

    /* Each record describes its process, since any other record may be missing. An exec starts
     * another process with the same pid. */
    uint32_t pid, parent, thread;
    int64_t process_start_ns;
    const char *command, *thread_name;

    int64_t start_ns, end_ns, waited_ns, tool_ns;
    uint32_t tool, outcome, status;
    const char *label, *id, *reason, *note;
};

bool run_records_are_wanted(void);

void run_record_encode(struct buffer *out, const struct run_record *record);

/* Appends to each file in one write. A failure is ignored. */
void run_record_append(const struct run_record *record);

/* Takes the next record off `rest`, skipping any that are cut short or malformed. */
bool run_record_next(struct slice *rest, struct run_record *ret);
