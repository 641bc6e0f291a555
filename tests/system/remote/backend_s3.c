/* s3://. SeaweedFS checks the signatures. It is slow to start, so its test has several parts. */
#include "cache/remote/common/backend.h"
#include "tests/system/remote/backend_helpers.h"

static const char *put_error(const char *url) {
    struct error err;
    ck_assert(!remote_put(open_remote(url), object_name(1), slice_of_text("other"), &err));
    return format("%s", err.text);
}

static void check_credentials(const char *url) {
    struct error err;
    store(open_remote(url), object_name(1), "one");
    assert_contains(fetch_error(open_remote("s3://absent/cache")), "NoSuchBucket");

    setenv("AWS_ACCESS_KEY_ID", S3_READER, 1);
    ck_assert_str_eq(fetch(open_remote(url), object_name(1)), "one");
    ck_assert_str_eq(fetch(open_remote(url), object_name(77)), "(none)");
    assert_contains(put_error(url), "status 403, AccessDenied");
    assert_fails(remote_gc_run(open_remote(url), &(struct remote_gc){0}, &err), "AccessDenied");

    setenv("AWS_SECRET_ACCESS_KEY", "hunter2", 1);
    ck_assert_str_eq(fetch_error(open_remote(url)),
                     "the bucket kiln answered with status 403, SignatureDoesNotMatch");
    setenv("AWS_ACCESS_KEY_ID", "nobody", 1);
    assert_contains(fetch_error(open_remote(url)), "InvalidAccessKeyId");
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    assert_contains(put_error(url), "AccessDenied");
}

TEST_WITH_BUCKET(a_real_bucket_stores_lists_and_checks_signatures) {
    struct test_server server = start_s3();
    check_round_trips(server.url);
    check_sweeps(format("%s/a%%20b+c&d=%%C3%%A9%%25~", server.url), 5);
    check_sweeps("s3://" S3_BUCKET, 1100);
    ck_assert_str_eq(fetch(open_remote(server.url), object_name(9)), "second");
    ck_assert_str_eq(fetch(open_remote("s3://" S3_BUCKET "/./a/../cache"), object_name(9)),
                     "second");
    check_credentials(server.url);
}

static struct test_server start_answering(int status, const char *body) {
    return start_canned_server(
        "s3", format("HTTP/1.1 %d X\r\nContent-Length: %zu\r\n\r\n%s", status, strlen(body), body),
        NULL, 0);
}

static struct test_server start_refusing(int status, const char *code, const char *message) {
    return start_answering(
        status, format("<Error><Code>%s</Code><Message>%s</Message></Error>", code, message));
}

TEST(a_request_has_the_region_and_a_signed_token_and_not_the_secret) {
    struct test_server server = start_answering(200, "found");
    setenv("AWS_REGION", "eu-west-3", 1);
    setenv("AWS_SESSION_TOKEN", "to/ken=", 1);
    ck_assert_str_eq(fetch(open_remote(server.url), object_name(1)), "found");
    const char *request = requests_to(&server);
    assert_contains(request, format("GET /kiln/cache/%s ", object_name(1)));
    assert_contains(request, "AWS4-HMAC-SHA256 Credential=" S3_WRITER "/");
    assert_contains(request, "/eu-west-3/s3/aws4_request");
    assert_contains(request, "x-amz-content-sha256;x-amz-date;x-amz-security-token,");
    assert_contains(request, "x-amz-security-token: to/ken=\r\n");
    ck_assert_ptr_null(strstr(request, S3_SECRET));
}

TEST(a_public_bucket_needs_no_credentials) {
    struct test_server server = start_answering(200, "found");
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    ck_assert_str_eq(fetch(open_remote(server.url), object_name(1)), "found");
    ck_assert_ptr_null(strstr(requests_to(&server), "Authorization"));
}

TEST(amazons_refusals_are_told_from_misses) {
    struct test_server server = start_refusing(403, "AccessDenied", "to perform: s3:ListBucket");
    ck_assert_str_eq(fetch(open_remote(server.url), object_name(1)), "(none)");
    server = start_refusing(403, "AccessDenied", "to perform: s3:GetObject");
    assert_contains(fetch_error(open_remote(server.url)), "AccessDenied");
    server = start_refusing(301, "PermanentRedirect", "");
    assert_contains(fetch_error(open_remote(server.url)), "check AWS_REGION");
}

TEST(an_error_that_repeats_a_secret_is_not_quoted) {
    for (const char *const *code = ARGV("ExpiredToken", "hunter2", S3_SECRET); *code; code++) {
        struct test_server server = start_refusing(400, *code, "hunter2");
        setenv("AWS_SESSION_TOKEN", "hunter2", 1);
        ck_assert_str_eq(fetch_error(open_remote(server.url)),
                         format("the bucket kiln answered with status 400, %s",
                                **code == 'E' ? *code : "(words that hold a secret)"));
    }
}

/* Google's server says so of a key that another sweep has just removed. */
TEST(removing_what_is_gone_is_no_error) {
    struct remote *remote = open_remote(start_refusing(404, "NoSuchKey", "").url);
    struct error err;
    assert_works(remote->config->backend->remove(remote, object_name(1), &err));
}

TEST(a_listing_that_is_cut_or_goes_round_removes_nothing) {
    const char *item = format("<Contents><Key>cache/%s</Key><Size>1</Size><LastModified>"
                              "2020-01-01T00:00:00.000Z</LastModified></Contents>",
                              object_name(1));
    for (const char *const *end = ARGV("", "<IsTruncated>true</IsTruncated>",
                                       "<NextContinuationToken>same</NextContinuationToken>");
         *end; end++) {
        struct test_server server = start_answering(200, format("%s%s", item, *end));
        struct error err;
        assert_fails(remote_gc_run(open_remote(server.url), &(struct remote_gc){0}, &err),
                     "not what S3");
        ck_assert_ptr_null(strstr(requests_to(&server), "DELETE"));
    }
}
