#include "tests/system/hosts/containers.h"

#include <sched.h>
#include <sys/stat.h>

const char read_only_root[] =
    "mkdir -p volume && for each in $(findmnt -rno TARGET | grep -v '^/proc'); do "
    "mount -o remount,bind,ro $each 2>/dev/null; done; mount -t tmpfs none volume && "
    "! mkdir /tmp/kiln-$$-written 2>/dev/null && unset XDG_RUNTIME_DIR TMPDIR";

bool may_make_containers(void) {
    pid_t child = fork();
    if (child == 0) _exit(geteuid() == 0 && unshare(CLONE_NEWNS | CLONE_NEWPID) == 0 ? 0 : 1);
    return finish_program(child) == 0;
}

const char *const *in_container_after(const char *setup, const char *const argv[]) {
    const char *script = format("mount -t tmpfs none run && export XDG_RUNTIME_DIR=$PWD/run && "
                                "{ %s; } && exec \"$@\"",
                                setup);
    mkdir("run", 0700);
    return joined(ARGV("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"),
                  argv);
}

void put_kernels(int count) {
    for (int i = 1; i <= count; i++)
        put_file(format("k%d.cu", i), kernel_storing("", format("%d", i)));
}

const cJSON *compiled_by(const char *const argv[]) {
    struct run run = run_program(joined(argv, ARGV("--json")));
    ck_assert_msg(run.status == 0, "%s%s", run.out, run.err);
    return parse_json(run.out);
}
