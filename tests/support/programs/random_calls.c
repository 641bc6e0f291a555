/* random-calls LIBRARY SEED EPISODES: makes seeded random calls of NVRTC, valid and not, and prints
 * all that each returns and writes. It knows nothing of Kiln. It works in the current directory.
 * With ANY_LTO_IR set, it prints only that there is LTO IR, and not its bytes. */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ONE_OF(array) ((array)[below(COUNT_OF(array))])
#define CALL(name, ...) ((int (*)(__VA_ARGS__))dlsym(nvrtc, name))
#define UNWRITTEN 0x5a
#define CALLS_AN_EPISODE 24

static void *nvrtc;
static uint64_t state;

static size_t below(size_t bound) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)(state >> 33) % bound;
}

static bool one_in(size_t odds) {
    return below(odds) == 0;
}

/* `anchor` keeps the time and the process id out of internal names. */
#define KERNELS                                                                         \
    "#ifndef TYPE\n#define TYPE int\n#endif\n"                                          \
    "extern \"C\" __global__ void anchor() {}\n__device__ TYPE variable;\n"             \
    "template <class T> __global__ void k(T *p) { *p = VALUE; }\n"                      \
    "#ifdef __CUDACC_TILE__\n__tile_global__ void t(TYPE *p) { *p = VALUE; }\n#endif\n" \
    "#ifdef BAD_ASM\n__global__ void bad() { asm(\"bogus;\"); }\n#endif\n"

static const char *const sources[] = {
    "#define VALUE 1\n" KERNELS,
    "#define VALUE 2\n" KERNELS "__global__ void warns() { int unused; }\n",
    "#include \"beside.h\"\n" KERNELS,
    "#include \"../above.h\"\n" KERNELS,
    "#include <memory.h>\n" KERNELS,
    "#include \"beside.h\"\n" KERNELS "__device__ const char *where = WHERE;\n",
    "#define VALUE __FILE__[6]\n" KERNELS,
    "#define VALUE 3\n" KERNELS "namespace { __device__ int h; }\n"
    "__global__ void uses(int *p) { *p = h++; }\n",
    "#define VALUE undeclared\n" KERNELS,
};
static const char *const expressions[] = {"k<int>",  "k<TYPE>",   "k<float>", "&variable",
                                          "anchor",  "k< int >",  "k<int>",   "k<TYPE>",
                                          "k<char>", "undeclared"};
static const char *const targets[] = {"-arch=sm_80", "-arch=sm_80", "--gpu-architecture=sm_90",
                                      "-arch=compute_80"};
static const char *const extras[] = {"-DTYPE=short", "-DTYPE=+",  "-DBAD_ASM",       "-dlto",
                                     "--optix-ir",   "-lineinfo", "--use_fast_math", "-rdc=true",
                                     "-w",           "-Iinclude"};
static const char *const tile_modes[] = {"--enable-tile", "--enable-tile", "--tile-only",
                                         "--simt-only"};
static const char *const odd_options[] = {"-bogus",
                                          "",
                                          NULL,
                                          "-I",
                                          "-arch=sm_1",
                                          "-Xptxas=--bogus",
                                          "--pch-verbose=maybe",
                                          "--pch-messages=false",
                                          "--pch-dir=/nonexistent",
                                          "--use-pch=/nonexistent",
                                          "--time=/dev/null"};
static const char *const outputs[] = {"ProgramLog", "PTX",     "CUBIN", "LTOIR",
                                      "NVVM",       "OptiXIR", "TileIR"};

struct program_state {
    void *program;
    int calls_until_cancel;
    const char *lowered; /* must stay readable until the next compile */
    char lowered_copy[256];
};

static void write_header(const char *path, size_t value) {
    FILE *file = fopen(path, "w");
    if (!file) abort();
    fprintf(file, "#define VALUE %zu\n#define WHERE __FILE__\n", value);
    if (value == 0) fputs("inline __device__ void noisy() { int unused; }\n", file);
    fclose(file);
}

/* Most programs are named into a new directory, as CuPy's are. */
static const char *choose_name(char *out, size_t capacity) {
    static const char *const plain[] = {NULL, "", "k.cu", "include/k.cu"};
    if (one_in(3)) return ONE_OF(plain);
    if (!getcwd(out, capacity)) abort();
    size_t length = strlen(out);
    length += (size_t)snprintf(out + length, capacity - length, "/tmp%06zu", below(1000000));
    mkdir(out, 0700);
    snprintf(out + length, capacity - length, "/beside.h");
    if (!one_in(6)) write_header(out, below(2));
    snprintf(out + length, capacity - length, "/k.cu");
    return out;
}

static void create(struct program_state *program_state) {
    char out[512];
    const char *name = choose_name(out, sizeof out), *source = ONE_OF(sources);
    const char *names[] = {"memory.h", one_in(20) ? "memory.h" : "unused.h"};
    const char *texts[] = {one_in(2) ? "#define VALUE 4\n" : "#define VALUE __FILE__[6]\n",
                           one_in(20) ? NULL : ""};
    int count = one_in(20) ? -1 : 2;
    if (one_in(20)) source = NULL;
    *program_state = (struct program_state){0};
    int status = CALL("nvrtcCreateProgram", void **, const char *, const char *, int, const char **,
                      const char **)(&program_state->program, source, name, count, texts, names);
    printf("create %s: %d, %s\n", name ? name : "NULL", status,
           program_state->program ? "set" : "NULL");
}

static void destroy(struct program_state *program_state) {
    int status = CALL("nvrtcDestroyProgram", void **)(&program_state->program);
    printf("destroy: %d, %s\n", status, program_state->program ? "set" : "NULL");
    program_state->lowered = NULL;
}

static void add_name(struct program_state *program_state) {
    const char *expression = ONE_OF(expressions);
    printf(
        "add %s: %d\n", expression,
        CALL("nvrtcAddNameExpression", void *, const char *)(program_state->program, expression));
}

static void compile(struct program_state *program_state) {
    const char *options[4] = {ONE_OF(targets)};
    int count = 1;
    if (one_in(2)) options[count++] = ONE_OF(extras);
    if (dlsym(nvrtc, "nvrtcGetTileIR") && one_in(2)) options[count++] = ONE_OF(tile_modes);
    if (one_in(8)) options[count++] = ONE_OF(odd_options);
    printf("compile");
    for (int i = 0; i < count; i++) printf(" %s", options[i] ? options[i] : "NULL");
    if (one_in(25)) count = (int)below(2) - 1;
    const char **array = one_in(40) ? NULL : options;
    printf(" (%d%s): %d\n", count, array ? "" : ", NULL",
           CALL("nvrtcCompileProgram", void *, int, const char **)(program_state->program, count,
                                                                   array));
    program_state->lowered = NULL;
}

/* With a margin, which shows a byte too many. */
static void print_output(void *program, const char *output) {
    char getter[64], sizer[64];
    snprintf(getter, sizeof getter, "nvrtcGet%s", output);
    snprintf(sizer, sizeof sizer, "nvrtcGet%sSize", output);
    if (!dlsym(nvrtc, getter)) {
        printf("%s is absent: %s\n", getter, dlerror());
        return;
    }
    size_t size = UNWRITTEN;
    int sized = CALL(sizer, void *, size_t *)(program, &size);
    char *bytes = malloc(size + 8);
    if (!bytes) abort();
    memset(bytes, UNWRITTEN, size + 8);
    int copied = CALL(getter, void *, char *)(program, bytes);
    uint64_t hash = 0;
    for (size_t i = 0; i < size + 8; i++) hash = hash * 1099511628211U + (uint8_t)bytes[i];
    bool hides_bytes = size && getenv("ANY_LTO_IR") &&
                       (strcmp(output, "LTOIR") == 0 || strcmp(output, "NVVM") == 0);
    if (hides_bytes) hash = (uint8_t)bytes[0] << 8 | (uint8_t)bytes[size], size = 1;
    printf("%s: %d, %d, %zu bytes, %llx\n", output, sized, copied, size, (unsigned long long)hash);
    if (output == outputs[0]) printf("%.*s", (int)size, bytes);
    free(bytes);
}

static void get_outputs(struct program_state *program_state) {
    for (size_t i = 0; i < COUNT_OF(outputs); i++) print_output(program_state->program, outputs[i]);
}

static void get_lowered_names(struct program_state *program_state) {
    if (program_state->lowered)
        printf("kept: %d\n", strcmp(program_state->lowered, program_state->lowered_copy));
    for (size_t i = 0; i < COUNT_OF(expressions); i++) {
        const char *name = "unwritten";
        int status = CALL("nvrtcGetLoweredName", void *, const char *,
                          const char **)(program_state->program, expressions[i], &name);
        printf("lower %s: %d, %s\n", expressions[i], status, name ? name : "NULL");
        if (status || !name) continue;
        program_state->lowered = name;
        snprintf(program_state->lowered_copy, sizeof program_state->lowered_copy, "%s", name);
    }
}

static int flow_callback(void *program_state, void *reserved) {
    int *left = &((struct program_state *)program_state)->calls_until_cancel;
    return !reserved && (*left == 0 || --*left == 0);
}

static void set_callback(struct program_state *program_state) {
    if (!dlsym(nvrtc, "nvrtcSetFlowCallback") || !one_in(3)) return;
    program_state->calls_until_cancel = one_in(2) ? (int)below(4) : 1000000;
    printf("watch: %d\n",
           CALL("nvrtcSetFlowCallback", void *, int (*)(void *, void *),
                void *)(program_state->program, one_in(5) ? NULL : flow_callback, program_state));
}

static void ask_about_pch(struct program_state *program_state) {
    if (!dlsym(nvrtc, "nvrtcGetPCHCreateStatus")) return;
    size_t required = UNWRITTEN, heap = UNWRITTEN;
    int sized =
        CALL("nvrtcGetPCHHeapSizeRequired", void *, size_t *)(program_state->program, &required);
    int set = CALL("nvrtcSetPCHHeapSize", size_t)((1 + below(4)) << 24);
    int got = CALL("nvrtcGetPCHHeapSize", size_t *)(&heap);
    printf("pch: %d, %d %zu, %d %d %zu\n",
           CALL("nvrtcGetPCHCreateStatus", void *)(program_state->program), sized, required, set,
           got, heap);
}

/* In a child, since older versions crash on some of these, and that must be the same too. */
static void pass_null(struct program_state *program_state) {
    static const char *const functions[] = {
        "nvrtcGetPTX",         "nvrtcGetPTXSize",        "nvrtcGetCUBIN",
        "nvrtcGetCUBINSize",   "nvrtcGetProgramLog",     "nvrtcGetLTOIRSize",
        "nvrtcGetLoweredName", "nvrtcAddNameExpression", "nvrtcCompileProgram"};
    const char *function = ONE_OF(functions);
    bool no_program = one_in(2) || strstr(function, "Compile");
    const char *expression = strstr(function, "Lowered") && one_in(2) ? expressions[0] : NULL;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        signal(SIGSEGV, SIG_DFL);
        _exit(CALL(function, void *, const char *,
                   void *)(no_program ? NULL : program_state->program, expression, NULL));
    }
    int status;
    waitpid(child, &status, 0);
    printf("%s with NULL%s: %x\n", function, no_program ? " program" : "", status);
}

static void run_episode(void) {
    static void (*const moves[])(struct program_state *) = {
        add_name,    add_name,          compile,           compile,      get_outputs,   get_outputs,
        get_outputs, get_lowered_names, get_lowered_names, set_callback, ask_about_pch, pass_null};
    struct program_state subjects[2] = {0};
    write_header("above.h", 1 + below(2));
    write_header("beside.h", below(2));
    for (int call = 0; call < CALLS_AN_EPISODE; call++) {
        struct program_state *program_state = &ONE_OF(subjects);
        printf("[%d] ", (int)(program_state - subjects));
        if (!program_state->program) {
            create(program_state);
            for (size_t n = below(3); program_state->program && n; n--) add_name(program_state);
        } else {
            ONE_OF(moves)(program_state);
        }
    }
    for (struct program_state *each = subjects; each < subjects + COUNT_OF(subjects); each++) {
        if (each->program) {
            get_outputs(each);
            get_lowered_names(each);
        }
        destroy(each);
    }
}

int main(int argc, char **argv) {
    if (argc != 4 || !(nvrtc = dlopen(argv[1], RTLD_NOW))) return 2;
    state = strtoull(argv[2], NULL, 10);
    for (long episodes = strtol(argv[3], NULL, 10); episodes > 0; episodes--) run_episode();
    return 0;
}
