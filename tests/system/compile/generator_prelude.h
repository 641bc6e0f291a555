/* The generated source up to its last early #include, and the parameters that change in it. */
#pragma once

#include "tests/system/compile/generator.h"

void parameters_choose(struct episode *episode);

/* Returns whether one that is defined before an include came, went or got another value. */
bool parameters_change(struct episode *episode);

/* The option that defines the parameter, or NULL. */
const char *parameter_option(const struct episode *episode, size_t index);

void prelude_make(struct episode *episode);

/* The prelude with the parameters as they are, and with comments that change at each call. */
const char *prelude_text(struct episode *episode);
