#include <kiln.h>
#include <stdio.h>

int main(void) {
    kiln_source source = KILN_SOURCE_INIT;
    source.name = "fill.cu";
    source.text = "template <class T> __global__ void fill(T *out, T x) { out[threadIdx.x] = x; }";
    source.arch = "sm_90";

    const char *kernel = "fill<float>";
    kiln_result *result;
    kiln_error err;
    kiln_status status = kiln_compile(&source, &kernel, 1, &result, &err);
    if (status == KILN_OK) {
        size_t size;
        kiln_result_code(result, KILN_CUBIN, &size); /* for cuModuleLoadData */
        printf("%s: %s is %s, in %zu bytes\n", kiln_outcome_name(kiln_result_outcome(result)),
               kernel, kiln_result_lowered(result, 0), size);
    } else {
        fprintf(stderr, "%s%s\n", kiln_result_log(result), err.text);
    }
    kiln_result_free(result);
    return status != KILN_OK;
}
