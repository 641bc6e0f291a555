/* What Kiln knows of a tool's options. The tool still checks them; Kiln only needs to know what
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
    OPTION_MACRO = 1 << 10,          /* defines or undefines one */
    OPTION_BACK_END = 1 << 11,       /* has no effect on parsing */
    OPTION_PRE_INCLUDE = 1 << 12,
    OPTION_TRACE = 1 << 13,         /* prints timings, or other text about the run itself */
    OPTION_INDIRECT = 1 << 14,      /* names a file of settings, or passes on any other option */
    OPTION_UNFIT_FOR_PCH = 1 << 15, /* no test shows that a PCH leaves the result as it is */
    OPTION_MAKES_LTO_IR = 1 << 16,
    OPTION_DEBUG = OPTION_EMBEDS_PATHS | OPTION_EMBEDS_TIMES,
    OPTION_OPAQUE = OPTION_INDIRECT | OPTION_UNKNOWN, /* Kiln knows its name, but not its effect */
};

enum option_form {
    FORM_ALONE,  /* -x, or -x=VALUE */
    FORM_VALUED, /* also with VALUE as the next item */
    FORM_JOINED, /* also -xVALUE */
    FORM_LIST,   /* valued, and commas separate several values */
    FORM_PTXAS,  /* valued, and the value is options for ptxas */
    FORM_CUDAFE, /* the same for the front end */
};

/* The names have no dashes. Where `short_name` is NULL, `name` takes one dash or two. */
struct option_spec {
    const char *name, *short_name;
    enum option_form form;
    unsigned traits;
};

struct option_table {
    const struct option_spec *specs;
    size_t count;
    bool has_separate_values; /* a value may be the next item of the list */
};

/* The options of the parts that NVRTC and nvJitLink pass options to. */
extern const struct option_table ptxas_options, cudafe_options;

/* One option of a list. */
struct tool_option {
    unsigned traits;
    const char *name;     /* the long one, without dashes; "" if it is unknown */
    const char *text;     /* as given */
    const char *value;    /* "" if it has none */
    const char *separate; /* the next item of the list, when that is the value; else NULL */
};

/* Takes one option, with its value, off the front of the list. */
bool option_table_next(const struct option_table *table, struct text_list *options,
                       struct tool_option *ret);

/* The union of the traits of all the options. */
unsigned option_table_traits(const struct option_table *table, struct text_list options);

/* The functions below are for NVRTC's options, which most callers have. */
extern const struct option_table nvrtc_options;

bool option_next(struct text_list *options, struct tool_option *ret);
unsigned options_traits(struct text_list options);

/* The last option that has `trait`. */
bool options_find(struct text_list options, unsigned trait, struct tool_option *ret);

/* The architecture that the options name, or `fallback`. */
const char *options_arch(struct text_list options, const char *fallback);

/* Adds the option's one or two items. */
void list_add_option(struct list_builder *list, const struct tool_option *option);

/* Puts the items of the options that lack `trait` in `out`, and returns their number. */
int options_copy_without(struct text_list options, unsigned trait, const char **out);

/* Whether one of the options tells the compiler to write `path`. */
bool options_name_report(struct text_list options, const char *path);
