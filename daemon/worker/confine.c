#include "daemon/worker/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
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

/* The headers of Linux 4.18 lack these, which have the same numbers on every architecture. */
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_landlock_create_ruleset
#define SYS_landlock_create_ruleset 444
#define SYS_landlock_restrict_self 446
#endif
#define LANDLOCK_CREATE_RULESET_VERSION 1

/* Each version of Landlock has more rights to withhold than the one before. */
struct landlock_rights {
    uint64_t files, network, scopes;
};

/* Landlock withholds every path, which holds even where a seccomp filter is refused. */
static void restrict_paths(void) {
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1) return;
    static const int file_right_counts[] = {[1] = 13, [2] = 14, [3] = 15, [4] = 15, [5] = 16};
    int file_right_count = file_right_counts[version < 5 ? version : 5];
    struct landlock_rights rights = {.files = (UINT64_C(1) << file_right_count) - 1,
                                     .network = version >= 4 ? 3 : 0,
                                     .scopes = version >= 6 ? 3 : 0};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &rights, sizeof rights, 0);
    syscall(SYS_landlock_restrict_self, rules, 0);
    fd_close(&rules);
}

/* clang-format off */
static const uint32_t allowed_calls[] = {
    /* Descriptors that the worker has. */
    SYS_read, SYS_pread64, SYS_readv, SYS_write, SYS_pwrite64, SYS_writev, SYS_sendmsg,
    SYS_recvfrom, SYS_recvmsg, SYS_ppoll, SYS_lseek, SYS_fstat, SYS_ftruncate, SYS_close, SYS_dup, SYS_dup3,
    SYS_memfd_create,
#ifdef SYS_poll
    SYS_poll, SYS_dup2, SYS_time,
#endif
    /* Its memory, threads and signals. */
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_futex,
    SYS_set_robust_list, SYS_rseq, SYS_sched_yield, SYS_sched_getaffinity, SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall, SYS_exit,
    SYS_exit_group,
    /* Its ids, the time, and facts about the machine. */
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getrusage, SYS_times, SYS_clock_gettime,
    SYS_clock_getres, SYS_gettimeofday, SYS_clock_nanosleep, SYS_nanosleep, SYS_getrandom,
    SYS_sysinfo, SYS_uname, SYS_getcpu,
};
/* clang-format on */

#define MAX_TESTS 2

/* The first rule whose call and tests match gives the answer. With none, the answer is EPERM. */
struct syscall_rule {
    uint32_t call;
    struct argument_test {
        uint32_t index;
        uint16_t comparison; /* of the argument's low 32 bits; 0 ends the tests */
        uint32_t value;
    } tests[MAX_TESTS];
    uint32_t error; /* 0 allows the call */
};

#define EQUALS(index, value) \
    { index, BPF_JEQ, (uint32_t)(value) }
#define HAS_FLAG(index, flag) \
    { index, BPF_JSET, flag }

struct bpf_program {
    struct sock_filter code[BPF_MAXINSNS];
    unsigned short length;
};

static void emit(struct bpf_program *program, uint16_t opcode, uint32_t operand) {
    program->code[program->length++] = (struct sock_filter){.code = opcode, .k = operand};
}

static void emit_test(struct bpf_program *program, size_t offset, uint16_t comparison,
                      uint32_t value) {
    emit(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
    emit(program, BPF_JMP | comparison | BPF_K, value);
}

static void emit_answer(struct bpf_program *program, uint32_t error) {
    emit(program, BPF_RET | BPF_K, error ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_ALLOW);
}

static void emit_rule(struct bpf_program *program, const struct syscall_rule *rule) {
    size_t start = program->length;
    emit_test(program, offsetof(struct seccomp_data, nr), BPF_JEQ, rule->call);
    for (size_t i = 0; i < MAX_TESTS && rule->tests[i].comparison; i++) {
        const struct argument_test *test = &rule->tests[i];
        emit_test(program, offsetof(struct seccomp_data, args) + test->index * sizeof(uint64_t),
                  test->comparison, test->value);
    }
    /* Another architecture has other call numbers. */
    emit_test(program, offsetof(struct seccomp_data, arch), BPF_JEQ, OWN_ARCH);
    emit_answer(program, rule->error);
    /* A test that fails skips the rest of the rule. */
    for (size_t i = start; i < program->length; i++)
        if (BPF_CLASS(program->code[i].code) == BPF_JMP)
            program->code[i].jf = (uint8_t)(program->length - (i + 1));
}

static bool filter_calls(void) {
    const struct syscall_rule rules[] = {
        /* Other processes have the same user id, and the service's hold other users' work. */
        {SYS_tgkill, .tests = {EQUALS(0, getpid())}},
        {SYS_prlimit64, .tests = {EQUALS(0, 0)}},
        {SYS_clone, .tests = {HAS_FLAG(0, CLONE_THREAD)}},
        /* A filter cannot see the flags of clone3. This error makes glibc use clone. */
        {SYS_clone3, .error = ENOSYS},
        {SYS_fcntl, .tests = {EQUALS(1, F_GETFD)}},
        {SYS_fcntl, .tests = {EQUALS(1, F_SETFD)}},
        {SYS_fcntl, .tests = {EQUALS(1, F_GETFL)}},
        {SYS_fcntl, .tests = {EQUALS(1, F_SETFL)}},
        {SYS_fcntl, .tests = {EQUALS(1, F_DUPFD_CLOEXEC)}},
        /* glibc's fstat is this call with an empty path. */
        {SYS_newfstatat, .tests = {HAS_FLAG(3, AT_EMPTY_PATH)}},
    };
    struct bpf_program program = {0};

    for (size_t i = 0; i < COUNT_OF(allowed_calls); i++)
        emit_rule(&program, &(struct syscall_rule){.call = allowed_calls[i]});
    for (size_t i = 0; i < COUNT_OF(rules); i++) emit_rule(&program, &rules[i]);
    emit_answer(&program, EPERM);
    struct sock_fprog filter = {.len = program.length, .filter = program.code};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0;
}

bool confine(struct error *err) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    restrict_paths();
    if (filter_calls()) return true;
    return fail_errno(err, ERROR_IO, "a worker cannot confine itself with seccomp");
}
