#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/tools/runner.h"

/* The values of nvJitLinkResult that Kiln acts on. */
enum { LINK_OK = 0, LINK_INTERNAL = 6, LINK_NO_THREADS = 7 };

static struct {
    int (*create)(void **ret_handle, uint32_t option_count, const char *const *options);
    int (*destroy)(void **handle);
    int (*add)(void *handle, uint32_t type, const void *data, size_t size, const char *name);
    int (*complete)(void *handle);
    struct output_getter errors, remarks, cubin, ptx;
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
    void *handle = NULL;
    const char *options[] = {"-no-cache", "-arch=sm_90"};
    linker.has_own_cache = linker.create(&handle, COUNT_OF(options), options) == LINK_OK;
    if (handle) linker.destroy(&handle);
    return true;
}

static int create(struct text_list given, void **ret_handle) {
    const char **options = must(list_to_array(given));
    uint32_t count = given.count;
    if (linker.has_own_cache) options[count++] = "-no-cache"; /* in place of the NULL */
    int status = linker.create(ret_handle, count, options);
    free(options);
    return status;
}

/* nvJitLink reads code as aligned structs, and 12.0 goes on reading a cubin until the link ends. */
struct input_copy {
    struct input_copy *next;
    _Alignas(max_align_t) uint8_t code[];
};

static int add_inputs(void *handle, struct slice inputs, struct input_copy **copies,
                      struct buffer *advice) {
    static const uint32_t types[] = {[CODE_CUBIN] = 1, [CODE_PTX] = 2, [CODE_LTOIR] = 3};
    struct reader in = reader_of(inputs);
    for (struct link_input input; link_input_next(&in, &input);) {
        struct input_copy *copy = must(calloc(1, sizeof *copy + input.code.size + 1));
        memcpy(copy->code, input.code.at, input.code.size);
        LL_PREPEND(*copies, copy);
        int status = linker.add(handle, types[input.kind], copy->code, input.code.size, input.name);
        if (status == LINK_OK) continue;
        text_append(advice,
                    "%s was refused: check that it is whole, relocatable (-rdc=true), "
                    "for this architecture, and no newer than nvJitLink",
                    input.name);
        return status;
    }
    return LINK_OK;
}

static bool fetch_text(const struct output_getter *getter, void *handle, struct buffer *log) {
    bool ok = output_getter_copy(getter, handle, log);
    log->size = strlen(buffer_string(log));
    return ok;
}

static bool fetch_code(void *handle, struct text_list options, struct buffer code[]) {
    bool wants_ptx = false;
    while (options.count) wants_ptx |= text_equals(list_next(&options), "-ptx");
    if (!wants_ptx) return output_getter_copy(&linker.cubin, handle, &code[CODE_CUBIN]);
    bool ok = fetch_text(&linker.ptx, handle, &code[CODE_PTX]);
    buffer_append(&code[CODE_PTX], "", 1);
    return ok;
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
    if (status == LINK_OK) return 0;
    if (!options_are_valid) return nvjitlink_tool.bad_option_status;
    return status == LINK_NO_THREADS ? NVRTC_INTERNAL_ERROR : nvjitlink_tool.bad_input_status;
}

static uint32_t run(const struct compile_request *request, enum pch_mode pch,
                    struct compilation *ret) {
    (void)pch;
    struct stderr_capture capture = capture_begin();
    struct input_copy *copies = NULL, *copy, *next;
    void *handle = NULL;
    int status = create(request->options, &handle);
    bool options_are_valid = status == LINK_OK;
    if (status == LINK_OK) status = add_inputs(handle, request->inputs, &copies, &ret->advice);
    if (status == LINK_OK) status = linker.complete(handle);
    if (capture_end(capture, &ret->log) && status == LINK_OK) status = LINK_INTERNAL;

    bool fetched = !handle || (fetch_text(&linker.errors, handle, &ret->log) &&
                               fetch_text(&linker.remarks, handle, &ret->log));
    if (fetched && handle && status == LINK_OK)
        fetched = fetch_code(handle, request->options, ret->code);
    if (handle) linker.destroy(&handle);
    LL_FOREACH_SAFE (copies, copy, next) free(copy);
    if (status != LINK_OK && !ret->log.size && !ret->advice.size)
        text_append(&ret->advice, "nvJitLink gave status %d", status);
    return fetched ? status_to_store(status, options_are_valid)
                   : nvjitlink_tool.out_of_memory_status;
}

struct runner nvjitlink_runner = {.bind = bind_functions, .run = run};
