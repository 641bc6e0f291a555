/* Sequences of generated programs, compiled through Kiln with precompiled headers on, and by NVRTC
 * itself. KILN_TEST_EPISODES makes a longer run, and KILN_TEST_SEED is the first episode's seed. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/system/compile/generator.h"

#define SHORT_RUN_EPISODES 4
#define LONG_RUN_EPISODES 24
#define PROGRAMS_PER_EPISODE 14

static const int versions[] = {NVRTC_12_9, NVRTC_DEFAULT, NVRTC_13_5};

struct counts {
    unsigned compiles, used_pch, failed, equivalent, differed;
};

static void run_episode(uint64_t seed, struct counts *counts) {
    const char *dir = format("%s/%lu", test_dir(), seed);
    ck_assert(mkdir(dir, 0700) == 0 && chdir(dir) == 0);
    setenv("PWD", dir, 1);
    struct episode episode = episode_begin(seed);
    for (int i = 0; i < PROGRAMS_PER_EPISODE; i++) {
        struct test_job job = episode_next_program(&episode);
        const kiln_result *result = compile(&job);
        struct nvrtc_comparison comparison = compare_with_nvrtc(&job, result);
        counts->compiles++;
        counts->used_pch += kiln_result_pch(result) == KILN_PCH_USED;
        counts->failed += kiln_result_nvrtc_status(result) != 0;
        counts->equivalent += comparison.is_only_equivalent;
        if (!comparison.difference) continue;
        counts->differed++;
        fprintf(stderr, "\n=== %s, seed %lu, program %d: %s\n%s", getenv("KILN_NVRTC"), seed, i,
                comparison.difference, episode_describe(&episode, &job));
        return;
    }
}

/* NVRTC goes on applying some options to later compiles, so each episode needs a new process. */
static void run_in_child(uint64_t seed, struct counts *counts) {
    pid_t child = check_fork();
    if (child == 0) {
        run_episode(seed, counts);
        _exit(EXIT_SUCCESS);
    }
    ck_assert_msg(finish_program(child) == 0, "the episode of seed %lu broke off", seed);
}

TEST_LONG(precompiled_headers_change_no_result, COUNT_OF(versions)) {
    use_nvrtc(versions[_i]);
    uint64_t first = number_from_environment("KILN_TEST_SEED", 1000 * ((uint64_t)_i + 1));
    uint64_t episodes = number_from_environment(
        "KILN_TEST_EPISODES", is_long_run() ? LONG_RUN_EPISODES : SHORT_RUN_EPISODES);
    struct counts *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(shared, MAP_FAILED);
    for (uint64_t seed = first; seed < first + episodes; seed++) run_in_child(seed, shared);
    struct counts counts = *shared;
    printf("random_programs: %u compiles; %u used a precompiled header, %u were errors, %u were "
           "only equivalent, %u differed\n",
           counts.compiles, counts.used_pch, counts.failed, counts.equivalent, counts.differed);
    fflush(stdout);
    ck_assert_uint_eq(counts.differed, 0);
    /* Without reuse the test would show nothing. A short run is too small a sample to demand much.
     */
    if (episodes >= SHORT_RUN_EPISODES) ck_assert_uint_gt(counts.used_pch, counts.compiles / 10);
    if (episodes >= LONG_RUN_EPISODES) ck_assert_uint_gt(counts.used_pch, counts.compiles / 2);
}
