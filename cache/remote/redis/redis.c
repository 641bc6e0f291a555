/* redis:// and valkey://, and with TLS rediss:// and valkeys://. An object is the string PREFIX
 * NAME, and a lease PREFIX NAME ":lease", which holds its holder. Both expire by the server's
 * clock. Every command has one key. */
#include "cache/remote/redis/resp.h"
#include "cache/remote/redis/tls.h"

#ifdef HAS_HIREDIS
#include <inttypes.h>

#include "base/text.h"
#include "proto/limits.h"

#define DEFAULT_PORT 6379
#define SMALL_REPLY (4 * KIB)
#define LISTING_REPLY (16 * MIB)
#define MAX_PAGES 1000000

/* A key without an expiry is no lease of Kiln's, and would never expire. */
static const char take_script[] =
    "local holder = redis.call('GET', KEYS[1]) "
    "if holder and holder ~= ARGV[1] and redis.call('PTTL', KEYS[1]) >= 0 then return holder end "
    "redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) "
    "return ARGV[1]";

static const char release_script[] =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

struct redis_key {
    char text[PREFIX_CAPACITY + NAME_CAPACITY + sizeof ":lease"];
};

static struct redis_key key_of(const struct remote *remote, const char *name, const char *suffix) {
    struct redis_key key;
    text_format(key.text, sizeof key.text, "%s%s%s", REDIS_CONFIG(remote)->prefix, name, suffix);
    return key;
}

static bool configure(struct remote_config *base, struct error *err) {
    struct redis_config *config = (struct redis_config *)base;
    struct url *url = &base->url;
    config->transport = &tcp_transport;
    config->port = url->port ? url->port : DEFAULT_PORT;
    uint64_t database = 0;
    if (*url->path && (!text_parse_count(url->path + 1, &database) || database > INT32_MAX))
        return fail(err, ERROR_INVALID, "the path of a Redis URL must be a database's number");
    if (database) text_format(config->database, sizeof config->database, "%d", (int)database);

    const char *prefix = *url->query ? text_after(url->query, "prefix=") : "kiln:";
    if (!prefix || strchr(prefix, '&'))
        return fail(err, ERROR_INVALID, "the only option of a Redis URL is ?prefix=");
    if (!url_decode(slice_of_text(prefix), config->prefix, sizeof config->prefix))
        return fail(err, ERROR_INVALID, "the prefix is too long, or has a %% that should be %%25");

    /* Redis refuses an expiry that overflows when it adds the time. */
    if (base->options.expiry_ms)
        text_format(config->expiry_ms, sizeof config->expiry_ms, "%" PRIu64,
                    min_u64(base->options.expiry_ms, INT64_MAX / 2));

    /* The library must have the headers' version, since its structs differ between versions. */
    static const struct optional_library library = {{"libhiredis.so." STRINGIFY(HIREDIS_SONAME)},
                                                    "libhiredis" STRINGIFY(HIREDIS_SONAME),
                                                    HIREDIS_FUNCTIONS(OPTIONAL_SYMBOL)};
    return optional_load(&library, &config->hiredis, err);
}

/* For a command whose reply matters only by its type. */
static bool command(struct remote *remote, const char *const words[], const struct slice *last,
                    int type, struct error *err) {
    struct resp_batch batch = resp_batch(remote, SMALL_REPLY);
    resp_add(&batch, words, last);
    bool ok = resp_run(&batch, err) && resp_expect(remote, batch.values, type, err);
    resp_batch_free(&batch);
    return ok;
}

/* Runs and frees a batch whose first reply is a string or nothing. */
static bool fetch(struct resp_batch *batch, struct block **ret_text, struct error *err) {
    bool ok = resp_run(batch, err);
    if (ok && batch->values->type != REDIS_REPLY_NIL)
        ok = resp_expect(&batch->resp->base, batch->values, REDIS_REPLY_STRING, err);
    if (ok && block_slice(batch->values->text).size > LIMIT_RESULT)
        ok = fail(err, ERROR_LIMIT, "the object is too large");
    if (ok) {
        *ret_text = batch->values->text;
        batch->values->text = NULL;
    }
    resp_batch_free(batch);
    return ok;
}

static bool get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    const char *expiry_ms = REDIS_CONFIG(remote)->expiry_ms;
    struct redis_key key = key_of(remote, name, "");
    struct resp_batch batch = resp_batch(remote, LIMIT_RESULT + SMALL_REPLY);
    resp_add(&batch, WORDS("GET", key.text), NULL);
    /* Not GETEX: a replica, or a user who may only read, refuses just this and still answers. */
    if (*expiry_ms && !remote->config->options.is_read_only)
        resp_add(&batch, WORDS("PEXPIRE", key.text, expiry_ms), NULL);
    return fetch(&batch, ret_object, err);
}

static bool put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    const char *expiry_ms = REDIS_CONFIG(remote)->expiry_ms;
    struct redis_key key = key_of(remote, name, "");
    return command(remote,
                   *expiry_ms ? WORDS("PSETEX", key.text, expiry_ms) : WORDS("SET", key.text),
                   &object, REDIS_REPLY_STATUS, err);
}

static bool lease(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err) {
    struct redis_key key = key_of(remote, name, ":lease");
    char term_ms[24];
    text_format(term_ms, sizeof term_ms, "%" PRIu64, ms);
    struct resp_batch batch = resp_batch(remote, SMALL_REPLY);
    if (self)
        resp_add(&batch, WORDS("EVAL", take_script, "1", key.text, self->text, term_ms), NULL);
    else
        resp_add(&batch, WORDS("GET", key.text), NULL);
    struct block *holder = NULL;
    bool ok = fetch(&batch, &holder, err);
    if (ok && (holder || self) && !lease_holder_parse(block_slice(holder), ret_holder))
        ok = fail(err, ERROR_PROTOCOL, "the lease does not name a holder");
    block_unref(holder);
    return ok;
}

static bool release(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err) {
    struct redis_key key = key_of(remote, name, ":lease");
    return command(remote, WORDS("EVAL", release_script, "1", key.text, self->text), NULL,
                   REDIS_REPLY_INTEGER, err);
}

static bool text_of(const struct resp_value *value, char *out, size_t capacity) {
    struct slice text = block_slice(value->text);
    return text.size && text.size < capacity && !memchr(text.at, '\0', text.size) &&
           text_format(out, capacity, "%.*s", (int)text.size, text.at);
}

/* The name of the object that `value` is the key of, or NULL. */
static const char *name_in(const struct remote *remote, const struct resp_value *value,
                           struct redis_key *ret_key) {
    if (!text_of(value, ret_key->text, sizeof ret_key->text)) return NULL;
    const char *name = text_after(ret_key->text, REDIS_CONFIG(remote)->prefix);
    return name && name_is_kilns(name) ? name : NULL;
}

/* What list_keys asks about each key. None of the commands counts as a use, as STRLEN would. */
enum { INFO_SIZE, INFO_IDLE_S, INFO_LEFT_MS, INFO_COUNT };

static bool add_key(struct remote *remote, const char *name, const struct resp_value *info,
                    struct buffer *listing, struct error *err) {
    if (info[INFO_SIZE].type == REDIS_REPLY_NIL || info[INFO_IDLE_S].type == REDIS_REPLY_NIL)
        return true;
    if (!resp_expect(remote, &info[INFO_SIZE], REDIS_REPLY_INTEGER, err)) return false;
    uint64_t expiry_ms = remote->config->options.expiry_ms, idle_ms;
    /* A server that evicts by frequency keeps no times, but each use renews the expiry. */
    if (info[INFO_IDLE_S].type == REDIS_REPLY_ERROR && expiry_ms)
        idle_ms = expiry_ms - min_u64(expiry_ms, (uint64_t)info[INFO_LEFT_MS].number);
    else if (resp_expect(remote, &info[INFO_IDLE_S], REDIS_REPLY_INTEGER, err))
        idle_ms = min_u64((uint64_t)info[INFO_IDLE_S].number, UINT32_MAX) * 1000;
    else
        return false;
    return listing_add(listing, name, (uint64_t)info[INFO_SIZE].number, (int64_t)idle_ms, err);
}

static bool list_keys(struct remote *remote, const struct resp_value *keys, size_t count,
                      struct buffer *listing, struct error *err) {
    struct resp_batch batch = resp_batch(remote, LISTING_REPLY);
    struct redis_key key;
    for (size_t i = 0; i < count; i++) {
        if (!name_in(remote, &keys[i], &key)) continue;
        resp_add(&batch, WORDS("MEMORY", "USAGE", key.text), NULL);
        resp_add(&batch, WORDS("OBJECT", "IDLETIME", key.text), NULL);
        resp_add(&batch, WORDS("PTTL", key.text), NULL);
    }
    bool ok = resp_run(&batch, err);
    for (size_t i = 0, asked = 0; ok && i < count; i++) {
        const char *name = name_in(remote, &keys[i], &key);
        if (name) ok = add_key(remote, name, batch.values + INFO_COUNT * asked++, listing, err);
    }
    resp_batch_free(&batch);
    return ok;
}

static bool list(struct remote *remote, bool cleans_up, struct buffer *listing, struct error *err) {
    (void)cleans_up;
    char pattern[2 * PREFIX_CAPACITY + 1], *end = pattern, cursor[24] = "0";
    for (const char *at = REDIS_CONFIG(remote)->prefix; *at; at++) {
        *end++ = '\\';
        *end++ = *at;
    }
    memcpy(end, "*", sizeof "*");

    for (unsigned pages = 0; pages < MAX_PAGES; pages++) {
        struct resp_batch page = resp_batch(remote, LISTING_REPLY);
        resp_add(&page, WORDS("SCAN", cursor, "MATCH", pattern, "COUNT", "1000"), NULL);
        bool ok = resp_run(&page, err) && resp_expect(remote, page.values, REDIS_REPLY_STRING, err);
        if (ok && !text_of(page.values, cursor, sizeof cursor))
            ok = fail(err, ERROR_PROTOCOL, "the server's listing has no cursor");
        ok = ok && list_keys(remote, page.values + 1, page.value_count - 1, listing, err);
        resp_batch_free(&page);
        if (!ok || text_equals(cursor, "0")) return ok;
    }
    return fail(err, ERROR_LIMIT, "the server's listing does not end");
}

static bool remove_object(struct remote *remote, const char *name, struct error *err) {
    struct redis_key key = key_of(remote, name, "");
    return command(remote, WORDS("DEL", key.text), NULL, REDIS_REPLY_INTEGER, err);
}

#define REDIS_OPERATIONS                                                                       \
    .remote_size = sizeof(struct resp), .disconnect = resp_disconnect, .get = get, .put = put, \
    .lease = lease, .release = release, .list = list, .remove = remove_object

const struct backend redis_backend = {
    .config_size = sizeof(struct redis_config),
    .configure = configure,
    REDIS_OPERATIONS,
};
#else
const struct backend redis_backend = {0};
#endif

#ifdef HAS_REDIS_TLS
static bool configure_with_tls(struct remote_config *base, struct error *err) {
    return configure(base, err) && tls_configure((struct tls_config *)base, err);
}

const struct backend redis_tls_backend = {
    .config_size = sizeof(struct tls_config),
    .configure = configure_with_tls,
    REDIS_OPERATIONS,
};
#else
const struct backend redis_tls_backend = {0};
#endif
