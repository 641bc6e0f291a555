#include "daemon/worker/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fs.h"

#ifdef __x86_64__
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

/* Each version of Landlock has more rights to withhold than our headers may know. */
#define RIGHT_TO_TRUNCATE (UINT64_C(1) << 14)
struct landlock_rights {
    uint64_t files, network, scopes;
};

static struct landlock_rights all_rights_of(long version) {
    int file_rights = version >= 5 ? 16 : version >= 3 ? 15 : version == 2 ? 14 : 13;
    return (struct landlock_rights){(UINT64_C(1) << file_rights) - 1, version >= 4 ? 3 : 0,
                                    version >= 6 ? 3 : 0};
}

/* A filter cannot see paths, so it is this that keeps scratch files in their directory. */
static void restrict_paths(int temp_dir) {
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1) return;
    struct landlock_rights rights = all_rights_of(version);
    int rules = (int)syscall(SYS_landlock_create_ruleset, &rights, sizeof rights, 0);
    struct landlock_path_beneath_attr scratch = {
        (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | RIGHT_TO_TRUNCATE) &
            rights.files,
        temp_dir};
    syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &scratch, 0);
    syscall(SYS_landlock_restrict_self, rules, 0);
    fd_close(&rules);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count)
#define SKIP_IF(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, count, 0)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))

#define CALL(name) SKIP_UNLESS(BPF_JEQ, SYS_##name, 1), ALLOW
#define CALL_IF(name, index, test, value)                                                       \
    SKIP_UNLESS(BPF_JEQ, SYS_##name, 4), LOAD(args[index]), SKIP_UNLESS(test, value, 1), ALLOW, \
        REFUSE(EPERM)
#define VALUE(value) SKIP_UNLESS(BPF_JEQ, value, 1), ALLOW

static bool filter_calls(int temp_dir) {
    uint32_t self = (uint32_t)getpid();
    /* clang-format off */
    struct sock_filter rules[] = {
        LOAD(arch), SKIP_IF(BPF_JEQ, OWN_ARCH, 1), REFUSE(EPERM),
        LOAD(nr),
        /* Descriptors that it has. */
        CALL(read), CALL(pread64), CALL(readv), CALL(write), CALL(pwrite64), CALL(writev),
        CALL(sendmsg), CALL(recvfrom), CALL(ppoll), CALL(lseek), CALL(fstat), CALL(ftruncate),
        CALL(close), CALL(dup), CALL(dup3), CALL(memfd_create),
#ifdef SYS_poll
        CALL(poll), CALL(dup2), CALL(time),
#endif
        /* Its memory, threads and signals. */
        CALL(brk), CALL(mmap), CALL(munmap), CALL(mremap), CALL(mprotect), CALL(madvise),
        CALL(futex), CALL(set_robust_list), CALL(rseq), CALL(sched_yield), CALL(sched_getaffinity),
        CALL(rt_sigaction), CALL(rt_sigprocmask), CALL(rt_sigreturn), CALL(sigaltstack),
        CALL(restart_syscall), CALL(exit), CALL(exit_group),
        /* Facts. */
        CALL(getpid), CALL(gettid), CALL(getuid), CALL(geteuid), CALL(getrusage), CALL(times),
        CALL(clock_gettime), CALL(clock_getres), CALL(gettimeofday), CALL(clock_nanosleep),
        CALL(nanosleep), CALL(getrandom), CALL(sysinfo), CALL(uname), CALL(getcpu),

        /* Other processes have the same user id, and the service's hold other users' work. */
        CALL_IF(tgkill, 0, BPF_JEQ, self),
        CALL_IF(prlimit64, 0, BPF_JEQ, 0),
        CALL_IF(clone, 0, BPF_JSET, CLONE_THREAD),
        /* Its flags are out of a filter's sight. This answer has glibc use clone. */
        SKIP_UNLESS(BPF_JEQ, SYS_clone3, 1), REFUSE(ENOSYS),
        SKIP_UNLESS(BPF_JEQ, SYS_fcntl, 12),
            LOAD(args[1]),
            VALUE(F_GETFD), VALUE(F_SETFD), VALUE(F_GETFL), VALUE(F_SETFL), VALUE(F_DUPFD_CLOEXEC),
            REFUSE(EPERM),

        /* glibc's fstat is this call with an empty path. */
        CALL_IF(newfstatat, 3, BPF_JSET, AT_EMPTY_PATH),
        SKIP_UNLESS(BPF_JEQ, SYS_openat, 5),
            LOAD(args[0]), SKIP_UNLESS(BPF_JEQ, (uint32_t)temp_dir, 3),
            LOAD(args[2]), SKIP_UNLESS(BPF_JEQ, PCH_FILE_FLAGS, 1), ALLOW,
        REFUSE(EPERM),
    };
    /* clang-format on */
    struct sock_fprog program = {.len = COUNT_OF(rules), .filter = rules};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0;
}

bool confine(int temp_dir, struct error *err) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    restrict_paths(temp_dir);
    return filter_calls(temp_dir) ||
           fail_errno(err, ERROR_IO, "a worker cannot confine itself with seccomp");
}
