#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/tools/runner.h"
#include "proto/limits.h"

static struct {
    int (*create)(void **ret_handle, uint32_t option_count, const char *const *options);
    int (*destroy)(void **handle);
    link_add_fn *add;
    int (*complete)(void *handle);
    struct output_getter errors, remarks, cubin, ptx, ltoir;
    bool has_own_cache;
} linker;

static const struct {
    const char *name;
    void *slot;
} symbols[] = {
    {"Create", &linker.create},
    {"Destroy", &linker.destroy},
    {"AddData", &linker.add},
    {"Complete", &linker.complete},
    {"GetErrorLogSize", &linker.errors.size},
    {"GetErrorLog", &linker.errors.copy},
    {"GetInfoLogSize", &linker.remarks.size},
    {"GetInfoLog", &linker.remarks.copy},
    {"GetLinkedCubinSize", &linker.cubin.size},
    {"GetLinkedCubin", &linker.cubin.copy},
    {"GetLinkedPtxSize", &linker.ptx.size},
    {"GetLinkedPtx", &linker.ptx.copy},
};

/* The first releases have only names with their version in them. */
static void *find_symbol(void *library, const char *name) {
    char full[64];
    text_format(full, sizeof full, "nvJitLink%s", name);
    void *address = dlsym(library, full);
    text_format(full, sizeof full, "__nvJitLink%s_12_0", name);
    return address ? address : dlsym(library, full);
}

static bool bind_functions(void *library, void *builtins, const char *path, struct error *err) {
    (void)builtins;
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *address = find_symbol(library, symbols[i].name);
        if (!address)
            return fail(err, ERROR_NO_COMPILER,
                        "%s lacks nvJitLink%s; set KILN_NVJITLINK to a libnvJitLink.so", path,
                        symbols[i].name);
        memcpy(symbols[i].slot, &address, sizeof address);
    }
    void *ltoir[] = {dlsym(library, "nvJitLinkGetLinkedLTOIRSize"),
                     dlsym(library, "nvJitLinkGetLinkedLTOIR")};
    memcpy(&linker.ltoir.size, &ltoir[0], sizeof ltoir[0]);
    memcpy(&linker.ltoir.copy, &ltoir[1], sizeof ltoir[1]);
    void *handle = NULL;
    const char *options[] = {"-no-cache", "-arch=sm_90"};
    linker.has_own_cache = linker.create(&handle, COUNT_OF(options), options) == NVJITLINK_OK;
    if (handle) linker.destroy(&handle);
    return true;
}

/* The link in progress. An unfinished link stays open after its request, because the next request
 * is likely to continue it, and adding its inputs again would compile their PTX again. */
static struct {
    void *handle;
    struct buffer options, inputs; /* as the requests encoded them */
    struct link_input_copy *copies;
} current;

static void end_link(void) {
    if (current.handle) linker.destroy(&current.handle);
    link_input_copies_free(current.copies);
    buffer_free(&current.options);
    buffer_free(&current.inputs);
    current.handle = current.copies = NULL;
}

static bool continues_link(const struct compile_request *request) {
    return current.handle && !current.options.error && !current.inputs.error &&
           slice_equals(request->options.items, buffer_slice(&current.options)) &&
           slice_starts_with(request->inputs, buffer_string(&current.inputs), current.inputs.size);
}

static int begin_link(struct text_list given) {
    end_link();
    current.options = current.inputs = BUFFER_UP_TO(LIMIT_REQUEST);
    buffer_append(&current.options, given.items.at, given.items.size);
    const char **options = must(list_to_array(given));
    uint32_t count = given.count;
    if (linker.has_own_cache) options[count++] = "-no-cache"; /* in place of the NULL */
    int status = linker.create(&current.handle, count, options);
    free(options);
    return status;
}

/* Adds the inputs that the link lacks, and completes it unless it is unfinished. */
static int add_and_complete(struct slice inputs, struct buffer *advice) {
    struct reader in = reader_of(slice_from(inputs, current.inputs.size));
    for (struct link_input input; link_input_next(&in, &input);) {
        if (input.kind == LINK_INPUT_UNFINISHED) return NVJITLINK_OK;
        link_input_encode(&current.inputs, &input);
        int status = link_input_add(linker.add, current.handle, &input, &current.copies);
        if (status == NVJITLINK_OK) continue;
        text_append(advice,
                    "%s was refused: check that it is whole, relocatable (-rdc=true), "
                    "for this architecture, and no newer than nvJitLink",
                    input.name);
        return status;
    }
    return linker.complete(current.handle);
}

/* Appends the text without its NUL, and gives its length. */
static bool fetch_text(const struct output_getter *getter, struct buffer *out,
                       uint32_t *ret_length) {
    size_t start = out->size;
    bool ok = output_getter_copy(getter, current.handle, out);
    out->size = strlen(buffer_string(out));
    *ret_length = ok ? (uint32_t)(out->size - start) : 0;
    return ok;
}

static bool fetch_logs(struct compilation *out) {
    return fetch_text(&linker.errors, &out->log, &out->outputs.error_log_length) &&
           fetch_text(&linker.remarks, &out->log, &out->outputs.info_log_length);
}

/* The getter of the kind of code that the options did not ask for fails. */
static bool fetch_code(struct buffer code[]) {
    uint32_t ptx_length;
    if (!fetch_text(&linker.ptx, &code[CODE_PTX], &ptx_length)) return false;
    if (ptx_length) buffer_append(&code[CODE_PTX], "", 1);
    if (!output_getter_copy(&linker.cubin, current.handle, &code[CODE_CUBIN])) return false;
    /* Every LTO link has linked IR too, which would double its entry and is seldom wanted. */
    return code[CODE_CUBIN].size || ptx_length ||
           output_getter_copy(&linker.ltoir, current.handle, &code[CODE_LTOIR]);
}

/* nvJitLink prints some errors, at times after a mark such as "@E@", and does not log them.
 * From 12.9 it does so for a symbol that is defined twice, and then reports success. */
struct stderr_capture {
    int file, real_stderr;
};

static struct stderr_capture capture_begin(void) {
    struct stderr_capture capture = {memfd_create("stderr", MFD_CLOEXEC), dup(STDERR_FILENO)};
    if (capture.file < 0 || capture.real_stderr < 0) abort_for_lack_of("descriptors");
    dup2(capture.file, STDERR_FILENO);
    return capture;
}

/* Appends what was printed, and returns whether it includes an error. */
static bool capture_end(struct stderr_capture capture, struct buffer *log) {
    struct buffer printed = BUFFER_UP_TO(log->limit);
    dup2(capture.real_stderr, STDERR_FILENO);
    lseek(capture.file, 0, SEEK_SET);
    fd_read_all(capture.file, &printed);
    fd_close(&capture.file);
    fd_close(&capture.real_stderr);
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
    if (!options_are_valid) return nvjitlink_tool.bad_option_status;
    return status == NVJITLINK_NO_THREADS ? NVRTC_INTERNAL_ERROR : nvjitlink_tool.bad_input_status;
}

static uint32_t run(const struct compile_request *request, enum pch_mode pch,
                    struct compilation *ret) {
    (void)pch;
    struct stderr_capture capture = capture_begin();
    ret->continues_last_run = continues_link(request);
    int status = ret->continues_last_run ? NVJITLINK_OK : begin_link(request->options);
    bool options_are_valid = status == NVJITLINK_OK;
    if (status == NVJITLINK_OK) status = add_and_complete(request->inputs, &ret->advice);
    if (capture_end(capture, &ret->log) && status == NVJITLINK_OK)
        status = NVJITLINK_INTERNAL_ERROR;

    bool has_printed = ret->log.size, is_unfinished = link_is_unfinished(request->inputs);
    bool fetched = !current.handle || fetch_logs(ret);
    if (fetched && status == NVJITLINK_OK && !is_unfinished) fetched = fetch_code(ret->code);
    /* nvJitLink keeps an error's state, which shows in the logs of later links. */
    ret->spoils_tool = status != NVJITLINK_OK;
    /* A link that is continued would lack what was printed before. */
    if (status != NVJITLINK_OK || !is_unfinished || has_printed) end_link();
    if (status != NVJITLINK_OK && !ret->log.size && !ret->advice.size)
        text_append(&ret->advice, "nvJitLink gave status %d", status);
    return fetched ? status_to_store(status, options_are_valid)
                   : nvjitlink_tool.out_of_memory_status;
}

struct runner nvjitlink_runner = {.bind = bind_functions, .run = run, .forget = end_link};
