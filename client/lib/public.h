/* What every public call needs: reporting errors, and importing the caller's structs. */
#pragma once

#include <kiln.h>

#include "base/error.h"

/* KILN_OK if `ok`; else copies `err` out, and returns its code. */
kiln_status public_status(bool ok, const struct error *err, kiln_error *out);
kiln_status public_misuse(const char *sentence, kiln_error *out);

/* A caller's struct that starts with its size and flags, and may be from another release's header.
 */
struct public_struct {
    const char *name; /* such as "source" */
    const char *initializer;
    size_t size;       /* in this release */
    uint32_t flags;    /* that this release knows */
    size_t first_size; /* in the first release that had it; 0 if it has not grown */
};

/* Copies the struct, with zeros for the fields that an older caller lacks. Fails if it uses
 * anything that this release does not know. */
bool public_import(const struct public_struct *type, const void *given, void *ret,
                   struct error *err);
