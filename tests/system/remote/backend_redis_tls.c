/* rediss://, against the real server. */
#include <signal.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "cache/remote/common/backend.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

static const char *url_at(const char *scheme, const char *host, const struct test_server *server) {
    return format("%s://%s:%d", scheme, host, server->port);
}

TEST(objects_and_leases_go_through_tls) {
    struct test_server server = start_redis_tls(PASSWORD);
    check_round_trips(format("%s/2", server.url));
    struct remote *remote = open_remote(format("valkeys%s", strchr(server.url, ':')));
    ck_assert_str_eq(lease(remote, object_name(1), "a", HOUR_MS), "a");
    ck_assert_str_eq(lease(remote, object_name(1), "b", HOUR_MS), "a");
}

TEST(nodes_share_a_compile_through_tls) {
    use_remote(start_redis_tls(PASSWORD).url);
    upload_storing(1);
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_REMOTE, 1);
}

TEST(only_the_clients_variable_adds_an_authority) {
    struct test_server server = start_redis_tls("hunter2");
    const char *certificate = format("%s", getenv("SSL_CERT_FILE"));
    start_redis_tls(NULL);
    const char *error = fetch_error(open_remote(server.url));
    assert_contains(error, format("cannot trust 127.0.0.1:%d", server.port));
    assert_contains(error, "an authority in SSL_CERT_FILE");
    ck_assert(!strstr(error, "hunter2"));

    setenv("SSL_CERT_FILE", "missing.pem", 1);
    assert_contains(fetch_error(open_remote(server.url)),
                    "cannot read the certificates in SSL_CERT_FILE");

    unsetenv("SSL_CERT_FILE");
    struct remote *remote = open_remote(server.url);
    /* From here on, the environment stands for the daemon's. */
    setenv("SSL_CERT_FILE", certificate, 1);
    setenv("CURL_CA_BUNDLE", certificate, 1);
    assert_contains(fetch_error(remote), "the system's store");
}

static void make_certificate(const char *name, const char *const options[]) {
    struct run run = run_program(
        joined(ARGV("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj", format("/CN=%s", name),
                    "-keyout", format("%s.key", name), "-out", format("%s.pem", name)),
               options));
    ck_assert_msg(run.status == 0, "%s", run.err);
}

TEST(a_certificate_must_name_the_host) {
    struct test_server by_address = start_redis_tls(NULL);
    assert_contains(fetch_error(open_remote(url_at("rediss", "localhost", &by_address))),
                    "host name 'localhost'");

    make_certificate("authority", ARGV("-days", "2"));
    make_certificate("server", ARGV("-CA", "authority.pem", "-CAkey", "authority.key", "-addext",
                                    "subjectAltName=DNS:localhost"));
    struct test_server by_name =
        start_redis_tls_with(NULL, "tls-cert-file ../server.pem\ntls-key-file ../server.key");
    setenv("SSL_CERT_FILE", "authority.pem", 1);
    store(open_remote(url_at("rediss", "localhost", &by_name)), object_name(1), "one");
    assert_contains(fetch_error(open_remote(by_name.url)), "host name '127.0.0.1'");
}

TEST(the_handshake_names_the_host_and_no_protocol) {
    struct test_server server = start_canned_server("redis", "-ERR unknown command\r\n", NULL, 0);
    assert_contains(fetch_error(open_remote(url_at("rediss", "localhost", &server))),
                    "if that port has no TLS, use redis://");
    struct buffer hello = BUFFER_UP_TO(MIB);
    struct error err;
    assert_works(file_read(format("%s/requests", server.dir), &hello, &err));
    ck_assert(slice_contains(buffer_slice(&hello), "localhost"));
    ck_assert(!slice_contains(buffer_slice(&hello), "http/1.1"));
    buffer_free(&hello);
}

TEST(no_proxy_is_used) {
    struct test_server server = start_redis_tls(NULL);
    struct test_server proxy = start_canned_server("http", "HTTP/1.1 403 No\r\n\r\n", NULL, 0);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    setenv("https_proxy", proxy.url, 1);
    setenv("all_proxy", proxy.url, 1);
    store(open_remote(server.url), object_name(1), "one");
    ck_assert_str_eq(requests_to(&proxy), "");
}

TEST(the_wrong_scheme_is_explained) {
    struct test_server plain = start_redis(NULL), tls = start_redis_tls(NULL);
    assert_contains(fetch_error(open_remote_with(url_at("rediss", "127.0.0.1", &plain),
                                                 (struct remote_options){.timeout_ms = 100})),
                    "if that port has no TLS, use redis://");
    assert_contains(fetch_error(open_remote(url_at("redis", "127.0.0.1", &tls))),
                    "if that port has TLS, use rediss://");
}

TEST_EACH(a_server_that_wants_a_client_certificate_is_explained, 2) {
    struct test_server server = start_redis_tls_with(
        NULL, format("tls-auth-clients yes\ntls-ca-cert-file certificate.pem\n%s",
                     _i ? "tls-protocols TLSv1.2" : ""));
    assert_contains(fetch_error(open_remote(server.url)), "asks for a client certificate");
}

/* The large write goes on after the reset, which would end this process with SIGPIPE. */
TEST(a_restart_is_survived_over_tls) {
    struct test_server server = start_redis_tls(PASSWORD);
    struct remote *writer = open_remote(server.url), *reader = open_remote(server.url);
    store(writer, object_name(1), "before");
    ck_assert_str_eq(fetch(reader, object_name(1)), "before");
    restart_redis(&server);
    store(writer, object_name(2), repeat('x', MIB));
    ck_assert_uint_eq(strlen(fetch(reader, object_name(2))), MIB);
    kill_server(&server);
    assert_contains(fetch_error(reader), format("cannot connect to 127.0.0.1:%d", server.port));
}

/* Round 0 stalls while it waits for a reply, and round 1 while it sends. */
TEST_EACH(a_stalled_server_times_out_over_tls, 2) {
    struct test_server server = start_redis_tls(NULL);
    struct remote *remote = open_remote(server.url);
    struct error err;
    store(remote, object_name(1), "one");
    /* Only now, since a busy machine may take longer than this for the handshake. */
    ((struct remote_config *)remote->config)->options.timeout_ms = 100;
    kill(server.pid, SIGSTOP);
    ck_assert_int_eq(waitid(P_PID, (id_t)server.pid, &(siginfo_t){0}, WSTOPPED), 0);
    struct slice object = slice_of_text(_i ? repeat('x', 16 * MIB) : "two");
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_fails(remote_put(remote, object_name(2), object, &err), "silent");
        ck_assert_int_eq(err.code, ERROR_TIMEOUT);
    }
    kill(server.pid, SIGCONT);
    ((struct remote_config *)remote->config)->options.timeout_ms = LONG_TIMEOUT_MS;
    ck_assert_str_eq(fetch(remote, object_name(1)), "one");
}
