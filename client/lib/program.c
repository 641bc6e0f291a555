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

struct kernel {
    struct kernel *next;
    kiln_result *result;
    char expression[];
};

struct kiln_program {
    atomic_size_t refcount; /* the caller, and jobs */
    struct source source;
    _Atomic(struct kernel *) buckets[BUCKETS];
};

kiln_program *program_new(struct source *source, struct error *err) {
    kiln_program *program = calloc(1, sizeof *program);
    if (!program) {
        source_free(source);
        (void)fail_memory(err);
        return NULL;
    }
    program->refcount = 1;
    program->source = *source;
    return program;
}

kiln_program *program_ref(kiln_program *program) {
    program->refcount++;
    return program;
}

const struct source *program_source(const kiln_program *program) {
    return &program->source;
}

const char *kiln_program_arch(const kiln_program *program) {
    struct tool_option option;
    return program && options_find(list_built(&program->source.options), OPTION_ARCH, &option)
               ? option.value
               : "";
}

kiln_status kiln_program_create(const kiln_source *source, kiln_program **ret_program,
                                kiln_error *err) {
    if (!ret_program)
        return public_misuse("kiln_program_create needs a place for its program", err);
    struct source own;
    struct error cause;
    bool ok = source_import(source, &own, &cause);
    if (!ok) source_free(&own);
    *ret_program = ok ? program_new(&own, &cause) : NULL;
    return public_status(*ret_program, &cause, err);
}

void kiln_program_free(kiln_program *program) {
    if (!program || --program->refcount) return;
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

/* By the letters alone, so that a whole expression goes where its pieces do. */
static _Atomic(struct kernel *) *bucket_of(kiln_program *program,
                                           const struct instantiation *wanted) {
    uint32_t hash = 0;
    for (size_t i = 0; piece(wanted, i); i++)
        for (const char *letter = piece(wanted, i); *letter; letter++)
            hash = hash * 33 + (uint8_t)*letter;
    return &program->buckets[(hash ^ hash >> 8) % BUCKETS];
}

static kiln_result *recall(kiln_program *program, const struct instantiation *wanted) {
    struct kernel *kernel = find(atomic_load(bucket_of(program, wanted)), wanted);
    return kernel ? result_ref(kernel->result) : NULL;
}

kiln_result *program_find_kernel(kiln_program *program, const char *expression) {
    return recall(program, &(struct instantiation){.name = expression});
}

kiln_result *program_add_kernel(kiln_program *program, const char *expression,
                                kiln_result *result) {
    struct instantiation wanted = {.name = expression};
    struct kernel *twin, *kernel = malloc(sizeof *kernel + strlen(expression) + 1);
    if (!kernel) return result;
    _Atomic(struct kernel *) *bucket = bucket_of(program, &wanted);
    *kernel = (struct kernel){atomic_load(bucket), result};
    stpcpy(kernel->expression, expression);
    while (!(twin = find(kernel->next, &wanted)))
        if (atomic_compare_exchange_weak(bucket, &kernel->next, kernel)) return result_ref(result);
    kiln_result_free(result);
    free(kernel);
    return result_ref(twin->result);
}

static bool instantiate(kiln_program *program, const struct instantiation *wanted,
                        kiln_result **ret_result, struct error *err) {
    struct buffer expression = BUFFER_UP_TO(LIMIT_REQUEST);
    struct list_builder expressions = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    for (size_t i = 0; piece(wanted, i); i++) buffer_append_string(&expression, piece(wanted, i));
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
    if ((*ret_result = recall(program, &wanted))) return KILN_OK;
    struct error cause;
    return public_status(instantiate(program, &wanted, ret_result, &cause), &cause, err);
}
