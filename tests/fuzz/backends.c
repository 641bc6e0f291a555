/* What the remote cache's backends decode: URLs, Redis's replies, leases, S3's listings, and AWS's
 * profiles and keys. */
#include <inttypes.h>

#include "base/log.h"
#include "cache/remote/file/lease_file.h"
#include "cache/remote/http/aws_ini.h"
#include "cache/remote/http/credential_process.h"
#include "cache/remote/http/s3_xml.h"
#include "cache/remote/redis/resp.h"
#include "cache/remote/remote.h"
#include "tests/fuzz/fuzz.h"

#define NAME "3f/3f000000000000000000000000000001.0"

static void url_seeds(void) {
    SEED_TEXTS("redis://ada:p%40ss@host:6379/3?prefix=a%20", "valkey://:hunter2@[::1]",
               "https://u:hunter2@host/a/b/", "s3://bucket/a%2Fb", "file://localhost/a%20b/", "/a");
}

/* Making a site connects to nothing. */
FUZZ(url, 30000) {
    const char *text = take_text(&input, '\0');
    struct url url, again;
    struct error err;
    struct remote_config *config = remote_config_new(text, &(struct remote_options){0}, &err);
    REQUIRE(config || !strstr(err.text, "hunter2"));
    remote_config_free(config);
    if (!url_parse(text, &url, &err) || text_equals(url.scheme, "file")) return;
    REQUIRE(*url.host && !strpbrk(url.authority, "@/?# "));

    struct buffer *spelled = temp_buffer();
    text_append(spelled, "%s://", url.scheme);
    url_encode(spelled, url.user, "");
    buffer_append_string(spelled, ":");
    url_encode(spelled, url.password, "");
    text_append(spelled, "@%s%s?%s", url.authority, url.path, url.query);
    REQUIRE(url_parse(buffer_string(spelled), &again, &err) && url.port == again.port);
    REQUIRE(text_equals(url.user, again.user) && text_equals(url.password, again.password));
    REQUIRE(text_equals(url.host, again.host) && text_equals(url.path, again.path));
}

static void redis_replies_seeds(void) {
    SEED_TEXTS("$5\r\nhello\r\n:1\r\n", "$-1\r\n-ERR no\r\n", "+OK\r\n*-1\r\n",
               "*2\r\n$1\r\n0\r\n*1\r\n$3\r\nkey\r\n:-2\r\n");
}

/* Whether `input` starts with the replies to two commands. If so, they go to `out`. */
static bool parse_in_steps(struct slice input, size_t step, struct buffer *out) {
    static struct remote_config *config;
    struct error err;
    if (!config) config = remote_config_new("redis://unused", &(struct remote_options){0}, &err);
    REQUIRE(config);
    struct remote *remote = remote_new(config);
    struct resp_batch batch = resp_batch(remote, MIB);
    batch.command_count = 2;
    bool ok = true;
    for (struct reader in = reader_of(input); ok && in.left && batch.answered < 2;)
        ok = resp_parse(&batch, reader_take(&in, min_u64(step, in.left)), &err);
    ok = ok && batch.answered == 2;
    REQUIRE(!ok || batch.value_count >= 2);
    for (size_t i = 0; ok && i < batch.value_count; i++) {
        text_append(out, "%d %lld", batch.values[i].type, batch.values[i].number);
        buffer_bytes(out, block_slice(batch.values[i].text));
    }
    resp_batch_free(&batch);
    remote_free(remote);
    return ok;
}

FUZZ(redis_replies, 30000) {
    struct buffer *at_once = temp_buffer(), *by_bytes = temp_buffer();
    bool is_whole = parse_in_steps(input, input.size, at_once);
    bool starts_whole = parse_in_steps(input, 1, by_bytes);
    if (is_whole)
        REQUIRE(starts_whole && slice_equals(buffer_slice(at_once), buffer_slice(by_bytes)));
}

static void lease_line_seeds(void) {
    SEED_TEXTS("c0ffee 0123456789abcdef 10000\n",
               "0123456789abcdef0123456789ABCDEF 0 2147483647\n");
}

FUZZ(lease_line, 50000) {
    struct lease_line line, again;
    if (!lease_line_parse(take_text(&input, '\0'), &line)) return;
    REQUIRE(*line.holder.text && line.ms <= INT32_MAX);
    char text[96];
    REQUIRE(text_format(text, sizeof text, "%s %016" PRIx64 " %" PRIu64 "\n", line.holder.text,
                        line.token, line.ms));
    REQUIRE(lease_line_parse(text, &again) && text_equals(line.holder.text, again.holder.text));
    REQUIRE(line.token == again.token && line.ms == again.ms);
    /* One that is cut short must not pass for a shorter term. */
    text[strlen(text) - 1] = '\0';
    REQUIRE(!lease_line_parse(text, &again));
}

static void s3_listing_seeds(void) {
    SEED_TEXTS("<IsTruncated>false</IsTruncated><Contents><Key>p&amp;&#x2f;" NAME "</Key><Size>12"
               "</Size><LastModified>2026-01-02T03:04:05.000Z</LastModified></Contents>",
               "<NextContinuationToken>&quot;a&#43;&lt;</NextContinuationToken>",
               "<Error><Code>NoSuchKey</Code></Error>");
}

FUZZ(s3_listing, 40000) {
    struct buffer listing = BUFFER_UP_TO(MIB);
    struct s3_cursor cursor = {"last"};
    struct error err;
    char code[10];
    bool ok = s3_page_parse(input, "p&/", INT64_C(1) << 41, &listing, &cursor, &err);
    REQUIRE(ok != text_equals(cursor.text, "last"));
    REQUIRE(!listing.size || slice_contains(input, "</Contents>"));
    REQUIRE(xml_text(input, "Code", code, sizeof code) ? strlen(code) < sizeof code : !*code);
    buffer_free(&listing);
}

static void aws_profile_seeds(void) {
    SEED_TEXTS("[a]\r\nKey: #1\r\n; note\n[b]\nkey = 2",
               "[profile \"a\"] # note\nkey =\n  key = 1\n\n  # note\n  more\nother = 2\n");
}

FUZZ(aws_profile, 20000) {
    const struct slice sections[] = {ini_section(input, "", "a"),
                                     ini_section(input, "profile", "a")};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct slice value = ini_value(sections[i], "key"), nested = ini_value(value, "key");
        REQUIRE(nested.size <= value.size && value.size <= sections[i].size);
        char text[16];
        if (ini_copy(value, text, sizeof text))
            REQUIRE(strlen(text) <= value.size && !strchr(text, '\n'));
    }
}

static void process_keys_seeds(void) {
    SEED_TEXTS("{\"Version\": 1, \"AccessKeyId\": \"a\", \"SecretAccessKey\": \"hunter2\", "
               "\"SessionToken\": \"c\\u000b\", \"Expiration\": \"2030-01-02T03:04:05.6+01:00\"}");
}

FUZZ(process_keys, 20000) {
    struct process_keys read;
    struct error err;
    if (credential_process_parse(take_text(&input, '\0'), &read, &err))
        REQUIRE(*read.keys.id && *read.keys.secret && !strpbrk(read.keys.token, "\r\n"));
    else
        REQUIRE(!strstr(err.text, "hunter2"));
}
