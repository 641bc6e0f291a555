#include "tests/system/remote/backend_helpers.h"

#include "base/log.h"
#include "proto/client_settings.h"

/* Reachable, so that the leak checker reports only the product's leaks. */
static struct remote *volatile remotes[64];
static size_t remote_count;

/* Passes this process's variables, as a client would send them. */
static struct remote_config *site_at(const char *url, struct remote_options options,
                                     struct error *err) {
    struct list_builder variables = LIST_BUILDER_UP_TO(MIB);
    remote_variables_read(&variables, url);
    options.variables = list_built(&variables);
    struct remote_config *site = remote_config_new(url, &options, err);
    list_builder_free(&variables);
    return site;
}

struct remote *open_remote_with(const char *url, struct remote_options options) {
    struct error err;
    if (!options.timeout_ms) options.timeout_ms = LONG_TIMEOUT_MS;
    struct remote_config *site = site_at(url, options, &err);
    ck_assert_msg(site, "%s", err.text);
    ck_assert_uint_lt(remote_count, COUNT_OF(remotes));
    return remotes[remote_count++] = remote_new(site);
}

struct remote *open_remote(const char *url) {
    return open_remote_with(url, (struct remote_options){0});
}

const char *url_error(const char *url) {
    struct error err;
    ck_assert_msg(!site_at(url, (struct remote_options){0}, &err), "%s was taken", url);
    return format("%s", err.text);
}

const char *dir_url(void) {
    return format("%s/shared", test_dir());
}

const char *object_name(unsigned number) {
    return format("%02x/%02x%030x.0", number % 3, number % 3, number);
}

void store(struct remote *remote, const char *name, const char *text) {
    struct error err;
    assert_works(remote_put(remote, name, slice_of_text(text), &err));
}

const char *fetch(struct remote *remote, const char *name) {
    struct error err;
    struct block *object;
    assert_works(remote_get(remote, name, &object, &err));
    const char *text = object ? keep(block_slice(object)) : "(none)";
    block_unref(object);
    return text;
}

static struct lease_holder holder_named(const char *name) {
    struct lease_holder holder;
    text_format(holder.text, sizeof holder.text, "%s", name ? name : "");
    return holder;
}

const char *lease(struct remote *remote, const char *name, const char *self, uint64_t ms) {
    struct error err;
    struct lease_holder named = holder_named(self), holder;
    assert_works(remote_lease(remote, name, self ? &named : NULL, ms, &holder, &err));
    return format("%s", holder.text);
}

void release(struct remote *remote, const char *name, const char *self) {
    struct error err;
    struct lease_holder named = holder_named(self);
    assert_works(remote_release(remote, name, &named, &err));
}

struct remote_gc sweep(struct remote *remote, uint64_t older_ms, uint64_t max_bytes, bool is_dry) {
    struct error err;
    struct remote_gc result = {older_ms, max_bytes, .is_dry = is_dry};
    assert_works(remote_gc_run(remote, &result, &err));
    return result;
}

static void check_sizes(struct remote *writer, struct remote *reader) {
    static const size_t sizes[] = {0, 1, 64 * KIB, MIB + 1, 20 * MIB};
    struct error err;
    uint64_t seed = 1;
    for (unsigned i = 0; i < COUNT_OF(sizes); i++) {
        struct block *sent = must(block_new(sizes[i])), *got;
        for (size_t at = 0; at < sent->size; at++)
            sent->bytes[at] = (uint8_t)random_below(&seed, 256);
        assert_works(remote_put(writer, object_name(i), block_slice(sent), &err));
        assert_works(remote_get(reader, object_name(i), &got, &err));
        ck_assert(got && slice_equals(block_slice(got), block_slice(sent)));
        block_unref(sent);
        block_unref(got);
    }
}

/* This check frees what it makes, so that the leak checker sees a backend's whole life. */
void check_round_trips(const char *url) {
    struct error err;
    struct remote_config *site =
        site_at(url, (struct remote_options){.timeout_ms = LONG_TIMEOUT_MS}, &err);
    ck_assert_msg(site, "%s", err.text);
    struct remote *writer = remote_new(site);
    struct remote *reader = open_remote_with(url, (struct remote_options){.is_read_only = true});
    const char *name = object_name(9);
    ck_assert_str_eq(fetch(writer, name), "(none)");
    store(writer, name, "first");
    ck_assert_str_eq(fetch(reader, name), "first");
    store(writer, name, "second");
    assert_fails(remote_put(reader, name, slice_of_text("third"), &err), "read-only");
    assert_fails(remote_gc_run(reader, &(struct remote_gc){0}, &err), "read-only");
    ck_assert_str_eq(fetch(writer, name), "second");
    ck_assert_str_eq(fetch(reader, object_name(10)), "(none)");
    store(writer, "a/b/c.1", "deep");
    ck_assert_str_eq(fetch(reader, "a/b/c.1"), "deep");
    check_sizes(writer, reader);
    remote_free(writer);
    remote_config_free(site);
}

void check_sweeps(const char *url, unsigned count) {
    struct remote *remote = open_remote(url);
    const char *const *others = ARGV("notes.txt", "00/short", format("x/%s", object_name(1)));
    ck_assert_uint_eq(sweep(remote, 0, 0, false).removed, 0);
    for (const char *const *name = others; *name; name++) store(remote, *name, "another's");
    for (unsigned number = 0; number < count; number++)
        store(remote, object_name(number), repeat('x', 1000));

    struct remote_gc all = sweep(remote, HOUR_MS, UINT64_MAX, false);
    ck_assert_uint_eq(all.removed, 0);
    ck_assert_uint_eq(all.kept, count);
    /* Redis counts its own overhead. */
    ck_assert(all.kept_bytes >= 1000 * count && all.kept_bytes < 1500 * count);
    struct remote *reader = open_remote_with(url, (struct remote_options){.is_read_only = true});
    ck_assert_uint_eq(sweep(reader, 0, UINT64_MAX, true).removed_bytes, all.kept_bytes);
    ck_assert_uint_eq(sweep(remote, UINT64_MAX, all.kept_bytes - 1, false).removed, 1);
    ck_assert_uint_eq(sweep(remote, 0, UINT64_MAX, false).removed, count - 1);
    ck_assert_str_eq(fetch(remote, object_name(1)), "(none)");
    for (; *others; others++) ck_assert_str_eq(fetch(remote, *others), "another's");
}

const char *fetch_error(struct remote *remote) {
    struct error err;
    struct block *object;
    ck_assert_msg(!remote_get(remote, object_name(1), &object, &err), "the read worked");
    return format("%s", err.text);
}

const char *requests_to(const struct test_server *canned) {
    const char *path = format("%s/requests", canned->dir);
    return size_of_file(path) ? get_file(path) : "";
}
