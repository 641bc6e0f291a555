#include "cache/remote/common/backend.h"

#include <dlfcn.h>

#include "base/clock.h"
#include "base/text.h"

#define MIN_DIGEST_DIGITS 16
#define MIN_PROGRESS (4 * KIB)

bool name_is_valid(const char *name) {
    size_t length = strspn(name, LETTERS DIGITS "./");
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

bool listing_add(struct buffer *listing, const char *name, uint64_t size, int64_t idle_ms,
                 struct error *err) {
    if (!name_is_kilns(name)) return true;
    /* A size that a server made up must not overflow the sums. */
    struct listed_object item = {"", min_u64(size, 256 * GIB), idle_ms > 0 ? (uint64_t)idle_ms : 0};
    text_format(item.name, sizeof item.name, "%s", name);
    buffer_append(listing, &item, sizeof item);
    if (!listing->error) return true;
    return fail(err, ERROR_LIMIT, "there are too many objects to sweep");
}

struct server_text quote_server(const struct remote_config *config, struct slice words) {
    return quote_without(config->secrets, words);
}

struct server_text quote_without(const char *const secrets[SECRET_COUNT], struct slice words) {
    for (size_t i = 0; i < SECRET_COUNT && secrets[i]; i++)
        if (*secrets[i] && slice_contains(words, secrets[i]))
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

bool optional_load(const struct optional_library *library, void *ret_pointers, struct error *err) {
    void *handle = NULL;
    for (const char *const *file = library->files; *file && !handle; file++)
        handle = dlopen(*file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return fail(err, ERROR_NOT_FOUND,
                    "this URL needs %s (%s); install it, as with `apt-get install %s`",
                    library->files[0], dlerror(), library->package);
    for (const char *next = library->symbols; *next; next = strchr(next, ' ') + 1) {
        char name[64];
        text_format(name, sizeof name, "%.*s", (int)strcspn(next, " "), next);
        void *address = dlsym(handle, name);
        if (!address)
            return fail(err, ERROR_NOT_FOUND, "%s lacks %s; install a newer %s", library->files[0],
                        name, library->package);
        ret_pointers = mempcpy(ret_pointers, &address, sizeof address);
    }
    return true;
}
