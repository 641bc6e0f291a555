/* Keeps the keys of a credential_process until they need renewing, for all the threads of one
 * remote cache. It allocates nothing, so its owner need only overwrite it. */
#pragma once

#include <limits.h>
#include <pthread.h>

#include "cache/remote/http/credential_process.h"

struct credential_cache {
    pthread_mutex_t mutex; /* guards the rest, and is not held while the program runs */
    pthread_cond_t run_ended;
    bool is_running;
    char command[PATH_MAX];     /* of the latest run */
    struct error failure;       /* of the latest run */
    struct process_keys latest; /* its expiry is 0 if there are none, or they were refused */
    int64_t renewal_ms;         /* by the wall clock */
};

void credential_cache_init(struct credential_cache *cache);

/* Runs the program if need be. If another thread is running it, this waits for that run's result,
 * unless the keys from before are still good. */
bool credential_cache_get(struct credential_cache *cache, const struct credential_process *process,
                          struct aws_keys *ret_keys, struct error *err);

/* For keys that the server has refused. Does nothing if they have been replaced since. */
void credential_cache_forget(struct credential_cache *cache, const struct aws_keys *keys);
