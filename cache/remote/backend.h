/* What each kind of site provides to remote.c, and what they share. */
#pragma once

#include "cache/remote/remote.h"
#include "cache/remote/url.h"

#define NAME_CAPACITY 160

/* A backend's own site and remote start with these, and are otherwise zero at first. */
struct remote_config {
    const struct backend *backend;
    struct remote_options options;
    struct url url;
    const char *secrets[2]; /* up to NULL */
};

struct remote {
    const struct remote_config *site;
};

/* The objects that a sweep chooses from. */
struct stock {
    struct buffer items;
};

/* Leaves out what is not named as Kiln's objects are. */
bool stock_add(struct stock *stock, const char *name, uint64_t size, int64_t idle_ms,
               struct error *err);

/* Names have been checked, outputs cleared, and changes to a read-only site refused. */
struct backend {
    size_t site_size, remote_size;
    bool (*configure)(struct remote_config *site, struct error *err);
    void (*disconnect)(struct remote *remote); /* may be NULL */
    __typeof__(remote_get) *get;
    __typeof__(remote_put) *put;
    __typeof__(remote_lease) *lease; /* both NULL without leases */
    __typeof__(remote_release) *release;
    /* One that `tidies` also removes what dead writers left. */
    bool (*list)(struct remote *remote, bool tidies, struct stock *stock, struct error *err);
    bool (*remove)(struct remote *remote, const char *name, struct error *err);
};

extern const struct backend dir_backend, redis_backend, http_backend, s3_backend;

bool name_is_kilns(const char *name);
bool holder_parse(struct slice text, struct lease_holder *ret_holder);

/* A server's words, made fit for an error: short, printable, and withheld if they hold a secret. */
struct quote {
    char text[160];
};
struct quote quote_server(const struct remote_config *site, struct slice words);

/* When to give up on a transfer. A trickle counts as silence, or it could last for ever. */
struct timeout {
    int64_t deadline_ms;
    uint64_t timeout_ms, moved;
};

struct timeout timeout_begin(const struct remote_config *site);

/* Takes the bytes moved so far. Returns how long to wait for more, which is 0 once it is over. */
int timeout_left_ms(struct timeout *timeout, uint64_t moved);
bool fail_silent(const struct remote_config *site, struct error *err);
