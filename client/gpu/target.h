/* The best code that the program's NVRTC can make for a device. */
#pragma once

#include <kiln.h>

#include "base/error.h"

/* Sets `*ret_result` as kiln_compile does. */
bool compile_for_device(const kiln_program *program, const char *expression, int capability,
                        kiln_result **ret_result, struct error *err);

/* For a call of libkiln. */
bool check_status(kiln_status status, const kiln_error *lib_err, struct error *err);
