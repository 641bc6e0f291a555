/* A program's kernels are in a table that only grows, so that finding one takes no lock: threads
 * do not contend, and a fork cannot catch a lock held. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/lib/compile.h"
#include "client/lib/public.h"
#include "client/lib/result.h"
#include "proto/limits.h"

#define BUCKETS 256

struct instantiation {
    const char *name;
    const char *const *arguments;
    size_t argument_count;
};

struct kernel {
    struct kernel *next;
    kiln_result *result;
    char expression[];
};

struct kiln_program {
    struct source source;
    _Atomic(struct kernel *) buckets[BUCKETS];
};

kiln_status kiln_program_create(const kiln_source *source, kiln_program **ret_program,
                                kiln_error *err) {
    if (!ret_program)
        return public_misuse("kiln_program_create needs a place for its program", err);
    struct error cause;
    kiln_program *program = calloc(1, sizeof *program);
    bool ok = program ? source_import(source, &program->source, &cause) : fail_memory(&cause);
    if (!ok) kiln_program_free(program);
    *ret_program = ok ? program : NULL;
    return public_status(ok, &cause, err);
}

void kiln_program_free(kiln_program *program) {
    if (!program) return;
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct kernel *kernel = program->buckets[i], *next; kernel; kernel = next) {
            next = kernel->next;
            kiln_result_free(kernel->result);
            free(kernel);
        }
    }
    source_free(&program->source);
    free(program);
}

/* The pieces of "name<a, b>" in order, then NULL. */
static const char *piece(const struct instantiation *wanted, size_t index) {
    size_t last = 2 * wanted->argument_count;
    if (index == 0) return wanted->name;
    if (index > last) return last && index == last + 1 ? ">" : NULL;
    return index % 2 == 0 ? wanted->arguments[index / 2 - 1] : index == 1 ? "<" : ", ";
}

static bool spells(const char *expression, const struct instantiation *wanted) {
    for (size_t i = 0; expression && piece(wanted, i); i++)
        expression = text_after(expression, piece(wanted, i));
    return expression && !*expression;
}

static struct kernel *find(struct kernel *kernel, const struct instantiation *wanted) {
    while (kernel && !spells(kernel->expression, wanted)) kernel = kernel->next;
    return kernel;
}

static struct kernel *kernel_new(const struct instantiation *wanted) {
    size_t length = 0;
    for (size_t i = 0; piece(wanted, i); i++) length += strlen(piece(wanted, i));
    struct kernel *kernel = calloc(1, sizeof *kernel + length + 1);
    if (!kernel) return NULL;
    char *end = kernel->expression;
    for (size_t i = 0; piece(wanted, i); i++) end = stpcpy(end, piece(wanted, i));
    return kernel;
}

/* Of threads that compiled the same kernel at once, all get the first one's result. */
static struct kernel *remember(_Atomic(struct kernel *) *bucket, struct kernel *kernel,
                               const struct instantiation *wanted) {
    struct kernel *twin;
    kernel->next = atomic_load(bucket);
    while (!(twin = find(kernel->next, wanted)))
        if (atomic_compare_exchange_weak(bucket, &kernel->next, kernel)) return kernel;
    kiln_result_free(kernel->result);
    free(kernel);
    return twin;
}

static bool instantiate(kiln_program *program, _Atomic(struct kernel *) *bucket,
                        const struct instantiation *wanted, kiln_result **ret_result,
                        struct error *err) {
    struct kernel *kernel = kernel_new(wanted);
    if (!kernel) return fail_memory(err);
    struct list_builder expressions = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    list_add(&expressions, kernel->expression);
    bool ok = is_within_limit(&expressions.items, err) &&
              compile_source(&program->source, list_built(&expressions), &kernel->result, err);
    list_builder_free(&expressions);
    if (ok) {
        *ret_result = result_hold(remember(bucket, kernel, wanted)->result);
    } else {
        *ret_result = kernel->result;
        free(kernel);
    }
    return ok;
}

kiln_status kiln_program_kernel(kiln_program *program, const char *name,
                                const char *const *arguments, size_t argument_count,
                                kiln_result **ret_result, kiln_error *err) {
    if (ret_result) *ret_result = NULL;
    if (!program || !name || !ret_result)
        return public_misuse(
            "kiln_program_kernel needs a program, a name and a place for its result", err);
    uint64_t hash = text_hash(TEXT_HASH_START, name);
    for (size_t i = 0; i < argument_count; i++) {
        if (!arguments || !arguments[i]) return public_misuse("a template argument is NULL", err);
        hash = text_hash(hash, arguments[i]);
    }
    struct instantiation wanted = {name, arguments, argument_count};
    _Atomic(struct kernel *) *bucket = &program->buckets[(hash ^ hash >> 32) % BUCKETS];
    struct kernel *kernel = find(atomic_load(bucket), &wanted);
    if (kernel) {
        *ret_result = result_hold(kernel->result);
        return KILN_OK;
    }
    struct error cause;
    return public_status(instantiate(program, bucket, &wanted, ret_result, &cause), &cause, err);
}
