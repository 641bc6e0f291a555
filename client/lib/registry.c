/* Programs by name. */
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

static struct block *ask(enum opcode opcode, const char *name, struct slice definition,
                         struct error *err) {
    struct buffer payload = BUFFER_UP_TO(LIMIT_REQUEST);
    buffer_text(&payload, name);
    if (opcode == OP_REGISTER) buffer_bytes(&payload, definition);
    struct daemon_call request = {.opcode = opcode,
                                  .reply_opcode = OP_PROGRAM,
                                  .payload = &payload,
                                  .connect_options.mode = CONNECT_NO_FALLBACK};
    struct block *reply = is_within_limit(&payload, err) ? daemon_call(&request, err) : NULL;
    buffer_free(&payload);
    return reply;
}

static bool put(const char *name, struct slice definition, struct error *err) {
    struct block *reply = ask(OP_REGISTER, name, definition, err);
    bool ok = reply;
    block_unref(reply);
    return ok;
}

/* Whoever opens the program may be in any directory. False if the path is best left as it is. */
static bool anchor(const char *prefix, const char *path, char *out, size_t capacity) {
    char cwd[PATH_MAX];
    return *path != '/' && getcwd(cwd, sizeof cwd) &&
           text_format(out, capacity, "%s%s/%s", prefix, cwd, path);
}

static bool is_file(const char *path) {
    return S_ISREG(disk_status(path).mode);
}

static void add_option(struct list_builder *list, const struct tool_option *option) {
    list_add(list, option->text);
    if (option->separate) list_add(list, option->separate);
}

static void anchor_options(struct text_list given, struct list_builder *anchored) {
    for (struct tool_option option; option_next(&given, &option);) {
        char whole[2 * PATH_MAX];
        const char *prefix = text_equals(option.name, "include-path") ? "-I"
                             : text_equals(option.name, "pre-include") && is_file(option.value)
                                 ? "--pre-include="
                                 : NULL;
        if (prefix && anchor(prefix, option.value, whole, sizeof whole))
            list_add(anchored, whole);
        else
            add_option(anchored, &option);
    }
}

static bool define(const char *name, const struct source *source, struct error *err) {
    if (source->callback.find)
        return fail(err, ERROR_INVALID,
                    "a header callback cannot be registered; give it to kiln_program_open");
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct buffer definition = BUFFER_UP_TO(LIMIT_REQUEST);
    char whole[2 * PATH_MAX];
    bool has_moved = is_file(source->name) && anchor("", source->name, whole, sizeof whole);
    anchor_options(list_built(&source->options), &options);
    definition_encode(&definition,
                      &(struct definition){source->flags, has_moved ? whole : source->name,
                                           list_built(&options), list_built(&source->headers),
                                           source->text});
    bool ok = is_within_limit(&options.items, err) && is_within_limit(&definition, err) &&
              put(name, buffer_slice(&definition), err);
    buffer_free(&definition);
    list_builder_free(&options);
    return ok;
}

kiln_status kiln_register(const char *name, const kiln_source *source, kiln_error *err) {
    if (!name) return public_misuse("kiln_register needs a name", err);
    struct source own;
    struct error cause;
    bool ok = source_import(source, &own, &cause) && define(name, &own, &cause);
    source_free(&own);
    return public_status(ok, &cause, err);
}

kiln_status kiln_unregister(const char *name, kiln_error *err) {
    if (!name) return public_misuse("kiln_unregister needs a name", err);
    struct error cause;
    return public_status(put(name, (struct slice){0}, &cause), &cause, err);
}

static bool has_header(struct text_list headers, const char *name) {
    for (; headers.count; list_next(&headers))
        if (text_equals(list_next(&headers), name)) return true;
    return false;
}

/* `source` holds the caller's additions. The architecture goes first, as in any source. */
static bool merge(struct definition kept, struct source *source, struct error *err) {
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct text_list added = list_built(&source->options);
    struct tool_option option;
    bool has_arch = options_find(added, OPTION_ARCH, &option);
    if (has_arch) add_option(&options, &option);
    while (option_next(&kept.options, &option))
        if (!has_arch || !(option.traits & OPTION_ARCH)) add_option(&options, &option);
    while (option_next(&added, &option))
        if (!(option.traits & OPTION_ARCH)) add_option(&options, &option);
    list_builder_free(&source->options);
    source->options = options;

    uint32_t added_count = source->headers.count;
    while (kept.headers.count) {
        const char *name = list_next(&kept.headers), *text = list_next(&kept.headers);
        struct text_list own = list_built(&source->headers);
        own.count = (uint32_t)min_u64(own.count, added_count);
        if (has_header(own, name)) continue;
        list_add(&source->headers, name);
        list_add(&source->headers, text);
    }
    source->flags |= kept.flags;
    free(source->name);
    source->name = strdup(kept.name);
    source->text = strdup(kept.source);
    return ((source->name && source->text) || fail_memory(err)) &&
           is_within_limit(&source->options.items, err) &&
           is_within_limit(&source->headers.items, err);
}

static bool fetch(const char *name, struct source *source, struct error *err) {
    struct definition kept;
    struct block *reply = ask(OP_OPEN, name, (struct slice){0}, err);
    bool ok = reply && (definition_decode(block_slice(reply), &kept)
                            ? merge(kept, source, err)
                            : fail(err, ERROR_PROTOCOL, "the daemon's program is malformed"));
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
    if (source_import_additions(additions, &source, &cause) && fetch(name, &source, &cause))
        *ret_program = program_new(&source, &cause);
    else
        source_free(&source);
    return public_status(*ret_program, &cause, err);
}

/* As if it had been registered, and were opened with its own callback and compiler. */
kiln_status kiln_program_copy(const kiln_program *program, const char *arch,
                              kiln_program **ret_program, kiln_error *err) {
    if (ret_program) *ret_program = NULL;
    if (!program || !ret_program)
        return public_misuse("kiln_program_copy needs a program and a place for its copy", err);
    const struct source *old = program_source(program);
    struct definition kept = {old->flags, old->name, list_built(&old->options),
                              list_built(&old->headers), old->text};
    kiln_source additions = {sizeof additions, .arch = arch, .find_header = old->callback.find,
                             .context = old->callback.context, .nvrtc = old->nvrtc};
    struct source source;
    struct error cause;
    if (source_import_additions(&additions, &source, &cause) && merge(kept, &source, &cause))
        *ret_program = program_new(&source, &cause);
    else
        source_free(&source);
    return public_status(*ret_program, &cause, err);
}
