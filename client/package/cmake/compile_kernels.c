/* The program that fills a cache for kiln_add_bundle, which generates its main function. The user's
 * project compiles it, as C or as C++. */
#include <kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct kernel {
    const kiln_source *source;
    const char *expression; /* NULL to compile the source with none */
};

static void print_message(const kiln_request *request, const char *severity, const char *problem,
                          const char *cause) {
    fprintf(stderr, "%s: %s: ", request->source->name, severity);
    if (request->expression_count) fprintf(stderr, "%s ", request->expressions[0]);
    fprintf(stderr, "for %s: %s%s\n", request->source->arch, problem, cause);
}

/* Returns non-zero if the request left no entry for the bundle. */
static int report(const kiln_request *request, const kiln_result *result, const kiln_error *err) {
    const char *reason = kiln_result_reason(result);
    if (err->code != KILN_OK) {
        print_message(request, "error", "", err->text);
        return 1;
    }
    if (kiln_result_outcome(result) == KILN_BYPASS) {
        print_message(request, "error", "it cannot be cached, as ", reason);
        return 1;
    }
    const char *tie = strstr(reason, "tied to its");
    if (tie)
        print_message(request, "warning", "it hits only with the toolkit at this path, as it is ",
                      tie);
    return 0;
}

/* A source's kernels mostly have the same log, which is worth reading once. */
static void print_log_if_new(kiln_result *const *results, size_t index) {
    const char *log = kiln_result_log(results[index]);
    for (size_t i = 0; i < index; i++)
        if (strcmp(log, kiln_result_log(results[i])) == 0) return;
    fputs(log, stderr);
}

/* Makes one request for each kernel and architecture, as kiln_program_kernel does. Returns the exit
 * status. */
int compile_kernels(const struct kernel *kernels, size_t kernel_count,
                    const char *const *architectures, size_t architecture_count) {
    size_t count = kernel_count * architecture_count;
    kiln_source *sources = (kiln_source *)calloc(count, sizeof(kiln_source));
    kiln_request *requests = (kiln_request *)calloc(count, sizeof(kiln_request));
    kiln_result **results = (kiln_result **)calloc(count, sizeof(kiln_result *));
    kiln_error *errors = (kiln_error *)calloc(count, sizeof(kiln_error));
    kiln_settings settings = KILN_SETTINGS_INIT;
    settings.flags = KILN_NEVER_IN_PROCESS;
    int failed = !sources || !requests || !results || !errors;
    if (failed) {
        fputs("out of memory\n", stderr);
        goto done;
    }

    for (size_t i = 0; i < count; i++) {
        const struct kernel *kernel = &kernels[i / architecture_count];
        sources[i] = *kernel->source;
        sources[i].arch = architectures[i % architecture_count];
        sources[i].settings = &settings;
        requests[i].size = sizeof(kiln_request);
        requests[i].source = &sources[i];
        requests[i].expressions = &kernel->expression;
        requests[i].expression_count = kernel->expression ? 1 : 0;
    }
    failed = kiln_compile_batch(requests, count, results, errors) != KILN_OK;
    for (size_t i = 0; i < count; i++) {
        print_log_if_new(results, i);
        if (report(&requests[i], results[i], &errors[i])) failed = 1;
    }
    for (size_t i = 0; i < count; i++) kiln_result_free(results[i]);
done:
    free(errors);
    free(results);
    free(requests);
    free(sources);
    return failed;
}
