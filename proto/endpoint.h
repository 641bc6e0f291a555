/* Where a user's cache directory is, and where its daemon listens. Clients and the daemon must
 * come to the same answer, so both ask here. */
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"

#define SOCKET_PATH_MAX sizeof(((struct sockaddr_un *)0)->sun_path)

/* In the cache directory. The lock's holder owns the store, and writes its socket's path in it. */
#define STORE_FILE_NAME "kiln.db"
#define STORE_LOCK_NAME "kiln.lock"

#define SERVICE_SOCKET "/run/kiln/kiln.sock"
#define SERVICE_DIR "/var/cache/kiln"

/* What the kernel calls every user who has no id in the caller's namespace. */
#define OVERFLOW_USER 65534

struct lock_path {
    char text[SOCKET_PATH_MAX + 8];
};

/* The lock beside a socket. Its holder owns the socket, and writes its cache directory in it. */
struct lock_path endpoint_lock_path(const char *socket_path);

/* An absolute path, or "" when nothing names a cache directory. */
void endpoint_cache_dir(char out[PATH_MAX]);

/* Whether the directory is the usual one under the home directory, and belongs to neither this user
 * nor root. A directory that was named is trusted, as a container's volume has to be. */
bool endpoint_dir_is_foreign(const char *cache_dir);

/* Anyone can make a directory in /tmp first, so one that exists must prove to be ours alone. */
bool endpoint_make_private(const char *dir);

/* In place of an exec_context_tag, for a daemon that was started by hand or by an older release. */
#define ANY_CONTEXT 0

/* The socket for that cache directory and context. Makes its private directory if need be. */
bool endpoint_socket_path(const char *cache_dir, uint32_t context, char out[SOCKET_PATH_MAX],
                          struct error *err);
uint32_t endpoint_context_of(const char *socket_path);

/* Visits the socket of each daemon that the cache directory has had, and that this process can see.
 * The daemon may have gone. */
typedef void socket_visitor(const char *socket_path, void *context);
void endpoint_visit_sockets(const char *cache_dir, socket_visitor *visit, void *context);

/* The socket of systemd's user unit, in the same private directory. */
bool endpoint_unit_socket_path(char out[SOCKET_PATH_MAX]);

/* The system service's socket; NULL if the settings say to do without. */
const char *endpoint_service_path(void);

bool endpoint_address(const char *path, struct sockaddr_un *ret_address, struct error *err);

/* These return a connected socket, or -1. */
int endpoint_connect(const char *path, struct error *err);

/* As endpoint_connect, but the listener must be this user. */
int endpoint_connect_own(const char *path, struct error *err);

/* As endpoint_connect, but no ordinary user must be able to have put the socket there. */
int endpoint_connect_service(const char *path, struct error *err);

/* Finds the socket of the daemon that holds that directory's store, if it serves this cache. */
bool endpoint_find_holder(const char *store_dir, const char *cache_dir,
                          char ret_path[SOCKET_PATH_MAX]);

/* Locks the first byte of a lock file, which marks its owner. */
#define OWNER_RANGE(type) (&(struct flock){.l_type = (type), .l_len = 1})

/* A draining daemon has given up its socket, and says so with a shared lock on the second byte. */
#define DRAINING_RANGE(type) (&(struct flock){.l_type = (type), .l_start = 1, .l_len = 1})

/* Waits until no daemon that had this socket is draining. */
void endpoint_await_drained(const char *socket_path);

bool endpoint_peer(int fd, struct ucred *ret_peer);
