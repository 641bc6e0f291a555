/* Finding a daemon, or starting one, and greeting it. */
#pragma once

#include <sys/types.h>

#include "base/settings.h"
#include "proto/limits.h"
#include "proto/stream.h"

/* How long a daemon may be silent before it is asked whether it is alive. */
#define PING_AFTER_MS 2000

/* A daemon that leaves or dies has a successor, which gets this many chances. */
#define MAX_DAEMON_TRIES 4

/* What the system service had when a line was made. */
struct offer {
    bool is_there;
    size_t count;
    uint64_t compilers[LIMIT_COMPILERS]; /* welcome_tags */
};

struct daemon_conn {
    struct stream stream;
    pid_t child; /* the process on the other end of the pipes, or 0 */
    bool is_service, is_activated;
    bool is_makeshift;  /* a better daemon has failed, and deserves another chance later */
    bool is_substitute; /* for KILN_SERVER or the service, and so not the cache that is meant */
    uint32_t version;   /* of the protocol */
    uint64_t dir_tag, mounts_tag;
    uint64_t setting_tags[SETTING_COUNT]; /* of the daemon's own settings */
    struct offer offer;
};

enum connect_mode {
    CONNECT_ANY,         /* KILN_SERVER, the service, the user's own daemon, else a private one */
    CONNECT_NOT_PRIVATE, /* the same, but never a private one, which would be the program's child */
    CONNECT_NO_FALLBACK, /* KILN_SERVER or the service if there is one, and no other: for what one
                   cache holds */
    CONNECT_PRIVATE,     /* for when the daemon that was found has failed us */
};

struct connect_options {
    enum connect_mode mode;
    uint64_t compiler; /* the hello_tag of its identity; 0 for a request that needs none */
    bool shuns_service;
    bool was_refused; /* by a daemon that works, and that other requests are still to use */
};

bool daemon_connect(const struct connect_options *connect_options, struct daemon_conn *ret_conn,
                    struct error *err);

/* Whether a line that was made earlier leads where dialling would. */
bool daemon_conn_suits(const struct daemon_conn *conn,
                       const struct connect_options *connect_options);

/* Whether the daemon would act on all of this message. An older one would ignore the fields that
 * it does not know, so it must not be sent the message. */
bool daemon_conn_accepts(const struct daemon_conn *conn, uint32_t opcode, struct slice payload,
                         struct error *err);

/* KILN_SERVER's socket, else the user's own daemon. Starts nothing: where none runs, it fails
 * with ERROR_NONE. */
bool daemon_connect_running(struct daemon_conn *ret_conn, struct error *err);

/* Compares the settings with those of a daemon that is running already, for the notices that
 * dialling would leave. It starts no daemon, and waits only briefly. */
void settings_compare_with_daemon(void);

/* After a failure to send: replaces the error with the daemon's own, if it left one. */
void daemon_conn_read_final_error(const struct daemon_conn *conn, struct error *err);

void daemon_conn_close(struct daemon_conn *conn);

/* Changes when a setting does that steers dialling, or that is sent to the daemon. */
uint64_t connect_fingerprint(void);

/* Why this thread last passed over the daemon that it should have used; NULL if it did not. */
const char *connect_notice(void);
void connect_note_failure(bool of_service, const struct error *cause);
void connect_clear_notice(void);
