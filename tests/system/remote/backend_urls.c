/* URLs of remote caches, and the variables that go with them. Nothing here connects. */
#include "cache/remote/http/http_client.h"
#include "tests/system/remote/backend_helpers.h"

static const struct {
    const char *text, *parts;
} good[] = {
    {"redis://host", "redis|||host|0||"},
    {"REDIS://Host:7000/3/", "redis|||Host|7000|/3|"},
    {"redis://:p%40ss%2F@host?prefix=a%20b", "redis||p@ss/|host|0||prefix=a%20b"},
    {"valkey://ada:a:b@c@[::1]:65535", "valkey|ada|a:b@c|::1|65535||"},
    {"https://host/a%20b/c//", "https|||host|0|/a%20b/c|"},
    {"s3://my.bucket", "s3|||my.bucket|0||"},
    {"file:///a%20b/é", "file||||0|/a b/é|"},
    {"file://localhost/a", "file||||0|/a|"},
    {"/100% plain?", "file||||0|/100% plain?|"},
};

TEST_EACH(a_url_is_taken_apart, COUNT_OF(good)) {
    struct url url;
    struct error err;
    assert_works(url_parse(good[_i].text, &url, &err));
    ck_assert_str_eq(format("%s|%s|%s|%s|%d|%s|%s", url.scheme, url.user, url.password, url.host,
                            url.port, url.path, url.query),
                     good[_i].parts);
}

TEST(a_wrong_url_is_explained_and_not_repeated) {
    const char *const wrong[][2] = {
        {"", "expected a URL"},
        {"hunter2@host:6379", "expected a URL"},
        {"redis:/:hunter2@host", "expected a URL"},
        {"hunter2://host", "not one of: file redis valkey rediss valkeys http https s3"},
        {"rediss://:hunter2@host?ssl_cert_reqs=none", "only option"},
        {"redis://:hunter2", "host or port"},
        {"redis://ada:hunter2", "host or port"},
        {"redis://:hunter2@", "host or port"},
        {"redis://:hunter2@host:", "host or port"},
        {"redis://:hunter2@host:0", "host or port"},
        {"redis://:hunter2@host:65536", "host or port"},
        {"redis://:hunter2@host:80.5", "host or port"},
        {"redis://:hunter2@[::1", "host or port"},
        {"redis://ada:12/hunter2@host", "%2F"},
        {"redis://ada:12?hunter2@host", "%3F"},
        {"redis://:hunter2#@host", "a #"},
        {"redis://:hunter2@host\n", "control character"},
        {"redis://:hunter2%@host", "%25"},
        {"redis://:hunter2%00@host", "%25"},
        {format("redis://:hunter2%s@host", repeat('x', 4096)), "too long"},
        {"redis://host/hunter2", "database's number"},
        {"redis://host/2147483648", "database's number"},
        {"redis://host?password=hunter2", "only option"},
        {"redis://host?prefix=a&password=hunter2", "only option"},
        {format("redis://host?prefix=%s", repeat('x', 128)), "too long"},
        {"https://host/?token=hunter2", "query"},
        {"s3://key:hunter2@bucket", "AWS_SECRET_ACCESS_KEY"},
        {"s3://host:9000/bucket", "AWS_ENDPOINT_URL"},
        {"file://hunter2/a", "three slashes"},
        {"file:///100%", "%25"},
        {format("/%s", repeat('x', PATH_MAX)), "too long"},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        const char *refusal = url_error(wrong[i][0]);
        assert_contains(refusal, wrong[i][1]);
        ck_assert_msg(!strstr(refusal, "hunter2"), "%s", refusal);
    }
}

/* `variables` are NAME=VALUE, with blanks between. */
static void set_only(const char *variables) {
    for (const char *const *name =
             ARGV("ENDPOINT_URL", "ENDPOINT_URL_S3", "REGION", "DEFAULT_REGION", "ACCESS_KEY_ID",
                  "SECRET_ACCESS_KEY", "SESSION_TOKEN");
         *name; name++)
        unsetenv(format("AWS_%s", *name));
    for (char *rest = (char *)format("%s", variables); rest && *rest;)
        putenv((char *)format("AWS_%s", strsep(&rest, " ")));
}

TEST(a_bucket_is_located_by_the_usual_variables) {
    static const char *const places[][3] = {
        {"s3://b/p", "", "https://b.s3.us-east-1.amazonaws.com"},
        {"s3://b", "DEFAULT_REGION=eu-west-1", "https://b.s3.eu-west-1.amazonaws.com"},
        {"s3://b", "DEFAULT_REGION=x REGION=cn-north-1",
         "https://b.s3.cn-north-1.amazonaws.com.cn"},
        {"s3://a.b", "", "https://s3.us-east-1.amazonaws.com/a.b"},
        {"s3://b", "ENDPOINT_URL=http://host:9000/ ENDPOINT_URL_S3=", "http://host:9000/b"},
        {"s3://b", "ENDPOINT_URL=http://x ENDPOINT_URL_S3=https://y/s3", "https://y/s3/b"},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        set_only(places[i][1]);
        const struct url *server =
            &((const struct http_config *)open_remote(places[i][0])->config)->server;
        ck_assert_str_eq(format("%s://%s%s", server->scheme, server->authority, server->path),
                         places[i][2]);
    }
}

TEST(a_wrong_aws_variable_is_named_and_not_repeated) {
    const char *const wrong[][2] = {
        {"ENDPOINT_URL=hunter2:9000", "AWS_ENDPOINT_URL"},
        {"ENDPOINT_URL=https://key:hunter2@host", "AWS_ENDPOINT_URL"},
        {"ENDPOINT_URL=file:///hunter2", "AWS_ENDPOINT_URL"},
        {format("ENDPOINT_URL=https://host/%s", repeat('x', PATH_MAX)), "AWS_ENDPOINT_URL"},
        {"REGION=hunter2/", "AWS_REGION"},
        {"SECRET_ACCESS_KEY=hunter2", "set both"},
        {"ACCESS_KEY_ID=key SECRET_ACCESS_KEY=hunter2\n", "line break"},
        {"ACCESS_KEY_ID=key SECRET_ACCESS_KEY=s SESSION_TOKEN=hunter2\r\nA:b", "line break"},
        {format("ACCESS_KEY_ID=key SECRET_ACCESS_KEY=hunter2%s", repeat('x', 4096)), "too long"},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        set_only(wrong[i][0]);
        const char *refusal = url_error("s3://bucket");
        assert_contains(refusal, wrong[i][1]);
        ck_assert_msg(!strstr(refusal, "hunter2"), "%s", refusal);
    }
}

TEST(the_daemon_names_its_schemes) {
    ck_assert_str_eq(RUN(KILND, "--version").out,
                     "kilnd " KILN_RELEASE
                     "\nshared tiers: file redis valkey rediss valkeys http https s3\n");
}
