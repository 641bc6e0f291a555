/* Chooses the backend, and does what is the same for all. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/remote/common/backend.h"
#include "cache/remote/optional.h"
#include "proto/limits.h"

#define HEX_DIGITS "0123456789abcdef"
#define NAME_CHARACTERS HEX_DIGITS "ghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ./"
#define MIN_DIGEST_DIGITS 16
#define MIN_PROGRESS (4 * KIB)
#define MAX_LISTING_SIZE (4 * GIB) /* some 24 million objects */

#ifdef HAS_HIREDIS
#define IF_HIREDIS(with, without) with
#else
#define IF_HIREDIS(with, without) without
#endif

#ifdef HAS_CURL
#define IF_CURL(with, without) with
#else
#define IF_CURL(with, without) without
#endif

static const struct scheme {
    const char *name;
    const struct backend *backend; /* NULL if this build lacks the library */
    const char *library, *package;
} schemes[] = {
    {"file", &file_backend, NULL, NULL},
    {"redis", IF_HIREDIS(&redis_backend, NULL), "hiredis", "libhiredis-dev"},
    {"valkey", IF_HIREDIS(&redis_backend, NULL), "hiredis", "libhiredis-dev"},
    {"http", IF_CURL(&http_backend, NULL), "libcurl", "libcurl4-openssl-dev"},
    {"https", IF_CURL(&http_backend, NULL), "libcurl", "libcurl4-openssl-dev"},
    {"s3", IF_CURL(&s3_backend, NULL), "libcurl", "libcurl4-openssl-dev"},
};

const char *remote_schemes(void) {
    return "file" IF_HIREDIS(" redis valkey", "") IF_CURL(" http https s3", "");
}

static const struct backend *backend_of(const char *name, struct error *err) {
    for (const struct scheme *scheme = schemes; scheme < schemes + COUNT_OF(schemes); scheme++) {
        if (!text_equals(scheme->name, name)) continue;
        if (!scheme->backend)
            error_set(err, ERROR_NOT_FOUND,
                      "%s:// needs %s, which this build lacks; install its headers, as with "
                      "`apt-get install %s`, and build Kiln again",
                      name, scheme->library, scheme->package);
        return scheme->backend;
    }
    if (text_equals(name, "rediss") || text_equals(name, "valkeys"))
        error_set(err, ERROR_INVALID,
                  "Redis over TLS is not supported; use redis:// through a tunnel such as stunnel");
    else
        error_set(err, ERROR_INVALID, "the URL's scheme is not one of: %s", remote_schemes());
    return NULL;
}

struct remote_config *remote_config_new(const char *url, const struct remote_options *options,
                                        struct error *err) {
    struct url parsed;
    const struct backend *backend =
        url_parse(url, &parsed, err) ? backend_of(parsed.scheme, err) : NULL;
    if (!backend) return NULL;
    struct remote_config *config = must(calloc(1, backend->config_size));
    *config = (struct remote_config){backend, *options, parsed, {config->url.password}};
    if (backend->configure(config, err)) return config;
    remote_config_free(config);
    return NULL;
}

void remote_config_free(struct remote_config *config) {
    if (config) explicit_bzero(config, config->backend->config_size);
    free(config);
}

bool remote_config_has_leases(const struct remote_config *config) {
    return config->backend->lease;
}

struct remote *remote_new(const struct remote_config *config) {
    struct remote *remote = must(calloc(1, config->backend->remote_size));
    remote->config = config;
    return remote;
}

void remote_free(struct remote *remote) {
    if (remote && remote->config->backend->disconnect) remote->config->backend->disconnect(remote);
    free(remote);
}

static bool name_is_valid(const char *name) {
    size_t length = strspn(name, NAME_CHARACTERS);
    return length && length < NAME_CAPACITY && !name[length] && !strchr("./", *name) &&
           name[length - 1] != '/' && !strstr(name, "/.") && !strstr(name, "//");
}

bool name_is_kilns(const char *name) {
    return name_is_valid(name) && strspn(name, HEX_DIGITS) == 2 && strrchr(name, '/') == name + 2 &&
           strspn(name + 3, HEX_DIGITS) >= MIN_DIGEST_DIGITS;
}

bool lease_holder_parse(struct slice text, struct lease_holder *ret_holder) {
    struct lease_holder holder = {0};
    if (!text.size || text.size >= sizeof holder.text) return false;
    memcpy(holder.text, text.at, text.size);
    if (strspn(holder.text, HEX_DIGITS "ABCDEF") != text.size) return false;
    *ret_holder = holder;
    return true;
}

static bool check_name(const char *name, struct error *err) {
    return name_is_valid(name) || fail(err, ERROR_INVALID, "an object cannot have that name");
}

static bool check_writable(const struct remote *remote, struct error *err) {
    return !remote->config->options.is_read_only ||
           fail(err, ERROR_INVALID, "the remote cache is read-only");
}

static bool check_lease(const struct remote *remote, const char *name,
                        const struct lease_holder *self, struct error *err) {
    if (!remote_config_has_leases(remote->config))
        return fail(err, ERROR_INVALID, "%s:// has no leases", remote->config->url.scheme);
    if (self && !lease_holder_parse(slice_of_text(self->text), &(struct lease_holder){0}))
        return fail(err, ERROR_INVALID, "a lease's holder must be named in hex");
    return check_name(name, err) && (!self || check_writable(remote, err));
}

bool remote_get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    *ret_object = NULL;
    return check_name(name, err) && remote->config->backend->get(remote, name, ret_object, err);
}

bool remote_put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    if (object.size > LIMIT_RESULT) return fail(err, ERROR_LIMIT, "the object is too large");
    return check_name(name, err) && check_writable(remote, err) &&
           remote->config->backend->put(remote, name, object, err);
}

bool remote_lease(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err) {
    *ret_holder = (struct lease_holder){0};
    return check_lease(remote, name, self, err) &&
           remote->config->backend->lease(remote, name, self, ms ? min_u64(ms, INT32_MAX) : 1,
                                          ret_holder, err);
}

bool remote_release(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err) {
    return check_lease(remote, name, self, err) &&
           remote->config->backend->release(remote, name, self, err);
}

struct listed_object {
    uint64_t size, idle_ms;
    char name[NAME_CAPACITY];
};

bool listing_add(struct object_listing *listing, const char *name, uint64_t size, int64_t idle_ms,
                 struct error *err) {
    if (!name_is_kilns(name)) return true;
    /* A size that a server made up must not overflow the sums. */
    struct listed_object item = {min_u64(size, 256 * GIB), idle_ms > 0 ? (uint64_t)idle_ms : 0, ""};
    text_format(item.name, sizeof item.name, "%s", name);
    buffer_append(&listing->items, &item, sizeof item);
    return !listing->items.error || fail(err, ERROR_LIMIT, "there are too many objects to sweep");
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct listed_object *)a)->name, ((const struct listed_object *)b)->name);
}

static int idlest_first(const void *a, const void *b) {
    uint64_t a_ms = ((const struct listed_object *)a)->idle_ms,
             b_ms = ((const struct listed_object *)b)->idle_ms;
    return a_ms == b_ms ? by_name(a, b) : a_ms > b_ms ? -1 : 1;
}

/* Returns how many are left: a listing that is made while others write may repeat itself. */
static size_t sort_unique(struct listed_object *items, size_t count) {
    if (!count) return 0;
    qsort(items, count, sizeof *items, by_name);
    size_t unique = 1;
    for (size_t i = 1; i < count; i++)
        if (by_name(&items[i], &items[unique - 1])) items[unique++] = items[i];
    qsort(items, unique, sizeof *items, idlest_first);
    return unique;
}

bool remote_gc_run(struct remote *remote, struct remote_gc *gc, struct error *err) {
    const struct backend *backend = remote->config->backend;
    struct object_listing listing = {BUFFER_UP_TO(MAX_LISTING_SIZE)};
    bool ok = (gc->is_dry || check_writable(remote, err)) &&
              backend->list(remote, !gc->is_dry, &listing, err);
    struct listed_object *items = (struct listed_object *)listing.items.at;
    size_t count = ok ? sort_unique(items, listing.items.size / sizeof *items) : 0;

    gc->removed = gc->removed_bytes = gc->kept_bytes = 0;
    gc->kept = count;
    for (size_t i = 0; i < count; i++) gc->kept_bytes += items[i].size;
    for (size_t i = 0; i < count; i++) {
        if (items[i].idle_ms < gc->older_ms && gc->kept_bytes <= gc->max_bytes) break;
        ok = gc->is_dry || backend->remove(remote, items[i].name, err);
        if (!ok) break;
        gc->removed++;
        gc->removed_bytes += items[i].size;
        gc->kept--;
        gc->kept_bytes -= items[i].size;
    }
    buffer_free(&listing.items);
    return ok;
}

struct server_text quote_server(const struct remote_config *config, struct slice words) {
    for (size_t i = 0; i < COUNT_OF(config->secrets) && config->secrets[i]; i++)
        if (*config->secrets[i] && slice_contains(words, config->secrets[i]))
            return (struct server_text){"(words that hold a secret)"};
    struct server_text quote = {0};
    for (size_t i = 0; i < min_u64(words.size, sizeof quote.text - 1); i++)
        quote.text[i] = words.at[i] >= ' ' && words.at[i] <= '~' ? (char)words.at[i] : '?';
    return quote;
}

struct stall_timer stall_timer_start(const struct remote_config *config) {
    uint64_t timeout_ms = min_u64(config->options.timeout_ms, INT32_MAX);
    return (struct stall_timer){clock_monotonic_ms() + (int64_t)timeout_ms, timeout_ms, 0};
}

int stall_timer_left_ms(struct stall_timer *timer, uint64_t moved) {
    if (moved >= timer->moved + MIN_PROGRESS) {
        timer->moved = moved;
        timer->deadline_ms = clock_monotonic_ms() + (int64_t)timer->timeout_ms;
    }
    return clock_poll_timeout(timer->deadline_ms);
}

bool fail_timeout(const struct remote_config *config, struct error *err) {
    return fail(err, ERROR_TIMEOUT, "the server was silent for %s",
                text_of_duration(config->options.timeout_ms).text);
}
