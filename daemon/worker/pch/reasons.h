/* Why a compile neither used nor made a PCH. docs/reference/reasons.md lists the names. */
#pragma once

#include "base/bytes.h"

enum no_pch {
    NO_PCH_NONE,
    NO_PCH_OFF,
    NO_PCH_UNSUPPORTED,
    NO_PCH_RETRY,
    NO_PCH_UNFIT_OPTION,
    NO_PCH_UNFIT_TEXT,
    NO_PCH_UNFIT_NAME,
    NO_PCH_CLOCK,
    NO_PCH_LATE_INCLUDE,
    NO_PCH_FIRST_SIGHT,
    NO_PCH_FIRST_LTO,
    NO_PCH_TEMPORARY_PATH,
    NO_PCH_LARGE_HEADERS,
    NO_PCH_UNUSED,
    NO_PCH_NO_SPACE,
    NO_PCH_HEADER_ERROR,
    NO_PCH_NAME_IS_READ,
    NO_PCH_LINKED_HEADER,
    NO_PCH_OTHER_PROGRAM,
    NO_PCH_UNPROVEN,
    NO_PCH_MISSING_INCLUDE,
    NO_PCH_COUNT
};

struct pch_reason {
    enum no_pch code;
    char text[508];
};

/* The name that programs read, such as "unfit_option"; "" for NO_PCH_NONE. */
const char *no_pch_name(enum no_pch code);

/* `subject` is the header, option, name or line at fault, for the reasons that have one. Returns
 * false. */
bool no_pch(struct pch_reason *out, enum no_pch code, const char *subject);
