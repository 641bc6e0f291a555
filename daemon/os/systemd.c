#include "daemon/os/systemd.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/setting_table.h"
#include "base/text.h"
#include "proto/endpoint.h"

#define FIRST_PASSED_FD 3

static uint64_t number_in(const char *variable) {
    const char *text = env_text(variable);
    uint64_t number;
    return text && text_parse_count(text, &number) ? number : 0;
}

static bool has_option(int fd, int name, int wanted) {
    int value;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 && value == wanted;
}

bool systemd_take_listener(int *ret_listener, struct error *err) {
    const int fd = FIRST_PASSED_FD;
    *ret_listener = -1;
    if (number_in("LISTEN_PID") != (uint64_t)getpid()) return true;
    /* Only a Unix socket tells who the client is. */
    if (number_in("LISTEN_FDS") != 1 || !has_option(fd, SO_DOMAIN, AF_UNIX) ||
        !has_option(fd, SO_TYPE, SOCK_STREAM) || !has_option(fd, SO_ACCEPTCONN, 1))
        return fail(err, ERROR_INVALID,
                    "the socket unit must have one ListenStream=, with a path, and Accept=no");
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    *ret_listener = fd;
    return true;
}

void systemd_notify(const char *state) {
    const char *path = env_text("NOTIFY_SOCKET");
    struct sockaddr_un address;
    if (!path || !endpoint_address(path, &address, &(struct error){0})) return;
    if (*path == '@') address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    fd_close(&fd);
}

void systemd_notify_reloading(void) {
    char state[64];
    text_format(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
                clock_monotonic_ns() / 1000);
    systemd_notify(state);
}

static void on_watchdog_timer(uv_timer_t *timer) {
    (void)timer;
    systemd_notify("WATCHDOG=1");
}

void systemd_start_watchdog(uv_loop_t *loop) {
    static uv_timer_t timer;
    uint64_t interval_ms = number_in("WATCHDOG_USEC") / 1000 / 3, pid = number_in("WATCHDOG_PID");
    if (!interval_ms || (pid && pid != (uint64_t)getpid())) return;
    uv_timer_init(loop, &timer);
    uv_timer_start(&timer, on_watchdog_timer, 0, interval_ms);
    uv_unref((uv_handle_t *)&timer);
}
