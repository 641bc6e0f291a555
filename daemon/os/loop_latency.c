#include "daemon/os/loop_latency.h"

#include "base/clock.h"

void loop_latency_init(struct loop_latency *latency, uv_loop_t *loop) {
    uv_prepare_init(loop, &latency->watcher);
    uv_unref((uv_handle_t *)&latency->watcher);
}

static void on_step(uv_prepare_t *watcher) {
    struct loop_latency *latency = CONTAINER_OF(watcher, struct loop_latency, watcher);
    int64_t now_ns = clock_thread_cpu_ns(), took_ns = now_ns - latency->last_ns;
    latency->last_ns = now_ns;
    latency->count++;
    latency->over_1_ms += took_ns > NS_PER_SECOND / 1000;
    if (took_ns > latency->longest_ns) latency->longest_ns = took_ns;
}

void loop_latency_watch(struct loop_latency *latency, bool on) {
    latency->last_ns = clock_thread_cpu_ns();
    latency->longest_ns = 0;
    latency->count = latency->over_1_ms = 0;
    if (on)
        uv_prepare_start(&latency->watcher, on_step);
    else
        uv_prepare_stop(&latency->watcher);
}
