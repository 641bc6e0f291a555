/* What a backend provides to remote.c, and the helpers that backends share. */
#pragma once

#include "cache/remote/common/types.h"
#include "cache/remote/common/url.h"

#if !defined WITHOUT_hiredis && __has_include(<hiredis/hiredis.h>)
#define HAS_HIREDIS
#endif

#if !defined WITHOUT_curl && __has_include(<curl/curl.h>)
#define HAS_CURL
#endif

#define NAME_CAPACITY 160
#define SECRET_COUNT 2

/* A backend's own configuration and connection start with these structs. The rest starts zeroed. */
struct remote_config {
    const struct backend *backend;
    struct remote_options options;
    struct url url;
    uint64_t endpoint_tag;             /* a hash of the server, where the URL does not name it */
    const char *secrets[SECRET_COUNT]; /* kept out of errors; up to NULL */
    _Atomic bool is_anonymous; /* as of the latest request, since files of credentials change */
};

struct remote {
    const struct remote_config *config;
    bool was_denied;
};

/* The operations are those of remote.h. remote.c has already checked the name, cleared the outputs,
 * and refused any change to a read-only cache. */
struct backend {
    size_t config_size, remote_size;
    bool (*configure)(struct remote_config *config, struct error *err);
    void (*disconnect)(struct remote *remote); /* may be NULL */
    bool (*get)(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err);
    bool (*put)(struct remote *remote, const char *name, struct slice object, struct error *err);

    /* Both are NULL in a backend without leases. */
    bool (*lease)(struct remote *remote, const char *name, const struct lease_holder *self,
                  uint64_t ms, struct lease_holder *ret_holder, struct error *err);
    bool (*release)(struct remote *remote, const char *name, const struct lease_holder *self,
                    struct error *err);

    /* Calls listing_add for each object. If it `cleans_up`, it removes what dead writers left. */
    bool (*list)(struct remote *remote, bool cleans_up, struct buffer *listing, struct error *err);
    bool (*remove)(struct remote *remote, const char *name, struct error *err);
};

bool name_is_valid(const char *name);
bool name_is_kilns(const char *name);
bool lease_holder_parse(struct slice text, struct lease_holder *ret_holder);

struct listed_object {
    char name[NAME_CAPACITY];
    uint64_t size, idle_ms;
};

/* Appends a listed_object, unless the name is not one of Kiln's. */
bool listing_add(struct buffer *listing, const char *name, uint64_t size, int64_t idle_ms,
                 struct error *err);

/* A server's text, made fit for an error: short, printable, and withheld if it holds a secret. */
struct server_text {
    char text[160];
};
struct server_text quote_server(const struct remote_config *config, struct slice words);

/* The same, for a backend whose secrets change. */
struct server_text quote_without(const char *const secrets[SECRET_COUNT], struct slice words);

/* Times out a stalled transfer. A trickle counts as a stall, or a transfer could last for ever. */
struct stall_timer {
    int64_t deadline_ms;
    uint64_t timeout_ms, moved;
};

struct stall_timer stall_timer_start(const struct remote_config *config);

/* `moved` is the bytes transferred so far. Returns how long to wait for more; 0 means give up. */
int stall_timer_left_ms(struct stall_timer *timer, uint64_t moved);
bool fail_timeout(const struct remote_config *config, struct error *err);

/* A library that a machine may lack. It is loaded only when a URL needs it, since libcurl and its
 * thirty dependencies would slow every start of the daemon. It is never unloaded. */
struct optional_library {
    const char *files[3]; /* to try in turn, up to NULL */
    const char *package;  /* Debian's */
    const char *symbols;  /* with a blank after each */
};

/* One list of functions gives both a struct of pointers and the `symbols` that fill it. */
#define OPTIONAL_POINTER(function) __typeof__(function) *(function);
#define OPTIONAL_SYMBOL(function) #function " "

bool optional_load(const struct optional_library *library, void *ret_pointers, struct error *err);
