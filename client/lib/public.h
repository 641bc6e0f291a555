/* The border between the public interface and the inside. */
#pragma once

#include <kiln.h>

#include "base/error.h"

/* KILN_OK if `ok`; else copies `err` out, and returns its code. */
kiln_status public_status(bool ok, const struct error *err, kiln_error *out);
kiln_status public_misuse(const char *sentence, kiln_error *out);
