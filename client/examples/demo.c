/* Compiles the example kernels into an empty cache, asks for them again, and prints the times.
 * Usage: demo KERNEL_DIR */
#include <kiln.h>

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define INSTANTIATIONS 3

static const struct example {
    const char *kernel, *uses;
    const char *arguments[INSTANTIATIONS][2];
} examples[] = {
    {"axpy", "cuda_fp16.h", {{"__half", "4"}, {"__half2", "2"}, {"float", "4"}}},
    {"mandelbrot", "libcu++", {{"float", "256"}, {"double", "256"}, {"double", "4096"}}},
    {"block_sum", "CUB", {{"int", "128"}, {"float", "256"}, {"double", "64"}}},
};

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool complain(const kiln_error *err, const kiln_result *result) {
    fprintf(stderr, "%sdemo: %s\n", kiln_result_log(result), err->text);
    return false;
}

/* The label comes from what Kiln says it did, not from what the demo expects. */
static const char *how(const kiln_result *result) {
    if (kiln_result_outcome(result) == KILN_HIT) return "from the cache";
    return kiln_result_pch(result) == KILN_PCH_USED ? "headers reused" : "cold";
}

static bool print_time(kiln_program *program, const char *kernel, const char *const arguments[2],
                       bool is_repeat) {
    kiln_result *result;
    kiln_error err;
    double start = now_ms();
    kiln_status status = kiln_program_kernel(program, kernel, arguments, 2, &result, &err);
    double ms = now_ms() - start;
    if (status != KILN_OK)
        complain(&err, result);
    else if (is_repeat)
        printf("  %7.2f us\n", ms * 1e3);
    else
        printf("  %8.2f ms %-15s", ms, how(result));
    fflush(stdout);
    kiln_result_free(result);
    return status == KILN_OK;
}

/* The second handle has nothing in it, like another process's, so it must ask the daemon. */
static bool show(const struct example *example, const kiln_source *source) {
    kiln_program *first = NULL, *second = NULL;
    kiln_error err;
    bool ok = (kiln_program_create(source, &first, &err) == KILN_OK &&
               kiln_program_create(source, &second, &err) == KILN_OK) ||
              complain(&err, NULL);
    printf("%s\n", example->uses);
    for (int i = 0; ok && i < INSTANTIATIONS; i++) {
        const char *const *arguments = example->arguments[i];
        int width = printf("  %s<%s, %s>", example->kernel, arguments[0], arguments[1]);
        printf("%*s", 26 - width, "");
        ok = print_time(first, example->kernel, arguments, false) &&
             print_time(second, example->kernel, arguments, false) &&
             print_time(second, example->kernel, arguments, true);
    }
    kiln_program_free(first);
    kiln_program_free(second);
    return ok;
}

static bool load_and_show(const char *dir, const struct example *example) {
    char path[4096], text[8192];
    snprintf(path, sizeof path, "%s/%s.cu", dir, example->kernel);
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        return false;
    }
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);

    kiln_source source = KILN_SOURCE_INIT;
    source.name = path;
    source.text = text;
    source.arch = "sm_90";
    return show(example, &source);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int main(int argc, char **argv) {
    /* A cache and a daemon of its own, so that the first requests really are cold. */
    char dir[] = "/tmp/kiln-demo-XXXXXX";
    if (argc != 2 || !mkdtemp(dir)) {
        fputs("Usage: demo KERNEL_FOLDER, with /tmp writable\n", stderr);
        return 2;
    }
    setenv("KILN_CACHE_PATH", dir, 1);
    setenv("XDG_RUNTIME_DIR", dir, 1);
    unsetenv("KILN_SERVER");

    printf("\n%-26s  %-27s  %-27s  %s\n", "For sm_90", "First request", "From another handle",
           "Same handle");
    bool ok = true;
    for (size_t i = 0; ok && i < sizeof examples / sizeof *examples; i++)
        ok = load_and_show(argv[1], &examples[i]);
    kiln_stop(NULL);
    nftw(dir, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    return ok ? 0 : 1;
}
