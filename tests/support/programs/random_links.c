/* random-links LIBRARY SEED EPISODES: makes seeded random calls of nvJitLink, valid and not, and
 * prints all that each returns, writes and prints. It knows nothing of Kiln. Its inputs are files
 * of the current directory: k.EXTENSION has a kernel, and op.EXTENSION the function that it calls.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nvjitlink_api.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ONE_OF(array) ((array)[below(COUNT_OF(array))])
#define UNWRITTEN 0x5a
#define CALLS_AN_EPISODE 20
#define MAX_INPUT_SIZE (1 << 20)

static uint64_t state;

static size_t below(size_t bound) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)(state >> 33) % bound;
}

static bool one_in(size_t odds) {
    return below(odds) == 0;
}

/* In the order of nvJitLinkInputType. */
static const char *const extensions[] = {"cubin", "ptx", "ltoir", "fatbin", "o", "a"};
enum { CUBIN = 1, PTX, LTOIR, FATBIN, OBJECT, ARCHIVE, INDEX, ANY = 10 };

static const char *const extras[] = {"-Xptxas=-v", "-maxrregcount=32", "-ptx", "-arch=lto_80"};
static const char *const odd_options[] = {"-bogus", "", "-arch=sm_75", "-lto"};

struct input {
    const char *stem;
    uint32_t type;
};

/* A link follows its plan, apart from the calls that are thrown in. */
struct link {
    void *handle;
    struct input plan[4];
    size_t planned, added;
    bool has_failed, is_complete;
};

static void create(struct link *link) {
    static const uint32_t kernel_types[] = {CUBIN, PTX, PTX, LTOIR, LTOIR, LTOIR};
    static const uint32_t other_types[] = {CUBIN, PTX, PTX, FATBIN, OBJECT, ARCHIVE};
    *link = (struct link){.plan = {{"k", ONE_OF(kernel_types)}, {"op", ONE_OF(other_types)}},
                          .planned = 2};
    /* 12.0 leaves a few random bytes in the cubin for an object. It also numbers the calls in PTX
     * through the whole process, and debug information holds that PTX. */
    bool is_old = !dlsym(nvjitlink.library, "nvJitLinkVersion");
    if (is_old && link->plan[1].type >= OBJECT) link->plan[1].type = FATBIN;
    bool is_lto = link->plan[0].type == LTOIR;
    if (is_lto && one_in(2)) link->plan[1].type = LTOIR;
    if (one_in(10)) link->planned = below(2); /* an undefined symbol */
    if (one_in(10)) link->plan[link->planned++] = (struct input){"op", PTX}; /* a duplicate */
    if (one_in(10)) link->plan[link->planned++] = (struct input){"bad", PTX};
    if (link->planned > 1 && link->plan[1].type != ARCHIVE && one_in(3)) {
        struct input first = link->plan[0];
        link->plan[0] = link->plan[link->planned - 1];
        link->plan[link->planned - 1] = first;
    }

    const char *options[5] = {"-arch=sm_80"};
    uint32_t count = 1;
    if (is_lto) options[count++] = "-lto";
    if (one_in(2)) options[count++] = ONE_OF(extras);
    if (one_in(4) && !(is_old && is_lto)) options[count++] = one_in(2) ? "-g" : "-lineinfo";
    if (one_in(12)) options[count++] = ONE_OF(odd_options);
    if (one_in(40)) count = 0;
    printf("create");
    for (uint32_t i = 0; i < count; i++) printf(" %s", options[i]);
    int status = nvjitlink.Create(&link->handle, count, options);
    printf(": %d, %s\n", status, link->handle ? "set" : "NULL");
    link->has_failed = status;
}

/* The bytes and the name are never freed, since nvJitLink may keep pointers to them.
 * NOLINTBEGIN(*-unix.Malloc) */
static void add(struct link *link, struct input input) {
    char *path = malloc(32), *bytes = calloc(MAX_INPUT_SIZE, 1);
    if (!path || !bytes) abort();
    snprintf(path, 32, "%s.%s", input.stem, extensions[input.type - 1]);
    FILE *file = fopen(path, "r");
    if (!file) abort();
    size_t size = fread(bytes, 1, MAX_INPUT_SIZE - 1, file);
    fclose(file);

    static const uint32_t odd_types[] = {ANY, ANY, ANY, 0, 99};
    uint32_t type = one_in(8) ? ONE_OF(odd_types) : input.type;
    printf("add %s as %u", path, type);
    if (one_in(4)) {
        printf(" from a file: %d\n",
               nvjitlink.AddFile(link->handle, type, one_in(10) ? "absent" : path));
        return;
    }
    if (input.type == PTX && one_in(2)) size++;
    /* nvJitLink goes by the sizes that these hold, and not by the one that it is given. */
    if ((input.type == FATBIN || input.type == OBJECT) && one_in(6)) size = 100;
    const char *name = one_in(4) ? NULL : path;
    printf(" in %zu bytes, %s: %d\n", size, name ? "named" : "unnamed",
           nvjitlink.AddData(link->handle, type, bytes, size, name));
}

/* NOLINTEND(*-unix.Malloc) */

/* No input is added after this, since nvJitLink would use memory that it has freed. */
static void complete(struct link *link) {
    link->planned = link->added;
    printf("complete: %d\n", nvjitlink.Complete(link->handle));
    link->is_complete = true;
}

/* With a margin, which shows a byte too many. */
static char *fetch(const struct link *link, const char *what, int (*size_of)(void *, size_t *),
                   int (*copy)(void *, char *), size_t *ret_size) {
    *ret_size = UNWRITTEN;
    int sized = size_of(link->handle, ret_size);
    char *bytes = malloc(*ret_size + 8);
    if (!bytes) abort();
    memset(bytes, UNWRITTEN, *ret_size + 8);
    /* 12.0 counts a log's NUL and does not write it. */
    if (*ret_size) bytes[*ret_size - 1] = '\0';
    printf("%s: %d, %d, margin %x %x, ", what, sized, copy(link->handle, bytes), bytes[*ret_size],
           bytes[*ret_size + 1]);
    return bytes;
}

static void print_code(const struct link *link, const char *what, int (*size_of)(void *, size_t *),
                       int (*copy)(void *, char *)) {
    size_t size;
    char *bytes = fetch(link, what, size_of, copy, &size);
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++) hash = hash * 1099511628211U + (uint8_t)bytes[i];
    printf("%zu bytes, %llx\n", size, (unsigned long long)hash);
    free(bytes);
}

/* Without the lines in which ptxas says how long it took. */
static void print_log(const struct link *link, const char *what, int (*size_of)(void *, size_t *),
                      int (*copy)(void *, char *)) {
    size_t size;
    char *log = fetch(link, what, size_of, copy, &size);
    printf("%zu after the text\n", size - strnlen(log, size));
    for (char *rest = size ? log : NULL, *line; (line = strsep(&rest, "\n"));)
        if (!strstr(line, "Compile time")) puts(line);
    free(log);
}

static void get_logs(struct link *link) {
    print_log(link, "errors", nvjitlink.GetErrorLogSize, nvjitlink.GetErrorLog);
    print_log(link, "info", nvjitlink.GetInfoLogSize, nvjitlink.GetInfoLog);
}

static void get_outputs(struct link *link) {
    print_code(link, "cubin", nvjitlink.GetLinkedCubinSize, nvjitlink.GetLinkedCubin);
    print_code(link, "PTX", nvjitlink.GetLinkedPtxSize, nvjitlink.GetLinkedPtx);
    get_logs(link);
}

static void get_linked_ir(struct link *link) {
    void *size_of = dlsym(nvjitlink.library, "nvJitLinkGetLinkedLTOIRSize");
    void *copy = dlsym(nvjitlink.library, "nvJitLinkGetLinkedLTOIR");
    if (copy)
        print_code(link, "IR", (int (*)(void *, size_t *))size_of, (int (*)(void *, char *))copy);
}

static void add_another(struct link *link) {
    if (!link->is_complete) add(link, (struct input){"op", one_in(2) ? CUBIN : PTX});
}

/* In a child, since some versions crash on these, and that must be the same too. */
static void pass_null(struct link *link) {
    size_t which = below(4);
    pid_t child = fork();
    if (child == 0) {
        if (which == 0) _exit(nvjitlink.GetLinkedCubinSize(link->handle, NULL));
        if (which == 1) _exit(nvjitlink.GetInfoLog(link->handle, NULL));
        if (which == 2) _exit(nvjitlink.AddData(link->handle, PTX, NULL, 10, "null"));
        _exit(nvjitlink.Complete(NULL));
    }
    int status;
    waitpid(child, &status, 0);
    printf("NULL argument %zu: %x\n", which, status);
}

static void destroy(struct link *link) {
    int status = nvjitlink.Destroy(&link->handle);
    printf("destroy: %d, %s\n", status, link->handle ? "set" : "NULL");
    link->handle = NULL;
}

static void take_step(struct link *link) {
    static void (*const odd_moves[])(struct link *) = {
        get_logs, get_logs, get_outputs, get_linked_ir, complete, add_another, pass_null, destroy};
    if (!link->handle) {
        create(link);
    } else if (link->has_failed) {
        get_logs(link);
        destroy(link);
    } else if (one_in(6)) {
        ONE_OF(odd_moves)(link);
    } else if (link->added < link->planned) {
        add(link, link->plan[link->added++]);
    } else if (!link->is_complete) {
        complete(link);
    } else {
        get_outputs(link);
        destroy(link);
    }
}

static void run_episode(void) {
    struct link links[2] = {0};
    size_t count = 1 + below(COUNT_OF(links));
    for (int call = 0; call < CALLS_AN_EPISODE; call++) {
        size_t which = below(count);
        printf("[%zu] ", which);
        take_step(&links[which]);
    }
}

/* Each episode has a process, since nvJitLink may crash after an error. */
int main(int argc, char **argv) {
    if (argc != 4 || !nvjitlink_load(argv[1])) return 2;
    setvbuf(stdout, NULL, _IONBF, 0);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    uint64_t seed = strtoull(argv[2], NULL, 10);
    for (uint64_t episode = 0; episode < strtoull(argv[3], NULL, 10); episode++) {
        pid_t child = fork();
        if (child == 0) {
            prctl(PR_SET_DUMPABLE, 0);
            signal(SIGSEGV, SIG_DFL);
            state = (seed << 32 | episode) * UINT64_C(0x9e3779b97f4a7c15);
            run_episode();
            _exit(0);
        }
        int status;
        waitpid(child, &status, 0);
        printf("\nepisode %llu: %x\n", (unsigned long long)episode, status);
    }
    return 0;
}
