/* An equal file status is not taken for equal content: after one image replaces another, and when
 * the file server's clock is not ours. */
#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/harness.h"

#define UNIQUE_MOUNT_ID 0x4000U
#define EXPORTED __attribute__((visibility("default")))

/* The library binds to the three calls below, which change nothing until a test sets these. */
static enum kernel { AS_IT_IS, WITHOUT_MOUNT_IDS, WITHOUT_STATX, KERNELS } kernel;

static const struct file_server_clock {
    int64_t ahead_s; /* of our clock */
    uint32_t ns;
    bool lacks_birth_times;
    long type; /* of its file system; 0 for the real one */
} * server;
static time_t server_began;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */

/* A server's clock stays within one tick, so that no test has to race it. */
EXPORTED int statx(int dir, const char *path, int flags, unsigned mask, struct statx *found) {
    if (kernel == WITHOUT_STATX) {
        errno = ENOSYS;
        return -1;
    }
    if (kernel == WITHOUT_MOUNT_IDS) mask &= ~UNIQUE_MOUNT_ID;
    int result = (int)syscall(SYS_statx, dir, path, flags, mask, found);
    if (result == 0 && server) {
        found->stx_ctime.tv_sec = server_began + server->ahead_s;
        found->stx_ctime.tv_nsec = server->ns;
        found->stx_mtime = found->stx_ctime;
        if (server->lacks_birth_times) found->stx_mask &= ~STATX_BTIME;
    }
    return result;
}

static int with_servers_type(long result, struct statfs *system) {
    if (result == 0 && server && server->type) system->f_type = server->type;
    return (int)result;
}

EXPORTED int statfs(const char *path, struct statfs *system) {
    return with_servers_type(syscall(SYS_statfs, path, system), system);
}

EXPORTED int fstatfs(int fd, struct statfs *system) {
    return with_servers_type(syscall(SYS_fstatfs, fd, system), system);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static struct test_job job_with(const char *header) {
    return (struct test_job){.text = kernel_storing(format("#include \"%s\"", header), "V")};
}

/* It has the same leading lines, and so may use the same precompiled header. */
static struct test_job new_job_with(const char *header) {
    static int serial;
    const char *lines = format("#include \"%s\"\ntypedef int serial%d;", header, serial++);
    return (struct test_job){.text = kernel_storing(lines, "V")};
}

static bool opens(struct test_job job, kiln_outcome outcome, const char *header) {
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    ck_assert_int_ge(inotify_add_watch(watch, header, IN_OPEN), 0);
    expect(&job, outcome);
    bool was_opened = read(watch, (char[4096]){0}, 4096) > 0;
    fd_close(&watch);
    return was_opened;
}

#define LUSTRE_TYPE 0x0bd00bd0
#define YEAR_S (INT64_C(365) * 24 * 3600)

static const struct file_server_clock servers[] = {
    {.ahead_s = -5},
    {-YEAR_S, .type = LUSTRE_TYPE},
    {+YEAR_S, .type = LUSTRE_TYPE},
    {-YEAR_S, .lacks_birth_times = true},
    {-3600, 4000123, .type = NFS_SUPER_MAGIC},
    {+3600, 4000123, .type = NFS_SUPER_MAGIC},
    {-3600, 4000123, .type = FUSE_SUPER_MAGIC},
    {-3600, .ns = 10000000},
    {-3600, .type = OVERLAYFS_SUPER_MAGIC},
};

/* The header is read only once before it is rewritten, however slow the machine is. */
static void rewrite_within_a_tick(const char *header) {
    struct test_job job = job_with(header);
    put_file(header, "#define V 11\n");
    expect_value(&job, KILN_MISS, 11);
    put_file(header, "#define V 22\n");
    wait_until_files_are_old();
    expect_value(&job, KILN_MISS, 22);
    ck_assert(!opens(job, KILN_HIT, header));
}

/* The servers share one wait, each in a process of its own. */
TEST_EACH(a_rewrite_within_a_tick_is_seen_whatever_the_servers_clock_says, 2) {
    pid_t clients[COUNT_OF(servers)];
    kernel = _i ? WITHOUT_MOUNT_IDS : AS_IT_IS;
    daemon_stats();
    server_began = time(NULL);
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        if ((clients[i] = fork()) != 0) continue;
        server = &servers[i];
        rewrite_within_a_tick(format("%zu.h", i));
        _exit(EXIT_SUCCESS);
    }
    for (size_t i = 0; i < COUNT_OF(servers); i++)
        ck_assert_msg(finish_program(clients[i]) == EXIT_SUCCESS, "with server %zu", i);
}

/* The second header is new, so its status must not be taken on trust by the next daemon. */
TEST(a_new_daemon_reads_only_the_headers_whose_status_was_not_settled) {
    put_file("old.h", "#define V 1\n");
    wait_until_files_are_old();
    expect((struct test_job[]){job_with("old.h")}, KILN_MISS);
    server_began = time(NULL);
    server = &servers[0];
    put_file("new.h", "#define V 2\n");
    expect((struct test_job[]){job_with("new.h")}, KILN_MISS);
    restart_daemon();
    ck_assert(opens(job_with("new.h"), KILN_HIT, "new.h"));
    server = NULL;
    ck_assert(!opens(job_with("old.h"), KILN_HIT, "old.h"));
    restart_daemon();
    put_file("old.h", "#define V 3\n");
    expect_value((struct test_job[]){job_with("old.h")}, KILN_MISS, 3);
}

static void expect_pch(const char *header, kiln_pch pch, long value) {
    const kiln_result *result = expect((struct test_job[]){new_job_with(header)}, KILN_MISS);
    ck_assert_int_eq(stored_value(result), value);
    ck_assert_int_eq(kiln_result_pch(result), pch);
}

TEST(a_precompiled_header_is_checked_by_content_until_its_status_has_lasted) {
    setenv("KILN_WORKERS", "1", 1);
    server_began = time(NULL);
    server = &servers[1];
    put_file("v.h", "#define V 11\n");
    expect_pch("v.h", KILN_PCH_MADE, 11);
    expect_pch("v.h", KILN_PCH_USED, 11);
    put_file("v.h", "#define V 22\n");
    expect_pch("v.h", KILN_PCH_MADE, 22);
    expect_pch("v.h", KILN_PCH_USED, 22);
    wait_until_files_are_old();
    expect_pch("v.h", KILN_PCH_USED, 22);
    ck_assert(!opens(new_job_with("v.h"), KILN_MISS, "v.h"));
}

/* Tests with real mounts. An image is written to a loop device, and its header is then changed
 * there while nothing is mounted, which leaves the header's status as it was. */

#define HEADER "m/v.h"
#define VALUE_MARK "#define V "
#define DISK_SIZE (8 * MIB)

static bool has_file_system(const char *type) {
    struct buffer types = BUFFER_UP_TO(MIB);
    bool has = file_read("/proc/filesystems", &types, &(struct error){0}) &&
               slice_contains(buffer_slice(&types), type);
    buffer_free(&types);
    return has;
}

static bool may_mount(const char *type) {
    return geteuid() == 0 && access("/dev/loop-control", W_OK) == 0 && has_file_system(type) &&
           has_file_system("overlay");
}

#define TEST_EACH_WITH_MOUNT(name, rounds, type) \
    TEST_EACH_NEEDING(name, rounds, may_mount(type), "root, loop devices, overlay and " type)
#define TEST_WITH_MOUNT(name, type) TEST_EACH_WITH_MOUNT(name, 1, type)

static int disk;
static const char *disk_path;

static void enter_own_mounts(void) {
    ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
    ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
}

/* The device is released when the test ends. Another test may take a free one first. */
static void attach_disk(void) {
    put_file("disk", "");
    ck_assert_int_eq(truncate("disk", DISK_SIZE), 0);
    int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    int file = open("disk", O_RDWR | O_CLOEXEC);
    struct loop_config config = {.fd = (uint32_t)file, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    for (;;) {
        disk_path = format("/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
        disk = open(disk_path, O_RDWR | O_CLOEXEC);
        if (ioctl(disk, LOOP_CONFIGURE, &config) == 0) break;
        ck_assert_int_eq(errno, EBUSY);
        fd_close(&disk);
    }
    fd_close(&file);
    fd_close(&control);
}

/* The script's $0 is the device. */
static void run_script(const char *script) {
    struct run run = RUN("sh", "-ec", format("PATH=$PATH:/usr/sbin:/sbin; %s", script), disk_path);
    ck_assert_msg(run.status == 0, "%s: %s", script, run.err);
}

static void write_value_to_disk(int value) {
    static char bytes[DISK_SIZE];
    ck_assert_int_eq(ioctl(disk, BLKFLSBUF), 0);
    ck_assert_int_eq(pread(disk, bytes, sizeof bytes, 0), sizeof bytes);
    const char *mark = memmem(bytes, sizeof bytes, VALUE_MARK, strlen(VALUE_MARK));
    ck_assert_ptr_nonnull(mark);
    off_t offset = mark + strlen(VALUE_MARK) - bytes;
    ck_assert_int_eq(pwrite(disk, format("%d", value), 2, offset), 2);
    ck_assert_int_eq(fsync(disk), 0);
}

struct disk_image {
    const char *make, *mount, *unmount;
    bool is_young;    /* its header must first grow old */
    bool needs_watch; /* its header's status must first be seen to last */
};

#define MAKE_SQUASHFS "mksquashfs tree image -noD -noF -all-time 1700000000; cat image >$0"
#define MAKE_EXT4 "mkfs.ext4 -q -I 256 -O ^has_journal $0; mount $0 m; cp tree/v.h m; umount m"
#define MOUNT_BELOW "mount -r $0 lower; "

/* Returns the device number of the mounted header. */
static dev_t mount_image(const struct disk_image *image, int value) {
    static struct stat first;
    struct stat now;
    write_value_to_disk(value);
    run_script(image->mount);
    ck_assert_int_eq(stat(HEADER, &now), 0);
    if (!first.st_ino) first = now;
    ck_assert(now.st_ino == first.st_ino && now.st_size == first.st_size);
    ck_assert_mem_eq(&now.st_mtim, &first.st_mtim, sizeof now.st_mtim);
    ck_assert_mem_eq(&now.st_ctim, &first.st_ctim, sizeof now.st_ctim);
    return now.st_dev;
}

static void begin_image(const struct disk_image *image) {
    setenv("KILN_WORKERS", "1", 1);
    daemon_stats();
    enter_own_mounts();
    attach_disk();
    put_file("tree/v.h", VALUE_MARK "10\n");
    run_script(format("mkdir m lower empty upper work; %s", image->make));
    if (image->is_young) wait_until_files_are_old();
}

static void expect_in_child(struct test_job job, kiln_outcome outcome, int value) {
    pid_t child = fork();
    if (child == 0) {
        expect_value(&job, outcome, value);
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(finish_program(child), EXIT_SUCCESS);
}

/* The daemon and the worker come to go by the header's status, and then the image is replaced. */
static void swap_image(const struct disk_image *image, int value) {
    struct test_job job = job_with(HEADER);
    mount_image(image, value);
    expect_value(&job, KILN_MISS, value);
    if (image->needs_watch) {
        wait_until_files_are_old();
        expect_value(&job, KILN_HIT, value);
    }
    ck_assert(!opens(job, KILN_HIT, HEADER));
    expect_in_child(job, KILN_HIT, value);
    run_script(image->unmount);

    /* A child that sees the change first must not hide it from this process. */
    mount_image(image, value + 1);
    expect_in_child(job, KILN_MISS, value + 1);
    expect_value(&job, KILN_HIT, value + 1);
    run_script(image->unmount);

    /* A new mount of the same image keeps the PCH, and one of another image does not. */
    for (int round = 0; round < 3; round++) {
        int mounted = value + (round ? 2 : 1);
        mount_image(image, mounted);
        expect_pch(HEADER, round == 1 ? KILN_PCH_MADE : KILN_PCH_USED, mounted);
        run_script(image->unmount);
    }

    /* A new mount of an earlier image costs no compile. */
    mount_image(image, value);
    expect_value(&job, KILN_HIT, value);
    run_script(image->unmount);
}

static void swap_on_each_kernel(const struct disk_image *image) {
    begin_image(image);
    for (kernel = AS_IT_IS; kernel < KERNELS; kernel++) swap_image(image, 10 * (int)(kernel + 1));
    kernel = AS_IT_IS;
}

static const struct disk_image squashfs_images[] = {
    {MAKE_SQUASHFS, "mount -r $0 m", .unmount = "umount m"},
    {MAKE_SQUASHFS, MOUNT_BELOW "mount -t overlay -o lowerdir=lower:empty none m",
     .unmount = "umount m lower"},
    {MAKE_SQUASHFS "; touch " HEADER, MOUNT_BELOW "mount --bind lower/v.h " HEADER,
     .unmount = "umount " HEADER " lower"},
};

TEST_EACH_WITH_MOUNT(a_swapped_squashfs_image_is_seen, COUNT_OF(squashfs_images), "squashfs") {
    swap_on_each_kernel(&squashfs_images[_i]);
}

/* Here the times are a real write's, to the nanosecond. */
static const struct disk_image ext4_images[] = {
    {MAKE_EXT4, "mount $0 m", "umount m", .is_young = true},
    {MAKE_EXT4, MOUNT_BELOW "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none m",
     "umount m lower", .is_young = true},
};

TEST_EACH_WITH_MOUNT(a_swapped_ext4_image_is_seen, COUNT_OF(ext4_images), "ext4") {
    swap_on_each_kernel(&ext4_images[_i]);
}

/* As a virtual machine's disk is made. Its headers must be as cheap as any from the first hit. */
TEST_WITH_MOUNT(a_swapped_ext4_image_with_fixed_times_is_seen, "ext4") {
    struct disk_image image = {
        "mkfs.ext4 -q -I 256 $0; "
        "E2FSPROGS_FAKE_TIME=1700000000 debugfs -w -R 'write tree/v.h v.h' $0",
        "mount $0 m", .unmount = "umount m"};
    begin_image(&image);
    swap_image(&image, 10);
    kernel = WITHOUT_MOUNT_IDS;
    swap_image(&image, 20);
}

TEST_WITH_MOUNT(a_swapped_erofs_image_is_seen, "erofs") {
    swap_on_each_kernel(&(struct disk_image){"mkfs.erofs -Enosbcrc image tree; cat image >$0",
                                             "mount -r $0 m", .unmount = "umount m"});
}

TEST_NEEDING(a_swapped_image_under_fuse_is_seen,
             may_mount("fuse") && access("/dev/fuse", W_OK) == 0,
             "root, loop devices, overlay and FUSE") {
    struct disk_image image = {MAKE_SQUASHFS, "squashfuse $0 m", "umount m", .needs_watch = true};
    begin_image(&image);
    swap_image(&image, 10);
    kernel = WITHOUT_MOUNT_IDS;
    swap_image(&image, 20);
}

/* The library notices mounts through a descriptor, which this gives to a file that never changes.
 */
static void take_the_librarys_descriptor(void) {
    int taken = 0;
    for (int fd = 0; fd < 64; fd++) {
        char target[PATH_MAX] = "";
        if (readlink(format("/proc/self/fd/%d", fd), target, sizeof target - 1) > 0 &&
            text_ends_with(target, "/mountinfo"))
            taken += dup2(disk, fd) == fd;
    }
    ck_assert_int_eq(taken, 1);
}

TEST_WITH_MOUNT(a_swap_is_seen_after_the_program_has_taken_a_descriptor, "squashfs") {
    const struct disk_image *image = &squashfs_images[0];
    struct test_job job = job_with(HEADER);
    begin_image(image);
    kernel = WITHOUT_MOUNT_IDS;
    mount_image(image, 10);
    expect_value(&job, KILN_MISS, 10);
    take_the_librarys_descriptor();
    run_script(image->unmount);
    mount_image(image, 11);
    expect_value(&job, KILN_MISS, 11);
    run_script(image->unmount);
}

/* The old namespace keeps its mount, and has no change to report. */
TEST_WITH_MOUNT(a_new_mount_is_seen_in_a_namespace_that_the_client_has_moved_to, "squashfs") {
    const struct disk_image *image = &squashfs_images[0];
    struct test_job job = job_with(HEADER);
    begin_image(image);
    kernel = WITHOUT_MOUNT_IDS;
    mount_image(image, 10);
    expect_value(&job, KILN_MISS, 10);
    enter_own_mounts();
    expect_value(&job, KILN_HIT, 10);
    ck_assert(!opens(job, KILN_HIT, HEADER));
    run_script(image->unmount);
    run_script("mount -r $0 m");
    ck_assert(opens(job, KILN_HIT, HEADER));
    run_script(image->unmount);
}

TEST_WITH_MOUNT(without_proc_an_images_headers_are_always_read, "squashfs") {
    const struct disk_image *image = &squashfs_images[0];
    struct test_job job = job_with(HEADER);
    begin_image(image);
    kernel = WITHOUT_MOUNT_IDS;
    mount_image(image, 10);
    ck_assert_int_eq(mount("none", "/proc", "tmpfs", 0, NULL), 0);
    expect_value(&job, KILN_MISS, 10);
    ck_assert(opens(job, KILN_HIT, HEADER));
    ck_assert_int_eq(umount("/proc"), 0);
    run_script(image->unmount);
}

TEST_WITH_MOUNT(one_file_under_two_mounts_is_one_file_to_pragma_once, "squashfs") {
    setenv("KILN_PCH", "0", 1);
    begin_image(
        &(struct disk_image){.make = "printf '#pragma once\\n+ 1\\n' >tree/one.h; " MAKE_SQUASHFS});
    run_script(MOUNT_BELOW "mount --bind lower m");
    struct test_job job = {
        .text = kernel_storing(
            "const int V = 10\n#include \"m/one.h\"\n#include \"lower/one.h\"\n;", "V")};
    expect_value(&job, KILN_MISS, 11);
    assert_equals_nvrtc(&job, expect(&job, KILN_HIT));
    run_script("umount m lower");
}

/* Where a ctime is a real write's, a client in a new namespace reads no header. */
TEST_WITH_MOUNT(a_new_mount_of_an_ordinary_file_system_costs_no_read, "tmpfs") {
    struct test_job job = job_with(HEADER);
    begin_image(&(struct disk_image){"mount -t tmpfs none m; cp tree/v.h m", .is_young = true});
    expect_value(&job, KILN_MISS, 10);
    for (kernel = AS_IT_IS; kernel < KERNELS; kernel++) {
        enter_own_mounts();
        ck_assert(!opens(job, KILN_HIT, HEADER));
    }
    kernel = AS_IT_IS;
    run_script("umount m");
}
