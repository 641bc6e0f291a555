/* One connection to a daemon: opening it, the greeting, and what the greeting tells. */
#pragma once

#include <sys/types.h>

#include "base/process.h"
#include "base/settings.h"
#include "client/lib/conn/own_settings.h"
#include "proto/limits.h"
#include "proto/stream.h"

/* A compile may take any time, but a daemon that is alive answers a ping at once. */
#define PING_AFTER_MS 2000

/* The daemons that a request can go to, in the order in which connect.c tries them. */
enum candidate {
    CANDIDATE_SERVER,  /* the socket or command that KILN_SERVER names */
    CANDIDATE_SERVICE, /* the system service, unless KILN_SERVER is set */
    CANDIDATE_USER,    /* the user's daemon, which is started if need be */
    CANDIDATE_PRIVATE, /* a child of this process, with no store */
};

/* What the system service had when a connection was made, even one to another daemon. */
struct service_offer {
    bool is_present;
    size_t compiler_count;
    uint64_t compilers[LIMIT_COMPILERS]; /* text_tags */
};

struct daemon_conn {
    struct stream stream;
    pid_t child; /* the process on the other end of the pipes, or 0 */

    /* From the greeting. KILN_SERVER too may lead to the service. */
    bool is_service, is_activated;
    uint32_t version; /* of the protocol */
    uint64_t dir_tag, mounts_tag;
    uint64_t setting_tags[SETTING_COUNT]; /* of the daemon's own settings */
    struct service_offer offer;

    /* How connect.c came to this daemon. */
    enum candidate candidate;
    const struct own_settings *own; /* may be NULL */
    bool is_substitute; /* KILN_SERVER or the service failed, so this is not the intended cache */
};

/* These greet the daemon, and leave nothing open on failure. The first takes `fd`; with -1 it fails
 * and leaves `err` and errno as they are. The second starts the daemon on a pair of pipes. */
bool daemon_conn_open_socket(int fd, int timeout_ms, struct daemon_conn *ret_conn,
                             struct error *err);
bool daemon_conn_open_command(struct process_spec command, int stderr_fd, int timeout_ms,
                              struct daemon_conn *ret_conn, struct error *err);
void daemon_conn_close(struct daemon_conn *conn);

/* False if the daemon is known to be on another machine, or in another mount namespace. */
bool daemon_conn_sees_same_files(const struct daemon_conn *conn);

/* Whether the daemon would act on all of this message. An older release would ignore the fields
 * that it does not know, so it must not be sent the message. */
bool daemon_conn_accepts(const struct daemon_conn *conn, uint32_t opcode, struct slice payload,
                         struct error *err);

/* If the daemon has closed the connection and left an error, the failure is that error. */
bool daemon_conn_send(const struct daemon_conn *conn, uint32_t opcode, uint32_t id,
                      const struct buffer *payload, struct error *err);
