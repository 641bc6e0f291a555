#include "daemon/worker/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/common.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define REFUSE_CALL(name) SKIP_UNLESS(BPF_JEQ, SYS_##name, 1), REFUSE

void confine(int scratch_folder) {
    /* clang-format off */
    struct sock_filter rules[] = {
        LOAD(nr),
#ifdef SYS_open
        REFUSE_CALL(open), REFUSE_CALL(creat), REFUSE_CALL(stat), REFUSE_CALL(lstat),
        REFUSE_CALL(access), REFUSE_CALL(readlink), REFUSE_CALL(mkdir), REFUSE_CALL(rmdir),
        REFUSE_CALL(unlink), REFUSE_CALL(rename), REFUSE_CALL(link), REFUSE_CALL(symlink),
        REFUSE_CALL(chmod),
#endif
        REFUSE_CALL(openat2), REFUSE_CALL(statx), REFUSE_CALL(statfs), REFUSE_CALL(faccessat),
        REFUSE_CALL(faccessat2), REFUSE_CALL(readlinkat), REFUSE_CALL(mkdirat),
        REFUSE_CALL(unlinkat), REFUSE_CALL(renameat), REFUSE_CALL(renameat2), REFUSE_CALL(linkat),
        REFUSE_CALL(symlinkat), REFUSE_CALL(fchmodat), REFUSE_CALL(truncate), REFUSE_CALL(chdir),
        REFUSE_CALL(execve), REFUSE_CALL(execveat),

        /* glibc's fstat is this call with an empty path. */
        SKIP_UNLESS(BPF_JEQ, SYS_newfstatat, 4),
            LOAD(args[3]), SKIP_UNLESS(BPF_JSET, AT_EMPTY_PATH, 1), ALLOW,
            REFUSE,

        SKIP_UNLESS(BPF_JEQ, SYS_openat, 6),
            LOAD(args[0]), SKIP_UNLESS(BPF_JEQ, (uint32_t)scratch_folder, 3),
            LOAD(args[2]), SKIP_UNLESS(BPF_JSET, O_TMPFILE & ~O_DIRECTORY, 1), ALLOW,
            REFUSE,

        ALLOW,
    };
    /* clang-format on */
    struct sock_fprog program = {.len = COUNT_OF(rules), .filter = rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}
