/* A program's kernels are in a table that only grows, so that finding one takes no lock: threads
 * do not contend, and a fork cannot catch a lock held. */
#include "client/lib/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/lib/compile.h"
#include "client/lib/public.h"
#include "client/lib/result.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

#define BUCKETS 256

struct instantiation {
    const char *name;
    const char *const *arguments;
    size_t argument_count;
};

struct program_kernel {
    struct program_kernel *next;
    kiln_result *result;
    char expression[];
};

struct kiln_program {
    atomic_size_t refcount; /* the caller, and jobs */
    struct source source;
    _Atomic(struct program_kernel *) buckets[BUCKETS];
};

kiln_status program_from_source(bool ok, struct source *source, struct error *cause,
                                kiln_program **ret_program, kiln_error *err) {
    kiln_program *program = *ret_program = ok ? calloc_or_fail(sizeof *program, cause) : NULL;
    if (!program) {
        source_free(source);
        return public_status(false, cause, err);
    }
    program->refcount = 1;
    program->source = *source;
    return KILN_OK;
}

kiln_program *program_ref(kiln_program *program) {
    program->refcount++;
    return program;
}

const struct source *program_source(const kiln_program *program) {
    return &program->source;
}

const char *kiln_program_arch(const kiln_program *program) {
    return program ? options_arch(list_built(&program->source.options), "") : "";
}

kiln_status kiln_program_create(const kiln_source *source, kiln_program **ret_program,
                                kiln_error *err) {
    if (!ret_program)
        return public_misuse("kiln_program_create needs a place for its program", err);
    struct source own;
    struct error cause;
    bool ok = source_import(source, &own, &cause);
    return program_from_source(ok, &own, &cause, ret_program, err);
}

void kiln_program_free(kiln_program *program) {
    if (!program || --program->refcount) return;
    for (size_t i = 0; i < BUCKETS; i++) {
        for (struct program_kernel *kernel = program->buckets[i], *next; kernel; kernel = next) {
            next = kernel->next;
            kiln_result_free(kernel->result);
            free(kernel);
        }
    }
    source_free(&program->source);
    free(program);
}

/* The parts of "name<a, b>" in order, then NULL. */
static const char *expression_part(const struct instantiation *wanted, size_t index) {
    size_t last = 2 * wanted->argument_count;
    if (index == 0) return wanted->name;
    if (index > last) return last && index == last + 1 ? ">" : NULL;
    if (index % 2 == 0) return wanted->arguments[index / 2 - 1];
    return index == 1 ? "<" : ", ";
}

static bool is_expression_of(const char *expression, const struct instantiation *wanted) {
    for (size_t i = 0; expression && expression_part(wanted, i); i++)
        expression = text_after(expression, expression_part(wanted, i));
    return expression && !*expression;
}

static struct program_kernel *find(struct program_kernel *kernel,
                                   const struct instantiation *wanted) {
    while (kernel && !is_expression_of(kernel->expression, wanted)) kernel = kernel->next;
    return kernel;
}

/* Hashes the letters alone, so that a whole expression gets the same bucket as its parts. */
static _Atomic(struct program_kernel *) *bucket_of(kiln_program *program,
                                                   const struct instantiation *wanted) {
    uint32_t hash = 0;
    for (size_t i = 0; expression_part(wanted, i); i++)
        for (const char *letter = expression_part(wanted, i); *letter; letter++)
            hash = hash * 33 + (uint8_t)*letter;
    return &program->buckets[(hash ^ hash >> 8) % BUCKETS];
}

static kiln_result *find_result(kiln_program *program, const struct instantiation *wanted) {
    struct program_kernel *kernel = find(atomic_load(bucket_of(program, wanted)), wanted);
    return kernel ? result_ref(kernel->result) : NULL;
}

kiln_result *program_find_kernel(kiln_program *program, const char *expression) {
    return find_result(program, &(struct instantiation){.name = expression});
}

kiln_result *program_add_kernel(kiln_program *program, const char *expression,
                                kiln_result *result) {
    struct instantiation wanted = {.name = expression};
    struct program_kernel *existing, *kernel = malloc(sizeof *kernel + strlen(expression) + 1);
    if (!kernel) return result;
    _Atomic(struct program_kernel *) *bucket = bucket_of(program, &wanted);
    *kernel = (struct program_kernel){atomic_load(bucket), result};
    stpcpy(kernel->expression, expression);
    while (!(existing = find(kernel->next, &wanted)))
        if (atomic_compare_exchange_weak(bucket, &kernel->next, kernel)) return result_ref(result);
    kiln_result_free(result);
    free(kernel);
    return result_ref(existing->result);
}

static bool instantiate(kiln_program *program, const struct instantiation *wanted,
                        kiln_result **ret_result, struct error *err) {
    struct buffer expression = BUFFER_UP_TO(LIMIT_REQUEST);
    struct list_builder expressions = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    for (size_t i = 0; expression_part(wanted, i); i++)
        buffer_append_string(&expression, expression_part(wanted, i));
    list_add(&expressions, buffer_string(&expression));
    bool ok = is_within_limit(&expression, err) && is_within_limit(&expressions.items, err) &&
              compile_source(&program->source, list_built(&expressions), ret_result, err);
    if (ok) *ret_result = program_add_kernel(program, buffer_string(&expression), *ret_result);
    list_builder_free(&expressions);
    buffer_free(&expression);
    return ok;
}

kiln_status kiln_program_kernel(kiln_program *program, const char *name,
                                const char *const *arguments, size_t argument_count,
                                kiln_result **ret_result, kiln_error *err) {
    if (ret_result) *ret_result = NULL;
    if (!program || !name || !ret_result)
        return public_misuse(
            "kiln_program_kernel needs a program, a name and a place for its result", err);
    for (size_t i = 0; i < argument_count; i++)
        if (!arguments || !arguments[i]) return public_misuse("a template argument is NULL", err);
    struct instantiation wanted = {name, arguments, argument_count};
    if ((*ret_result = find_result(program, &wanted))) return KILN_OK;
    struct error cause;
    return public_status(instantiate(program, &wanted, ret_result, &cause), &cause, err);
}
