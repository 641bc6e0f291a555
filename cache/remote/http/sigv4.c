#include "cache/remote/http/sigv4.h"

#include <sodium.h>

#include "base/text.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define HASH_SIZE crypto_hash_sha256_BYTES
#define TEXT_LIMIT (128 * KIB)

struct hash_text {
    char text[2 * HASH_SIZE + 1];
};

struct header {
    const char *name, *value; /* one whose value is NULL is left out */
    bool is_sent_by_caller;
};

/* What the signature covers, apart from the request's method and target. */
struct signed_parts {
    char time[sizeof "20130524T000000Z"], day[sizeof "20130524"];
    struct hash_text body_hash;
    struct buffer header_lines, header_names;
};

static struct hash_text hash_of(struct slice bytes) {
    uint8_t hash[HASH_SIZE];
    struct hash_text hex;
    crypto_hash_sha256(hash, bytes.at, bytes.size);
    text_hex(hex.text, (struct slice){hash, sizeof hash});
    return hex;
}

/* `key` may be `out`. */
static void hmac(uint8_t out[HASH_SIZE], struct slice key, const char *message) {
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key.at, key.size);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)message, strlen(message));
    crypto_auth_hmacsha256_final(&state, out);
    sodium_memzero(&state, sizeof state);
}

static void add_header(struct list_builder *headers, const char *name, const char *value) {
    struct buffer line = BUFFER_UP_TO(TEXT_LIMIT);
    text_append(&line, "%s: %s", name, value);
    list_add(headers, buffer_string(&line));
    if (line.error) headers->items.error = line.error;
    buffer_free(&line);
}

static void add_signed_headers(const struct sigv4_request *request, const struct aws_keys *keys,
                               struct signed_parts *parts, struct list_builder *headers) {
    /* A proxy may drop the scheme's own port, which would spoil a signature that covered it. */
    const struct url *server = request->server;
    char host[sizeof server->authority];
    text_format(host, sizeof host, "%s", server->authority);
    if (server->port == (text_equals(server->scheme, "https") ? 443 : 80))
        *strrchr(host, ':') = '\0';

    const struct header sorted[] = {
        {"content-type", request->content_type, true},
        {"host", host, false},
        {"x-amz-content-sha256", parts->body_hash.text, false},
        {"x-amz-date", parts->time, false},
        {"x-amz-security-token", *keys->token ? keys->token : NULL, false},
    };
    for (const struct header *header = sorted; header < sorted + COUNT_OF(sorted); header++) {
        if (!header->value) continue;
        text_append(&parts->header_lines, "%s:%s\n", header->name, header->value);
        text_append(&parts->header_names, "%s%s", parts->header_names.size ? ";" : "",
                    header->name);
        if (!header->is_sent_by_caller) add_header(headers, header->name, header->value);
    }
}

static void append_canonical_request(struct buffer *out, const struct sigv4_request *request,
                                     struct signed_parts *parts) {
    const char *target = request->target, *query = strchrnul(target, '?');
    text_append(out, "%s\n%s/%.*s\n%s\n", request->method, request->server->path,
                (int)(query - target), target, *query ? query + 1 : "");
    text_append(out, "%s\n%s\n%s", buffer_string(&parts->header_lines),
                buffer_string(&parts->header_names), parts->body_hash.text);
}

static struct hash_text signature_of(const char *message, const struct aws_keys *keys,
                                     const char *day, const char *region) {
    char first_key[sizeof "AWS4" + sizeof keys->secret];
    uint8_t key[HASH_SIZE];
    text_format(first_key, sizeof first_key, "AWS4%s", keys->secret);
    hmac(key, slice_of_text(first_key), day);
    sodium_memzero(first_key, sizeof first_key);
    const char *const steps[] = {region, "s3", "aws4_request", message};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        hmac(key, (struct slice){key, sizeof key}, steps[i]);
    struct hash_text signature;
    text_hex(signature.text, (struct slice){key, sizeof key});
    return signature;
}

void sigv4_sign(const struct sigv4_request *request, const struct aws_keys *keys,
                struct list_builder *headers) {
    struct signed_parts parts = {.body_hash = hash_of(request->body),
                                 .header_lines = BUFFER_UP_TO(TEXT_LIMIT),
                                 .header_names = BUFFER_UP_TO(TEXT_LIMIT)};
    struct tm utc;
    gmtime_r(&request->time, &utc);
    strftime(parts.time, sizeof parts.time, "%Y%m%dT%H%M%SZ", &utc);
    strftime(parts.day, sizeof parts.day, "%Y%m%d", &utc);
    add_signed_headers(request, keys, &parts, headers);

    struct buffer canonical = BUFFER_UP_TO(TEXT_LIMIT), scope = BUFFER_UP_TO(TEXT_LIMIT);
    struct buffer message = BUFFER_UP_TO(TEXT_LIMIT), authorization = BUFFER_UP_TO(TEXT_LIMIT);
    append_canonical_request(&canonical, request, &parts);
    text_append(&scope, "%s/%s/s3/aws4_request", parts.day, request->region);
    text_append(&message, ALGORITHM "\n%s\n%s\n%s", parts.time, buffer_string(&scope),
                hash_of(buffer_slice(&canonical)).text);
    text_append(&authorization, ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                keys->id, buffer_string(&scope), buffer_string(&parts.header_names),
                signature_of(buffer_string(&message), keys, parts.day, request->region).text);
    add_header(headers, "Authorization", buffer_string(&authorization));

    struct buffer *const texts[] = {
        &parts.header_lines, &parts.header_names, &canonical, &scope, &message, &authorization};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i]->error) headers->items.error = texts[i]->error;
        buffer_free(texts[i]);
    }
}
