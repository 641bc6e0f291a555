/* The names were found by watching getenv in each release from 12.0 to 13.5. The suite
 * `compiler_environment` fails when a release reads one that it does not know. */
#include "proto/environment.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "proto/limits.h"

/* A variable is passed on unless it is known to be harmless. Keys depend on the order. */
static const char *const passed[] = {
    "AS_SECURE_LOG_FILE",
    "CAN_FINALIZE_DEBUG",
    "DUMP_KNOBS_TO_FILE",
    "EDG_BASE",
    "EDG_MODULES_PATH",
    "FINALIZER_CUBIE",
    "FINALIZER_USE_LEGACY_ELF_BUILDER",
    "LIBNVVM_NVVM_VERSION",
    "LLVM_OVERRIDE_PRODUCER",
    "NVJITLINK_TRACE_MESSAGES",
    "NVRTCWIZ",
    "NVRTC_APPEND_FLAGS",
    "NVVM_IR_VER_CHK",
    "NV_NVVM_VERSION",
};

/* text_after measures the name before it compares, which makes the scan several times slower. */
static bool sets(const char *variable, const char *name) {
    while (*name && *variable == *name) variable++, name++;
    return !*name && *variable == '=';
}

/* COUNT_OF(passed) if the variable is not in that table. */
static size_t position_of(const char *variable) {
    size_t i = 0;
    while (i < COUNT_OF(passed) && !sets(variable, passed[i])) i++;
    return i;
}

void environment_collect(struct list_builder *variables) {
    /* Every hit scans the environment, and the first letter rules out most variables. */
    bool starts_a_name[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(passed); i++) starts_a_name[(uint8_t)*passed[i]] = true;

    const char *found[COUNT_OF(passed) + 1] = {0};
    for (char **variable = environ; variable && *variable; variable++) {
        if (!starts_a_name[(uint8_t)(*variable)[0]]) continue;
        size_t position = position_of(*variable);
        if (!found[position]) found[position] = *variable;
    }
    /* An empty value counts: NVRTC refuses to compile with an empty NV_NVVM_VERSION. */
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        if (found[i]) list_add(variables, found[i]);
}

bool environment_is_valid(struct text_list variables, struct error *err) {
    for (size_t first_allowed = 0; variables.count;) {
        const char *variable = list_next(&variables);
        size_t position = position_of(variable);
        if (position == COUNT_OF(passed) || position < first_allowed)
            return fail(err, ERROR_INVALID,
                        "the request's environment has an unknown, repeated or misplaced variable; "
                        "use the same release of Kiln for the client and the daemon");
        if (strlen(variable) > LIMIT_VARIABLE)
            return fail(err, ERROR_LIMIT, "%s is over the limit of %s; make it shorter",
                        passed[position], text_of_size(LIMIT_VARIABLE).text);
        first_allowed = position + 1;
    }
    return true;
}
