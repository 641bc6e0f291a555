#include <unistd.h>

#include "client/cli/arch.h"
#include "client/cli/cmd/doctor.h"
#include "client/lib/compile.h"
#include "client/lib/link.h"
#include "client/lib/result.h"
#include "client/lib/toolkit/install.h"

/* Through the daemon and a worker, but past the cache. `arch` may be NULL. */
static bool compiles(const struct toolkit *toolkit, const char *text, const char *arch,
                     struct error *err) {
    kiln_source given = KILN_SOURCE_INIT;
    given.name = "doctor.cu";
    given.text = text;
    given.arch = arch;
    struct source source;
    struct prepared_request prepared_request = {0};
    struct block *reply = NULL;
    kiln_result *result = NULL;
    if (source_import(&given, &source, err) &&
        compile_prepare(&source, toolkit, (struct text_list){0}, &prepared_request, err)) {
        store_u32(prepared_request.payload.at, REQUEST_NO_CACHE | REQUEST_TRIAL);
        reply = prepared_request_run(&prepared_request, CONNECT_NO_FALLBACK, err);
    }
    bool ok = reply && prepared_request_finish(&prepared_request, reply, &result, err);
    kiln_result_free(result);
    prepared_request_free(&prepared_request);
    source_free(&source);
    return ok;
}

#define KERNEL "extern \"C\" __global__ void k(int *p) { *p = 1; }\n"

static void check_headers(struct doctor *doctor, const struct toolkit *toolkit) {
    struct error err;
    struct text_list dirs = list_built(&toolkit->include_options);
    const char *dir = dirs.count ? text_after(list_next(&dirs), "-I") : "";
    if (!compiles(toolkit, "#include <cuda_fp16.h>\n" KERNEL, NULL, &err))
        add_finding(doctor, "headers", SEVERITY_WARNING,
                    "install the toolkit's headers beside NVRTC: `pip install nvidia-cuda-runtime "
                    "nvidia-cuda-crt`; programs under `kiln run` bring their own",
                    "%s", err.text);
    else if (!compiles(toolkit, "#include <cuda/std/version>\n" KERNEL, NULL, &err))
        add_finding(doctor, "headers", SEVERITY_WARNING,
                    "for CUB and the standard headers, `pip install nvidia-cuda-cccl`", "%s",
                    err.text);
    else
        add_finding(doctor, "headers", SEVERITY_OK, NULL, "cuda_fp16.h and CCCL compile, from %s",
                    dir);
}

static void check_driver(struct doctor *doctor, const struct toolkit *toolkit, bool can_compile) {
    struct local_gpu gpu = gpu_find();
    unsigned major = (unsigned)gpu.driver_version / 1000,
             minor = (unsigned)gpu.driver_version % 1000 / 10;
    struct error err;
    if (gpu.state == GPU_NO_DRIVER)
        add_finding(doctor, "driver", SEVERITY_NOTE,
                    "compiling needs none, but name a target with --arch",
                    "there is no NVIDIA driver: %s", gpu.cause);
    else if (gpu.state == GPU_DRIVER_BROKEN)
        add_finding(doctor, "driver", SEVERITY_WARNING,
                    "check nvidia-smi; until the driver works, name a target with --arch",
                    "the NVIDIA driver does not work: %s", gpu.cause);
    else if (gpu.state == GPU_NO_DEVICE)
        add_finding(doctor, "driver", SEVERITY_WARNING,
                    "check nvidia-smi and CUDA_VISIBLE_DEVICES; compiling needs no GPU",
                    "the NVIDIA driver has no usable GPU: %s", gpu.cause);
    else if (can_compile && !compiles(toolkit, KERNEL, gpu.arch, &err))
        add_finding(
            doctor, "driver", SEVERITY_FAILURE, "set KILN_NVRTC to a version that knows this GPU",
            "NVRTC %s cannot compile for %s: %s", toolkit->nvrtc.version, gpu.arch, err.text);
    else if (toolkit && major && major < toolkit->nvrtc.major)
        add_finding(doctor, "driver", SEVERITY_FAILURE,
                    "update the driver, or set KILN_NVRTC to an NVRTC of its version",
                    "the driver is for CUDA %u.%u, and cannot load the code of NVRTC %s", major,
                    minor, toolkit->nvrtc.version);
    else if (toolkit && major == toolkit->nvrtc.major && minor < toolkit->nvrtc.minor)
        add_finding(
            doctor, "driver", SEVERITY_WARNING, "compile for sm_ targets, or update the driver",
            "the driver is for CUDA %u.%u, and loads the cubins of NVRTC %s but not its PTX", major,
            minor, toolkit->nvrtc.version);
    else
        add_finding(doctor, "driver", SEVERITY_OK, NULL, "CUDA %u.%u, and GPU 0 is %s", major,
                    minor, gpu.arch);
}

static void check_extras(struct doctor *doctor, const struct toolkit *toolkit) {
    struct compiler linker;
    struct error err;
    char path[PATH_MAX];
    if (toolkit && linker_find(NULL, &linker, &err))
        add_finding(doctor, "linker", SEVERITY_OK, NULL, "%s", linker.library);
    else if (toolkit)
        add_finding(doctor, "linker", SEVERITY_NOTE, "only linking needs it", "%s", err.text);
    if (install_find("lib/kiln/" DROPIN_NAME, path))
        add_finding(doctor, "drop-in", SEVERITY_OK, NULL, "%s", path);
    else
        add_finding(doctor, "drop-in", SEVERITY_FAILURE, "install Kiln again",
                    "lib/kiln/" DROPIN_NAME " is missing, so `kiln run` caches nothing");
}

void check_tools(struct doctor *doctor) {
    struct error err;
    const struct toolkit *toolkit = toolkit_find(NULL, &err);
    bool can_compile = toolkit && doctor->stats && compiles(toolkit, KERNEL, NULL, &err);
    if (!toolkit)
        add_finding(doctor, "compiler", SEVERITY_FAILURE,
                    "programs under `kiln run` bring their own", "%s", err.text);
    else if (doctor->stats && !can_compile)
        add_finding(doctor, "compiler", SEVERITY_FAILURE,
                    "install it again, or set KILN_NVRTC to another", "%s does not work: %s",
                    toolkit->nvrtc.library, err.text);
    else if (toolkit->nvrtc.major == 12 && toolkit->nvrtc.minor < 8)
        add_finding(doctor, "compiler", SEVERITY_NOTE,
                    "with 12.8 or later, parsed headers are reused", "NVRTC %s, %s",
                    toolkit->nvrtc.version, toolkit->nvrtc.library);
    else
        add_finding(doctor, "compiler", SEVERITY_OK, NULL, "NVRTC %s, %s", toolkit->nvrtc.version,
                    toolkit->nvrtc.library);
    if (can_compile) check_headers(doctor, toolkit);
    check_extras(doctor, toolkit);
    check_driver(doctor, toolkit, can_compile);
}
