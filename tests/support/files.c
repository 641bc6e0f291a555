/* The test's directory, its files, and strings that need no freeing. */
#include <fcntl.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "tests/support/test.h"

static char dir[PATH_MAX];

/* The strings stay reachable, so that the leak checker reports only the product's leaks. */
static struct kept {
    struct kept *next;
    char text[];
} *volatile kept;

const char *test_dir(void) {
    return dir;
}

void test_dir_enter(const char *root) {
    text_format(dir, sizeof dir, "%s/XXXXXX", root);
    ck_assert_ptr_nonnull(mkdtemp(dir));
    ck_assert_int_eq(chdir(dir), 0);
    setenv("PWD", dir, 1);
}

static char *keep_buffer(size_t length) {
    struct kept *item = must(calloc(1, sizeof *item + length + 1));
    item->next = kept;
    kept = item;
    return item->text;
}

const char *keep(struct slice bytes) {
    return bytes.size ? memcpy(keep_buffer(bytes.size), bytes.at, bytes.size) : "";
}

const char *repeat(char letter, size_t count) {
    return memset(keep_buffer(count), letter, count);
}

const char *format(const char *pattern, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    if (vasprintf(&text, pattern, arguments) < 0) abort();
    va_end(arguments);
    const char *copy = keep(slice_of_text(text));
    free(text);
    return copy;
}

static void make_parent(const char *path) {
    struct error err;
    const char *parent = format("%.*s.", (int)path_dir_length(path), path);
    ck_assert_msg(dir_make(parent, &err), "%s", err.text);
}

/* Writes in place, as many editors do, so the inode stays the same. */
void put_bytes(const char *path, struct slice bytes) {
    make_parent(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    ck_assert_msg(fd >= 0 && fd_write_all(fd, bytes), "cannot write %s", path);
    close(fd);
}

void put_file(const char *path, const char *text) {
    put_bytes(path, slice_of_text(text));
}

void put_link(const char *path, const char *target) {
    make_parent(path);
    unlink(path);
    ck_assert_int_eq(symlink(target, path), 0);
}

static struct buffer read_whole(const char *path) {
    struct buffer content = BUFFER_UP_TO(GIB);
    struct error err;
    ck_assert_msg(file_read(path, &content, &err), "%s", err.text);
    return content;
}

void copy_file(const char *from, const char *to) {
    struct buffer content = read_whole(from);
    put_bytes(to, buffer_slice(&content));
    buffer_free(&content);
}

const char *get_file(const char *path) {
    struct buffer content = read_whole(path);
    const char *text = keep(buffer_slice(&content));
    buffer_free(&content);
    return text;
}

uint64_t size_of_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

unsigned long number_from_environment(const char *name, unsigned long otherwise) {
    const char *value = getenv(name);
    return value ? strtoul(value, NULL, 10) : otherwise;
}

uint32_t random_below(uint64_t *state, uint32_t bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*state >> 33) % bound;
}

void obey_file_modes(void) {
    if (geteuid() != 0) return;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    ck_assert_int_eq(syscall(SYS_capget, &header, sets), 0);
    for (int power = CAP_DAC_OVERRIDE; power <= CAP_DAC_READ_SEARCH; power++) {
        ck_assert_int_eq(prctl(PR_CAPBSET_DROP, power), 0);
        sets[0].effective &= ~(1U << power);
        sets[0].inheritable &= ~(1U << power);
    }
    ck_assert_int_eq(syscall(SYS_capset, &header, sets), 0);
}
