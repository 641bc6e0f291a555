/* every_stage NVRTC NVJITLINK: takes both libraries through their stages, with options that reach
 * different ones. It prints how many compiles and links succeeded. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALL(library, name, ...) ((int (*)(__VA_ARGS__))dlsym(library, name))

enum { INPUT_PTX = 2, INPUT_LTOIR = 3 };

static const char source[] = "#include \"h.h\"\n"
                             "__global__ void k(float *x) { int idle; *x = sinf(*x); }\n";
static void *nvrtc, *linker;
static int compiles, links;

static const char *linker_function(const char *verb) {
    static char name[64];
    int major, minor;
    CALL(nvrtc, "nvrtcVersion", int *, int *)(&major, &minor);
    snprintf(name, sizeof name, "__nvJitLink%s_%d_0", verb, major);
    return name;
}

static void link_code(int kind, const char *code, size_t size, const char *arch) {
    const char *options[] = {arch, "-lto"};
    void *handle;
    if (CALL(linker, linker_function("Create"), void **, unsigned,
             const char **)(&handle, kind == INPUT_LTOIR ? 2 : 1, options) != 0)
        return;
    int status = CALL(linker, linker_function("AddData"), void *, int, const char *, size_t,
                      const char *)(handle, kind, code, size, "input");
    if (!status && !CALL(linker, linker_function("Complete"), void *)(handle)) links++;
    CALL(linker, linker_function("Destroy"), void **)(&handle);
}

static void link_output(void *program, const char *getter, int kind, const char *arch) {
    char sizer[64];
    size_t size = 0;
    snprintf(sizer, sizeof sizer, "%sSize", getter);
    if (CALL(nvrtc, sizer, void *, size_t *)(program, &size) != 0 || size <= 1) return;
    char *code = malloc(size);
    CALL(nvrtc, getter, void *, char *)(program, code);
    link_code(kind, code, size, arch);
    free(code);
}

static void compile(const char *arch, const char *option) {
    const char *options[] = {arch, "-I.", option};
    void *program;
    CALL(nvrtc, "nvrtcCreateProgram", void **, const char *, const char *, int, char **, char **)
    (&program, source, "k.cu", 0, NULL, NULL);
    if (CALL(nvrtc, "nvrtcCompileProgram", void *, int, const char **)(program, 3, options) == 0) {
        compiles++;
        link_output(program, "nvrtcGetPTX", INPUT_PTX, arch);
        link_output(program, "nvrtcGetLTOIR", INPUT_LTOIR, arch);
    }
    CALL(nvrtc, "nvrtcDestroyProgram", void **)(&program);
}

int main(int argc, char **argv) {
    static const char *const archs[] = {"-arch=sm_90", "-arch=sm_120"};
    static const char *const options[] = {
        "-w",    "-G",         "-dlto", "--optix-ir",    "--split-compile=2",
        "--pch", "-Xptxas=-v", "-Dk=1", "--enable-tile", "--Ofast-compile=max"};
    if (argc != 3 || !(nvrtc = dlopen(argv[1], RTLD_NOW)) || !(linker = dlopen(argv[2], RTLD_NOW)))
        return 2;
    for (size_t i = 0; i < sizeof archs / sizeof *archs; i++)
        for (size_t j = 0; j < sizeof options / sizeof *options; j++) compile(archs[i], options[j]);
    printf("%d %d\n", compiles, links);
    return 0;
}
