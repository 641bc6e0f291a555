/* Who may connect, and when a session may begin another request. */
#pragma once

#include "daemon/session/session.h"

/* Returns the tenant of the peer of a connected socket, or NULL if the peer is refused. */
struct tenant *admit_peer(const struct sessions *sessions, int fd, struct error *err);

/* If descriptors are running short, returns the session to close, and what to tell its client. */
struct session *admission_find_surplus(const struct sessions *sessions, struct error *err);

bool admit_request(const struct session *session, size_t size, struct error *err);
