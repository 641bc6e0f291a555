#include "daemon/inspect/loop_latency.h"

#include "base/clock.h"

void steps_init(struct steps *steps, uv_loop_t *loop) {
    uv_prepare_init(loop, &steps->watcher);
    uv_unref((uv_handle_t *)&steps->watcher);
}

static void on_step(uv_prepare_t *watcher) {
    struct steps *steps = CONTAINER_OF(watcher, struct steps, watcher);
    int64_t now_ns = clock_thread_cpu_ns(), took_ns = now_ns - steps->last_ns;
    steps->last_ns = now_ns;
    steps->count++;
    steps->over_1_ms += took_ns > NS_PER_SECOND / 1000;
    if (took_ns > steps->longest_ns) steps->longest_ns = took_ns;
}

void steps_watch(struct steps *steps, bool on) {
    steps->last_ns = clock_thread_cpu_ns();
    steps->longest_ns = 0;
    steps->count = steps->over_1_ms = 0;
    if (on)
        uv_prepare_start(&steps->watcher, on_step);
    else
        uv_prepare_stop(&steps->watcher);
}
