/* Links: from a kiln_linkage to a request for nvJitLink. */
#include <stdlib.h>
#include <string.h>

#include "base/command.h"
#include "base/elf.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/lib/compile.h"
#include "client/lib/link_code.h"
#include "client/lib/public.h"
#include "client/lib/settings.h"
#include "proto/environment.h"
#include "proto/limits.h"

static const struct public_struct linkage_type = {.name = "linkage",
                                                  .initializer = "KILN_LINKAGE_INIT",
                                                  .size = sizeof(kiln_linkage),
                                                  .first_size = offsetof(kiln_linkage, settings)};

/* Toolkits, conda and the wheels for 13 keep nvJitLink beside NVRTC; the wheels for 12 do not. */
static bool find_beside_nvrtc(char ret_library[PATH_MAX], struct error *err) {
    static const char *const dirs[] = {".", "../../nvjitlink/lib"};
    const struct toolkit *toolkit = toolkit_find(NULL, err);
    if (!toolkit) return false;
    for (size_t i = 0; i < COUNT_OF(dirs); i++) {
        char relative[64], path[PATH_MAX];
        text_format(relative, sizeof relative, "%s/libnvJitLink.so.%u", dirs[i],
                    toolkit->nvrtc.major);
        if (path_beside(toolkit->nvrtc.library, relative, path) && realpath(path, ret_library))
            return true;
    }
    return fail(err, ERROR_NO_COMPILER, "there is none beside %s", toolkit->nvrtc.library);
}

bool linker_find(const char *named, struct compiler *ret_linker, struct error *err) {
    char beside[PATH_MAX];
    if (!named) named = setting_text(SETTING_NVJITLINK);
    if ((named || find_beside_nvrtc(beside, err)) &&
        compiler_identify_library(ret_linker, named ? named : beside, err))
        return true;
    if (err->code == ERROR_MEMORY) return false;
    return fail(err, ERROR_NO_COMPILER,
                "no usable nvJitLink: %s; set KILN_NVJITLINK to the path of a libnvJitLink.so, or "
                "get one with `pip install nvidia-nvjitlink`",
                err->text);
}

/* nvJitLink crashes on code that is cut short, and drops a finished cubin without a word. */
static bool check_code(const struct link_input *input, const struct link_code *code,
                       struct error *err) {
    if (!code->is_whole)
        return fail(err, ERROR_LINK, "cannot link: %s is cut short; compile it again", input->name);
    if (code->kind != LINK_INPUT_CUBIN || elf_in_memory(input->code).header.e_type == ET_REL)
        return true;
    return fail(err, ERROR_LINK, "cannot link: %s is not relocatable; compile it with -rdc=true",
                input->name);
}

/* The PTX ends with one NUL, however it came, so that a file and a result have the same key. */
static bool add_ptx(struct buffer *inputs, struct link_input input, struct error *err) {
    struct buffer text = BUFFER_UP_TO(LIMIT_REQUEST);
    buffer_append(&text, input.code.at, input.code.size);
    encoding_normalize(&text);
    const char *ptx = buffer_string(&text);
    input.code = (struct slice){(const uint8_t *)ptx, strlen(ptx) + 1};
    bool is_ptx = input.code.size >= text.size && strstr(ptx, ".version");
    bool ok = is_within_limit(&text, err);
    if (ok && !is_ptx)
        ok = fail(
            err, ERROR_INVALID,
            "%s is not a cubin, PTX or LTO IR, nor a fatbin, object or archive; compile it first",
            input.name);
    link_input_encode(inputs, &input);
    buffer_free(&text);
    return ok;
}

static bool import_inputs(const kiln_linkage *linkage, struct buffer *inputs, bool *ret_needs_lto,
                          struct error *err) {
    if (!linkage->inputs || !linkage->input_count)
        return fail(err, ERROR_INVALID, "there is nothing to link");
    for (size_t i = 0; i < linkage->input_count; i++) {
        const kiln_input *given = &linkage->inputs[i];
        char numbered[32];
        text_format(numbered, sizeof numbered, "input %zu", i);
        struct link_input input = {.name = given->name ? given->name : numbered,
                                   .code = {given->code, given->size}};
        if (!given->code || !given->size)
            return fail(err, ERROR_INVALID, "%s is empty", input.name);
        struct link_code code = link_code_of(input.code);
        if (!check_code(&input, &code, err)) return false;
        input.kind = code.kind;
        *ret_needs_lto |= code.needs_lto;
        if (input.kind != LINK_INPUT_PTX)
            link_input_encode(inputs, &input);
        else if (!add_ptx(inputs, input, err))
            return false;
    }
    return is_within_limit(inputs, err);
}

static bool has_option(const struct list_builder *options, const char *prefix) {
    for (struct text_list rest = list_built(options); rest.count;)
        if (text_after(list_next(&rest), prefix)) return true;
    return false;
}

static bool import_options(const kiln_linkage *linkage, bool needs_lto,
                           struct list_builder *options, struct error *err) {
    if (!import_arch(options, "-arch=", linkage->arch, err) ||
        !import_texts(options, linkage->options, linkage->option_count, "option", err))
        return false;
    if (needs_lto && !has_option(options, "-lto")) list_add(options, "-lto");
    if (!is_within_limit(&options->items, err)) return false;
    if (has_option(options, "-arch=")) return true;
    return fail(err, ERROR_OPTION, "a link needs an architecture, such as sm_90");
}

bool link_request_prepare(const struct link_request *link, struct prepared_request *ret_prepared,
                          struct error *err) {
    *ret_prepared = (struct prepared_request){.payload = BUFFER_UP_TO(LIMIT_REQUEST)};
    struct list_builder environment = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    environment_collect(&environment);
    bool ok = is_within_limit(&environment.items, err);
    if (ok)
        request_encode(
            &ret_prepared->payload,
            &(struct compile_request){
                .tool = TOOL_NVJITLINK,
                .flags = request_flags_from_settings() | link->flags,
                .compiler = {link->linker->library, "", link->linker->identity, "nvJitLink"},
                .name = link_is_unfinished(link->inputs) ? "link-inputs" : "link",
                .cwd = "",
                .pwd = "",
                .options = link->options,
                .source = "",
                .inputs = link->inputs,
                .environment = list_built(&environment),
                .command = command_of_self()});
    list_builder_free(&environment);
    return ok && is_within_limit(&ret_prepared->payload, err);
}

bool link_prepare(const kiln_linkage *given, struct prepared_request *ret_prepared,
                  struct error *err) {
    *ret_prepared = (struct prepared_request){0};
    struct buffer inputs = BUFFER_UP_TO(LIMIT_REQUEST);
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    kiln_linkage linkage;
    struct compiler linker;
    bool needs_lto = false;
    bool ok = public_import(&linkage_type, given, &linkage, err) &&
              import_inputs(&linkage, &inputs, &needs_lto, err) &&
              import_options(&linkage, needs_lto, &options, err) &&
              linker_find(linkage.nvjitlink, &linker, err);
    const struct link_request link = {
        .linker = &linker, .options = list_built(&options), .inputs = buffer_slice(&inputs)};
    ok = ok && link_request_prepare(&link, ret_prepared, err) &&
         settings_import(linkage.settings, &ret_prepared->own, err);
    list_builder_free(&options);
    buffer_free(&inputs);
    return ok;
}

kiln_status kiln_link(const kiln_linkage *linkage, kiln_result **ret_result, kiln_error *err) {
    if (!ret_result) return public_misuse("kiln_link needs a place for its result", err);
    *ret_result = NULL;
    struct prepared_request prepared;
    struct error cause;
    bool ok = link_prepare(linkage, &prepared, &cause) &&
              prepared_request_run(&prepared, ret_result, &cause);
    prepared_request_free(&prepared);
    return public_status(ok, &cause, err);
}
