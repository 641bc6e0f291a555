#include <stdlib.h>

#include "base/text.h"
#include "proto/limits.h"
#include "runner/tools.h"

struct linker {
    struct runner runner;
    struct tool_library library;
    int (*create)(void **ret_handle, uint32_t option_count, const char *const *options);
    int (*destroy)(void **handle);
    link_add_fn *add;
    int (*complete)(void *handle);
    struct output_getter errors, remarks, cubin, ptx, ltoir;
    bool has_own_cache;

    /* The link in progress. An unfinished link stays open after its request, because the next
     * request is likely to continue it, and adding its inputs again would compile their PTX again.
     */
    void *handle;
    struct buffer options, inputs; /* as the requests encoded them */
    struct link_input_copy *copies;
};

/* nvJitLink has no status for running out of memory, so this is used beside its own. */
#define OUT_OF_MEMORY (-1)

#define AT(function) offsetof(struct linker, function)

static const struct tool_symbol symbols[] = {
    {"Create", AT(create), true},
    {"Destroy", AT(destroy), true},
    {"AddData", AT(add), true},
    {"Complete", AT(complete), true},
    {"GetErrorLogSize", AT(errors.size), true},
    {"GetErrorLog", AT(errors.copy), true},
    {"GetInfoLogSize", AT(remarks.size), true},
    {"GetInfoLog", AT(remarks.copy), true},
    {"GetLinkedCubinSize", AT(cubin.size), true},
    {"GetLinkedCubin", AT(cubin.copy), true},
    {"GetLinkedPtxSize", AT(ptx.size), true},
    {"GetLinkedPtx", AT(ptx.copy), true},
    {"GetLinkedLTOIRSize", AT(ltoir.size), false},
    {"GetLinkedLTOIR", AT(ltoir.copy), false},
};

static void end_link(struct runner *runner) {
    struct linker *linker = (struct linker *)runner;
    if (linker->handle) linker->destroy(&linker->handle);
    link_input_copies_free(linker->copies);
    buffer_free(&linker->options);
    buffer_free(&linker->inputs);
    linker->handle = linker->copies = NULL;
}

static bool continues_link(struct linker *linker, const struct compile_request *request) {
    return linker->handle && !linker->options.error && !linker->inputs.error &&
           slice_equals(request->options.items, buffer_slice(&linker->options)) &&
           slice_starts_with(request->inputs, buffer_string(&linker->inputs), linker->inputs.size);
}

static int begin_link(struct linker *linker, struct text_list given) {
    end_link(&linker->runner);
    linker->options = linker->inputs = BUFFER_UP_TO(LIMIT_REQUEST);
    buffer_append(&linker->options, given.items.at, given.items.size);
    const char **options = list_to_array(given);
    if (!options) return OUT_OF_MEMORY;
    uint32_t count = given.count;
    if (linker->has_own_cache) options[count++] = "-no-cache"; /* in place of the NULL */
    int status = linker->create(&linker->handle, count, options);
    free(options);
    return status;
}

/* Adds the inputs that the link lacks, and completes it unless it is unfinished. */
static int add_and_complete(struct linker *linker, struct slice inputs, struct buffer *advice) {
    struct reader in = reader_of(slice_from(inputs, linker->inputs.size));
    for (struct link_input input; link_input_next(&in, &input);) {
        if (input.kind == LINK_INPUT_UNFINISHED) return NVJITLINK_OK;
        link_input_encode(&linker->inputs, &input);
        int status = link_input_add(linker->add, linker->handle, &input, &linker->copies);
        if (status == NVJITLINK_OK) continue;
        text_append(advice,
                    "%s was refused: check that it is whole, relocatable (-rdc=true), "
                    "for this architecture, and no newer than nvJitLink",
                    input.name);
        return status;
    }
    return linker->complete(linker->handle);
}

/* Appends the text without its NUL, and gives its length. */
static bool fetch_text(struct linker *linker, const struct output_getter *getter,
                       struct buffer *out, uint32_t *ret_length) {
    size_t start = out->size;
    bool ok = output_getter_copy(getter, linker->handle, out);
    out->size = strlen(buffer_string(out));
    *ret_length = ok ? (uint32_t)(out->size - start) : 0;
    return ok;
}

static bool fetch_logs(struct linker *linker, struct compilation *out) {
    return fetch_text(linker, &linker->errors, &out->log, &out->outputs.error_log_length) &&
           fetch_text(linker, &linker->remarks, &out->log, &out->outputs.info_log_length);
}

/* The getter of the kind of code that the options did not ask for fails. */
static bool fetch_code(struct linker *linker, struct buffer code[]) {
    uint32_t ptx_length;
    if (!fetch_text(linker, &linker->ptx, &code[CODE_PTX], &ptx_length)) return false;
    if (ptx_length) buffer_append(&code[CODE_PTX], "", 1);
    if (!output_getter_copy(&linker->cubin, linker->handle, &code[CODE_CUBIN])) return false;
    /* Every LTO link has linked IR too, which would double its entry and is seldom wanted. */
    return code[CODE_CUBIN].size || ptx_length ||
           output_getter_copy(&linker->ltoir, linker->handle, &code[CODE_LTOIR]);
}

/* nvJitLink prints some errors, at times after a mark such as "@E@", and does not log them.
 * From 12.9 it does so for a symbol that is defined twice, and then reports success. This appends
 * what was printed, and returns whether it includes an error. */
static bool end_capture(const struct linker *linker, struct buffer *log) {
    struct buffer printed = BUFFER_UP_TO(log->limit);
    linker->library.end_capture(&printed);
    size_t start = log->size;
    for (const char *at = buffer_string(&printed); *at;) {
        bool is_mark = at[0] == '@' && at[1] && at[2] == '@';
        if (!is_mark) buffer_append(log, at, 1);
        at += is_mark ? 3 : 1;
    }
    buffer_free(&printed);
    const char *added = log->error ? "" : buffer_string(log) + start;
    return text_after(added, "error") || strstr(added, "\nerror") || text_after(added, "fatal") ||
           strstr(added, "\nfatal");
}

/* nvJitLink calls an undefined symbol an internal error, so its own statuses tell little. */
static uint32_t status_to_store(int status, bool options_are_valid) {
    if (status == NVJITLINK_OK) return 0;
    if (status == OUT_OF_MEMORY) return nvjitlink_tool.out_of_memory_status;
    if (!options_are_valid) return nvjitlink_tool.bad_option_status;
    return status == NVJITLINK_NO_THREADS ? NVRTC_INTERNAL_ERROR : nvjitlink_tool.bad_input_status;
}

static uint32_t run(struct runner *runner, const struct compile_request *request,
                    const char *const *pch_options, struct compilation *ret) {
    (void)pch_options;
    struct linker *linker = (struct linker *)runner;
    linker->library.begin_capture();
    ret->continues_last_run = continues_link(linker, request);
    int status = ret->continues_last_run ? NVJITLINK_OK : begin_link(linker, request->options);
    bool options_are_valid = status == NVJITLINK_OK;
    if (status == NVJITLINK_OK) status = add_and_complete(linker, request->inputs, &ret->advice);
    if (end_capture(linker, &ret->log) && status == NVJITLINK_OK) status = NVJITLINK_INTERNAL_ERROR;

    bool has_printed = ret->log.size, is_unfinished = link_is_unfinished(request->inputs);
    bool fetched = !linker->handle || fetch_logs(linker, ret);
    if (fetched && status == NVJITLINK_OK && !is_unfinished)
        fetched = fetch_code(linker, ret->code);
    /* nvJitLink keeps an error's state, which shows in the logs of later links. */
    ret->spoils_tool = status != NVJITLINK_OK;
    /* A link that is continued would lack what was printed before. */
    if (status != NVJITLINK_OK || !is_unfinished || has_printed) end_link(&linker->runner);
    if (status != NVJITLINK_OK && !ret->log.size && !ret->advice.size)
        text_append(&ret->advice, "nvJitLink gave status %d", status);
    return fetched ? status_to_store(status, options_are_valid)
                   : nvjitlink_tool.out_of_memory_status;
}

/* The first releases have only names with their version in them. */
static void *find_symbol(void *context, const char *name) {
    const struct tool_library *library = context;
    char full[64];
    text_format(full, sizeof full, "nvJitLink%s", name);
    void *address = library->find(library->handle, full);
    text_format(full, sizeof full, "__nvJitLink%s_12_0", name);
    return address ? address : library->find(library->handle, full);
}

struct runner *nvjitlink_runner_new(const struct tool_library *library, struct error *err) {
    struct linker *linker = calloc_or_fail(sizeof *linker, err);
    if (!linker) return NULL;
    linker->library = *library;
    struct tool_library by_short_name = {.handle = &linker->library, .find = find_symbol};
    const char *missing = tool_symbols_bind(symbols, COUNT_OF(symbols), &by_short_name, linker);
    if (missing) {
        error_set(err, ERROR_NO_COMPILER,
                  "%s lacks nvJitLink%s; set KILN_NVJITLINK to a libnvJitLink.so", library->path,
                  missing);
        free(linker);
        return NULL;
    }
    void *handle = NULL;
    const char *options[] = {"-no-cache", "-arch=sm_90"};
    linker->has_own_cache = linker->create(&handle, COUNT_OF(options), options) == NVJITLINK_OK;
    if (handle) linker->destroy(&handle);
    linker->runner = (struct runner){run, end_link};
    return &linker->runner;
}
