/* Chooses the backend by the URL's scheme, and makes the checks that all backends need. */
#include "cache/remote/remote.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/remote/common/backend.h"
#include "proto/limits.h"

#define MAX_LISTING_SIZE (4 * GIB) /* some 24 million objects */

/* A backend is all zeros in a build that lacks its library. */
extern const struct backend file_backend, redis_backend, redis_tls_backend, http_backend,
    s3_backend;

/* Redis over TLS needs both libraries. This is the one to name if the build lacks that backend. */
#ifdef HAS_HIREDIS
#define REDIS_TLS_LIBRARY "libcurl", "libcurl4-openssl-dev"
#else
#define REDIS_TLS_LIBRARY "hiredis", "libhiredis-dev"
#endif

/* The first scheme needs no library. Schemes that need the same one must be neighbours. */
static const struct scheme {
    const char *name;
    const struct backend *backend;
    const char *library, *package; /* the package is Debian's, and has the headers */
} schemes[] = {
    {"file", &file_backend, "", ""},
    {"redis", &redis_backend, "hiredis", "libhiredis-dev"},
    {"valkey", &redis_backend, "hiredis", "libhiredis-dev"},
    {"rediss", &redis_tls_backend, REDIS_TLS_LIBRARY},
    {"valkeys", &redis_tls_backend, REDIS_TLS_LIBRARY},
    {"http", &http_backend, "libcurl", "libcurl4-openssl-dev"},
    {"https", &http_backend, "libcurl", "libcurl4-openssl-dev"},
    {"s3", &s3_backend, "libcurl", "libcurl4-openssl-dev"},
};

static void append_built_schemes(struct buffer *out) {
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (schemes[i].backend->get) text_append(out, " %s", schemes[i].name);
}

void remote_describe_schemes(struct buffer *out) {
    append_built_schemes(out);
    for (size_t i = 1; i < COUNT_OF(schemes); i++) {
        if (schemes[i].backend->get) continue;
        if (!text_equals(schemes[i].library, schemes[i - 1].library))
            text_append(out, "\nbuilt without %s, so it lacks:", schemes[i].library);
        text_append(out, " %s", schemes[i].name);
    }
}

static const struct backend *backend_of(const char *name, struct error *err) {
    for (const struct scheme *scheme = schemes; scheme < schemes + COUNT_OF(schemes); scheme++) {
        if (!text_equals(scheme->name, name)) continue;
        if (scheme->backend->get) return scheme->backend;
        error_set(err, ERROR_NOT_FOUND,
                  "%s:// needs %s, which this build lacks; install its headers, as with "
                  "`apt-get install %s`, and build Kiln again",
                  name, scheme->library, scheme->package);
        return NULL;
    }
    struct buffer built = BUFFER_UP_TO(KIB);
    append_built_schemes(&built);
    error_set(err, ERROR_INVALID, "the URL's scheme is not one of:%s", buffer_string(&built));
    buffer_free(&built);
    return NULL;
}

struct remote_config *remote_config_new(const char *url, const struct remote_options *options,
                                        struct error *err) {
    struct url parsed;
    if (!url_parse(url, &parsed, err)) return NULL;
    const struct backend *backend = backend_of(parsed.scheme, err);
    if (!backend) return NULL;
    struct remote_config *config = must(calloc(1, backend->config_size));
    *config = (struct remote_config){backend, *options, parsed, .secrets = {config->url.password}};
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

uint64_t remote_config_location_tag(const struct remote_config *config) {
    const struct url *url = &config->url;
    const char *const parts[] = {url->scheme, url->authority, url->path, url->query};
    uint64_t hash = TEXT_HASH_START ^ config->endpoint_tag;
    for (size_t i = 0; i < COUNT_OF(parts); i++) hash = text_hash(hash, parts[i]);
    return hash;
}

bool remote_config_is_anonymous(const struct remote_config *config) {
    return config->is_anonymous;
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

static bool check_name(const char *name, struct error *err) {
    if (name_is_valid(name)) return true;
    return fail(err, ERROR_INVALID, "an object cannot have that name");
}

static bool check_writable(const struct remote *remote, struct error *err) {
    if (!remote->config->options.is_read_only) return true;
    return fail(err, ERROR_INVALID, "the remote cache is read-only");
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
    remote->was_denied = false;
    return check_name(name, err) && remote->config->backend->get(remote, name, ret_object, err);
}

bool remote_was_denied(const struct remote *remote) {
    return remote->was_denied;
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

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct listed_object *)a)->name, ((const struct listed_object *)b)->name);
}

static int idlest_first(const void *first, const void *second) {
    const struct listed_object *a = first, *b = second;
    if (a->idle_ms == b->idle_ms) return by_name(a, b);
    return a->idle_ms > b->idle_ms ? -1 : 1;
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
    struct buffer listing = BUFFER_UP_TO(MAX_LISTING_SIZE);
    bool ok = (gc->is_dry || check_writable(remote, err)) &&
              backend->list(remote, !gc->is_dry, &listing, err);
    struct listed_object *items = (struct listed_object *)listing.at;
    size_t count = ok ? sort_unique(items, listing.size / sizeof *items) : 0;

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
    buffer_free(&listing);
    return ok;
}
