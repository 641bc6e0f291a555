/* The guide's recipes are run as they stand, in containers that end with their commands. Only the
 * remote cache's address is replaced, and `python` and `pytest` are a program that calls NVRTC. */
#include <sys/stat.h>

#include "tests/system/hosts/containers.h"

/* The first block of code under the heading. */
static const char *recipe(const char *page, const char *heading) {
    const char *section = strstr(get_file(format(TEST_SOURCE "/docs/guide/%s", page)), heading);
    ck_assert_ptr_nonnull(section);
    const char *start = strchr(strstr(section, "\n```") + 1, '\n') + 1;
    const char *text = format("%.*s", (int)(strstr(start, "```") - start), start);
    ck_assert_ptr_null(strstr(text, "kiln stop"));
    return text;
}

static const char *with_remote(const char *script, const char *url) {
    const char *value = strstr(script, "KILN_REMOTE=") + strlen("KILN_REMOTE=");
    return format("%.*s%s%s", (int)(value - script), script, url, value + strcspn(value, " \n"));
}

static void put_program(const char *name, const char *command) {
    put_file(format("bin/%s", name), format("#!/bin/sh\nexec %s\n", command));
    ck_assert_int_eq(chmod(format("bin/%s", name), 0755), 0);
}

static void set_up_programs(void) {
    const char *compile = "./user k.cu \"$(cat k1.cu)\" -arch=sm_80 >/dev/null";
    put_kernels(1);
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    put_program("python", compile);
    put_program("pytest", compile);
    put_program("srun", "unshare --pid --fork --mount-proc \"$@\"");
    setenv("PATH", format("%s/bin:" TEST_BUILD "/bin:%s", test_dir(), getenv("PATH")), 1);
    setenv("KILN_LOG", "1", 1);
    setenv("KILN_REMOTE_TIMEOUT", "60", 1);
}

static void expect_on_new_node(const char *const argv[], const char *outcome) {
    static int node;
    use_node(++node);
    struct run run = run_program(argv);
    ck_assert_msg(run.status == 0, "%s", run.err);
    assert_contains(run.err, format(": %s ", outcome));
}

TEST_IN_CONTAINERS(the_slurm_recipe_works) {
    set_up_programs();
    const char *script = with_remote(recipe("clusters.md", "\n## Slurm"), dir_url());
    expect_on_new_node(ARGV("sh", "-c", script), "miss");
    expect_on_new_node(ARGV("sh", "-c", script), "remote");
}

TEST_IN_CONTAINERS(the_kubernetes_recipe_works) {
    set_up_programs();
    put_file("pod.yaml", recipe("clusters.md", "\n## Kubernetes"));
    const char *command =
        RUN("sed", "-n", "s/,//g; s/.*command: \\[\\(.*\\)\\]/exec \\1/p", "pod.yaml").out;
    assert_contains(get_file("pod.yaml"), "name: KILN_REMOTE");
    use_remote(start_redis(PASSWORD).url);
    expect_on_new_node(IN_CONTAINER("sh", "-c", command), "miss");
    expect_on_new_node(IN_CONTAINER("sh", "-c", command), "remote");
}

TEST_NEEDING(the_ci_recipe_works, may_make_containers() && has_s3(), "root, and the S3 server") {
    set_up_programs();
    const char *script = with_remote(
        recipe("ci-and-bundles.md", "\n## Share a cache between CI jobs"), start_s3().url);
    RUN_KILN(0, "keygen", "ci.key");
    setenv("SECRETS", test_dir(), 1);
    setenv("VIRTUAL_ENV", format("%s/bin", test_dir()), 1);
    expect_on_new_node(IN_CONTAINER("env", "BRANCH=topic", "sh", "-c", script), "miss");
    expect_on_new_node(IN_CONTAINER("env", "BRANCH=main", "sh", "-c", script), "miss");
    expect_on_new_node(IN_CONTAINER("env", "BRANCH=topic", "sh", "-c", script), "remote");
}
