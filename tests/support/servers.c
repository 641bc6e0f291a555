#include "tests/support/servers.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "cache/remote/common/url.h"

#define WEED (TEST_SOURCE "/build/seaweedfs/bin/weed")
#define START_MS 150000
#define COMMAND(...) ((const char *const[]){__VA_ARGS__, NULL})

struct short_text {
    char text[PATH_MAX + 64];
};

static struct short_text path_in(const struct test_server *server, const char *name) {
    struct short_text path;
    text_format(path.text, sizeof path.text, "%s/%s", server->dir, name);
    return path;
}

static void require(const struct test_server *server, bool ok, const char *step) {
    if (ok) return;
    struct buffer log = BUFFER_UP_TO(MIB);
    fprintf(stderr, "a test server could not %s: %m\n", step);
    file_read(path_in(server, "log").text, &log, &(struct error){0});
    fputs(buffer_string(&log), stderr);
    abort();
}

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int bind_port(const struct test_server *server, int port) {
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(server,
            setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                bind(fd, (struct sockaddr *)&address, sizeof address) == 0,
            "get a port");
    return fd;
}

/* The socket stays open and never listens. So the kernel offers the port to nobody else, while a
 * server that asks for it by number gets it. */
static int reserve_port(const struct test_server *server) {
    struct sockaddr_in address = {0};
    getsockname(bind_port(server, 0), (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return ntohs(address.sin_port);
}

static struct test_server server_new(void) {
    struct test_server server = {0};
    char dir[] = "server-XXXXXX";
    require(&server, mkdtemp(dir) && realpath(dir, server.dir), "make its folder");
    server.port = reserve_port(&server);
    setenv("no_proxy", "*", 1);
    return server;
}

static void set_url(struct test_server *server, const char *scheme, const char *user,
                    const char *password, const char *path) {
    struct buffer credentials = BUFFER_UP_TO(KIB);
    if (password) {
        text_append(&credentials, "%s:", user);
        url_encode(&credentials, password, "");
        buffer_append_string(&credentials, "@");
    }
    text_format(server->url, sizeof server->url, "%s://%s127.0.0.1:%d%s", scheme,
                buffer_string(&credentials), server->port, path);
    buffer_free(&credentials);
}

static FILE *create_in(const struct test_server *server, const char *name) {
    FILE *file = fopen(path_in(server, name).text, "we");
    require(server, file, "write its settings");
    return file;
}

/* Returns as fork does. The child is in the server's directory, and has only the log open,
 * and `input` as its standard input. */
static pid_t fork_server(const struct test_server *server, int input) {
    pid_t parent = getpid(), pid = fork();
    require(server, pid >= 0, "fork");
    if (pid) return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || chdir(server->dir) < 0) _exit(EXIT_FAILURE);
    int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
    dup2(input, STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    signal(SIGTERM, SIG_DFL); /* Check's handler would pass it on to the whole group */
    return 0;
}

static pid_t launch(const struct test_server *server, const char *const argv[]) {
    pid_t pid = fork_server(server, STDIN_FILENO);
    if (pid) return pid;
    char search[2 * PATH_MAX];
    const char *path = getenv("PATH");
    text_format(search, sizeof search, "%s:/usr/sbin", path ? path : "/usr/bin");
    setenv("PATH", search, 1);
    unsetenv("LD_PRELOAD");
    execvp(argv[0], (char *const *)argv);
    fprintf(stderr, "cannot run %s: %m; `make test` installs it\n", argv[0]);
    _exit(EXIT_FAILURE);
}

/* With NULL for `request`, it is enough to connect. */
static bool answers(int port, const char *request, const char *expected) {
    struct sockaddr_in address = loopback(port);
    char reply[64] = "";
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool ok = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
              (!request || (send(fd, request, strlen(request), MSG_NOSIGNAL) > 0 &&
                            recv(fd, reply, sizeof reply - 1, 0) > 0 && strstr(reply, expected)));
    fd_close(&fd);
    return ok;
}

static void await_answer(const struct test_server *server, int port, const char *request,
                         const char *expected) {
    int64_t deadline_ms = clock_monotonic_ms() + START_MS;
    while (!answers(port, request, expected)) {
        require(server, process_is_running(server->pid) && clock_monotonic_ms() < deadline_ms,
                "start");
        clock_sleep_ms(request ? 50 : 5);
    }
}

static void serve(struct test_server *server, const char *const argv[]) {
    server->pid = launch(server, argv);
    await_answer(server, server->port, NULL, NULL);
}

void kill_server(struct test_server *server) {
    if (!server->pid) return;
    kill(server->pid, SIGKILL);
    process_finish(server->pid, NO_DEADLINE);
    server->pid = 0;
    /* A child that the server has just forked holds the listening socket for a moment longer. */
    while (answers(server->port, NULL, NULL)) clock_sleep_ms(1);
}

/* Points `variable` to the certificate. */
static void make_certificate(const struct test_server *server, const char *variable) {
    pid_t pid =
        launch(server, COMMAND("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                               "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2", "-subj",
                               "/CN=kiln", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                               "key.pem", "-out", "certificate.pem"));
    require(server, process_finish(pid, NO_DEADLINE) == 0, "make a certificate");
    setenv(variable, path_in(server, "certificate.pem").text, 1);
}

void restart_redis(struct test_server *server) {
    kill_server(server);
    serve(server, COMMAND("redis-server", "./redis.conf"));
}

static struct test_server start_redis_server(const char *password, const char *settings,
                                             bool has_tls) {
    struct test_server server = server_new();
    FILE *file = create_in(&server, "redis.conf");
    fprintf(file, "bind 127.0.0.1\nport %d\nsave \"\"\n", has_tls ? 0 : server.port);
    if (has_tls)
        fprintf(file,
                "tls-port %d\ntls-auth-clients no\ntls-cert-file certificate.pem\ntls-key-file "
                "key.pem\n",
                server.port);
    fprintf(file, "%s\n", settings);
    if (password) fprintf(file, "requirepass '%s'\n", password);
    fclose(file);
    if (has_tls) make_certificate(&server, "SSL_CERT_FILE");
    set_url(&server, has_tls ? "rediss" : "redis", "", password, "");
    restart_redis(&server);
    return server;
}

struct test_server start_redis_with(const char *password, const char *settings) {
    return start_redis_server(password, settings, false);
}

struct test_server start_redis(const char *password) {
    return start_redis_with(password, "");
}

struct test_server start_redis_tls_with(const char *password, const char *settings) {
    return start_redis_server(password, settings, true);
}

struct test_server start_redis_tls(const char *password) {
    return start_redis_tls_with(password, "");
}

bool has_s3(void) {
    return access(WEED, X_OK) == 0 || getenv("CI");
}

static void set_aws_variables(struct test_server *server) {
    set_url(server, "http", NULL, NULL, "");
    setenv("AWS_ENDPOINT_URL", server->url, 1);
    setenv("AWS_ACCESS_KEY_ID", S3_WRITER, 1);
    setenv("AWS_SECRET_ACCESS_KEY", S3_SECRET, 1);
    setenv("AWS_REGION", "us-east-1", 1);
    unsetenv("AWS_ENDPOINT_URL_S3");
    unsetenv("AWS_SESSION_TOKEN");
    unsetenv("AWS_CA_BUNDLE");
    unsetenv("AWS_PROFILE");
    unsetenv("AWS_DEFAULT_PROFILE");
    unsetenv("AWS_CONFIG_FILE");
    unsetenv("AWS_SHARED_CREDENTIALS_FILE");
    text_format(server->url, sizeof server->url, "s3://" S3_BUCKET "/cache");
}

static struct short_text port_option(const char *name, int port) {
    struct short_text option;
    text_format(option.text, sizeof option.text, "-%s=%d", name, port);
    return option;
}

#define IDENTITY(name, actions)                                                               \
    "{\"name\": \"" name "\", \"actions\": [" actions "], \"credentials\": [{\"accessKey\": " \
    "\"" name "\", \"secretKey\": \"" S3_SECRET "\"}]}"

/* SeaweedFS puts a socket for each part in /tmp, and leaves them there when it is killed. */
static struct short_text grpc_sockets[16];
static size_t grpc_socket_count;

static void remove_grpc_sockets(void) {
    while (grpc_socket_count) unlink(grpc_sockets[--grpc_socket_count].text);
}

static struct short_text grpc_option(const struct test_server *server, const char *part) {
    int port = reserve_port(server);
    if (!grpc_socket_count) atexit(remove_grpc_sockets);
    require(server, grpc_socket_count < COUNT_OF(grpc_sockets), "start so often");
    text_format(grpc_sockets[grpc_socket_count++].text, sizeof grpc_sockets->text,
                "/tmp/seaweedfs-%s-grpc-%d.sock", part, port);
    struct short_text option;
    text_format(option.text, sizeof option.text, "-%s.port.grpc=%d", part, port);
    return option;
}

struct test_server start_s3(void) {
    struct test_server server = server_new();
    FILE *file = create_in(&server, "users.json");
    fprintf(file, "{\"identities\": [%s, %s]}\n",
            IDENTITY(S3_WRITER, "\"Read\", \"Write\", \"List\""), IDENTITY(S3_READER, "\"Read\""));
    fclose(file);
    /* SeaweedFS would make an administrator of the user that these variables name. */
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");

    int filer_port = reserve_port(&server);
#define GRPC(part) grpc_option(&server, part).text
#define ANY_PORT(name) port_option(name, reserve_port(&server)).text
    serve(&server,
          COMMAND(WEED, "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
                  "-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256",
                  "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
                  "-s3", "-s3.config=users.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
                  port_option("s3.port", server.port).text,
                  port_option("filer.port", filer_port).text, GRPC("s3"), GRPC("filer"),
                  ANY_PORT("master.port"), GRPC("master"), ANY_PORT("volume.port"),
                  GRPC("volume")));
    /* A bucket is a directory of the filer's. Storing a file shows that its volumes are ready. */
    await_answer(&server, filer_port,
                 "PUT /buckets/" S3_BUCKET "/ready HTTP/1.0\r\nContent-Length: 1\r\n\r\n.",
                 " 201 ");
    set_aws_variables(&server);
    return server;
}

/* Returns nginx.conf, open in its `http` block. */
static FILE *begin_nginx_conf(const struct test_server *server) {
    FILE *file = create_in(server, "nginx.conf");
    fprintf(file,
            "daemon off; master_process off; pid nginx.pid; error_log stderr; %s events {}\n"
            "http { access_log requests; client_body_temp_path bodies; proxy_temp_path bodies;\n"
            "fastcgi_temp_path bodies; uwsgi_temp_path bodies; scgi_temp_path bodies;\n",
            geteuid() == 0 ? "user root;" : "");
    return file;
}

static void serve_nginx(struct test_server *server) {
    serve(server, COMMAND("nginx", "-p", server->dir, "-c", "nginx.conf", "-e", "stderr"));
}

struct test_server start_busy_proxy(const struct test_server *s3) {
    struct test_server server = server_new();
    FILE *file = begin_nginx_conf(&server);
    fprintf(file,
            "server { listen 127.0.0.1:%d; location / {\n"
            "if ($connection_requests ~ 0$) { return 503 '<Code>SlowDown</Code>'; }\n"
            "proxy_set_header Host $http_host; proxy_pass http://127.0.0.1:%d; } } }\n",
            server.port, s3->port);
    fclose(file);
    serve_nginx(&server);
    set_aws_variables(&server);
    return server;
}

static struct test_server start_nginx(const char *password, bool has_tls) {
    struct test_server server = server_new();
    require(&server, mkdir(path_in(&server, "files").text, 0700) == 0, "make its folder");
    FILE *file = begin_nginx_conf(&server);
    fprintf(file,
            "server { listen 127.0.0.1:%d %s; root files;\n"
            "dav_methods PUT MKCOL; client_max_body_size 0; %s %s } }\n",
            server.port, has_tls ? "ssl" : "",
            has_tls ? "ssl_certificate certificate.pem; ssl_certificate_key key.pem;" : "",
            password ? "auth_basic kiln; auth_basic_user_file users;" : "");
    fclose(file);
    if (password) {
        file = create_in(&server, "users");
        fprintf(file, "kiln:{PLAIN}%s\n", password);
        fclose(file);
    }
    if (has_tls) make_certificate(&server, "CURL_CA_BUNDLE");
    set_url(&server, has_tls ? "https" : "http", "kiln", password, "/cache");
    serve_nginx(&server);
    return server;
}

struct test_server start_webdav(const char *password) {
    return start_nginx(password, false);
}

struct test_server start_webdav_tls(const char *password) {
    return start_nginx(password, true);
}

struct server_script {
    const char *reply, *endless; /* both NULL for garbage */
    unsigned pause_ms, seed;
    int target_port; /* of a relay; otherwise 0 */
};

static bool send_garbage(int fd, unsigned *seed) {
    static const char *const shapes[] = {
        "",
        "$200\r\n",
        "$9223372036854775807\r\n",
        "*2147483647\r\n",
        "*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n*1\r\n",
        "*0\r\n",
        ":",
        "+",
        "-",
        "HTTP/1.1 200 OK\r\nContent-Length: 202\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
        "HTTP/1.1 503 Busy\r\nContent-Length: 208\r\n\r\n<Code>",
    };
    char noise[202] = {[200] = '\r', '\n'};
    for (size_t i = 0; i < 200; i++) noise[i] = (char)rand_r(seed);
    struct buffer reply = BUFFER_UP_TO(KIB);
    buffer_append_string(&reply, shapes[(size_t)rand_r(seed) % COUNT_OF(shapes)]);
    buffer_append(&reply, noise, sizeof noise);
    bool ok = fd_write_all(fd, buffer_slice(&reply));
    buffer_free(&reply);
    return ok && rand_r(seed) % 4;
}

static off_t count_drops(void) {
    struct stat drops;
    return stat("drops", &drops) == 0 ? drops.st_size : 0;
}

static void relay_connection(int fd, int target_port) {
    off_t drops = count_drops();
    struct sockaddr_in address = loopback(target_port);
    struct pollfd ends[] = {{fd, POLLIN, 0}, {socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0}};
    file_append("connections", O_CREAT, slice_of_text("."));
    if (connect(ends[1].fd, (struct sockaddr *)&address, sizeof address) < 0) return;
    while (poll(ends, COUNT_OF(ends), -1) > 0) {
        while (count_drops() != drops) pause();
        bool is_reply = ends[1].revents;
        uint8_t piece[64 * KIB];
        ssize_t got = read(ends[is_reply].fd, piece, sizeof piece);
        if (got <= 0) return;
        if (!fd_write_all(ends[!is_reply].fd, (struct slice){piece, (size_t)got})) return;
    }
}

static void serve_connection(int fd, struct server_script script) {
    uint8_t request[64 * KIB];
    for (ssize_t got; (got = read(fd, request, sizeof request)) > 0;) {
        if (!script.reply) {
            if (send_garbage(fd, &script.seed)) continue;
            return;
        }
        file_append("requests", O_CREAT, (struct slice){request, (size_t)got});
        fd_write_all(fd, slice_of_text(script.reply));
        while (script.endless && fd_write_all(fd, slice_of_text(script.endless)))
            if (script.pause_ms) clock_sleep_ms(script.pause_ms);
    }
}

static _Noreturn void accept_for_ever(int listener, struct server_script script) {
    pid_t server = getpid();
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        int fd = accept(listener, NULL, NULL);
        script.seed = (unsigned)rand_r(&script.seed);
        if (fd >= 0 && fork() == 0) {
            close(listener);
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            if (getppid() != server) _exit(EXIT_SUCCESS);
            if (script.target_port)
                relay_connection(fd, script.target_port);
            else
                serve_connection(fd, script);
            _exit(EXIT_SUCCESS);
        }
        fd_close(&fd);
    }
}

static struct test_server start_accepting(struct server_script script) {
    struct test_server server = server_new();
    int listener = bind_port(&server, server.port);
    require(&server, listen(listener, SOMAXCONN) == 0, "listen");
    server.pid = fork_server(&server, listener);
    if (!server.pid) accept_for_ever(STDIN_FILENO, script);
    fd_close(&listener);
    return server;
}

static struct test_server start_scripted(const char *scheme, struct server_script script) {
    struct test_server server = start_accepting(script);
    if (text_equals(scheme, "s3"))
        set_aws_variables(&server);
    else
        set_url(&server, scheme, NULL, NULL, "");
    return server;
}

struct test_server start_garbage(const char *scheme, uint64_t seed) {
    return start_scripted(scheme, (struct server_script){.seed = (unsigned)seed});
}

struct test_server start_canned_server(const char *scheme, const char *reply, const char *endless,
                                       unsigned pause_ms) {
    return start_scripted(
        scheme, (struct server_script){.reply = reply, .endless = endless, .pause_ms = pause_ms});
}

struct test_server start_relay(const struct test_server *target) {
    struct test_server relay = start_accepting((struct server_script){.target_port = target->port});
    const char *colon = strrchr(target->url, ':');
    text_format(relay.url, sizeof relay.url, "%.*s:%d%s", (int)(colon - target->url), target->url,
                relay.port, strchrnul(colon, '/'));
    return relay;
}

void drop_connections(const struct test_server *relay) {
    file_append(path_in(relay, "drops").text, O_CREAT, slice_of_text("."));
}
