#include "cache/remote/http/credential_cache.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

#define RENEWAL_MARGIN_MS (INT64_C(5) * 60 * 1000)

/* Expiry is by the wall clock, which also counts the time that the machine is suspended. */
static int64_t now_ms(void) {
    return clock_wall_us() / 1000;
}

void credential_cache_init(struct credential_cache *cache) {
    pthread_mutex_init(&cache->mutex, NULL);
    condition_init(&cache->run_ended);
}

static bool has_keys_of(const struct credential_cache *cache, const char *command) {
    return text_equals(cache->command, command) && now_ms() < cache->latest.expiry_ms;
}

/* Within the margin, a program may fail or give the same keys again. Waiting for half of their
 * remaining time keeps it from being run for every request. */
static int64_t renewal_time(int64_t expiry_ms) {
    int64_t half_ms = (expiry_ms - now_ms()) / 2;
    return expiry_ms - (half_ms < RENEWAL_MARGIN_MS ? half_ms : RENEWAL_MARGIN_MS);
}

/* Lets go of the mutex meanwhile. A failure leaves the old keys, which may still be good. */
static void renew(struct credential_cache *cache, const struct credential_process *process) {
    if (!text_equals(cache->command, process->command)) cache->latest.expiry_ms = 0;
    text_format(cache->command, sizeof cache->command, "%s", process->command);
    cache->is_running = true;
    pthread_mutex_unlock(&cache->mutex);

    struct process_keys fresh;
    struct error failure = {0};
    bool ok = credential_process_run(process, &fresh, &failure);

    pthread_mutex_lock(&cache->mutex);
    if (ok) cache->latest = fresh;
    explicit_bzero(&fresh, sizeof fresh);
    cache->failure = failure;
    cache->renewal_ms = renewal_time(cache->latest.expiry_ms);
    cache->is_running = false;
    pthread_cond_broadcast(&cache->run_ended);
}

bool credential_cache_get(struct credential_cache *cache, const struct credential_process *process,
                          struct aws_keys *ret_keys, struct error *err) {
    const char *command = process->command;
    bool has_waited = false;
    pthread_mutex_lock(&cache->mutex);
    while (cache->is_running && !has_keys_of(cache, command)) {
        pthread_cond_wait(&cache->run_ended, &cache->mutex);
        has_waited = true;
    }
    bool is_due = !has_keys_of(cache, command) || now_ms() >= cache->renewal_ms;
    bool has_just_failed =
        has_waited && cache->failure.code && text_equals(cache->command, command);
    if (is_due && !cache->is_running && !has_just_failed) renew(cache, process);

    bool ok = has_keys_of(cache, command) || !cache->failure.code;
    if (ok)
        *ret_keys = cache->latest.keys;
    else
        *err = cache->failure;
    pthread_mutex_unlock(&cache->mutex);
    return ok;
}

void credential_cache_forget(struct credential_cache *cache, const struct aws_keys *keys) {
    pthread_mutex_lock(&cache->mutex);
    if (aws_keys_equal(&cache->latest.keys, keys)) cache->latest.expiry_ms = 0;
    pthread_mutex_unlock(&cache->mutex);
}
