/* Who may connect, and how much one connection or one user may have under way. */
#pragma once

#include "daemon/session/session.h"

/* The tenant that the connected socket is to use. NULL if it is refused. */
struct tenant *admit_peer(struct server *server, int fd, struct error *err);

/* The session to close if descriptors are running short, and what to tell it; else NULL. */
struct session *admission_find_surplus(const struct server *server, struct error *err);

/* Whether the session may begin another request. */
bool admit_request(const struct session *session, size_t size, struct error *err);

/* Whether the session's user may keep that many more bytes waiting for them. */
bool admit_bytes(const struct session *session, uint64_t size, struct error *err);

/* Whether the client reads enough to be sent an answer of any size. */
bool admit_answer(const struct session *session, struct error *err);
