/* Kiln's signatures for S3: against known ones, and on old releases of libcurl. */
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/remote/http/sigv4.h"
#include "tests/system/remote/backend_helpers.h"

#define MAY_24_2013 1369353600

/* The headers, one on a line. The keys and the time are those of Amazon's examples. */
static const char *sign(const char *server_url, struct sigv4_request request, const char *token) {
    struct url server;
    struct aws_keys keys;
    struct error err;
    assert_works(url_parse(server_url, &server, &err));
    assert_works(aws_keys_set(&keys, "AKIAIOSFODNN7EXAMPLE",
                              "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", token, &err));
    request.server = &server;
    request.region = "us-east-1";
    request.time = MAY_24_2013;
    struct list_builder headers = LIST_BUILDER_UP_TO(MIB);
    sigv4_sign(&request, &keys, &headers);
    const char *lines = "";
    for (struct text_list rest = list_built(&headers); rest.count;)
        lines = format("%s%s\n", lines, list_next(&rest));
    list_builder_free(&headers);
    return lines;
}

TEST(amazons_example_of_a_listing_gets_its_published_signature) {
    struct sigv4_request request = {"GET", .target = "?max-keys=2&prefix=J",
                                    .body = slice_of_text("")};
    ck_assert_str_eq(
        sign("https://examplebucket.s3.amazonaws.com", request, ""),
        "host: examplebucket.s3.amazonaws.com\n"
        "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855\n"
        "x-amz-date: 20130524T000000Z\n"
        "Authorization: AWS4-HMAC-SHA256 "
        "Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
        "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
        "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7\n");
}

/* These signatures are those of botocore 1.45. */
TEST(a_port_a_token_and_a_binary_body_are_signed_as_botocore_does) {
    struct sigv4_request request = {"PUT", .target = "a%20b",
                                    .content_type = "application/octet-stream",
                                    .body = {(const uint8_t *)"a\0b", 3}};
    assert_contains(sign("http://host:9000/b", request, "to/ken="),
                    "=b0be4c1e7a96a79bd064f1de577c3123f3733c2a99dba82bd81ea4e707ac56ab\n");
    const char *headers = sign("https://host:443/b", request, "to/ken=");
    assert_contains(headers, "host: host\n");
    assert_contains(headers, "=347a66c8f3c99329b1fd39e1cc65de6a39f959a9f17ff1a19039f8856f869cdc\n");
}

TEST(a_signed_request_follows_no_redirect) {
    struct test_server other =
        start_canned_server("http", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", NULL, 0);
    const char *reply =
        format("HTTP/1.1 307 X\r\nLocation: %s/\r\nContent-Length: 0\r\n\r\n", other.url);
    struct test_server server = start_canned_server("s3", reply, NULL, 0);
    setenv("AWS_SESSION_TOKEN", "hunter2", 1);
    assert_contains(fetch_error(open_remote(server.url)), "status 307");
    ck_assert_str_eq(requests_to(&other), "");
}

#define LIBCURLS TEST_SOURCE "/build/libcurl"

static bool has_old_libcurls(void) {
    return access(LIBCURLS, X_OK) == 0 || getenv("CI");
}

/* Once a libcurl is loaded, the backend gets that one when it asks for libcurl.so.4. */
static void load_libcurl(const char *version) {
    void *library = dlopen(format(LIBCURLS "/%s/lib/libcurl.so.4", version), RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
    ck_assert_ptr_eq(dlopen("libcurl.so.4", RTLD_NOW), library);
    char *(*describe)(void) = dlsym(library, "curl_version");
    assert_contains(describe(), format("libcurl/%s ", version));
}

static void check_libcurl(const char *version, const char *bucket_url) {
    load_libcurl(version);
    const char *url = format("%s/%s/a%%20b+c=%%C3%%A9", bucket_url, version);
    check_sweeps(url, 3);

    struct remote *remote = open_remote(url);
    struct slice sent = {(const uint8_t *)"a\0b", 3};
    struct block *got;
    struct error err;
    assert_works(remote_put(remote, object_name(1), sent, &err));
    assert_works(remote_get(remote, object_name(1), &got, &err));
    ck_assert(got && slice_equals(block_slice(got), sent));
    block_unref(got);
    setenv("AWS_SECRET_ACCESS_KEY", "hunter2", 1);
    assert_contains(fetch_error(open_remote(url)), "SignatureDoesNotMatch");
}

/* A process can load only one of them, so each gets a child. */
TEST_NEEDING(a_real_bucket_takes_the_requests_of_each_old_libcurl, has_s3() && has_old_libcurls(),
             "SeaweedFS and old libcurls, which `make test` fetches with micromamba") {
    struct test_server server = start_s3();
    const char *versions = TEST_OLD_LIBCURLS;
    for (struct slice version; (version = text_next_item(&versions, " ")).size;) {
        pid_t child = fork();
        if (child == 0) {
            check_libcurl(keep(version), server.url);
            _exit(EXIT_SUCCESS);
        }
        int status = EXIT_FAILURE;
        waitpid(child, &status, 0);
        /* Any assertion here would replace the child's message. */
        if (status != 0) exit(EXIT_FAILURE);
    }
}
