#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "client/cli/service.h"

/* The terminal's alternate screen, with no cursor, where long lines are cut and not wrapped. */
#define ENTER_SCREEN "\x1b[?1049h\x1b[?25l\x1b[?7l"
#define LEAVE_SCREEN "\x1b[?7h\x1b[?25h\x1b[?1049l"
#define TOP_LEFT "\x1b[H"
#define ERASE_RIGHT "\x1b[K"
#define ERASE_BELOW "\x1b[J"

#define RECENT_SHOWN_ONCE 20
#define SHORTEST_INTERVAL_MS 50

static const struct flag_type seconds_type = {"0.5", text_parse_seconds};

static const struct flag flag_once = {
    "--once", .help = "print one view, as with --json or when stdout is no terminal"};
static const struct flag flag_interval = {
    "--interval", "SECONDS", .help = "the time between views: at least 0.05, and by default 1",
    .type = &seconds_type};

struct top_view {
    int lines_left;
    const char *line_end;
};

static void end_line(struct top_view *view) {
    printf("%s%s", ansi(PLAIN), view->line_end);
    view->lines_left--;
}

static void print_title(struct top_view *view, const char *columns) {
    end_line(view);
    printf("%s%s", ansi(BOLD), columns);
    end_line(view);
}

static void print_job(const cJSON *job) {
    printf("%-10s %s", escaped_field(job, "arch"), label_field(job));
    if (json_count(job, "waiters") > 1) printf(" (%" PRIu64 " wait)", json_count(job, "waiters"));
    if (json_flag(job, "prefetch")) printf(" (prefetch)");
    if (json_member(job, "user") && json_count(job, "user") != geteuid())
        printf(" (for %s)", user_field(job));
}

static void print_workers(struct top_view *view, const cJSON *workers, int max) {
    print_title(view, " WORKER     MEMORY      FOR  ARCH       COMPILING");
    for (int busy = 1; busy >= 0; busy--) {
        JSON_EACH (worker, workers) {
            if (json_flag(worker, "busy") != busy || max-- <= 0) continue;
            printf("%7" PRIu64 " %10s %8s  ", json_count(worker, "pid"),
                   size_field(worker, "resident_bytes").text,
                   duration_field(worker, "for_ms").text);
            if (busy)
                print_job(json_member(worker, "job"));
            else
                printf("%s%-10s idle", ansi(FAINT), "");
            end_line(view);
        }
    }
}

static void print_queue(struct top_view *view, const cJSON *queue, int max) {
    if (cJSON_GetArraySize(queue))
        print_title(view, "                     WAITED  ARCH       QUEUED");
    JSON_EACH (job, queue) {
        if (max-- <= 0) break;
        printf("%27s  ", duration_field(job, "age_ms").text);
        print_job(job);
        end_line(view);
    }
}

static void print_recent(struct top_view *view, const cJSON *recent, int max) {
    print_title(view, "WHEN          OUTCOME      TOOK  ARCH       REQUEST");
    JSON_EACH (request, recent) {
        if (max-- <= 0 || view->lines_left <= 0) break;
        const char *reason = escaped_field(request, "reason");
        uint64_t took_us = json_count(request, "took_us");
        struct size_text took = text_of_duration(took_us / 1000);
        if (took_us < 1000) text_format(took.text, sizeof took.text, "%u us", (unsigned)took_us);
        printf("%-13s %s%-8s%s %8s  %-10s %s", age_field(request, "when_ms").text,
               ansi(*reason ? YELLOW : GREEN), escaped_field(request, "outcome"), ansi(PLAIN),
               took.text, escaped_field(request, "arch"), escaped_field(request, "label"));
        if (*reason) printf(" %s(%s)", ansi(FAINT), reason);
        end_line(view);
    }
}

static void print_view(struct top_view view, const cJSON *now, int max_recent) {
    printf("kilnd %" PRIu64 ": %" PRIu64 " requests, %" PRIu64 " hits, %" PRIu64
           " compiles, %s saved; "
           "%" PRIu64 " in flight, %" PRIu64 " queued",
           json_count(now, "pid"), json_count(now, "requests"), json_count(now, "hits"),
           json_count(now, "compiles"), duration_field(now, "saved_ms").text,
           json_count(now, "in_flight"), json_count(now, "queued"));
    end_line(&view);
    print_workers(&view, json_member(now, "workers"), view.lines_left / 2 - 3);
    print_queue(&view, json_member(now, "queue"), view.lines_left / 2 - 3);
    print_recent(&view, json_member(now, "recent"), max_recent);
}

struct top_screen {
    struct termios saved;
    bool has_keys;
    int signals;
};

static void enter_screen(struct top_screen *screen) {
    screen->has_keys =
        tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &screen->saved) == 0;
    struct termios raw = screen->saved;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    if (screen->has_keys) tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    fputs(ENTER_SCREEN, stdout);
}

static void leave_screen(const struct top_screen *screen) {
    fputs(LEAVE_SCREEN, stdout);
    fflush(stdout);
    if (screen->has_keys) tcsetattr(STDIN_FILENO, TCSANOW, &screen->saved);
}

/* Returns false when the user quits. */
static bool await_next_view(struct top_screen *screen, int interval_ms) {
    struct pollfd sources[] = {{screen->signals, POLLIN, 0},
                               {screen->has_keys ? STDIN_FILENO : -1, POLLIN, 0}};
    struct signalfd_siginfo signal;
    char key;
    poll(sources, COUNT_OF(sources), interval_ms);
    if (sources[1].revents) return read(STDIN_FILENO, &key, 1) == 1 && text_fold(key) != 'q';
    if (!sources[0].revents || read(screen->signals, &signal, sizeof signal) < 0) return true;
    if (signal.ssi_signo == SIGTSTP) {
        leave_screen(screen);
        raise(SIGSTOP);
        enter_screen(screen);
    }
    return signal.ssi_signo == SIGTSTP || signal.ssi_signo == SIGWINCH;
}

/* Signals are taken as events, so that the terminal is always restored. */
static int catch_signals(void) {
    static const int caught[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(caught); i++) sigaddset(&set, caught[i]);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (fd >= 0) sigprocmask(SIG_BLOCK, &set, NULL);
    return fd;
}

static bool watch(int interval_ms, struct report *report) {
    struct top_screen screen = {.signals = catch_signals()};
    bool ok;
    setvbuf(stdout, NULL, _IOFBF, 64 * KIB);
    enter_screen(&screen);
    do {
        struct winsize window = {0};
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
        int rows = window.ws_row ? window.ws_row : 24;
        cJSON *now = query_send(query_new("activity"), NULL, report);
        fputs(TOP_LEFT, stdout);
        ok = now != NULL;
        if (ok) print_view((struct top_view){rows - 1, ERASE_RIGHT "\n"}, now, rows);
        fputs(ERASE_BELOW, stdout);
    } while (ok && fflush(stdout) == 0 && await_next_view(&screen, interval_ms));
    leave_screen(&screen);
    fd_close(&screen.signals);
    return ok;
}

static bool top(const struct arguments *arguments, struct report *report) {
    uint64_t interval_ms =
        has_flag(arguments, &flag_interval) ? flag_number(arguments, &flag_interval) : 1000;
    if (interval_ms < SHORTEST_INTERVAL_MS)
        return usage_error(report, "--interval must be at least 0.05");
    if (!report->as_json && !has_flag(arguments, &flag_once) && is_terminal(STDOUT_FILENO))
        return watch((int)min_u64(interval_ms, INT32_MAX), report);
    cJSON *now = query_send(query_new("activity"), NULL, report);
    if (!now) return false;
    if (report_begin_text(report))
        print_view((struct top_view){INT32_MAX, "\n"}, now, RECENT_SHOWN_ONCE);
    report_merge(report, now);
    return true;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch the workers, the queue and the latest requests",
    .synopsis = "kiln top [OPTIONS]",
    .description =
        "Shows what the daemon is compiling, what waits, and how the latest requests went, until "
        "you press q.",
    .example = "kiln top --interval 0.5",
    .flags = FLAGS(&flag_once, &flag_interval, &flag_user, &flag_json),
    .report = top,
    .covers_all_users = true};
