/* The border between the public interface and the inside. */
#pragma once

#include <kiln.h>

#include "base/error.h"

/* KILN_OK if `ok`; else copies `err` out, and returns its code. */
kiln_status public_status(bool ok, const struct error *err, kiln_error *out);
kiln_status public_misuse(const char *sentence, kiln_error *out);

/* A caller's struct that starts with its size and flags, and may be from a newer header. */
struct extensible {
    const char *name; /* such as "source" */
    const char *initializer;
    size_t size; /* in this release, which is the first to have it */
    uint32_t flags;
};

bool public_import(const struct extensible *type, const void *given, void *ret, struct error *err);
