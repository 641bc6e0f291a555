/* http:// and https://, against nginx with WebDAV. */
#include "tests/system/remote/backend_helpers.h"

#define FOUND "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nfound"

TEST_EACH(objects_go_through_webdav, 4) {
    struct test_server server =
        (_i / 2 ? start_webdav_tls : start_webdav)(_i % 2 ? "p@s/ %41#?" : NULL);
    check_round_trips(server.url);
    ck_assert_str_eq(get_file(format("%s/files/cache/%s", server.dir, object_name(9))), "second");
}

TEST(a_wrong_password_is_reported) {
    struct test_server server = start_webdav("right");
    struct remote *remote =
        open_remote(format("http://kiln:hunter2@127.0.0.1:%d/cache", server.port));
    struct error err;
    ck_assert_str_eq(fetch_error(remote),
                     "the server answered GET with status 401; check the user and password");
    assert_fails(remote_put(remote, object_name(1), slice_of_text(repeat('x', 4 * MIB)), &err),
                 "PUT with status 401");
}

TEST(a_certificate_must_be_trusted) {
    struct test_server server = start_webdav_tls(NULL), other = start_webdav_tls(NULL);
    assert_contains(fetch_error(open_remote(server.url)), "certificate");
    unsetenv("CURL_CA_BUNDLE");
    unsetenv("SSL_CERT_FILE");
    assert_contains(fetch_error(open_remote(other.url)), "certificate");
    setenv("SSL_CERT_FILE", format("%s/certificate.pem", other.dir), 1);
    ck_assert_str_eq(fetch(open_remote(other.url), object_name(1)), "(none)");
}

TEST(http_has_neither_leases_nor_sweeps) {
    struct remote *remote = open_remote(start_webdav(NULL).url);
    struct error err;
    assert_fails(remote_lease(remote, object_name(1), NULL, 0, &(struct lease_holder){0}, &err),
                 "http:// has no leases");
    assert_fails(remote_gc_run(remote, &(struct remote_gc){0}, &err), "expire its files itself");
}

static struct test_server start_redirect(const char *target) {
    return start_canned_server(
        "http", format("HTTP/1.1 307 Moved\r\nLocation: %s\r\nContent-Length: 0\r\n\r\n", target),
        NULL, 0);
}

TEST(only_a_read_without_credentials_follows_a_redirect) {
    struct test_server target = start_canned_server("http", FOUND, NULL, 0),
                       server = start_redirect(target.url);
    struct error err;
    assert_contains(fetch_error(open_remote(format("http://ada:pw@127.0.0.1:%d", server.port))),
                    "give the URL that it redirects to");
    assert_fails(remote_put(open_remote(server.url), object_name(1), slice_of_text("x"), &err),
                 "307");
    ck_assert_str_eq(requests_to(&target), "");
    ck_assert_str_eq(fetch(open_remote(server.url), object_name(1)), "found");
}

TEST(a_redirect_cannot_lead_to_a_file_or_go_on_for_ever) {
    put_file("private", "text");
    assert_contains(
        fetch_error(open_remote(start_redirect(format("file://%s/private", test_dir())).url)),
        "another protocol");
    assert_contains(fetch_error(open_remote(start_redirect("/again").url)), "redirects");
}

TEST(a_proxy_is_used_as_the_variables_stood_at_the_start) {
    struct test_server server = start_webdav(NULL),
                       proxy = start_canned_server("http", FOUND, NULL, 0);
    setenv("http_proxy", format("http://ada:hunter2@127.0.0.1:%d", proxy.port), 1);
    setenv("no_proxy", "127.0.0.1", 1);
    struct remote *direct = open_remote(server.url);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    struct remote *indirect = open_remote(server.url);
    ck_assert_str_eq(fetch(direct, object_name(1)), "(none)");
    setenv("no_proxy", "*", 1);
    ck_assert_str_eq(fetch(indirect, object_name(1)), "found");
    assert_contains(requests_to(&proxy), format("GET %s/%s ", server.url, object_name(1)));

    unsetenv("no_proxy");
    kill_server(&proxy);
    const char *error = fetch_error(open_remote(server.url));
    assert_contains(error, "through the proxy");
    ck_assert_ptr_null(strstr(error, "hunter2"));
}
