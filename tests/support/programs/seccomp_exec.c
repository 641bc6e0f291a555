/* seccomp_exec ALLOWED COMMAND... runs a command as a systemd unit's restrictions would, except
 * that a system call which is not in the file ALLOWED kills it. */
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int deny_writable_code(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(mmap), 1,
                     SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC | PROT_WRITE, PROT_EXEC | PROT_WRITE));
    seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, SCMP_SYS(mprotect), 1,
                     SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC));
    return seccomp_load(filter);
}

/* RestrictSUIDSGID=, for the one call by which Kiln could ask for those bits. */
static int deny_set_id(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(fchmod), 1,
                     SCMP_A1(SCMP_CMP_MASKED_EQ, S_ISGID, S_ISGID));
    return seccomp_load(filter);
}

int main(int argc, char **argv) {
    FILE *allowed = argc > 2 ? fopen(argv[1], "re") : NULL;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    if (!allowed) return EINVAL;
    for (char name[64]; fscanf(allowed, "%63s", name) == 1;)
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    if (deny_writable_code() == 0 && deny_set_id() == 0 && seccomp_load(filter) == 0)
        execvp(argv[2], argv + 2);
    return EPERM;
}
