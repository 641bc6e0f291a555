#include "client/cli/preload.h"

#include "client/cli/cli.h"
#include "client/cli/client_caches.h"
#include "client/lib/toolkit/install.h"

/* Frees the value. */
static void set_variable(const char *name, struct buffer *value) {
    must_fit(value);
    setenv(name, buffer_string(value), 1);
    buffer_free(value);
}

/* Kiln's item goes last, since a sanitizer's runtime or a user's own interposer expects to come
 * first. It replaces any item that ends with `replaced`. */
static void extend_list(const char *name, const char *separators, const char *replaced,
                        const char *item) {
    struct buffer value = BUFFER_UP_TO(GIB);
    size_t tail = strlen(replaced);
    for (const char *rest = env_text(name); rest;) {
        size_t length = strcspn(rest, separators);
        if (length < tail || memcmp(rest + length - tail, replaced, tail) != 0)
            text_append(&value, "%.*s:", (int)length, rest);
        rest = rest[length] ? rest + length + 1 : NULL;
    }
    buffer_append_string(&value, item);
    set_variable(name, &value);
}

/* A program's own default options for AddressSanitizer would hide the drop-in's. */
static void allow_for_asan(void) {
    const char *before = env_text("ASAN_OPTIONS");
    if (before && strstr(before, "verify_asan_link_order")) return;
    struct buffer value = BUFFER_UP_TO(GIB);
    if (before) text_append(&value, "%s:", before);
    buffer_append_string(&value, "verify_asan_link_order=0");
    set_variable("ASAN_OPTIONS", &value);
}

static bool find_dropin(char path[PATH_MAX], struct error *err) {
    if (!install_check_proc(err)) return false;
    if (!install_find("lib/kiln/" DROPIN_NAME, path))
        return fail_errno(err, ERROR_IO,
                          "cannot find lib/kiln/" DROPIN_NAME " in Kiln's directory");
    if (!strpbrk(path, ":;$\n")) return true;
    return fail(err, ERROR_INVALID,
                "the loader cannot take the path %s; move Kiln to one without : ; or $", path);
}

static void turn_off_client_caches(struct list_builder *names) {
    for (const struct client_cache *cache = client_caches; cache->client; cache++) {
        if (client_cache_why_kept(cache)) continue;
        setenv(cache->variable, cache->off, 1);
        list_add(names, cache->variable);
    }
}

bool preload_set_variables(struct list_builder *names, struct error *err) {
    char path[PATH_MAX];
    if (!find_dropin(path, err)) return false;

    /* LD_PRELOAD is split at spaces, and LD_LIBRARY_PATH is not. */
    bool by_name = strchr(path, ' ');
    extend_list("LD_PRELOAD", ": ", DROPIN_NAME, by_name ? DROPIN_NAME : path);
    path[path_dir_length(path) - 1] = '\0';
    if (by_name) extend_list("LD_LIBRARY_PATH", ":;", path, path);
    allow_for_asan();
    list_add(names, "LD_PRELOAD");
    if (by_name) list_add(names, "LD_LIBRARY_PATH");
    list_add(names, "ASAN_OPTIONS");
    turn_off_client_caches(names);
    return true;
}
