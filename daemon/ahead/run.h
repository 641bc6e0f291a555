/* A run is one client process, which may have several connections. It records the order of the
 * process's compiles for the program's next run, and has a guesser from the first miss on. */
#pragma once

#include "daemon/request/request.h"

struct runs {
    struct run *by_id;
};

/* One connection's part in a run. The connection joins with its first request that has
 * REQUEST_AHEAD. */
struct run_member {
    struct runs *runs;
    struct client *client;
    pid_t pid; /* 0 if it is not known */
    struct run *run;
};

/* Takes over the client's events. */
void run_member_init(struct run_member *member, struct runs *runs, struct client *client,
                     pid_t pid);

/* The client must have no requests left. */
void run_member_close(struct run_member *member);

/* For an answer about files, before its request gets it. */
void run_note_files(struct run_member *member, const struct request *request, struct slice answer);

/* For an OP_FILES with id 0. Returns false if there was no such question. */
bool run_take_files(struct run_member *member, struct slice answer);
