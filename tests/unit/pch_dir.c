/* The PCH directory, through the calls that a worker makes. */
#include "cache/pch_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/sched/pch_server.h"
#include "daemon/worker/pch/protocol.h"
#include "tests/support/test.h"

#define DIR "store/pch"
#define DAY (24 * 3600)

struct worker {
    struct pch_server *server;
    int socket;
};

static struct config config = {.pch_size = 100};
static struct pch_reply reply;
static int passed = -1;

static struct worker start_in(const char *store) {
    struct worker worker;
    if (!*config.local_dir) text_format(config.local_dir, PATH_MAX, "%s/local", test_dir());
    worker.server = pch_server_start(&config, format("%s/%s", test_dir(), store), &worker.socket);
    ck_assert_ptr_nonnull(worker.server);
    return worker;
}

static struct worker start(void) {
    return start_in("store");
}

static void end(struct worker worker) {
    close(worker.socket);
    pch_server_free(worker.server);
}

static uint32_t exchange(struct worker worker, const void *bytes, size_t size) {
    ck_assert_int_eq(send(worker.socket, bytes, size, 0), (ssize_t)size);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof passed)];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){&reply, sizeof reply},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(worker.socket, &message, 0);
    ck_assert_uint_eq((size_t)got,
                      offsetof(struct pch_reply, files) + reply.count * sizeof *reply.files);
    fd_close(&passed);
    if (message.msg_controllen) memcpy(&passed, CMSG_DATA(&control.header), sizeof passed);
    return reply.error;
}

static uint32_t call(struct worker worker, uint32_t operation, const char *name) {
    struct pch_call message = {.operation = operation};
    memcpy(message.name, name, strnlen(name, PCH_NAME_SIZE));
    return exchange(worker, &message, sizeof message);
}

#define must_call(...) ck_assert_uint_eq(call(__VA_ARGS__), 0)

static uint32_t make(struct worker worker, uint32_t operation, const char *name, size_t size) {
    must_call(worker, PCH_CREATE, "");
    ck_assert(fd_write_all(passed, slice_of_text(repeat('x', size))));
    return call(worker, operation, name);
}

#define must_make(...) ck_assert_uint_eq(make(__VA_ARGS__), 0)

/* A star marks a file that was used. */
static const char *listed(struct worker worker, const char *prefix) {
    must_call(worker, PCH_LIST, prefix);
    const char *text = "";
    for (uint32_t i = 0; i < reply.count; i++)
        text = format("%s%s%s ", text, reply.files[i].name, reply.files[i].was_used ? "*" : "");
    return text;
}

static size_t count_files(const char *pattern) {
    glob_t found;
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static struct stat status_of(const char *path) {
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return status;
}

static void plant(const char *name, size_t size, int idle_seconds, bool was_used) {
    const char *path = format(DIR "/%s", name);
    put_file(path, repeat('x', size));
    if (was_used) chmod(path, 0600 | S_ISVTX);
    struct timespec times[2] = {{.tv_sec = time(NULL) - idle_seconds}, {.tv_nsec = UTIME_OMIT}};
    ck_assert_int_eq(utimensat(AT_FDCWD, path, times, 0), 0);
}

TEST(a_published_file_outlives_its_worker_and_a_use_keeps_its_mtime) {
    struct worker maker = start(), other = start();
    ck_assert_str_eq(listed(maker, ""), "");
    ck_assert_uint_eq(count_files("store"), 0);
    must_make(maker, PCH_PUBLISH, "a-1", 3);
    must_make(maker, PCH_PUBLISH, "a-2", 4);
    must_make(maker, PCH_PUBLISH, "a-2", 5);
    must_make(maker, PCH_PUBLISH, "b", 5);
    must_make(maker, PCH_DISCARD, "", 5);
    end(maker);
    ck_assert_uint_eq(count_files(DIR "/*"), 3);
    ck_assert_uint_eq(size_of_file(DIR "/a-2"), 5);
    struct stat before = status_of(DIR "/a-1");
    ck_assert_uint_eq(before.st_mode & 0777, 0600);
    ck_assert_uint_eq(status_of(DIR).st_mode & 0777, 0700);

    char text[8];
    must_call(other, PCH_OPEN, "a-1");
    ck_assert_int_eq(read(passed, text, sizeof text), 3);
    ck_assert_int_eq(write(passed, text, 1), -1);
    ck_assert_str_eq(listed(other, "a-"), "a-2 a-1 ");
    must_call(other, PCH_BEGIN_USE, "a-1");
    must_call(other, PCH_END_USE, "a-1");
    ck_assert_str_eq(listed(other, "a-"), "a-1* a-2 ");
    struct stat after = status_of(DIR "/a-1");
    ck_assert_uint_eq(after.st_ino, before.st_ino);
    ck_assert_mem_eq(&after.st_mtim, &before.st_mtim, sizeof after.st_mtim);
    must_call(other, PCH_REMOVE, "a-1");
    ck_assert_uint_eq(call(other, PCH_OPEN, "a-1"), ENOENT);
    end(other);
}

TEST(private_and_unfinished_files_go_with_their_worker) {
    struct worker owner = start(), other = start();
    must_make(owner, PCH_PUBLISH_PRIVATE, "a", 3);
    must_make(owner, PCH_PUBLISH_PRIVATE, "b", 3);
    must_call(owner, PCH_CREATE, "");
    must_make(other, PCH_PUBLISH, "b", 4);
    ck_assert_str_eq(listed(owner, ""), "b a ");
    ck_assert_str_eq(listed(other, ""), "b ");
    ck_assert_uint_eq(call(other, PCH_OPEN, "a"), ENOENT);
    must_call(owner, PCH_OPEN, "b");
    ck_assert_int_eq(lseek(passed, 0, SEEK_END), 3);
    end(owner);
    ck_assert_uint_eq(count_files(DIR "/*"), 1);
    end(other);
}

TEST_EACH(a_worker_that_ends_in_a_use_loses_the_file_unless_it_did_no_wrong, 2) {
    struct worker worker = start();
    must_make(worker, PCH_PUBLISH, "a", 3);
    must_call(worker, PCH_BEGIN_USE, "a");
    if (_i) pch_server_keep_file_in_use(worker.server);
    end(worker);
    ck_assert_uint_eq(count_files(DIR "/*"), (size_t)_i);
}

TEST(bad_calls_are_refused) {
    struct worker worker = start();
    must_make(worker, PCH_PUBLISH, "a", 3);
    const char *const names[] = {"../a", "A", "a.b", "a_b", repeat('a', PCH_NAME_SIZE), ""};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ck_assert_uint_eq(call(worker, PCH_LIST, names[i]), *names[i] ? EINVAL : 0);
        ck_assert_uint_eq(call(worker, PCH_OPEN, names[i]), EINVAL);
        ck_assert_uint_eq(call(worker, PCH_BEGIN_USE, names[i]), EINVAL);
        ck_assert_uint_eq(call(worker, PCH_REMOVE, names[i]), EINVAL);
        ck_assert_uint_eq(make(worker, PCH_PUBLISH, names[i], 1), EINVAL);
    }
    static const uint32_t out_of_order[] = {PCH_END_USE, PCH_PUBLISH, PCH_DISCARD, 99};
    for (size_t i = 0; i < COUNT_OF(out_of_order); i++)
        ck_assert_uint_eq(call(worker, out_of_order[i], "a"), EINVAL);
    ck_assert_uint_eq(exchange(worker, "abc", 3), EINVAL);
    ck_assert_uint_eq(exchange(worker, (char[100]){0}, 100), EINVAL);
    must_make(worker, PCH_PUBLISH, repeat('a', PCH_NAME_SIZE - 1), 1);
    must_call(worker, PCH_CREATE, "");
    ck_assert_uint_eq(call(worker, PCH_CREATE, ""), EINVAL);
    end(worker);
    ck_assert_uint_eq(count_files(DIR "/*"), 2);
}

TEST(only_the_users_regular_files_are_seen) {
    put_file("target", "x");
    put_link(DIR "/link", "../../target");
    ck_assert_int_eq(mkfifo(DIR "/pipe", 0600), 0);
    put_file(DIR "/foreign", "x");
    if (chown(DIR "/foreign", geteuid() + 1, (gid_t)-1) < 0) unlink(DIR "/foreign");
    struct worker worker = start();
    ck_assert_str_eq(listed(worker, ""), "");
    ck_assert_uint_eq(call(worker, PCH_OPEN, "link"), ENOENT);
    ck_assert_uint_eq(call(worker, PCH_OPEN, "pipe"), ENOENT);
    ck_assert_uint_eq(call(worker, PCH_OPEN, "foreign"), ENOENT);
    end(worker);
}

TEST(the_least_useful_file_is_evicted_first) {
    plant("unused-old", 20, 200, false);
    plant("unused", 20, 100, false);
    plant("idle", 20, DAY, true);
    plant("new", 20, 10, false);
    plant("busy", 20, 20, true);
    plant("probe-1", 500, DAY, false);
    static const char *const order[] = {"unused-old", "unused", "idle", "new", "busy"};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        ck_assert_uint_eq(count_files(format(DIR "/%s", order[i])), 1);
        struct pch_usage usage = pch_dir_trim(DIR, &(struct pch_trim){.budget = 99 - 20 * i});
        ck_assert_uint_eq(usage.bytes, 80 - 20 * i);
        ck_assert_uint_eq(count_files(format(DIR "/%s", order[i])), 0);
    }
    ck_assert_uint_eq(count_files(DIR "/*"), 1);
}

TEST(the_budget_holds_and_spares_the_file_just_published) {
    plant("busy", 60, 1, true);
    struct worker worker = start();
    ck_assert_uint_eq(make(worker, PCH_PUBLISH, "large", 101), ENOSPC);
    ck_assert_str_eq(listed(worker, ""), "busy* ");
    must_make(worker, PCH_PUBLISH_PRIVATE, "a", 100);
    ck_assert_str_eq(listed(worker, ""), "a ");
    pch_server_set_budget(worker.server, 0);
    ck_assert_uint_eq(call(worker, PCH_CREATE, ""), ENOSPC);
    pch_server_set_budget(worker.server, 50);
    must_call(worker, PCH_CREATE, "");
    ck_assert_uint_eq(reply.max_size, 50);
    ck_assert_str_eq(listed(worker, ""), "");
    end(worker);
}

TEST(a_scan_removes_leftovers_and_old_files) {
    plant("0123456789abcdef.lock", 0, 0, false);
    plant("0123456789abcdef.part", 5, 0, false);
    plant("1123456789abcdef_a", 5, 0, true);
    plant("old", 5, 31 * DAY, true);
    plant("probe-old", 0, 31 * DAY, false);
    plant("kept", 5, 29 * DAY, true);
    plant("README", 5, 31 * DAY, false);
    struct pch_usage usage = pch_dir_trim(DIR, &(struct pch_trim){.budget = 99, .is_dry = true});
    ck_assert_uint_eq(usage.removed_count, 3);
    ck_assert_uint_eq(count_files(DIR "/*"), 7);
    ck_assert_uint_eq(pch_dir_trim(DIR, &(struct pch_trim){.budget = 99}).removed_bytes, 15);
    ck_assert_uint_eq(count_files(DIR "/*"), 2);
}

TEST(only_the_latest_files_of_probes_stay) {
    plant("probe-passed", 0, DAY, false);
    for (int i = 0; i < 3; i++) {
        plant(format("probe-%d", i), 0, 10 * i, false);
        ck_assert_int_eq(truncate(format(DIR "/probe-%d", i), 16 * MIB), 0);
    }
    ck_assert_uint_eq(pch_dir_trim(DIR, &(struct pch_trim){0}).bytes, 0);
    ck_assert_uint_eq(count_files(DIR "/probe-[01p]*"), 3);
    ck_assert_uint_eq(count_files(DIR "/probe-2"), 0);
}

TEST(a_list_has_the_latest_files) {
    for (int i = 0; i <= PCH_LIST_LIMIT; i++) plant(format("a%d", i), 1, 10 * i, false);
    struct worker worker = start();
    must_call(worker, PCH_LIST, "a");
    ck_assert_uint_eq(reply.count, PCH_LIST_LIMIT);
    ck_assert_str_eq(reply.files[PCH_LIST_LIMIT - 1].name, format("a%d", PCH_LIST_LIMIT - 1));
    end(worker);
}

TEST(a_deleted_directory_is_made_again) {
    struct worker worker = start();
    must_make(worker, PCH_PUBLISH_PRIVATE, "a", 3);
    must_call(worker, PCH_CREATE, "");
    remove_tree("store");
    ck_assert_uint_eq(call(worker, PCH_PUBLISH, "b"), ENOENT);
    must_make(worker, PCH_PUBLISH_PRIVATE, "c", 3);
    ck_assert_str_eq(listed(worker, ""), "c ");
    end(worker);
}

TEST(each_store_that_cannot_hold_the_directory_gets_a_local_one) {
    put_file("one", "not a directory");
    put_link("two/pch", test_dir());
    struct worker one = start_in("one"), two = start_in("two");
    must_make(one, PCH_PUBLISH, "a", 3);
    must_make(two, PCH_PUBLISH, "b", 3);
    ck_assert_str_eq(listed(one, ""), "a ");
    ck_assert_uint_eq(count_files("local/kiln-*/*/[ab]"), 2);
    end(one);
    end(two);
}
