#include "client/gpu/target.h"

#include <stdlib.h>

#include "base/text.h"

/* An NVRTC that is older than the device knows one of these. The driver compiles the PTX. */
static const int virtual_archs[] = {121, 120, 110, 103, 100, 90, 89, 86, 80, 75};

bool check_status(kiln_status status, const kiln_error *lib_err, struct error *err) {
    return status == KILN_OK || fail(err, (enum error_code)status, "%s", lib_err->text);
}

static bool compile_for_arch(const kiln_program *program, const char *expression, const char *arch,
                             kiln_result **ret_result, struct error *err) {
    kiln_program *copy;
    kiln_error lib_err;
    *ret_result = NULL;
    kiln_status status = kiln_program_copy(program, arch, &copy, &lib_err);
    if (status == KILN_OK)
        status = kiln_program_kernel(copy, expression, NULL, 0, ret_result, &lib_err);
    kiln_program_free(copy);
    return check_status(status, &lib_err, err);
}

/* A family is the devices of one major version. 10.1 is apart, and CUDA 13 calls it 11.0. */
static long family_of(long capability) {
    return capability == 101 ? 11 : capability / 10;
}

/* The plain name is the one that `kiln compile` takes for this GPU, so both find the same entries.
 * A program that is meant for this very device, as "sm_90a" or "compute_90", keeps its choice. So
 * does one for the device's family, as "sm_100f", whose code runs on every later member. */
static void choose_arch(const kiln_program *program, int capability, char *out, size_t capacity) {
    const char *own = kiln_program_arch(program), *number = strchr(own, '_');
    long wanted = number ? strtol(number + 1, NULL, 10) : 0;
    bool is_for_family = text_ends_with(own, "f") && family_of(wanted) == family_of(capability);
    bool is_for_earlier_member =
        is_for_family && wanted / 10 == capability / 10 && wanted < capability;
    if ((wanted == capability || is_for_earlier_member) && text_format(out, capacity, "%s", own))
        return;
    text_format(out, capacity, "sm_%d%s", capability, is_for_family ? "f" : "");
}

bool compile_for_device(const kiln_program *program, const char *expression, int capability,
                        kiln_result **ret_result, struct error *err) {
    char arch[32];
    choose_arch(program, capability, arch, sizeof arch);
    bool ok = compile_for_arch(program, expression, arch, ret_result, err);
    /* If every one is refused, it was some other option, and the first refusal says which. */
    for (size_t i = 0; !ok && err->code == ERROR_OPTION && i < COUNT_OF(virtual_archs); i++) {
        if (virtual_archs[i] > capability) continue;
        kiln_result *result;
        struct error cause;
        text_format(arch, sizeof arch, "compute_%d", virtual_archs[i]);
        ok = compile_for_arch(program, expression, arch, &result, &cause);
        bool was_refused = !ok && cause.code == ERROR_OPTION;
        kiln_result_free(was_refused ? result : *ret_result);
        if (!was_refused) *ret_result = result;
        if (!was_refused && !ok) *err = cause;
    }
    return ok;
}
