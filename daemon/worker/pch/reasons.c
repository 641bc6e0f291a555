#include "daemon/worker/pch/reasons.h"

#include "base/text.h"

/* The subject goes between the two parts of the sentence. */
static const struct {
    const char *name, *before, *after;
} reasons[NO_PCH_COUNT] = {
    [NO_PCH_NONE] = {"", "", ""},
    [NO_PCH_OFF] = {"off", "precompiled headers are off; see KILN_PCH", ""},
    [NO_PCH_UNSUPPORTED] = {"unsupported", "precompiled headers need NVRTC 12.8 or later", ""},
    [NO_PCH_RETRY] = {"retry", "an earlier attempt at this compile crashed or was killed", ""},
    [NO_PCH_UNFIT_OPTION] = {"unfit_option", "the option ",
                             " could give another result with a precompiled header"},
    [NO_PCH_UNFIT_TEXT] = {"unfit_text", "",
                           " has __BASE_FILE__, __INCLUDE_LEVEL__, nv_abi, a line marker with flag "
                           "1 or 2, or a pragma at its end; remove that"},
    [NO_PCH_UNFIT_NAME] = {"unfit_name",
                           "the program's name is empty, needs quoting, or is named by its own "
                           "includes; give it another",
                           ""},
    [NO_PCH_CLOCK] = {"clock", "", " has __TIME__ or __DATE__; remove that"},
    [NO_PCH_LATE_INCLUDE] = {"late_include", "line ",
                             " cannot be precompiled; move it below the includes"},
    [NO_PCH_FIRST_SIGHT] = {"first_sight",
                            "a source with no headers gets one when its options come again", ""},
    [NO_PCH_FIRST_LTO] = {"first_lto", "a compile to LTO IR gets one when its includes come again",
                          ""},
    [NO_PCH_TEMPORARY_PATH] =
        {"temporary_path",
         "a request that is tied to a temporary path gets one when that path comes again", ""},
    [NO_PCH_LARGE_HEADERS] = {"large_headers", "a request with over ",
                              " of in-memory headers gets one when its prelude comes again"},
    [NO_PCH_UNUSED] = {"unused",
                       "the last ones made for such sources were never used; keep what differs "
                       "between kernels below the includes and out of the headers, and keep the "
                       "program's name and options the same",
                       ""},
    [NO_PCH_NO_SPACE] = {"no_space",
                         "there is no space for one; raise KILN_PCH_SIZE, or see `kiln doctor`",
                         ""},
    [NO_PCH_HEADER_ERROR] = {"header_error", "the compile failed before the end of its includes",
                             ""},
    [NO_PCH_NAME_IS_READ] = {"name_is_read", "a header may read ",
                             ", which is defined before it; define it below the includes if none "
                             "does"},
    [NO_PCH_LINKED_HEADER] = {"linked_header",
                              "a header is reached by two names, through a link; use one name", ""},
    [NO_PCH_OTHER_PROGRAM] = {"other_program",
                              "the result showed the name or lines of the program that made the "
                              "precompiled header",
                              ""},
    [NO_PCH_UNPROVEN] = {"unproven",
                         "the result with one could not be shown to equal NVRTC's; put the "
                         "includes first, and end each header between declarations",
                         ""},
    [NO_PCH_MISSING_INCLUDE] = {"missing_include",
                                "a standard name was undeclared, so the compile was repeated; "
                                "include the name's header, and <iosfwd> before Thrust",
                                ""},
};

const char *no_pch_name(enum no_pch code) {
    return reasons[code].name;
}

bool no_pch(struct pch_reason *out, enum no_pch code, const char *subject) {
    out->code = code;
    text_format(out->text, sizeof out->text, "%s%.300s%s", reasons[code].before,
                subject ? subject : "", reasons[code].after);
    return false;
}
