/* For the tests that call the backends of the remote cache themselves. */
#pragma once

#include "cache/remote/remote.h"
#include "tests/support/harness.h"
#include "tests/support/servers.h"

#define HOUR_MS UINT64_C(3600000)
#define LONG_TIMEOUT_MS 60000
#define PASSWORD "p@ss/w:rd %41#?"

/* The connections stay valid until the test ends. */
struct remote *open_remote(const char *url);
struct remote *open_remote_with(const char *url, struct remote_options options);

/* The error of remote_config_new. */
const char *url_error(const char *url);

/* A directory that does not exist yet. */
const char *dir_url(void);

/* A name such as Kiln's objects have. */
const char *object_name(unsigned number);

/* A call that must succeed, or must fail with `part` in its error. Both macros need a `struct error
 * err`.
 */
#define assert_works(call) ck_assert_msg(call, "%s: %s", #call, err.text)
#define assert_fails(call, part)                    \
    do {                                            \
        ck_assert_msg(!(call), "%s worked", #call); \
        assert_contains(err.text, part);            \
    } while (0)

/* These fail the test on any error. fetch returns "(none)" if there is no object. */
void store(struct remote *remote, const char *name, const char *text);
const char *fetch(struct remote *remote, const char *name);

/* Tries to take the lease for `self`, and returns who holds it. With NULL for `self`, only looks.
 */
const char *lease(struct remote *remote, const char *name, const char *self, uint64_t ms);
void release(struct remote *remote, const char *name, const char *self);

struct remote_gc sweep(struct remote *remote, uint64_t older_ms, uint64_t max_bytes, bool is_dry);

/* What every backend must do, given an empty remote cache. */
void check_round_trips(const char *url);

/* What every backend that can list must do, given an empty remote cache. It makes `count` objects.
 */
void check_sweeps(const char *url, unsigned count);

/* Why object 1 cannot be read. */
const char *fetch_error(struct remote *remote);

/* Everything that a canned server has received. */
const char *requests_to(const struct test_server *canned);
