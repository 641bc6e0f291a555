/* Memory and descriptors must be flat once the caps are reached. A run is sampled throughout; its
 * first quarter is warm-up, and its last is compared with its second. */
#include <dirent.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/descendants.h"
#include "tests/support/harness.h"
#include "tests/support/traffic.h"

#define QUARTERS 4
#define SAMPLES 25 /* in each */
#define MAX_GROWTH 1.1
#define STORE_CAP (2 * MIB)

enum process_kind { DAEMON, WORKER, CLIENT, PROCESS_KINDS };
enum resource { RESIDENT_KIB, DESCRIPTORS, RESOURCES };

static long samples[PROCESS_KINDS][RESOURCES][QUARTERS * SAMPLES];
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
    const struct pid_list processes[PROCESS_KINDS] = {
        descendants_named("kilnd"), descendants_named("kiln-worker"), {1, {getpid()}}};
    for (enum process_kind process_kind = 0; process_kind < PROCESS_KINDS; process_kind++) {
        for (enum resource resource = 0; resource < RESOURCES; resource++) {
            long *largest = &samples[process_kind][resource][index];
            for (size_t i = 0; i < processes[process_kind].count; i++) {
                long amount = measures[resource](processes[process_kind].pids[i]);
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

static bool report_flatness(enum process_kind process_kind, enum resource resource) {
    static const char *const processes[PROCESS_KINDS] = {"daemon", "worker", "client"};
    static const char *const resources[RESOURCES] = {"resident KiB", "descriptors"};
    long medians[QUARTERS];
    printf("  %s %-12s", processes[process_kind], resources[resource]);
    for (size_t i = 0; i < QUARTERS; i++)
        printf(" %8ld", medians[i] = median(samples[process_kind][resource] + i * SAMPLES));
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

static void exit_mid_compile(struct traffic *traffic) {
    pid_t child = fork();
    if (child == 0) traffic_exit_mid_compile(traffic);
    ck_assert_int_eq(finish_program(child), 0);
    vanished++;
}

/* The caps are small, so that they are reached during the warm-up. */
static void prepare(struct traffic *traffic) {
    descendants_adopt_orphans();
    setenv("KILN_MAX_SIZE", format("%zu", (size_t)STORE_CAP), 1);
    setenv("KILN_MEMORY_SIZE", "512K", 1);
    setenv("KILN_PCH_SIZE", "32M", 1);
    traffic->seed = number_from_environment("KILN_TEST_SEED", 1);
    traffic->counts = mmap(NULL, sizeof *traffic->counts, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(traffic->counts != MAP_FAILED);
}

static void soak(struct traffic *traffic, unsigned requests, bool clients_vanish) {
    long daemon = daemon_count("pid");
    for (unsigned sample = 0; sample < QUARTERS * SAMPLES; sample++) {
        while (traffic->counts->requests < requests * (sample + 1) / (QUARTERS * SAMPLES)) {
            ck_assert_msg(traffic_step(traffic), "%s", traffic->err.text);
            uint32_t chance = random_below(&traffic->seed, 100);
            if (chance < 10) traffic->counts->concurrent_number++;
            if (chance < 2) inspect(traffic);
            if (chance == 99 && clients_vanish) exit_mid_compile(traffic);
        }
        take_sample(sample);
    }
    traffic_print(traffic->counts);
    printf("%u inspections, %u clients vanished, %ld evictions\n", inspections, vanished,
           daemon_count("evictions"));
    printf("  medians by quarter, and the last over the second (at most %.1f):\n", MAX_GROWTH);
    bool is_flat = true;
    for (enum process_kind process_kind = 0; process_kind < PROCESS_KINDS; process_kind++)
        for (enum resource resource = 0; resource < RESOURCES; resource++)
            is_flat &= report_flatness(process_kind, resource);
    fflush(stdout);
    ck_assert_msg(is_flat, "something grows");
    ck_assert_int_eq(daemon_count("pid"), daemon);
    ck_assert_int_gt(daemon_count("evictions"), 0);
    ck_assert_int_le(daemon_count("bytes"), STORE_CAP);
    ck_assert_int_eq(RUN(KILN, "verify").status, 0);
}

TEST(mixed_requests) {
    struct traffic traffic = {.weights = {[TRAFFIC_POPULAR] = 45,
                                          [TRAFFIC_NEW] = 8,
                                          [TRAFFIC_CONCURRENT] = 10,
                                          [TRAFFIC_EDITED] = 12,
                                          [TRAFFIC_BROKEN] = 8,
                                          [TRAFFIC_UNCACHEABLE] = 3,
                                          [TRAFFIC_LINK] = 2,
                                          [TRAFFIC_QUEUE] = 4,
                                          [TRAFFIC_CANCEL] = 2,
                                          [TRAFFIC_RECONNECT] = 6}};
    prepare(&traffic);
    soak(&traffic, 10000, true);
}

/* Links, cancels and clients that vanish all end workers, which would hide a worker's growth. */
TEST(one_worker_throughout) {
    struct traffic traffic = {.weights = {[TRAFFIC_NEW] = 3,
                                          [TRAFFIC_EDITED] = 2,
                                          [TRAFFIC_BROKEN] = 4,
                                          [TRAFFIC_UNCACHEABLE] = 1}};
    prepare(&traffic);
    setenv("KILN_WORKERS", "1", 1);
    expect(&(struct test_job){.text = ""}, KILN_MISS);
    pid_t worker = daemon_worker();
    soak(&traffic, 3000, false);
    ck_assert_int_eq(daemon_worker(), worker);
}
