/* What Kiln knows of NVRTC's options. NVRTC still judges them; Kiln only needs to know what
 * else a result may depend on. */
#pragma once

#include "proto/list.h"

enum option_trait {
    OPTION_UNKNOWN = 1 << 0,
    OPTION_EMBEDS_PATHS = 1 << 1, /* the working directory ends up in the code */
    OPTION_EMBEDS_TIMES = 1 << 2, /* so do the times and sizes of source files */
    OPTION_REPORT = 1 << 3,       /* its value names a file that the compiler writes */
    OPTION_PCH = 1 << 4,          /* controls NVRTC's own precompiled headers */
    OPTION_ARCH = 1 << 5,
    OPTION_NO_CACHE = 1 << 6,        /* turns NVRTC's own cache off */
    OPTION_LACKS_VALUE = 1 << 7,     /* it ends the list, and would take the next item */
    OPTION_STICKY = 1 << 8,          /* the compiler may go on applying it to later compiles */
    OPTION_DESCRIBES_TYPES = 1 << 9, /* in debug information */
};

struct tool_option {
    unsigned traits;
    const char *name;     /* the long one, without dashes; "" if it is unknown */
    const char *text;     /* as given */
    const char *value;    /* "" if it has none */
    const char *separate; /* the next item of the list, when that is the value; else NULL */
};

/* Takes one option, with its value, off the front of the list. */
bool option_next(struct text_list *options, struct tool_option *ret);

/* The union of the traits of all the options. */
unsigned options_traits(struct text_list options);

/* The last option that has `trait`. */
bool options_find(struct text_list options, unsigned trait, struct tool_option *ret);

/* Whether one of the options tells the compiler to write `path`. */
bool options_name_report(struct text_list options, const char *path);

/* Of one of nvJitLink's options. */
unsigned link_option_traits(const char *text);

/* The first of nvJitLink's options whose result may depend on more than the inputs, or NULL. */
const char *link_options_find_unknown(struct text_list options);
