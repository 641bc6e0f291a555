/* A child of `kiln run` starts and works, whichever C library it has. A sanitized drop-in needs the
 * sanitizer's library, and so this machine's glibc. */
#include <glob.h>
#include <unistd.h>

#include "tests/support/host_programs.h"

#define KERNEL kernel_storing("", "7")
#define SYSROOT TEST_SOURCE "/build/sysroot"
#define HAS_OLD_GLIBC (!IS_SANITIZED && access(SYSROOT, F_OK) == 0)
#define HAS_BOTH_GLIBCS (HAS_OLD_GLIBC && __GLIBC_PREREQ(2, 33))

/* The one path that matches. */
static const char *path_matching(const char *pattern) {
    glob_t found;
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
    const char *path = format("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

/* Builds ./user to run on glibc 2.28. It loads the libraries that NVRTC needs, since NVRTC would
 * find this machine's. */
static void build_caller_for_old_glibc(const char *way) {
    const char *root = path_matching(SYSROOT "/*/sysroot");
    const char *loader = path_matching(format("%s/lib64/ld-linux*", root));
    unsetenv("LIBRARY_PATH");
    const char *flags = format("'--sysroot=%s' '-B%s/usr/lib64' '-L%s/usr/lib64' '-L%s/lib64' "
                               "'-Wl,--dynamic-linker=%s,--disable-new-dtags,-rpath,%s/lib64' ",
                               root, root, root, root, loader, root);
    build_host("user", "nvrtc_caller",
               format("%s %s -Wl,--no-as-needed -ldl -lm -lrt -static-libgcc '-Wl,-rpath," SYSROOT
                      "/lib' "
                      "'" SYSROOT "/lib/libstdc++.so.6' '" SYSROOT "/lib/libgcc_s.so.1'",
                      flags, way));
}

TEST_EACH_NEEDING(a_program_on_an_old_glibc_is_not_disturbed, 2, HAS_OLD_GLIBC,
                  "glibc 2.28, and no sanitizer") {
    const char *root = path_matching(SYSROOT "/*/sysroot");
    if (_i) setenv("LD_BIND_NOW", "1", 1);
    struct run run =
        RUN(KILN, "run", "--trace", "trace.json", path_matching(format("%s/lib64/ld-linux*", root)),
            "--library-path", format("%s/lib64", root), format("%s/usr/bin/getconf", root),
            "GNU_LIBC_VERSION");
    ck_assert_int_eq(run.status, 0);
    ck_assert_str_eq(run.out, "glibc 2.28\n");
    ck_assert_str_eq(run.err, "");
}
END_TEST

/* glibc 2.28 has no stat, which is a function only in a build against 2.33 or later. */
TEST_EACH_NEEDING(a_compile_on_an_old_glibc_goes_to_nvrtc_with_one_warning, 2, HAS_BOTH_GLIBCS,
                  "glibc 2.28, a build on 2.33 or later, and no sanitizer") {
    build_caller_for_old_glibc(_i ? linked_to(NVRTC_12_9) : "-DFROM=library");
    if (!_i) setenv("USER_LIBRARY", nvrtc_library(NVRTC_12_9), 1);
    const char *twice = "./user k.cu \"$0\" -arch=sm_80 && ./user k.cu \"$0\" -arch=sm_90";
    struct run plain = RUN("sh", "-c", twice, KERNEL),
               run = RUN(KILN, "run", "sh", "-c", twice, KERNEL);
    ck_assert_uint_eq(count_of_text(plain.out, "status 0"), 2);
    ck_assert_int_eq(run.status, 0);
    ck_assert_str_eq(run.out, plain.out);
    ck_assert_uint_eq(count_of_text(run.err, "\n"), 1);
    assert_contains(run.err, "running without the cache: this program's C library lacks ");
}
END_TEST

static void build_for_musl(const char *flags) {
    char *words[16] = {"musl-gcc", "-D_GNU_SOURCE",
                       TEST_SOURCE "/tests/support/programs/dlsym_chain.c"};
    ck_assert(text_split_words((char *)format("%s", flags), words + 3, COUNT_OF(words) - 3));
    struct run run = run_program((const char *const *)words);
    ck_assert_msg(run.status == 0, "%.1500s", run.err);
}

TEST_WITHOUT_SANITIZERS(dlsym_still_works_in_a_program_on_musl) {
    build_for_musl("-o first.so -shared -fPIC -DLAYER=1");
    build_for_musl("-o second.so -shared -fPIC -DLAYER=2");
    build_for_musl("-o plugin.so -shared -fPIC -DLAYER=0");
    build_for_musl("-o bystander -Wl,--no-as-needed ./first.so ./second.so");
    assert_contains(RUN("./bystander").out, "chain 21");
    expect_outcomes(run_with_and_without_kiln(ARGV("./bystander")), "");
}
END_TEST
