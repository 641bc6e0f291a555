/* Finding a daemon. There is one ordered list of candidates, `enum candidate`. A request starts at
 * the top and takes the first daemon that answers and suits it. If that daemon later fails or
 * refuses the request, the request starts again further down. */
#pragma once

#include "client/lib/conn/daemon_conn.h"

/* A daemon that exits or dies may have a successor, so each candidate gets this many tries. */
#define MAX_DAEMON_TRIES 4

/* How far down the list the caller is willing to go. */
enum connect_mode {
    CONNECT_ANY,
    CONNECT_NOT_PRIVATE, /* for the drop-in, which must not give the program a child */

    /* For questions about one particular cache. It is an error if KILN_SERVER or the service cannot
     * be reached, and a request that a daemon fails or refuses goes to no other. */
    CONNECT_NO_FALLBACK,
};

struct connect_options {
    enum connect_mode mode;
    uint64_t compiler; /* the text_tag of its identity; 0 for a request that needs none */
    const struct own_settings *own; /* may be NULL */

    /* What has become of the request so far. All zero at first. */
    enum candidate first; /* where in the list to start */
    int failures;         /* of the daemon that the search from `first` has led to */
    bool service_failed;  /* so even a private daemon is a substitute, whatever `first` becomes */
    bool was_refused;     /* by a daemon that works, and that other requests are still to use */
};

bool daemon_connect(const struct connect_options *options, struct daemon_conn *ret_conn,
                    struct error *err);

/* Moves `first` past a daemon that has failed or refused a request, and leaves a notice. Returns
 * false if the mode allows no other daemon. */
bool connect_options_advance(struct connect_options *options, bool was_service,
                             const struct error *cause);

/* Whether a connection that was made earlier leads where daemon_connect would. */
bool daemon_conn_suits(const struct daemon_conn *conn, const struct connect_options *options);

/* Connects to KILN_SERVER's socket, else to the user's daemon. Starts nothing: where no daemon
 * runs, it fails with ERROR_NONE. */
bool daemon_connect_running(struct daemon_conn *ret_conn, struct error *err);

/* The same for one of the user's own sockets. */
bool daemon_connect_at(const char *socket_path, struct daemon_conn *ret_conn, struct error *err);

/* Compares this process's settings with those of a daemon that is running already, for the notices
 * that daemon_connect would leave. Starts no daemon, and waits only briefly. */
void settings_compare_with_daemon(void);

/* Changes with any setting that steers daemon_connect, or that is sent to the daemon. */
uint64_t connect_fingerprint(void);

/* Why this thread last passed over the daemon that it should have used; NULL if it did not. */
const char *connect_notice(void);
void connect_clear_notice(void);
