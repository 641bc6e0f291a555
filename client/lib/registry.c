/* Programs that are registered in the cache under a name. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"
#include "client/lib/conn/call.h"
#include "client/lib/files/disk_files.h"
#include "client/lib/program.h"
#include "client/lib/public.h"
#include "proto/limits.h"
#include "proto/message.h"
#include "proto/tools/options.h"

static struct block *call_registry(const struct own_settings *own, enum opcode opcode,
                                   const char *name, struct slice definition, struct error *err) {
    struct buffer payload = BUFFER_UP_TO(LIMIT_REQUEST);
    buffer_text(&payload, name);
    if (opcode == OP_REGISTER) buffer_bytes(&payload, definition);
    struct daemon_call request = {.opcode = opcode,
                                  .reply_opcode = OP_PROGRAM,
                                  .payload = &payload,
                                  .connect_options = {.mode = CONNECT_NO_FALLBACK, .own = own}};
    struct block *reply = is_within_limit(&payload, err) ? daemon_call(&request, err) : NULL;
    buffer_free(&payload);
    return reply;
}

static bool store_definition(const struct own_settings *own, const char *name,
                             struct slice definition, struct error *err) {
    struct block *reply = call_registry(own, OP_REGISTER, name, definition, err);
    bool ok = reply;
    block_unref(reply);
    return ok;
}

/* Whoever opens the program may be in any directory. False if the path is best left as it is. */
static bool make_absolute(const char *prefix, const char *path, char out[2 * PATH_MAX]) {
    char cwd[PATH_MAX];
    return *path != '/' && getcwd(cwd, sizeof cwd) &&
           text_format(out, 2 * PATH_MAX, "%s%s/%s", prefix, cwd, path);
}

static bool is_file(const char *path) {
    return S_ISREG(disk_status(path).mode);
}

static void make_options_absolute(struct text_list given, struct list_builder *absolute) {
    for (struct tool_option option; option_next(&given, &option);) {
        char absolute_path[2 * PATH_MAX];
        const char *prefix = NULL;
        if (text_equals(option.name, "include-path")) prefix = "-I";
        if (text_equals(option.name, "pre-include") && is_file(option.value))
            prefix = "--pre-include=";
        if (prefix && make_absolute(prefix, option.value, absolute_path))
            list_add(absolute, absolute_path);
        else
            list_add_option(absolute, &option);
    }
}

static bool register_source(const char *name, const struct source *source, struct error *err) {
    if (source->files.find)
        return fail(err, ERROR_INVALID,
                    "a header callback cannot be registered; give it to kiln_program_open");
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct buffer definition = BUFFER_UP_TO(LIMIT_REQUEST);
    char absolute_path[2 * PATH_MAX];
    const char *path = source->name;
    if (is_file(path) && make_absolute("", path, absolute_path)) path = absolute_path;
    make_options_absolute(list_built(&source->options), &options);
    registered_program_encode(
        &definition, &(struct registered_program){source->flags, path, list_built(&options),
                                                  list_built(&source->headers), source->text});
    bool ok = is_within_limit(&options.items, err) && is_within_limit(&definition, err) &&
              store_definition(source->own, name, buffer_slice(&definition), err);
    buffer_free(&definition);
    list_builder_free(&options);
    return ok;
}

kiln_status kiln_register(const char *name, const kiln_source *source, kiln_error *err) {
    if (!name) return public_misuse("kiln_register needs a name", err);
    struct source own;
    struct error cause;
    bool ok = source_import(source, &own, &cause) && register_source(name, &own, &cause);
    source_free(&own);
    return public_status(ok, &cause, err);
}

kiln_status kiln_unregister(const char *name, kiln_error *err) {
    if (!name) return public_misuse("kiln_unregister needs a name", err);
    struct error cause;
    return public_status(store_definition(NULL, name, (struct slice){0}, &cause), &cause, err);
}

static bool has_header(struct text_list headers, const char *name) {
    for (; headers.count; list_next(&headers))
        if (text_equals(list_next(&headers), name)) return true;
    return false;
}

/* `source` holds the caller's additions. The architecture goes first, as in any source. */
static bool merge(struct registered_program registered, struct source *source, struct error *err) {
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct text_list added = list_built(&source->options);
    struct tool_option option;
    bool has_arch = options_find(added, OPTION_ARCH, &option);
    if (has_arch) list_add_option(&options, &option);
    while (option_next(&registered.options, &option))
        if (!has_arch || !(option.traits & OPTION_ARCH)) list_add_option(&options, &option);
    while (option_next(&added, &option))
        if (!(option.traits & OPTION_ARCH)) list_add_option(&options, &option);
    list_builder_free(&source->options);
    source->options = options;

    uint32_t added_count = source->headers.count;
    while (registered.headers.count) {
        const char *name = list_next(&registered.headers), *text = list_next(&registered.headers);
        struct text_list own = list_built(&source->headers);
        own.count = (uint32_t)min_u64(own.count, added_count);
        if (has_header(own, name)) continue;
        list_add(&source->headers, name);
        list_add(&source->headers, text);
    }
    source->flags |= registered.flags;
    free(source->name);
    source->name = strdup(registered.name);
    source->text = strdup(registered.source);
    if (!source->name || !source->text) return fail_memory(err);
    return is_within_limit(&source->options.items, err) &&
           is_within_limit(&source->headers.items, err);
}

static bool load_definition(const char *name, struct source *source, struct error *err) {
    struct registered_program registered;
    struct block *reply = call_registry(source->own, OP_OPEN, name, (struct slice){0}, err);
    if (!reply) return false;
    bool ok = registered_program_decode(block_slice(reply), &registered)
                  ? merge(registered, source, err)
                  : fail(err, ERROR_PROTOCOL, "the daemon's program is malformed");
    block_unref(reply);
    return ok;
}

kiln_status kiln_program_open(const char *name, const kiln_source *additions,
                              kiln_program **ret_program, kiln_error *err) {
    if (ret_program) *ret_program = NULL;
    if (!name || !ret_program)
        return public_misuse("kiln_program_open needs a name and a place for its program", err);
    struct source source;
    struct error cause;
    bool ok = source_import_additions(additions, &source, &cause) &&
              load_definition(name, &source, &cause);
    return program_from_source(ok, &source, &cause, ret_program, err);
}

/* Merges as kiln_program_open does, with the program's callback, compiler and settings. */
kiln_status kiln_program_copy(const kiln_program *program, const char *arch,
                              kiln_program **ret_program, kiln_error *err) {
    if (ret_program) *ret_program = NULL;
    if (!program || !ret_program)
        return public_misuse("kiln_program_copy needs a program and a place for its copy", err);
    const struct source *old = program_source(program);
    struct registered_program registered = {old->flags, old->name, list_built(&old->options),
                                            list_built(&old->headers), old->text};
    kiln_source additions = {sizeof additions, .arch = arch, .find_header = old->files.find,
                             .context = old->files.context, .nvrtc = old->nvrtc};
    struct source source;
    struct error cause;
    bool ok =
        source_import_additions(&additions, &source, &cause) && merge(registered, &source, &cause);
    source.own = old->own;
    return program_from_source(ok, &source, &cause, ret_program, err);
}
