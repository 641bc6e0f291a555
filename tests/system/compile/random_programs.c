/* Sequences of generated programs, compiled through Kiln with precompiled headers on, and by NVRTC
 * itself. KILN_TEST_EPISODES makes a longer run, and KILN_TEST_SEED is the first episode's seed. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "tests/system/compile/generator.h"

#define SHORT_RUN_EPISODES 9
#define LONG_RUN_EPISODES 51
#define PROGRAMS_PER_EPISODE 20
#define EPISODES_PER_REPORT 25
#define TRIES_OF_A_CRASH 2

/* A seed chooses its release, and each round of the test takes the seeds of one release. */
static const int versions[] = {NVRTC_12_9, NVRTC_DEFAULT, NVRTC_13_5};

struct counts {
    unsigned compiles, used_pch, used_with_new_value, failed, crashed_nvrtc, equivalent, damaged;
    unsigned friendly, friendly_used_pch;
    unsigned differed, crashes, broke_off;
};

static void kill_workers(void) {
    const cJSON *worker;
    cJSON_ArrayForEach(worker, json_member(daemon_stats(), "workers")) {
        pid_t pid = (pid_t)json_number(worker, "pid");
        ck_assert_int_gt(pid, 0);
        kill(pid, SIGKILL);
        /* Until the daemon has reaped it, it could be given a compile and count as a crash. */
        while (kill(pid, 0) == 0) clock_sleep_ms(1);
    }
}

/* The newest is the one most likely to be used next. NULL if there is none. */
static const char *newest_pch(void) {
    glob_t files = {0};
    glob(format("%s/pch/*", getenv("KILN_CACHE_PATH")), 0, NULL, &files);
    glob(format("%s/pch/*/*", getenv("KILN_CACHE_PATH")), GLOB_APPEND, NULL, &files);
    const char *newest = NULL;
    int64_t newest_ns = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat status;
        if (stat(files.gl_pathv[i], &status) < 0 || !S_ISREG(status.st_mode)) continue;
        int64_t ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
        if (ns <= newest_ns || status.st_size == 0) continue;
        newest = format("%s", files.gl_pathv[i]);
        newest_ns = ns;
    }
    globfree(&files);
    return newest;
}

static bool damage_a_pch(uint64_t *state) {
    static const char zeros[4096];
    const char *path = newest_pch();
    uint32_t size = path ? (uint32_t)size_of_file(path) : 0;
    int fd = size && chmod(path, 0600) == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    /* A uniform offset would seldom meet what describes the file, which is at one of its ends. */
    uint32_t offset = random_below(state, random_below(state, 2) || size < 512 ? size : 512);
    if (random_below(state, 3) == 0) offset = size - 1 - offset;
    uint8_t byte;
    switch (random_below(state, 6)) {
    case 0: ck_assert_int_eq(ftruncate(fd, 0), 0); break;
    case 1: ck_assert_int_eq(ftruncate(fd, offset), 0); break;
    case 2:
        ck_assert_int_gt(pwrite(fd, zeros, min_u64(sizeof zeros, size - offset), offset), 0);
        break;
    default:
        ck_assert_int_eq(pread(fd, &byte, 1, offset), 1);
        byte ^= (uint8_t)(1 + random_below(state, 255));
        ck_assert_int_eq(pwrite(fd, &byte, 1, offset), 1);
    }
    fd_close(&fd);
    return true;
}

static const kiln_settings *settings;

/* One episode, as it runs. */
struct trial {
    struct episode episode;
    struct counts *counts;
    long crashes_before;
};

static void count_crashes(struct trial *trial) {
    long crashes = daemon_count("crashes") - trial->crashes_before;
    if (crashes <= 0) return;
    trial->counts->crashes += (unsigned)crashes;
    fprintf(stderr, "\n=== seed %lu: a worker crashed\n", trial->episode.seed);
}

/* The draws are apart from the episode's, so that its programs do not depend on the cache. */
static void disturb(struct trial *trial, uint64_t state) {
    if (random_below(&state, 30) == 0) episode_copy_headers(&trial->episode);
    if (random_below(&state, 100) == 0) kill_workers();
    if (random_below(&state, 150) == 0) {
        count_crashes(trial);
        restart_daemon();
        trial->crashes_before = daemon_count("crashes");
    }
    if (random_below(&state, 50) == 0) trial->counts->damaged += damage_a_pch(&state);
}

/* Returns the difference in words, or NULL. */
static const char *compare(struct trial *trial, const struct program *program) {
    struct counts *counts = trial->counts;
    kiln_error err;
    const kiln_result *result = try_compile(&program->job, &err);
    counts->compiles++;
    if (!result && err.code == KILN_ECRASH && crashes_nvrtc(&program->reference)) {
        counts->crashed_nvrtc++;
        trial->crashes_before += TRIES_OF_A_CRASH;
        return NULL;
    }
    if (!result) return format("Kiln gave no result: %s", err.text);
    struct nvrtc_comparison comparison = compare_with_nvrtc(&program->reference, result);
    bool used_pch = kiln_result_pch(result) == KILN_PCH_USED;
    counts->used_pch += used_pch;
    counts->used_with_new_value += used_pch && program->has_new_value;
    counts->failed += kiln_result_nvrtc_status(result) != 0;
    counts->equivalent += comparison.is_only_equivalent;
    if (!comparison.difference) return NULL;
    return format("%s a PCH, %s", used_pch ? "using" : "not using", comparison.difference);
}

static void run_episode(uint64_t seed, struct counts *counts) {
    struct trial trial = {episode_begin(seed), counts, daemon_count("crashes")};
    for (int i = 0; i < PROGRAMS_PER_EPISODE; i++) {
        disturb(&trial, ~trial.episode.state);
        struct program program = episode_next_program(&trial.episode);
        program.job.settings = settings;
        unsigned used_before = counts->used_pch;
        const char *difference = compare(&trial, &program);
        if (trial.episode.is_friendly) {
            counts->friendly++;
            counts->friendly_used_pch += counts->used_pch - used_before;
        }
        if (!difference) continue;
        counts->differed++;
        fprintf(stderr, "\n=== %s, seed %lu, program %d: %s\n%s\n", getenv("KILN_NVRTC"), seed, i,
                difference, episode_describe(&trial.episode, &program.job));
        break;
    }
    count_crashes(&trial);
}

/* NVRTC goes on applying some options to later compiles, so each episode needs a new process. */
static void run_in_child(uint64_t seed, struct counts *counts) {
    const char *dir = format("%s/%lu", test_dir(), seed);
    pid_t child = check_fork();
    if (child == 0) {
        ck_assert(mkdir(dir, 0700) == 0 && chdir(dir) == 0);
        setenv("PWD", dir, 1);
        run_episode(seed, counts);
        _exit(EXIT_SUCCESS);
    }
    if (finish_program(child) != 0) {
        counts->broke_off++;
        fprintf(stderr, "\n=== seed %lu: the episode broke off\n", seed);
    }
    remove_tree(dir);
}

static void report(int round, uint64_t seed, const struct counts *counts) {
    printf("random_programs %d, to seed %lu: %u compiles; %u used a PCH, %u of them with a new "
           "deferred value; %u errors, %u crash NVRTC itself, %u only equivalent, %u PCHs damaged; "
           "%u differed, %u "
           "crashes, %u episodes broke off\n",
           round, seed, counts->compiles, counts->used_pch, counts->used_with_new_value,
           counts->failed, counts->crashed_nvrtc, counts->equivalent, counts->damaged,
           counts->differed, counts->crashes, counts->broke_off);
    fflush(stdout);
}

static struct counts *shared_counts(void) {
    struct counts *counts =
        mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(counts, MAP_FAILED);
    return counts;
}

TEST_SPLIT(compiling_in_process_changes_no_result, 0, COUNT_OF(versions)) {
    use_nvrtc(versions[_i]);
    settings = &always_in_process;
    setenv("KILN_PCH", "0", 1); /* so that LTO IR must have the same bytes too */
    uint64_t first = number_from_environment("KILN_TEST_SEED", 1000);
    uint64_t episodes = number_from_environment("KILN_TEST_EPISODES", COUNT_OF(versions));
    struct counts *counts = shared_counts();
    for (uint64_t seed = first + (uint64_t)_i; seed < first + episodes; seed += COUNT_OF(versions))
        run_in_child(seed, counts);
    report(_i, first + episodes, counts);
    ck_assert_uint_eq(counts->differed + counts->broke_off, 0);
}

TEST_LONG(precompiled_headers_change_no_result, COUNT_OF(versions)) {
    use_nvrtc(versions[_i]);
    /* Crashes are counted for each episode, so that one does not end the run. */
    allow_crashes();
    uint64_t first = number_from_environment("KILN_TEST_SEED", 1000);
    uint64_t episodes = number_from_environment(
        "KILN_TEST_EPISODES", is_long_run() ? LONG_RUN_EPISODES : SHORT_RUN_EPISODES);
    struct counts *counts = shared_counts();
    for (uint64_t seed = first, done = 0; seed < first + episodes; seed++) {
        if (seed % COUNT_OF(versions) != (uint64_t)_i) continue;
        run_in_child(seed, counts);
        bool is_last = seed + COUNT_OF(versions) >= first + episodes;
        if (++done % EPISODES_PER_REPORT == 0 || is_last) report(_i, seed, counts);
    }
    ck_assert_uint_eq(counts->differed + counts->crashes + counts->broke_off, 0);
    /* Without reuse the test would show nothing. A short run is too small a sample to demand much.
     */
    if (episodes >= SHORT_RUN_EPISODES) ck_assert_uint_gt(counts->used_pch, counts->compiles / 10);
    if (episodes < LONG_RUN_EPISODES) return;
    ck_assert_uint_gt(counts->friendly_used_pch, counts->friendly / 2);
    ck_assert_uint_gt(counts->used_with_new_value, counts->compiles / 10);
}
