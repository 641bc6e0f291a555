#include "tests/system/cache_helpers.h"

#include <pty.h>
#include <sched.h>
#include <sqlite3.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/fs.h"

void run_sql(const char *sql) {
    sqlite3 *db;
    ck_assert_int_eq(sqlite3_open(STORE, &db), SQLITE_OK);
    ck_assert_msg(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
}

uint64_t size_of_cache(void) {
    return size_of_file(STORE) + size_of_file(STORE "-wal");
}

struct test_job bulky_job(int value) {
    uint64_t seed = (uint64_t)value;
    char *noise = (char *)repeat('x', 160 * KIB);
    for (char *at = noise; *at; at++) *at = (char)('a' + random_below(&seed, 26));
    return (struct test_job){.text = kernel_storing(format("// %s", noise), format("%d", value))};
}

const char *add_axpy(const char *kernel, const char *arch) {
    struct test_job job = {"blas.cu", AXPY, arch, .expressions = {kernel}};
    return kiln_result_id(expect(&job, KILN_MISS));
}

struct run run_kiln_at(int status, const char *const argv[], const char *file, int line) {
    struct run run = run_program(argv);
    ck_assert_msg(run.status == status, "%s:%d: kiln %s gave %d, not %d: %.700s%.700s", file, line,
                  argv[1], run.status, status, run.out, run.err);
    return run;
}

const cJSON *item_of(const cJSON *object, const char *array, int index) {
    const cJSON *item = cJSON_GetArrayItem(json_member(object, array), index);
    ck_assert_msg(item, "%s has no item %d", array, index);
    return item;
}

int count_of(const cJSON *object, const char *array) {
    ck_assert_msg(cJSON_IsArray(json_member(object, array)), "%s is not an array", array);
    return cJSON_GetArraySize(json_member(object, array));
}

const char *column_of(const cJSON *object, const char *array, const char *field) {
    struct buffer all = BUFFER_UP_TO(GIB);
    count_of(object, array);
    JSON_EACH (item, json_member(object, array))
        text_append(&all, "%s%s", all.size ? " | " : "", json_text(item, field));
    const char *column = keep(buffer_slice(&all));
    buffer_free(&all);
    return column;
}

void use_cache(const char *dir) {
    restart_daemon();
    setenv("KILN_CACHE_PATH", format("%s/%s", test_dir(), dir), 1);
}

struct terminal terminal_start(const char *const argv[]) {
    struct terminal terminal = {.seen = BUFFER_UP_TO(GIB)};
    setenv("TERM", "xterm", 1);
    terminal.pid = forkpty(&terminal.fd, NULL, NULL, NULL);
    if (terminal.pid == 0) _exit(execvp(argv[0], (char *const *)argv));
    return terminal;
}

static bool read_more(struct terminal *terminal) {
    char chunk[4096];
    ssize_t got = read(terminal->fd, chunk, sizeof chunk);
    /* A read that races with the program's exit may fail before the last output has arrived. */
    if (got < 0) got = read(terminal->fd, chunk, sizeof chunk);
    if (got > 0) buffer_append(&terminal->seen, chunk, (size_t)got);
    return got > 0;
}

void terminal_await(struct terminal *terminal, const char *text) {
    while (!strstr(buffer_string(&terminal->seen), text))
        ck_assert_msg(read_more(terminal), "\"%s\" never came", text);
}

struct run terminal_finish(struct terminal *terminal) {
    while (read_more(terminal)) continue;
    struct run run = {finish_program(terminal->pid), keep(buffer_slice(&terminal->seen)), ""};
    close(terminal->fd);
    buffer_free(&terminal->seen);
    return run;
}

struct run run_on_terminal(const char *const argv[]) {
    struct terminal terminal = terminal_start(argv);
    return terminal_finish(&terminal);
}

void enter_fixtures(void) {
    ck_assert_int_eq(RUN(FORMAT_1 "/libraries", nvrtc_library(NVRTC_12_9), "lib").status, 0);
    setenv("KILN_NVRTC", format("%s/lib/libnvrtc.so.12", test_dir()), 1);
    ck_assert_int_eq(RUN("cp", "-r", (FORMAT_1 "/sources/."), ".").status, 0);
}

static bool enter_own_mounts(void) {
    const char *user = format("%1$u %1$u 1", getuid()), *group = format("%1$u %1$u 1", getgid());
    if (unshare(CLONE_NEWNS) < 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0) return false;
        file_append("/proc/self/setgroups", 0, slice_of_text("deny"));
        file_append("/proc/self/uid_map", 0, slice_of_text(user));
        file_append("/proc/self/gid_map", 0, slice_of_text(group));
    }
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

bool mount_small_disk(uint64_t size) {
    return enter_own_mounts() &&
           mount("disk", "cache", "tmpfs", 0, format("size=%lu,mode=700", size)) == 0;
}

/* Tried in a child first, since a namespace that turns out useless cannot be left. */
bool may_mount_small_disk(void) {
    pid_t child = fork();
    if (child == 0) _exit(mount_small_disk(MIB) ? EXIT_SUCCESS : EXIT_FAILURE);
    return finish_program(child) == EXIT_SUCCESS;
}
