/* Links libkiln.a and libc alone, and has a function named like one inside the library. */
#include <kiln.h>
#include <stdio.h>

int text_equals(void);
int text_equals(void) {
    return 0;
}

int main(void) {
    kiln_source source = KILN_SOURCE_INIT;
    source.text = "template <class T> __global__ void k(T *out) { *out = 1; }";
    const char *expression = "k<int>";
    kiln_result *result;
    kiln_error err;
    kiln_status status = kiln_compile(&source, &expression, 1, &result, &err);
    puts(status == KILN_OK ? kiln_result_lowered(result, 0) : err.text);
    kiln_result_free(result);
    return (int)status + text_equals();
}
