/* AWS profiles, and credentials that are renewed. */
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "cache/remote/common/backend.h"
#include "cache/remote/http/credential_cache.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

#define CONFIG "home/.aws/config"
#define CREDENTIALS "home/.aws/credentials"
#define KEYS(id) "aws_access_key_id = " id "\naws_secret_access_key = hunter2\n"

/* A bucket that refuses every request with that code. No variable but its endpoint stays set. */
static struct test_server start_bucket(int status, const char *code) {
    const char *body = format("<Error><Code>%s</Code></Error>", code);
    struct test_server server = start_canned_server(
        "s3", format("HTTP/1.1 %d X\r\nContent-Length: %zu\r\n\r\n%s", status, strlen(body), body),
        NULL, 0);
    for (const char *const *name =
             ARGV("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "DEFAULT_REGION", "PROFILE",
                  "DEFAULT_PROFILE", "CONFIG_FILE", "SHARED_CREDENTIALS_FILE");
         *name; name++)
        unsetenv(format("AWS_%s", *name));
    /* If Kiln missed an endpoint, its request must not reach Amazon. */
    setenv("https_proxy", getenv("AWS_ENDPOINT_URL"), 1);
    setenv("no_proxy", "127.0.0.1", 1);
    return server;
}

static struct test_server start_empty_bucket(void) {
    return start_bucket(404, "NoSuchKey");
}

static const char *endpoint_of(const struct test_server *server) {
    return format("http://127.0.0.1:%d", server->port);
}

/* What the server has received since the last call. */
static const char *take_requests(const struct test_server *server) {
    const char *requests = requests_to(server);
    unlink(format("%s/requests", server->dir));
    return requests;
}

static const char *request_from(struct remote *remote, const struct test_server *server) {
    ck_assert_str_eq(fetch(remote, object_name(1)), "(none)");
    return take_requests(server);
}

static const char *next_request(const struct test_server *server) {
    return request_from(open_remote(server->url), server);
}

static size_t count_in(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

static void put_script(const char *path, const char *lines) {
    put_file(path, format("#!/bin/sh\n%s\n", lines));
    ck_assert_int_eq(chmod(path, 0700), 0);
}

/* The default profile's credential_process counts its runs in $run, and then does `lines`. Their
 * `keys ID [MEMBERS]` prints keys. */
static void use_process(const char *lines) {
    put_script("helper", format("cd '%s'; echo >>runs; run=$(wc -l <runs)\n"
                                "keys() { printf '{\"Version\": 1, \"AccessKeyId\": \"%%s\", "
                                "\"SecretAccessKey\": \"%s\"%%s}\\n' \"$1\" \"$2\"; }\n%s",
                                test_dir(), S3_SECRET, lines));
    put_file(CONFIG, format("[default]\ncredential_process = '%s/helper'\n", test_dir()));
    put_file("runs", "");
}

static size_t runs(void) {
    return size_of_file("runs");
}

/* The second argument of `keys`, for keys that last that long. */
#define LASTING(seconds) \
    "\", \\\"Expiration\\\": \\\"$(date -u -d '" #seconds " seconds' +%FT%T.%3NZ)\\\"\""

TEST(keys_are_chosen_in_the_order_of_the_aws_cli) {
    struct test_server server = start_empty_bucket();
    put_file(CONFIG, "[default]\n" KEYS("CONFIG"));
    assert_contains(next_request(&server), "Credential=CONFIG/");
    use_process("keys PROCESS");
    put_file(CONFIG, format("%s" KEYS("CONFIG"), get_file(CONFIG)));
    assert_contains(next_request(&server), "Credential=PROCESS/");
    put_file(CREDENTIALS, "[default]\n" KEYS("DEFAULT") "[a]\n" KEYS("A") "[b]\n" KEYS("B"));
    assert_contains(next_request(&server), "Credential=DEFAULT/");
    setenv("AWS_DEFAULT_PROFILE", "a", 1);
    assert_contains(next_request(&server), "Credential=A/");
    setenv("AWS_PROFILE", "b", 1);
    assert_contains(next_request(&server), "Credential=B/");

    put_file("other", "[b]\n" KEYS("OTHER"));
    setenv("AWS_SHARED_CREDENTIALS_FILE", "other", 1);
    struct remote *remote = open_remote(server.url);
    ck_assert_int_eq(chdir("home"), 0);
    assert_contains(request_from(remote, &server), "Credential=OTHER/");
    put_file("mine", "[profile b]\n" KEYS("MINE") "[b]\n" KEYS("BARE"));
    setenv("AWS_CONFIG_FILE", "~/mine", 1);
    assert_contains(next_request(&server), "Credential=MINE/");
    setenv("AWS_ACCESS_KEY_ID", "VARIABLE", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "hunter2", 1);
    assert_contains(next_request(&server), "Credential=VARIABLE/");
}

TEST(files_are_read_as_people_write_them) {
    static const char *const files[] = {
        "[profile my ci]\naws_access_key_id=ID\naws_secret_access_key=#x\naws_session_token=t==",
        "\xef\xbb\xbf[profile my ci]\r\naws_access_key_id = ID \r\naws_secret_access_key = x\r\n"
        "aws_session_token = t==\r\n",
        "[profile \"my ci\"] # mine\n  AWS_ACCESS_KEY_ID: ID\n\n# role_arn = r\n; role_arn = r\n"
        "  aws_secret_access_key\t=\tx\n  aws_session_token = t==\n[profile my]\nrole_arn = r\n",
        "[profile my ci]\n" KEYS("OLD") "[profile my ci]\n" KEYS(
            "ID") "aws_session_token =\n t==\n"
                  "s3 =\n  aws_access_key_id = NESTED\n  role_arn = r\nstray words\n",
    };
    struct test_server server = start_empty_bucket();
    setenv("AWS_PROFILE", "my ci", 1);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        put_file(CONFIG, files[i]);
        const char *request = next_request(&server);
        assert_contains(request, "Credential=ID/");
        assert_contains(request, "x-amz-security-token: t==\r\n");
    }
}

TEST(a_profile_gives_the_region_and_endpoint_that_no_variable_does) {
    struct test_server server = start_empty_bucket();
    const char *endpoint = endpoint_of(&server);
    put_file(CREDENTIALS, "[default]\n" KEYS("ID"));
    put_file(CONFIG,
             format("[default]\nregion = eu-west-3\nendpoint_url = %s/general\n", endpoint));
    assert_contains(next_request(&server), "GET /kiln/cache/");
    unsetenv("AWS_ENDPOINT_URL");
    const char *request = next_request(&server);
    assert_contains(request, "GET /general/kiln/cache/");
    assert_contains(request, "/eu-west-3/s3/");

    put_file(CONFIG, format("%sservices = mine\n[services mine]\ns3 =\n  endpoint_url = %s/own\n"
                            "sts =\n  endpoint_url = %s/sts\n",
                            get_file(CONFIG), endpoint, endpoint));
    setenv("AWS_DEFAULT_REGION", "us-west-2", 1);
    request = next_request(&server);
    assert_contains(request, "GET /own/kiln/cache/");
    assert_contains(request, "/us-west-2/s3/");
}

static uint64_t location_with_profile(const char *name) {
    setenv("AWS_PROFILE", name, 1);
    return remote_config_location_tag(open_remote("s3://bucket")->config);
}

/* Clients with the same location upload each other's unsent entries. */
TEST(profiles_share_a_location_only_if_they_share_an_endpoint) {
    start_empty_bucket();
    unsetenv("AWS_ENDPOINT_URL");
    put_file(CONFIG, "[profile a]\nendpoint_url = http://127.0.0.1:1\n"
                     "[profile b]\nendpoint_url = http://127.0.0.1:1\n"
                     "[profile c]\nendpoint_url = http://127.0.0.1:2\n");
    put_file(CREDENTIALS, "[a]\n" KEYS("A") "[b]\n" KEYS("B") "[c]\n" KEYS("A") "[d]\n" KEYS("A"));
    ck_assert_uint_eq(location_with_profile("a"), location_with_profile("b"));
    ck_assert_uint_ne(location_with_profile("a"), location_with_profile("c"));
    ck_assert_uint_ne(location_with_profile("d"), location_with_profile("absent"));
}

/* nginx is no bucket, so its 404 is the sign that its certificate was accepted. */
TEST(a_profile_gives_the_certificates_that_no_variable_does) {
    const char *url = format("%s", start_empty_bucket().url);
    struct test_server server = start_webdav_tls(NULL);
    const char *certificate = format("%s", getenv("CURL_CA_BUNDLE"));
    unsetenv("CURL_CA_BUNDLE");
    setenv("AWS_ENDPOINT_URL", server.url, 1);
    assert_contains(fetch_error(open_remote(url)), "certificate");
    put_file(CONFIG, format("[default]\nca_bundle = %s\n", certificate));
    assert_contains(fetch_error(open_remote(url)), "status 404");
    put_file(CONFIG, "[default]\nca_bundle = /absent\n");
    setenv("AWS_CA_BUNDLE", certificate, 1);
    assert_contains(fetch_error(open_remote(url)), "status 404");
}

TEST(a_profile_that_cannot_be_used_is_an_error_and_not_anonymous) {
    static const char *const wrong[][2] = {
        {"[profile other]\n", "\"ci\" is not in"},
        {"[profile ci]\nregion = eu-west-3\n", "\"ci\" has no credentials"},
        {"[profile ci]\nrole_arn = r\nsource_profile = ci\n" KEYS("ID"), "has role_arn"},
        {"[profile ci]\nrole_arn = r\nweb_identity_token_file = f\n", "has web_identity"},
        {"[profile ci]\nsso_session = s\n", "has sso_session"},
        {"[profile ci]\nsso_start_url = u\n", "has sso_start_url"},
    };
    struct test_server server = start_empty_bucket();
    setenv("AWS_PROFILE", "ci", 1);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        put_file(CONFIG, wrong[i][0]);
        struct remote *remote = open_remote(server.url);
        ck_assert(!remote_config_is_anonymous(remote->config));
        assert_contains(fetch_error(remote), wrong[i][1]);
        assert_contains(fetch_error(remote), "credential_process");
    }
    struct remote *remote = open_remote(server.url);
    put_file(CONFIG, "[profile ci]\naws_secret_access_key = hunter2\n");
    assert_contains(fetch_error(remote), "needs both");
    put_file(CONFIG, format("[profile ci]\naws_access_key_id = %s\n", repeat('x', 256)));
    assert_contains(fetch_error(remote), "too long");
    put_file(CONFIG, "[profile ci]\nregion = a/b\n" KEYS("ID"));
    assert_contains(fetch_error(remote), "profile's region");
    ck_assert_str_eq(take_requests(&server), "");
    put_file(CONFIG, "[profile ci]\nsso_session = s\n" KEYS("ID"));
    assert_contains(request_from(remote, &server), "Credential=ID/");
}

TEST(keys_in_variables_need_no_usable_profile) {
    struct test_server server = start_empty_bucket();
    obey_file_modes();
    put_file(CONFIG, "[default]\nsso_session = s\nregion = eu-west-3\n");
    ck_assert(remote_config_is_anonymous(open_remote(server.url)->config));
    setenv("AWS_PROFILE", "default", 1);
    assert_contains(fetch_error(open_remote(server.url)), "has sso_session");
    put_file(CREDENTIALS, "");
    ck_assert_int_eq(chmod(CREDENTIALS, 0), 0);
    assert_contains(fetch_error(open_remote(server.url)), "Permission denied");

    setenv("AWS_ACCESS_KEY_ID", "VARIABLE", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "hunter2", 1);
    assert_contains(next_request(&server), "/eu-west-3/s3/");
    setenv("AWS_PROFILE", "absent", 1);
    assert_contains(next_request(&server), "Credential=VARIABLE/");
}

TEST(files_that_are_rewritten_are_read_again) {
    struct test_server first = start_bucket(403, "AccessDenied"), second = start_empty_bucket();
    unsetenv("AWS_ENDPOINT_URL");
    put_file(CONFIG, format("[default]\nendpoint_url = %s\n", endpoint_of(&first)));
    struct remote *remote = open_remote(first.url);
    ck_assert(remote_config_is_anonymous(remote->config));
    ck_assert_ptr_null(strstr(request_from(remote, &first), "Authorization"));
    ck_assert(remote_config_is_anonymous(remote->config) && remote_was_denied(remote));

    put_file(CREDENTIALS, "[default]\n" KEYS("ONE"));
    assert_contains(request_from(remote, &first), "Credential=ONE/");
    ck_assert(!remote_config_is_anonymous(remote->config));
    put_file(CREDENTIALS, "[default]\n" KEYS("TWO"));
    put_file(CONFIG, format("[default]\nendpoint_url = %s\n", endpoint_of(&second)));
    assert_contains(request_from(remote, &second), "Credential=TWO/");
    ck_assert(!remote_was_denied(remote));
    ck_assert_str_eq(take_requests(&first), "");
}

TEST(a_process_gets_its_words_as_written_and_runs_once_for_lasting_keys) {
    struct test_server server = start_empty_bucket();
    use_process("printf '<%s>' \"$@\" >words; keys ID$run " LASTING(3600));
    put_file(CONFIG, format("[default]\ncredential_process = \"%s/helper\" 'a b' $HOME\n  ';' *\n",
                            test_dir()));
    struct remote *remote = open_remote(server.url);
    ck_assert(!remote_config_is_anonymous(remote->config) && runs() == 0);
    for (int i = 0; i < 3; i++) assert_contains(request_from(remote, &server), "Credential=ID1/");
    ck_assert_str_eq(get_file("words"), "<a b><$HOME><;><*>");
    put_file(CONFIG, format("[default]\ncredential_process = %s/helper other\n", test_dir()));
    assert_contains(request_from(remote, &server), "Credential=ID2/");
}

TEST(a_process_runs_again_when_its_keys_are_about_to_expire) {
    struct test_server server = start_empty_bucket();
    use_process("[ $run = 1 ] && keys OLD " LASTING(4) " || keys NEW");
    struct remote *remote = open_remote(server.url);
    struct block *object;
    /* This fails only on a machine so slow that the keys have already expired. */
    remote_get(remote, object_name(1), &object, &(struct error){0});
    while (!strstr(request_from(remote, &server), "Credential=NEW/")) clock_sleep_ms(200);
    ck_assert_uint_eq(runs(), 2);
}

static const char *cached_id(struct credential_cache *cache) {
    struct credential_process process = {format("'%s/helper'", test_dir()),
                                         .timeout_ms = LONG_TIMEOUT_MS};
    struct aws_keys keys;
    struct error err;
    assert_works(credential_cache_get(cache, &process, &keys, &err));
    return format("%s", keys.id);
}

TEST(keys_are_renewed_early_and_outlive_a_renewal_that_fails) {
    use_process("[ $run != 2 ] && keys ID$run " LASTING(3600));
    struct credential_cache cache = {0};
    credential_cache_init(&cache);
    ck_assert_str_eq(cached_id(&cache), "ID1");
    ck_assert_int_eq(cache.latest.expiry_ms - cache.renewal_ms, HOUR_MS / 12);
    cache.renewal_ms = 0;
    for (int i = 0; i < 2; i++) ck_assert_str_eq(cached_id(&cache), "ID1");
    ck_assert_uint_eq(runs(), 2);
    cache.renewal_ms = 0;
    ck_assert_str_eq(cached_id(&cache), "ID3");
}

static void *fetch_nothing(void *remote) {
    struct block *object;
    return remote_get(remote, "absent", &object, &(struct error){0}) ? remote : NULL;
}

TEST(threads_share_one_run) {
    struct test_server server = start_empty_bucket();
    use_process("sleep 0.3; keys ID$run");
    const struct remote_config *config = open_remote(server.url)->config;
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, fetch_nothing, remote_new(config)), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *remote;
        pthread_join(threads[i], &remote);
        ck_assert_ptr_nonnull(remote);
        remote_free(remote);
    }
    ck_assert_uint_eq(runs(), 1);
    ck_assert_uint_eq(count_in(take_requests(&server), "Credential=ID1/"), COUNT_OF(threads));
}

TEST(a_refused_token_is_renewed_once_for_each_request) {
    for (const char *const *code = ARGV("ExpiredToken", "InvalidToken"); *code; code++) {
        struct test_server server = start_bucket(400, *code);
        use_process("keys ID \", \\\"SessionToken\\\": \\\"token$run\\\"\"");
        assert_contains(fetch_error(open_remote(server.url)), *code);
        const char *requests = take_requests(&server);
        assert_contains(requests, "x-amz-security-token: token2\r\n");
        ck_assert(count_in(requests, "GET ") == 2 && runs() == 2);

        use_process("keys SAME");
        assert_contains(fetch_error(open_remote(server.url)), *code);
        ck_assert(count_in(take_requests(&server), "GET ") == 1 && runs() == 2);
    }
    struct test_server server = start_bucket(400, S3_SECRET);
    use_process("keys ID");
    assert_contains(fetch_error(open_remote(server.url)), "(words that hold a secret)");
    ck_assert_uint_eq(runs(), 1);
}

static void expect_process_error(const struct test_server *server, const char *part) {
    const char *error = fetch_error(open_remote(server->url));
    assert_contains(error, "the credential_process of the AWS profile \"default\" failed");
    assert_contains(error, part);
    ck_assert_msg(!strstr(error, "hunter2") && !strstr(error, S3_SECRET), "%s", error);
}

TEST(a_process_that_fails_is_explained_without_its_output) {
    static const char *const scripts[][2] = {
        {"keys hunter2; echo hunter2 >&2; exit 3", "ended with status 3"},
        {"echo hunter2", "must be JSON"},
        {"keys hunter2 | sed 's/: 1/: 2/'", "\"Version\": 1"},
        {"keys ID ', \"Expiration\": \"hunter2\"'", "Expiration must be"},
        {"keys ID ', \"SessionToken\": \"hunter2\\r\\nA: b\"'", "line break"},
        {"keys ID " LASTING(-60), "have expired"},
    };
    static const char *const commands[][2] = {
        {"no-such-helper hunter2", "no-such-helper is not on PATH"},
        {"/no-such-helper hunter2", "cannot run /no-such-helper"},
        {"~/helper hunter2", "must be an absolute path"},
        {"TOKEN=hunter2 helper", "`env`"},
        {"helper 'hunter2", "open quote"},
    };
    struct test_server server = start_empty_bucket();
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        use_process(scripts[i][0]);
        expect_process_error(&server, scripts[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        put_file(CONFIG, format("[default]\ncredential_process = %s\n", commands[i][0]));
        expect_process_error(&server, commands[i][1]);
    }
    ck_assert_str_eq(take_requests(&server), "");
}

TEST(a_process_that_hangs_is_killed_with_its_children) {
    struct test_server server = start_empty_bucket();
    use_process("sleep 600 & echo $! >child; wait");
    struct remote *remote = open_remote_with(server.url, (struct remote_options){.timeout_ms = 50});
    do assert_contains(fetch_error(remote), "took more than 600 ms");
    while (!size_of_file("child"));
    await_exit((pid_t)strtol(get_file("child"), NULL, 10));
}

TEST(an_expiration_may_have_a_fraction_and_a_zone) {
    for (const char *const *time = ARGV("2030-01-02T03:04:05Z", "2030-01-02T03:04:05.678+00:00",
                                        "2030-01-01T21:34:05-05:30", "2030-01-02 03:04:05");
         *time; time++) {
        struct process_keys keys;
        struct error err;
        const char *output = format("{\"Version\": 1, \"AccessKeyId\": \"a\", "
                                    "\"SecretAccessKey\": \"b\", \"Expiration\": \"%s\"}",
                                    *time);
        assert_works(credential_process_parse(output, &keys, &err));
        ck_assert_int_eq(keys.expiry_ms, INT64_C(1893553445000));
    }
}

/* The daemon is started first, by someone with another environment. */
TEST_WITH_BUCKET(a_real_bucket_serves_a_clients_profile_and_its_renewed_keys) {
    start_empty_bucket();
    struct test_server server = start_s3();
    setenv("no_proxy", "127.0.0.1", 1);
    unsetenv("AWS_ACCESS_KEY_ID");
    unsetenv("AWS_SECRET_ACCESS_KEY");
    unsetenv("AWS_ENDPOINT_URL");
    setenv("STARTERS", "1", 1);
    daemon_count("pid");

    use_remote(server.url);
    use_process("env >environment; [ $run = 1 ] && keys revoked || keys " S3_WRITER);
    put_file("client/.aws/config",
             format("[profile ci]\nendpoint_url = %s\ncredential_process = helper\n",
                    endpoint_of(&server)));
    setenv("HOME", format("%s/client", test_dir()), 1);
    setenv("PATH", format("%s:%s", getenv("PATH"), test_dir()), 1);
    setenv("AWS_PROFILE", "ci", 1);
    upload_storing(1);
    ck_assert_uint_eq(runs(), 2);
    assert_contains(get_file("environment"), format("HOME=%s\n", getenv("HOME")));
    ck_assert_ptr_null(strstr(get_file("environment"), "STARTERS"));

    put_file("client/.aws/credentials",
             "[ci]\naws_access_key_id = " S3_READER "\naws_secret_access_key = " S3_SECRET "\n");
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_REMOTE, 1);
}

TEST(a_process_that_outlasts_a_lookup_serves_later_ones) {
    struct test_server server = start_empty_bucket();
    use_process("until [ -e go ]; do sleep 0.05; done; keys SLOW");
    setenv("KILN_REMOTE_TIMEOUT", "3", 1);
    use_remote(server.url);
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_MISS, 1);
    ck_assert_str_eq(remote_text("state"), "down");
    put_file("go", "");
    await_remote_state("up");
    assert_contains(take_requests(&server), "Credential=SLOW/");
    ck_assert_uint_eq(runs(), 1);
}

static const char *requests_for_miss(const struct test_server *server, int value) {
    take_requests(server);
    struct test_job job = job_storing(value);
    expect_value(&job, KILN_MISS, value);
    return requests_to(server);
}

TEST(the_daemons_keys_never_go_with_a_clients_profile) {
    struct test_server ours = start_empty_bucket(), theirs = start_empty_bucket();
    unsetenv("AWS_ENDPOINT_URL");
    put_file("operator/.aws/config",
             format("[default]\nendpoint_url = %s\n", endpoint_of(&theirs)));
    put_file(CONFIG, format("[default]\nendpoint_url = %s\n"
                            "[profile ci]\nendpoint_url = %s\n" KEYS("CLIENT"),
                            endpoint_of(&ours), endpoint_of(&ours)));
    use_remote(theirs.url);
    setenv("KILN_REMOTE_READ_ONLY", "1", 1);
    pid_t pid = start_program(ARGV("env", format("HOME=%s/operator", test_dir()),
                                   "AWS_ACCESS_KEY_ID=OPERATOR", "AWS_SECRET_ACCESS_KEY=hunter2",
                                   "KILN_REMOTE_SOURCE=1", KILND),
                              "log");
    await_text("log.err", "listening");
    assert_contains(requests_for_miss(&theirs, 1), "Credential=OPERATOR/");
    ck_assert_str_eq(requests_to(&ours), "");

    setenv("AWS_PROFILE", "ci", 1);
    const char *requests = requests_for_miss(&ours, 2);
    assert_contains(requests, "Credential=CLIENT/");
    ck_assert_ptr_null(strstr(requests, "OPERATOR"));
    ck_assert_str_eq(json_text(json_member(daemon_stats(), "settings"), "remote_source"), "off");
    restart_daemon();
    ck_assert_int_eq(finish_program(pid), 0);
}

TEST(a_daemon_without_credentials_uses_its_clients_default_profile) {
    struct test_server server = start_empty_bucket();
    put_file(CREDENTIALS, "[default]\n" KEYS("CLIENT"));
    use_remote(server.url);
    pid_t pid = start_program(ARGV("env", format("HOME=%s/operator", test_dir()), KILND), "log");
    await_text("log.err", "listening");
    unsetenv("AWS_ENDPOINT_URL");
    assert_contains(requests_for_miss(&server, 1), "Credential=CLIENT/");
    restart_daemon();
    ck_assert_int_eq(finish_program(pid), 0);
}
