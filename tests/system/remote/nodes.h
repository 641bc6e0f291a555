/* For tests with several machines: each is a cache directory with a daemon of its own. */
#pragma once

#include "tests/system/cache_helpers.h"
#include "tests/system/remote/backend_helpers.h"

/* Sets KILN_REMOTE, for this process and the programs that it starts. */
void use_remote(const char *url);

/* Sets KILN_SIGNING_KEY and KILN_TRUSTED_KEYS. Either may be NULL. */
void use_keys(const char *signing, const char *trusted);

/* Switches to that node, and leaves the others' daemons running. */
void use_node(int number);

/* Stops the daemon, which finishes its uploads, and switches to a node with an empty cache. */
void move_to_new_node(void);

/* A field of `remote` in the daemon's stats, or "" if it is null. */
const char *remote_text(const char *name);
void await_remote_state(const char *state);

/* The entries in a directory that serves as a remote cache. only_object asserts that there is
 * exactly one, and returns its path. */
size_t count_objects(const char *dir);
const char *only_object(const char *dir);

struct test_job job_storing(int value);

/* Leaves that job's entry in the remote cache, and switches to a new node. */
void upload_storing(int value);

/* The job must miss, with the right result, for the reason of that name. */
const kiln_result *expect_miss_for(int value, const char *reason);

/* `kiln doctor` must give that verdict, and a fix for any warning or failure. */
void expect_finding(const char *check, const char *verdict, const char *detail);

/* Preloads that library of build/tests/fakes into the programs started after this call. */
void preload(const char *library);
