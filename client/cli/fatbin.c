#include "client/cli/fatbin.h"

#include <dlfcn.h>

#include "base/settings.h"
#include "client/lib/toolkit/toolkit.h"

static struct {
    int (*create)(void **ret_fatbin, const char **options, size_t option_count);
    int (*destroy)(void **fatbin);
    int (*add_cubin)(void *fatbin, const void *code, size_t size, const char *arch,
                     const char *name);
    int (*add_ptx)(void *fatbin, const void *code, size_t size, const char *arch, const char *name,
                   const char *options);
    int (*add_ltoir)(void *fatbin, const void *code, size_t size, const char *arch,
                     const char *name, const char *options);
    int (*add_tileir)(void *fatbin, const void *code, size_t size, const char *name,
                      const char *options);
    int (*size)(void *fatbin, size_t *ret_size);
    int (*get)(void *fatbin, void *out);
    const char *(*error_string)(int status);
} nvfatbin;

static const struct {
    const char *name;
    void *slot;
    bool required;
} symbols[] = {
    {"nvFatbinCreate", &nvfatbin.create, true},
    {"nvFatbinDestroy", &nvfatbin.destroy, true},
    {"nvFatbinAddCubin", &nvfatbin.add_cubin, true},
    {"nvFatbinAddPTX", &nvfatbin.add_ptx, true},
    {"nvFatbinAddLTOIR", &nvfatbin.add_ltoir, true},
    {"nvFatbinAddTileIR", &nvfatbin.add_tileir, false},
    {"nvFatbinSize", &nvfatbin.size, true},
    {"nvFatbinGet", &nvfatbin.get, true},
    {"nvFatbinGetErrorString", &nvfatbin.error_string, true},
};

/* Toolkits, conda and the wheels for 13 keep nvFatbin beside NVRTC; the wheels for 12 do not. */
static bool find_beside_nvrtc(char ret_library[PATH_MAX], struct error *err) {
    const struct toolkit *toolkit = toolkit_find(NULL, err);
    if (!toolkit) return false;
    const char *nvrtc = toolkit->nvrtc.library;
    struct slice dir = {(const uint8_t *)nvrtc, path_dir_length(nvrtc)};
    glob_t found;
    bool ok = compiler_glob(dir, "{.,../../nvfatbin/lib}", "nvfatbin", &found) &&
              realpath(found.gl_pathv[0], ret_library);
    globfree(&found);
    return ok || fail(err, ERROR_NO_COMPILER, "there is none beside %s", nvrtc);
}

static bool bind_functions(const char *path, struct error *err) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail(err, ERROR_NO_COMPILER, "%s", dlerror());
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && symbols[i].required)
            return fail(err, ERROR_NO_COMPILER, "%s lacks %s", path, symbols[i].name);
        memcpy(symbols[i].slot, &address, sizeof address);
    }
    return true;
}

bool fatbin_load(struct error *err) {
    char beside[PATH_MAX];
    const char *named = setting_text(SETTING_NVFATBIN);
    if ((named || find_beside_nvrtc(beside, err)) && bind_functions(named ? named : beside, err))
        return true;
    return fail(
        err, ERROR_NO_COMPILER,
        "a fatbin needs nvFatbin: %s; set KILN_NVFATBIN to the path of a libnvfatbin.so, "
        "such as the one from `pip install nvidia-nvfatbin` (nvidia-nvfatbin-cu12 for CUDA 12)",
        err->text);
}

static bool succeeded(int status, const char *action, struct error *err) {
    if (!status) return true;
    const char *cause = nvfatbin.error_string(status);
    return fail(err, ERROR_INVALID, "nvFatbin cannot %s: %s; use one that is as new as NVRTC",
                action, cause ? cause : "an unknown error");
}

/* nvFatbin takes the part of an architecture's name that follows sm_, compute_ or lto_. */
static bool add_code(void *fatbin, const struct cli_task *task, struct error *err) {
    const char *underscore = strchr(task->arch, '_'), *name = task->subject;
    const char *arch = underscore ? underscore + 1 : task->arch;
    const struct code_format *format = task_format(task);
    size_t size;
    const void *code = kiln_result_code(task->result, format->code, &size);
    char action[96];
    text_format(action, sizeof action, "add the %s for %s", format->name, task->arch);
    switch (format->code) {
    case KILN_CUBIN:
        return succeeded(nvfatbin.add_cubin(fatbin, code, size, arch, name), action, err);
    case KILN_PTX:
        return succeeded(nvfatbin.add_ptx(fatbin, code, size, arch, name, ""), action, err);
    case KILN_LTOIR:
        return succeeded(nvfatbin.add_ltoir(fatbin, code, size, arch, name, ""), action, err);
    case KILN_OPTIXIR:
        return fail(err, ERROR_OPTION, "a fatbin cannot hold OptiX IR; name the output .optixir");
    default: return true; /* Tile IR, which add_tile_ir adds */
    }
}

static struct slice tile_ir_of(const struct cli_task *task) {
    struct slice ir;
    ir.at = kiln_result_code(task->result, KILN_TILEIR, &ir.size);
    return ir;
}

/* Tile IR is for every architecture, so a fatbin holds it once. */
static bool add_tile_ir(void *fatbin, struct cli_task *const *members, size_t count,
                        struct error *err) {
    struct slice ir = tile_ir_of(members[0]);
    for (size_t i = 1; i < count; i++)
        if (!slice_equals(ir, tile_ir_of(members[i])))
            return fail(err, ERROR_OPTION,
                        "the Tile IR for %s differs from that for %s, and a fatbin holds only one; "
                        "write a fatbin for each",
                        members[i]->arch, members[0]->arch);
    if (!ir.size) return true;
    if (!nvfatbin.add_tileir)
        return fail(err, ERROR_NO_COMPILER,
                    "this nvFatbin takes no Tile IR; use one that is as new as NVRTC");
    return succeeded(nvfatbin.add_tileir(fatbin, ir.at, ir.size, members[0]->subject, ""),
                     "add the Tile IR", err);
}

static bool write_fatbin(struct cli_task *const *members, size_t count, struct error *err) {
    void *fatbin = NULL;
    size_t size = 0;
    bool ok = succeeded(nvfatbin.create(&fatbin, NULL, 0), "start a fatbin", err);
    for (size_t i = 0; ok && i < count; i++) ok = add_code(fatbin, members[i], err);
    ok = ok && add_tile_ir(fatbin, members, count, err) &&
         succeeded(nvfatbin.size(fatbin, &size), "finish the fatbin", err);
    uint8_t *bytes = must(calloc(1, size + 1));
    ok = ok && succeeded(nvfatbin.get(fatbin, bytes), "finish the fatbin", err) &&
         output_write(members[0]->output, (struct slice){bytes, size}, err);
    free(bytes);
    if (fatbin) nvfatbin.destroy(&fatbin);
    return ok;
}

static void finish(struct cli_task *const *members, size_t count) {
    bool is_complete = true;
    for (size_t i = 0; i < count; i++) is_complete &= members[i]->status == EXIT_DONE;
    if (is_complete && write_fatbin(members, count, &members[0]->err)) return;
    if (is_complete) task_report_error(members[0]);
    for (size_t i = 0; i < count; i++) members[i]->lacks_output = true;
}

/* The same source and kernels, whatever the architecture. */
static bool share_fatbin(const struct cli_task *a, const struct cli_task *b) {
    return a->file == b->file && a->kernels.items.at == b->kernels.items.at;
}

void fatbin_write_all(struct cli_task *tasks, size_t count) {
    struct cli_task **members = must(calloc(count, sizeof(struct cli_task *)));
    for (struct cli_task *first = tasks; first < tasks + count; first++) {
        size_t member_count = 0;
        for (struct cli_task *task = tasks; task < tasks + count; task++)
            if (share_fatbin(task, first)) members[member_count++] = task;
        if (members[0] == first) finish(members, member_count);
    }
    free(members);
}
