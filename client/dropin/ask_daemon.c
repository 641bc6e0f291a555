#include "client/dropin/ask_daemon.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/lib/conn/call.h"
#include "client/lib/conn/exit_wait.h"
#include "proto/run_record.h"

/* Finding that a daemon is frozen takes seconds, which not every request should pay. */
#define BACK_OFF_MS 60000

static _Atomic int64_t ask_again_at_ms;

/* The first failure is kept for later requests to report, since the request that meets it may be a
 * lookup whose error nobody sees. */
static struct error first_failure;
static atomic_bool is_taken, is_written;

static void back_off(const struct error *cause) {
    if (!atomic_exchange(&is_taken, true)) {
        first_failure = *cause;
        is_written = true;
    }
    ask_again_at_ms = clock_monotonic_ms() + BACK_OFF_MS;
}

kiln_result *ask_daemon(struct prepared_request *prepared, struct error *err) {
    if (clock_monotonic_ms() < ask_again_at_ms) {
        error_set(err, ERROR_DAEMON, "the daemon failed less than a minute ago: %.900s",
                  is_written ? first_failure.text : "in another thread");
        return NULL;
    }
    struct block *reply = prepared_request_send(prepared, CONNECT_NOT_PRIVATE, err);
    bool daemon_failed = !reply && (err->code == ERROR_DAEMON || err->code == ERROR_IO);
    if (daemon_failed && !daemon_call_was_refused()) back_off(err);
    if (!reply) return NULL;

    struct compile_result summary;
    if (!result_decode(block_slice(reply), &summary) || !(summary.flags & RESULT_DECLINED))
        return result_new(reply, err);
    error_set(err, summary.flags & RESULT_TRY_BLANK ? ERROR_NOT_FOUND : ERROR_INVALID, "%s",
              summary.reason);
    block_unref(reply);
    return NULL;
}

__attribute__((constructor)) static void wait_at_exit_if_command_of_run(void) {
    const char *pid = env_text(RUN_COMMAND_VARIABLE);
    uint64_t number;
    if (pid && text_parse_count(pid, &number) && number == (uint64_t)getpid()) exit_wait_request();
}
