#include "daemon/os/loop_latency.h"

#include "base/clock.h"

void loop_latency_init(struct loop_latency *loop_latency, uv_loop_t *loop) {
    uv_prepare_init(loop, &loop_latency->watcher);
    uv_unref((uv_handle_t *)&loop_latency->watcher);
}

static void on_step(uv_prepare_t *watcher) {
    struct loop_latency *loop_latency = CONTAINER_OF(watcher, struct loop_latency, watcher);
    int64_t now_ns = clock_thread_cpu_ns(), took_ns = now_ns - loop_latency->last_ns;
    loop_latency->last_ns = now_ns;
    loop_latency->count++;
    loop_latency->over_1_ms += took_ns > NS_PER_SECOND / 1000;
    if (took_ns > loop_latency->longest_ns) loop_latency->longest_ns = took_ns;
}

void loop_latency_watch(struct loop_latency *loop_latency, bool on) {
    loop_latency->last_ns = clock_thread_cpu_ns();
    loop_latency->longest_ns = 0;
    loop_latency->count = loop_latency->over_1_ms = 0;
    if (on)
        uv_prepare_start(&loop_latency->watcher, on_step);
    else
        uv_prepare_stop(&loop_latency->watcher);
}
