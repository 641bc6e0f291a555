#include "tests/support/host_programs.h"

#include <glob.h>

#include "base/fs.h"

/* NVRTC keeps memory that it never frees, and a sanitizer's dlopen does not follow NVRTC's own path
 * to its builtins. */
static void allow_for_sanitizers(void) {
    setenv("LSAN_OPTIONS",
           "suppressions=" TEST_SOURCE "/tests/support/leaks.supp:print_suppressions=0", 1);
    setenv("LD_LIBRARY_PATH", format("%s/builtins", test_dir()), 1);
    for (int version = 0; version < NVRTC_VERSIONS; version++) {
        char pattern[PATH_MAX];
        glob_t found;
        ck_assert(path_beside(nvrtc_library(version), "libnvrtc-builtins*.so.*.*", pattern));
        ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
        for (char **path = found.gl_pathv; *path; path++)
            put_link(format("builtins/%s", *path + path_dir_length(*path)), *path);
        globfree(&found);
    }
}

void build_host(const char *out, const char *source, const char *flags) {
    if (IS_SANITIZED || strstr(flags, "-fsanitize")) allow_for_sanitizers();
    char *words[64];
    const char *line = format(TEST_CC " " TEST_CFLAGS " -D_GNU_SOURCE -pthread -o %s '" TEST_SOURCE
                                      "/tests/support/programs/%s.c' %s",
                              out, source, flags);
    ck_assert(text_split_words((char *)line, words, COUNT_OF(words)));
    struct run run = run_program((const char *const *)words);
    ck_assert_msg(run.status == 0, "%.1500s", run.err);
}

const char *linked_to(int version) {
    const char *library = nvrtc_library(version);
    return format("'%s' '-Wl,-rpath,%.*s'", library, (int)path_dir_length(library), library);
}

void build_plugin(const char *out, const char *flags, int version) {
    build_host(out, "nvrtc_caller",
               format("-shared -fPIC -Wl,-Bsymbolic %s %s", flags, linked_to(version)));
}

void build_nvrtc_caller(const char *library) {
    build_host("user", "nvrtc_caller", "-DFROM=library");
    setenv("USER_LIBRARY", library, 1);
}

static struct run succeed(const char *const argv[]) {
    struct run run = run_program(argv);
    ck_assert_msg(run.status == 0, "status %d: %.500s %.1000s", run.status, run.out, run.err);
    return run;
}

void build_library_user(const char *dir) {
    build_host("user", "library_user",
               format("-I%s/client/include %s/libkiln.so.1 -Wl,-rpath,%s", TEST_SOURCE, dir, dir));
}

struct run run_under_kiln(const char *const argv[]) {
    const char *command[32] = {KILN, "run", "--"};
    for (size_t i = 0; argv[i]; i++) command[3 + i] = argv[i];
    put_file("kiln.log", "");
    setenv("KILN_LOG", "kiln.log", 1);
    struct run run = succeed(command);
    unsetenv("KILN_LOG");
    run.err = get_file("kiln.log");
    return run;
}

const char *run_with_and_without_kiln(const char *const argv[]) {
    const char *plain = succeed(argv).out;
    struct run run = run_under_kiln(argv);
    size_t same = 0;
    while (plain[same] && plain[same] == run.out[same]) same++;
    size_t from = same - min_u64(same, 300);
    ck_assert_msg(plain[same] == run.out[same], "without Kiln:\n%.600s\nwith Kiln:\n%.600s",
                  plain + from, run.out + from);
    return run.err;
}

const char *outcomes(const char *log) {
    const char *list = "";
    for (const char *line = log; *line; line = strchr(line, '\n') + 1) {
        const char *end = strstr(line, " in "), *word = end;
        while (word[-1] != ' ') word--;
        list = format("%s%s%.*s", list, *list ? " " : "", (int)(end - word), word);
    }
    return list;
}

size_t count_of_text(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

const char *assert_outcomes(const char *log, const char *expected, const char *file, int line) {
    ck_assert_msg(text_equals(outcomes(log), expected), "%s:%d: wanted \"%s\" in:\n%.1500s", file,
                  line, expected, log);
    return log;
}
