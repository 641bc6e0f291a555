#include "cache/remote/http/s3_access.h"

#include "base/text.h"
#include "proto/client_settings.h"

#define HOST_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"

/* A credential_process may take this many times the timeout of a request. */
#define PROCESS_TIMEOUT_FACTOR 12

#define VARIABLE(source, ...) REMOTE_FIRST_VARIABLE((source)->variables, __VA_ARGS__)

static bool choose_region(const struct s3_source *source, const struct aws_profile *profile,
                          struct s3_access *access, struct error *err) {
    const char *variable = VARIABLE(source, "AWS_REGION", "AWS_DEFAULT_REGION");
    const char *region = *variable ? variable : profile->region;
    if (!*region) region = "us-east-1";
    if (!region[strspn(region, LETTERS DIGITS "-_")] &&
        text_format(access->region, sizeof access->region, "%s", region))
        return true;
    return fail(err, ERROR_INVALID, "%s must be a name such as us-east-1",
                *variable ? "AWS_REGION" : "the AWS profile's region");
}

static const char *endpoint_variable(const struct s3_source *source) {
    return VARIABLE(source, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
}

static bool locate_bucket(const struct s3_source *source, const struct aws_profile *profile,
                          struct s3_access *access, struct error *err) {
    if (!choose_region(source, profile, access, err)) return false;
    const char *bucket = source->bucket, *region = access->region;
    const char *variable = endpoint_variable(source);
    const char *endpoint = *variable ? variable : profile->endpoint;
    const char *domain = text_after(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    char url[PATH_MAX];
    size_t length = strlen(endpoint);
    while (length && endpoint[length - 1] == '/') length--;
    bool fits;
    if (*endpoint)
        fits = text_format(url, sizeof url, "%.*s/%s", (int)length, endpoint, bucket);
    else if (!bucket[strspn(bucket, HOST_LABEL)])
        fits = text_format(url, sizeof url, "https://%s.s3.%s.%s", bucket, region, domain);
    else /* Amazon's certificate does not cover a name with dots */
        fits = text_format(url, sizeof url, "https://s3.%s.%s/%s", region, domain, bucket);

    const struct url *server = &access->server;
    if (!fits || !url_parse(url, &access->server, err) || *server->user || *server->password ||
        *server->query ||
        !(text_equals(server->scheme, "http") || text_equals(server->scheme, "https")))
        return fail(err, ERROR_INVALID, "%s must be such as https://host:port",
                    *variable ? "AWS_ENDPOINT_URL" : "the AWS profile's endpoint_url");
    return true;
}

static bool choose_ca_file(const struct s3_source *source, const struct aws_profile *profile,
                           struct s3_access *access, struct error *err) {
    const char *variable = VARIABLE(source, "AWS_CA_BUNDLE");
    const char *path = *variable ? variable : profile->ca_file;
    if (text_format(access->ca_file, sizeof access->ca_file, "%s", path)) return true;
    return fail(err, ERROR_INVALID, "AWS_CA_BUNDLE is too long");
}

static bool has_key_variables(const struct s3_source *source) {
    return *VARIABLE(source, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY");
}

static bool read_key_variables(const struct s3_source *source, struct aws_keys *keys,
                               struct error *err) {
    const char *id = VARIABLE(source, "AWS_ACCESS_KEY_ID");
    const char *secret = VARIABLE(source, "AWS_SECRET_ACCESS_KEY");
    if (!*id || !*secret)
        return fail(err, ERROR_INVALID,
                    "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    return aws_keys_set(keys, id, secret, VARIABLE(source, "AWS_SESSION_TOKEN"), err);
}

static bool choose_keys(struct s3_source *source, const struct aws_profile *profile,
                        struct aws_keys *keys, struct error *err) {
    if (has_key_variables(source)) return read_key_variables(source, keys, err);
    if (!*profile->command) {
        *keys = profile->keys;
        return true;
    }
    struct credential_process process = {profile->command, source->variables,
                                         source->process_timeout_ms};
    if (credential_cache_get(&source->process_keys, &process, keys, err)) return true;
    error_prefix(err, "the credential_process of the AWS profile \"%s\" failed", profile->name);
    return false;
}

static bool choose_access(struct s3_source *source, const struct aws_profile *profile,
                          struct s3_access *access, struct error *err) {
    return locate_bucket(source, profile, access, err) &&
           choose_ca_file(source, profile, access, err) &&
           choose_keys(source, profile, &access->keys, err);
}

bool s3_source_init(struct s3_source *source, const char *bucket, struct text_list variables,
                    uint64_t timeout_ms, struct error *err) {
    struct slice items = variables.items;
    if (items.size > sizeof source->variable_bytes)
        return fail(err, ERROR_INVALID, "PATH and the variables for S3 are too long");
    if (items.size) memcpy(source->variable_bytes, items.at, items.size);
    source->variables = (struct text_list){variables.count, {source->variable_bytes, items.size}};
    source->bucket = bucket;
    source->process_timeout_ms =
        (unsigned)min_u64(timeout_ms, INT32_MAX / PROCESS_TIMEOUT_FACTOR) * PROCESS_TIMEOUT_FACTOR;
    credential_cache_init(&source->process_keys);

    struct s3_access access;
    bool ok = choose_access(source, &(struct aws_profile){0}, &access, err);
    explicit_bzero(&access, sizeof access);
    return ok;
}

struct s3_preview s3_source_preview(const struct s3_source *source) {
    struct aws_profile profile;
    struct s3_access access = {0};
    struct error ignored;
    bool needs_keys = !has_key_variables(source);
    bool is_usable = aws_profile_read(source->variables, needs_keys, &profile, &ignored);
    is_usable &= locate_bucket(source, &profile, &access, &ignored);

    const struct url *server = &access.server;
    uint64_t tag = text_hash(text_hash(text_tag(server->scheme), server->authority), server->path);
    /* A profile that is put right later may name any endpoint. */
    if (!is_usable && !*endpoint_variable(source)) tag = text_hash(tag, profile.name);
    bool is_anonymous = is_usable && needs_keys && !*profile.keys.id && !*profile.command;
    explicit_bzero(&profile, sizeof profile);
    return (struct s3_preview){*server, tag, is_anonymous};
}

bool s3_access_get(struct s3_source *source, struct s3_access *ret_access, struct error *err) {
    struct aws_profile profile;
    bool ok = aws_profile_read(source->variables, !has_key_variables(source), &profile, err) &&
              choose_access(source, &profile, ret_access, err);
    explicit_bzero(&profile, sizeof profile);
    return ok;
}
