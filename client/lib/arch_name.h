/* Architectures as people type them. */
#pragma once

#include "base/error.h"

struct arch_name {
    char text[64];
};

/* "90", "9.0", "sm90" and "SM_90" become "sm_90", and so on for "9.0a" and "compute_90". Anything
 * else is left for the compiler to judge. */
bool arch_name_parse(const char *typed, struct arch_name *ret_name, struct error *err);
