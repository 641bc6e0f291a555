#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "tests/bench/bench.h"
#include "tests/support/remove_tree.h"

const struct toolkit *toolkit;

static char dir[] = "/tmp/kiln-bench-XXXXXX";
static pid_t owner;
static struct list_builder caches = {.items.limit = MIB};

const char *format(const char *pattern, ...) {
    static char results[8][2 * PATH_MAX];
    static size_t turn;
    char *result = results[turn++ % COUNT_OF(results)];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(result, sizeof results[0], pattern, arguments);
    va_end(arguments);
    return result;
}

void use_cache(const char *name) {
    list_add_new(&caches, name);
    setenv("KILN_CACHE_PATH", format("%s/%s", dir, name), 1);
}

void stop_daemon(void) {
    kiln_error err;
    require(kiln_stop(&err) == KILN_OK, err.text);
}

void start_cold(void) {
    time_command(ARGV(KILN, "clear"), NULL);
    stop_daemon();
}

static void clean_up(void) {
    if (getpid() != owner) return;
    for (struct text_list names = list_built(&caches); names.count;) {
        use_cache(list_next(&names));
        kiln_stop(NULL);
    }
    remove_tree(dir);
}

void bench_fail(const char *why) {
    log_line("%s", why);
    clean_up();
    _exit(EXIT_FAILURE);
}

uint64_t daemon_stat(const char *name) {
    char *json;
    kiln_error err;
    require(kiln_stats(&json, &err) == KILN_OK, err.text);
    cJSON *stats = cJSON_Parse(json);
    require(json_member(stats, name), format("the daemon has no figure for %s", name));
    uint64_t figure = json_count(stats, name);
    cJSON_Delete(stats);
    free(json);
    return figure;
}

uint64_t daemon_resident_bytes(void) {
    return process_resident_bytes((pid_t)daemon_stat("pid"));
}

static void enter_own_dir(void) {
    owner = getpid();
    require(mkdtemp(dir) && chdir(dir) == 0, "cannot make a folder");
    for (size_t i = 0; i < SETTING_COUNT; i++) unsetenv(setting_table[i].variable);
    setenv("KILN_CONFIG", "/dev/null", 1);
    setenv("KILN_NVRTC", toolkit->nvrtc.library, 1);
    setenv("XDG_RUNTIME_DIR", dir, 1);
    setenv("PWD", dir, 1);
    /* With a driver, NVRTC 12.9 and later would answer from a cache of their own. */
    setenv("CUDA_CACHE_DISABLE", "1", 1);
}

/* A section that times single requests must know the outcome of each, and so has no guesses. */
static const struct {
    const char *name;
    void (*measure)(void);
    bool only_by_name, compiles_ahead;
} sections[] = {
    {"hits", measure_hits, .compiles_ahead = true},
    {"peers", measure_peers, .compiles_ahead = true},
    {"starts", measure_starts, .compiles_ahead = true},
    {"load", .measure = measure_load},
    {"misses", .measure = measure_misses},
    {"in-process", .measure = measure_in_process},
    {"shapes", .measure = measure_shapes},
    {"tvm", .measure = measure_tvm},
    {"cupy", measure_cupy, .compiles_ahead = true},
    {"cupy-warm", measure_cupy_warm, .compiles_ahead = true},
    {"cupy-edit", measure_cupy_edit, .compiles_ahead = true},
    {"ahead", measure_ahead, .compiles_ahead = true},
    {"pipelines", measure_pipelines, .compiles_ahead = true},
    {"gemm", measure_gemm, .only_by_name = true, .compiles_ahead = true},
    {"scale", .measure = measure_scale},
    {"turns", .measure = measure_turns},
    {"remote", .measure = measure_remote},
    {"wheel", measure_wheel, .only_by_name = true, .compiles_ahead = true},
};

static unsigned choose_sections(int argc, char **argv) {
    unsigned chosen = 0;
    for (size_t i = 0; i < COUNT_OF(sections) && argc == 1; i++)
        if (!sections[i].only_by_name) chosen |= 1U << i;
    for (int word = 1; word < argc; word++) {
        size_t i = 0;
        while (i < COUNT_OF(sections) && !text_equals(argv[word], sections[i].name)) i++;
        require(i < COUNT_OF(sections), "the sections are hits, peers, starts, load, misses, "
                                        "shapes, tvm, cupy, cupy-warm, cupy-edit, ahead, "
                                        "pipelines, gemm, scale, turns, remote and wheel");
        chosen |= 1U << i;
    }
    return chosen;
}

int main(int argc, char **argv) {
    if (argc == 3 && text_equals(argv[1], "--partner")) {
        run_as_child(argv[2]);
        return EXIT_SUCCESS;
    }
    struct error err;
    unsigned chosen = choose_sections(argc, argv);
    require((toolkit = toolkit_find(NULL, &err)), err.text);
    enter_own_dir();
    printf("\nNVRTC %s, %ld cores\n\n", toolkit->nvrtc.version, sysconf(_SC_NPROCESSORS_ONLN));
    print_table_head();
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (!(chosen >> i & 1)) continue;
        use_cache(sections[i].name);
        setenv("KILN_COMPILE_AHEAD", sections[i].compiles_ahead ? "1" : "0", 1);
        sections[i].measure();
        stop_daemon();
    }
    clean_up();
    printf("\n%zu target%s missed\n", targets_missed(), text_plural(targets_missed()));
    return EXIT_SUCCESS;
}
