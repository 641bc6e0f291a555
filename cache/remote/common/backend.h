/* What each kind of site provides to remote.c, and what they share. */
#pragma once

#include "cache/remote/common/url.h"
#include "cache/remote/remote.h"

#define NAME_CAPACITY 160

/* A backend's own site and remote start with these, and are otherwise zero at first. */
struct remote_config {
    const struct backend *backend;
    struct remote_options options;
    struct url url;
    const char *secrets[2]; /* up to NULL */
};

struct remote {
    const struct remote_config *config;
};

/* The objects that a sweep chooses from. */
struct object_listing {
    struct buffer items;
};

/* Leaves out what is not named as Kiln's objects are. */
bool listing_add(struct object_listing *listing, const char *name, uint64_t size, int64_t idle_ms,
                 struct error *err);

/* Names have been checked, outputs cleared, and changes to a read-only site refused. */
struct backend {
    size_t config_size, remote_size;
    bool (*configure)(struct remote_config *config, struct error *err);
    void (*disconnect)(struct remote *remote); /* may be NULL */
    __typeof__(remote_get) *get;
    __typeof__(remote_put) *put;
    __typeof__(remote_lease) *lease; /* both NULL without leases */
    __typeof__(remote_release) *release;
    /* One that `tidies` also removes what dead writers left. */
    bool (*list)(struct remote *remote, bool cleans_up, struct object_listing *listing,
                 struct error *err);
    bool (*remove)(struct remote *remote, const char *name, struct error *err);
};

extern const struct backend file_backend, redis_backend, http_backend, s3_backend;

bool name_is_kilns(const char *name);
bool lease_holder_parse(struct slice text, struct lease_holder *ret_holder);

/* A server's words, made fit for an error: short, printable, and withheld if they hold a secret. */
struct server_text {
    char text[160];
};
struct server_text quote_server(const struct remote_config *config, struct slice words);

/* When to give up on a transfer. A trickle counts as silence, or it could last for ever. */
struct stall_timer {
    int64_t deadline_ms;
    uint64_t timeout_ms, moved;
};

struct stall_timer stall_timer_start(const struct remote_config *config);

/* Takes the bytes moved so far. Returns how long to wait for more, which is 0 once it is over. */
int stall_timer_left_ms(struct stall_timer *timer, uint64_t moved);
bool fail_timeout(const struct remote_config *config, struct error *err);
