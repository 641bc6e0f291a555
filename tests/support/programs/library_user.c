/* Compiles one kernel through libkiln, with the options in argv, and prints the outcome. The
 * variable OWN_CACHE gives it a cache directory of its own. */
#include <kiln.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    kiln_settings settings = KILN_SETTINGS_INIT;
    settings.cache_path = getenv("OWN_CACHE");
    kiln_source source = KILN_SOURCE_INIT;
    source.settings = &settings;
    source.text = "#include <cstdint>\n__global__ void k(std::int32_t *x) { *x = 1; }";
    source.arch = "sm_90";
    source.options = (const char *const *)argv + 1;
    source.option_count = (size_t)argc - 1;
    kiln_result *result;
    kiln_error err;
    kiln_status status = kiln_compile(&source, NULL, 0, &result, &err);
    printf("%s: %s\n", kiln_outcome_name(kiln_result_outcome(result)),
           status ? err.text : kiln_result_reason(result));
    fflush(stdout);
    kiln_result_free(result);
    return status != KILN_OK;
}
