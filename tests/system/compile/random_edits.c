/* Seeded changes to a small tree of headers, with precompiled headers on. After each, Kiln must
 * agree with NVRTC called directly. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define STEPS 70
#define SETTLED_FILES 3

static const char *const dirs[] = {"one", "two", "early", "late"};
static const char letters[] = "abc";

/* Small values, so that earlier states come round again and hit. */
static const char *header_text(uint64_t *seed, char letter) {
    const char *nested = "";
    if (letter < 'c' && random_below(seed, 2))
        nested =
            format(random_below(seed, 2) ? "#include \"%c.h\"\n" : "#include <%c.h>\n", letter + 1);
    const char *extra = random_below(seed, 12) ? "" : "#warning noisy\n";
    return format("%s%s%s#undef %c\n#define %c %u\n", random_below(seed, 2) ? "#pragma once\n" : "",
                  nested, extra, letter - 32, letter - 32, 1 + random_below(seed, 3));
}

static void change_something(uint64_t *seed) {
    char letter = letters[random_below(seed, 3)];
    const char *dir = dirs[random_below(seed, COUNT_OF(dirs))];
    const char *path = format("%s/%c.h", dir, letter);
    switch (random_below(seed, 9)) {
    case 0: /* in place, and through any link */
        if (access(path, F_OK) < 0) unlink(path);
        put_file(path, header_text(seed, letter));
        break;
    case 1:
        put_file("saving", header_text(seed, letter));
        rename("saving", path);
        break;
    case 2:
    case 3: unlink(path); break;
    case 4:
        put_link(path, format("../settled/%c%u.h", letter, random_below(seed, SETTLED_FILES)));
        break;
    case 5: put_link(path, format("../%s/%c.h", dirs[random_below(seed, 4)], letter)); break;
    case 6: put_link("turning", dirs[random_below(seed, COUNT_OF(dirs))]); break;
    case 7: utimensat(AT_FDCWD, path, NULL, 0); break;
    default: break;
    }
}

static void make_tree(uint64_t *seed) {
    for (size_t i = 0; i < COUNT_OF(dirs); i++) mkdir(dirs[i], 0700);
    for (const char *letter = letters; *letter; letter++) {
        put_file(format("fallback/%c.h", *letter),
                 format("#undef %c\n#define %c 9\n", *letter - 32, *letter - 32));
        for (int i = 0; i < SETTLED_FILES; i++)
            put_file(format("settled/%c%d.h", *letter, i), header_text(seed, *letter));
    }
    wait_until_files_are_old();
}

TEST_SPLIT(kiln_follows_every_change, 1, NVRTC_VERSIONS) {
    uint64_t seed = 2024 + (uint64_t)_i;
    use_nvrtc(_i);
    make_tree(&seed);
    long hits = 0, reuses = 0;
    for (int step = 0; step < STEPS; step++) {
        change_something(&seed);
        if (step == STEPS / 2) restart_daemon();
        /* b.h comes again after the leading directives, where a precompiled header ends. */
        const char *preamble = "#include \"a.h\"\n#include <b.h>\n#include <c.h>\n"
                               "constexpr int early = A * 100 + B * 10 + C;\n#include \"b.h\"";
        struct test_job job = {.name = random_below(&seed, 4) ? "one/k.cu" : "two/k.cu",
                               .text = kernel_storing(preamble, format("early * 100 + B * 10 + %u",
                                                                       random_below(&seed, 2))),
                               .options = {"-Iearly", "-Iturning", "-Ilate", "-Ifallback"}};
        const kiln_result *result = compile(&job);
        assert_equals_nvrtc(&job, result);
        hits += kiln_result_outcome(result) == KILN_HIT;
        reuses +=
            kiln_result_outcome(result) == KILN_MISS && kiln_result_pch(result) == KILN_PCH_USED;
    }
    /* Without these, the test would pass with the cache, or the precompiled headers, doing nothing.
     */
    ck_assert_int_gt(hits, 5);
    if (_i != NVRTC_12_0) ck_assert_int_gt(reuses, 2);
}
