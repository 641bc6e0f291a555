/* Memory and descriptors must be flat once the caps are reached. A run is sampled throughout; its
 * first quarter is warm-up, and its last is compared with its second. */
#include <dirent.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/descendants.h"
#include "tests/support/env_options.h"
#include "tests/support/harness.h"
#include "tests/support/traffic.h"

#define QUARTERS 4
#define SAMPLES 25 /* in each */
#define MAX_GROWTH 1.1
#define STORE_CAP (2 * MIB)

enum party { DAEMON, WORKER, CLIENT, PARTIES };
enum resource { RESIDENT_KIB, DESCRIPTORS, RESOURCES };

static long samples[PARTIES][RESOURCES][QUARTERS * SAMPLES];
static unsigned inspections, vanished;

/* What `format` returns is never freed, so it would count as the client's growth. */
static long resident_kib(pid_t pid) {
    char path[64], line[128], *resident;
    text_format(path, sizeof path, "/proc/%d/statm", pid);
    if (!file_first_line(path, line, sizeof line) || !(resident = strchr(line, ' '))) return 0;
    return strtol(resident, NULL, 10) * sysconf(_SC_PAGESIZE) / (long)KIB;
}

static long descriptors(pid_t pid) {
    char path[64];
    long count = 0;
    text_format(path, sizeof path, "/proc/%d/fd", pid);
    DIR *dir = opendir(path);
    if (!dir) return 0;
    for (const struct dirent *each; (each = readdir(dir));) count += each->d_name[0] != '.';
    closedir(dir);
    return count;
}

/* Of several processes, the largest counts. */
static void take_sample(size_t index) {
    static long (*const measures[RESOURCES])(pid_t) = {resident_kib, descriptors};
    const struct family parties[PARTIES] = {
        family_named("kilnd"), family_named("kiln-worker"), {1, {getpid()}}};
    for (enum party party = 0; party < PARTIES; party++) {
        for (enum resource resource = 0; resource < RESOURCES; resource++) {
            long *largest = &samples[party][resource][index];
            for (size_t i = 0; i < parties[party].count; i++) {
                long amount = measures[resource](parties[party].pids[i]);
                if (amount > *largest) *largest = amount;
            }
        }
    }
}

static int by_amount(const void *a, const void *b) {
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static long median(long amounts[SAMPLES]) {
    qsort(amounts, SAMPLES, sizeof *amounts, by_amount);
    return amounts[SAMPLES / 2];
}

static bool report_flatness(enum party party, enum resource resource) {
    static const char *const parties[PARTIES] = {"daemon", "worker", "client"};
    static const char *const resources[RESOURCES] = {"resident KiB", "descriptors"};
    long medians[QUARTERS];
    printf("  %s %-12s", parties[party], resources[resource]);
    for (size_t i = 0; i < QUARTERS; i++)
        printf(" %8ld", medians[i] = median(samples[party][resource] + i * SAMPLES));
    double growth = (double)medians[QUARTERS - 1] / (double)medians[1];
    /* One more worker at the time is one more descriptor, which is over a tenth of few. */
    bool is_flat = medians[1] && (growth <= MAX_GROWTH || medians[QUARTERS - 1] == medians[1] + 1);
    printf("   %.3f%s\n", growth, is_flat ? "" : "  GROWS");
    return is_flat;
}

static void inspect(struct traffic *traffic) {
    static const char *const commands[] = {"stats", "ls", "why", "verify"};
    const char *command = commands[random_below(&traffic->seed, COUNT_OF(commands))];
    struct run run = RUN("sh", "-c", "exec \"$0\" \"$1\" >/dev/null", KILN, command);
    ck_assert_msg(run.status == 0, "kiln %s: %s", command, run.err);
    inspections++;
}

static void vanish(struct traffic *traffic) {
    pid_t child = fork();
    if (child == 0) traffic_vanish(traffic);
    ck_assert_int_eq(finish_program(child), 0);
    vanished++;
}

/* The caps are small, so that they are reached during the warm-up. */
static void prepare(struct traffic *traffic) {
    family_adopt_orphans();
    setenv("KILN_MAX_SIZE", format("%zu", (size_t)STORE_CAP), 1);
    setenv("KILN_MEMORY_SIZE", "512K", 1);
    setenv("KILN_PCH_SIZE", "32M", 1);
    traffic->seed = number_from_environment("KILN_TEST_SEED", "1");
    traffic->tally = mmap(NULL, sizeof *traffic->tally, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(traffic->tally != MAP_FAILED);
}

static void soak(struct traffic *traffic, unsigned requests, bool clients_vanish) {
    long daemon = daemon_count("pid");
    for (unsigned sample = 0; sample < QUARTERS * SAMPLES; sample++) {
        while (traffic->tally->requests < requests * (sample + 1) / (QUARTERS * SAMPLES)) {
            ck_assert_msg(traffic_step(traffic), "%s", traffic->err.text);
            uint32_t chance = random_below(&traffic->seed, 100);
            if (chance < 10) traffic->tally->topic++;
            if (chance < 2) inspect(traffic);
            if (chance == 99 && clients_vanish) vanish(traffic);
        }
        take_sample(sample);
    }
    traffic_print(traffic->tally);
    printf("%u inspections, %u clients vanished, %ld evictions\n", inspections, vanished,
           daemon_count("evictions"));
    printf("  medians by quarter, and the last over the second (at most %.1f):\n", MAX_GROWTH);
    bool is_flat = true;
    for (enum party party = 0; party < PARTIES; party++)
        for (enum resource resource = 0; resource < RESOURCES; resource++)
            is_flat &= report_flatness(party, resource);
    fflush(stdout);
    ck_assert_msg(is_flat, "something grows");
    ck_assert_int_eq(daemon_count("pid"), daemon);
    ck_assert_int_gt(daemon_count("evictions"), 0);
    ck_assert_int_le(daemon_count("bytes"), STORE_CAP);
    ck_assert_int_eq(RUN(KILN, "verify").status, 0);
}

TEST(mixed_requests) {
    struct traffic traffic = {.weights = {[ASK_FAVOURITE] = 45,
                                          [ASK_FRESH] = 8,
                                          [ASK_TOPICAL] = 10,
                                          [ASK_EDITED] = 12,
                                          [ASK_BROKEN] = 8,
                                          [ASK_UNCACHEABLE] = 3,
                                          [ASK_LINK] = 2,
                                          [ASK_QUEUE] = 4,
                                          [ASK_AND_CANCEL] = 2,
                                          [ASK_AFTER_RECONNECTING] = 6}};
    prepare(&traffic);
    soak(&traffic, 10000, true);
}

/* Links, cancels and clients that vanish all end workers, which would hide a worker's growth. */
TEST(one_worker_throughout) {
    struct traffic traffic = {
        .weights = {[ASK_FRESH] = 3, [ASK_EDITED] = 2, [ASK_BROKEN] = 4, [ASK_UNCACHEABLE] = 1}};
    prepare(&traffic);
    setenv("KILN_WORKERS", "1", 1);
    expect(&(struct job){.text = ""}, KILN_MISS);
    pid_t worker = daemon_worker();
    soak(&traffic, 3000, false);
    ck_assert_int_eq(daemon_worker(), worker);
}
