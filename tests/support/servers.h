/* Servers for the remote cache, on loopback. They need no Check, so benchmarks can use them too.
 *
 * Each server keeps its files and its log in a new directory under the working directory, and dies
 * with the thread that started it. If one cannot start, this process prints the log and aborts.
 * Starting one turns proxies off for this process and its children. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/bytes.h"

struct test_server {
    pid_t pid;
    int port;      /* stays reserved after the server has died, so that nobody else answers there */
    char url[256]; /* for KILN_REMOTE, with credentials */
    char dir[PATH_MAX];
};

/* Sends SIGKILL. To stall a server instead, send SIGSTOP to its pid. */
void kill_server(struct test_server *server);

/* `password` may be NULL. */
struct test_server start_redis(const char *password);

/* `settings` are more lines for redis.conf. */
struct test_server start_redis_with(const char *password, const char *settings);

/* Speaks only TLS, with a new certificate for 127.0.0.1, to which it points SSL_CERT_FILE. */
struct test_server start_redis_tls(const char *password);
struct test_server start_redis_tls_with(const char *password, const char *settings);

/* Kills the server if it is running, and starts it again on the same port, empty. */
void restart_redis(struct test_server *server);

/* SeaweedFS, with an empty bucket. It sets the AWS_* variables for a user who may read, write and
 * list. S3_READER, with the same secret, may only read. Starting takes some seconds. */
#define S3_BUCKET "kiln"
#define S3_WRITER "writer"
#define S3_READER "reader"
#define S3_SECRET "s3/Secret+Key"
struct test_server start_s3(void);

/* Always true where CI is set, so that a missing server fails a test and does not skip it. */
bool has_s3(void);
#define TEST_WITH_BUCKET(name) TEST_NEEDING(name, has_s3(), "the S3 server")

/* nginx, which keeps objects in FOLDER/files/cache. With a `password`, which can have no colon,
 * the user is "kiln". https has a new certificate, to which it points CURL_CA_BUNDLE. */
struct test_server start_webdav(const char *password);
struct test_server start_webdav_tls(const char *password);

/* nginx in front of an S3 server, to which it points AWS_ENDPOINT_URL. It answers every tenth
 * request of a connection with 503 SlowDown, and logs all in FOLDER/requests. */
struct test_server start_busy_proxy(const struct test_server *s3);

/* Answers each request with seeded nonsense, some of it shaped like Redis's replies or HTTP's.
 * The URL has the `scheme` given. For "s3" it sets the AWS_* variables. */
struct test_server start_garbage(const char *scheme, uint64_t seed);

/* Answers each request with `reply`, and then sends `endless` again and again with a pause between,
 * unless that is NULL. It appends the requests to FOLDER/requests. */
struct test_server start_canned_server(const char *scheme, const char *reply, const char *endless,
                                       unsigned pause_ms);

/* Passes connections on to `target`. Its URL is the target's, with another port. It appends a byte
 * to FOLDER/connections for each connection. */
struct test_server start_relay(const struct test_server *target);

/* Acts like a NAT that forgets the relay's connections so far: they stay open but silent. */
void drop_connections(const struct test_server *relay);
