#include "proto/tools/options.h"

#include <string.h>

#include "base/text.h"

#define OPTION_DEBUG (OPTION_EMBEDS_PATHS | OPTION_EMBEDS_TIMES)

enum shape {
    ALONE,  /* -x, or -x=VALUE */
    VALUED, /* also with VALUE as the next item */
    JOINED, /* also -xVALUE */
    PTXAS,  /* valued, and the value is options for ptxas */
};

/* NVRTC's names, without dashes. Where `brief` is NULL, the name takes one dash or two. Every
 * option that tunes the optimiser counts as sticky, since which ones are depends on release and
 * target. */
static const struct known {
    const char *name, *brief;
    enum shape shape;
    unsigned traits;
} nvrtc_options[] = {
    {"include-path", "I", JOINED, 0},
    {"define-macro", "D", JOINED, 0},
    {"undefine-macro", "U", JOINED, 0},
    {"gpu-architecture", "arch", VALUED, OPTION_ARCH},
    {"std", NULL, ALONE, 0},
    {"pre-include", "include", VALUED, 0},
    {"ptxas-options", "Xptxas", PTXAS, 0},
    {"device-debug", "G", ALONE, OPTION_DEBUG | OPTION_DESCRIBES_TYPES},
    {"generate-line-info", "lineinfo", ALONE, OPTION_DEBUG},
    {"dlink-time-opt", "dlto", ALONE, OPTION_EMBEDS_PATHS},
    {"gen-opt-lto", NULL, ALONE, OPTION_EMBEDS_PATHS},
    {"optix-ir", NULL, ALONE, OPTION_EMBEDS_PATHS},
    {"time", NULL, VALUED, OPTION_REPORT},
    {"fdevice-time-trace", NULL, VALUED, OPTION_REPORT},
    {"no-cache", NULL, ALONE, OPTION_NO_CACHE},
    {"pch", NULL, ALONE, OPTION_PCH},
    {"create-pch", NULL, VALUED, OPTION_PCH},
    {"use-pch", NULL, VALUED, OPTION_PCH},
    {"pch-dir", NULL, VALUED, OPTION_PCH},
    {"pch-verbose", NULL, VALUED, OPTION_PCH},
    {"pch-messages", NULL, VALUED, OPTION_PCH},
    {"instantiate-templates-in-pch", NULL, VALUED, OPTION_PCH},
    {"brief-diagnostics", "brief-diag", VALUED, 0},
    {"builtin-initializer-list", NULL, VALUED, 0},
    {"builtin-move-forward", NULL, VALUED, 0},
    {"device-as-default-execution-space", "default-device", ALONE, 0},
    {"device-c", "dc", ALONE, 0},
    {"device-float128", NULL, ALONE, 0},
    {"device-int128", NULL, ALONE, 0},
    {"device-stack-protector", NULL, ALONE, OPTION_STICKY},
    {"device-w", "dw", ALONE, 0},
    {"diag-error", NULL, VALUED, 0},
    {"diag-suppress", NULL, VALUED, 0},
    {"diag-warn", NULL, VALUED, 0},
    {"disable-warnings", "w", ALONE, 0},
    {"display-error-number", "err-no", ALONE, 0},
    {"dopt", NULL, VALUED, OPTION_STICKY},
    {"extensible-whole-program", "ewp", ALONE, 0},
    {"extra-device-vectorization", NULL, ALONE, OPTION_STICKY},
    {"fdevice-syntax-only", NULL, ALONE, 0},
    {"ffinite-math-only", NULL, ALONE, OPTION_STICKY},
    {"fmad", NULL, VALUED, OPTION_STICKY},
    {"fmax-errors", NULL, VALUED, 0},
    {"fno-signed-zeros", NULL, ALONE, OPTION_STICKY},
    {"frandom-seed", NULL, VALUED, 0},
    {"ftz", NULL, VALUED, OPTION_STICKY},
    {"jump-table-density", "jtd", VALUED, OPTION_STICKY},
    {"maxrregcount", NULL, VALUED, 0},
    {"minimal", NULL, ALONE, 0},
    {"modify-stack-limit", NULL, VALUED, 0},
    {"no-display-error-number", "no-err-no", ALONE, 0},
    {"no-source-include", NULL, ALONE, 0},
    {"Ofast-compile", "Ofc", VALUED, OPTION_STICKY},
    {"optimization-info", "opt-info", VALUED, OPTION_STICKY},
    {"prec-div", NULL, VALUED, OPTION_STICKY},
    {"prec-sqrt", NULL, VALUED, OPTION_STICKY},
    {"relocatable-device-code", "rdc", VALUED, 0},
    {"restrict", NULL, ALONE, OPTION_STICKY},
    {"split-compile", NULL, VALUED, OPTION_STICKY},
    {"use_fast_math", NULL, ALONE, OPTION_STICKY},
    {"utf-8", NULL, ALONE, 0},
    {"warning-as-error", "Werror", VALUED, 0},
    {"Wconversion", NULL, ALONE, 0},
    {"Wreorder", NULL, ALONE, 0},
};

/* ptxas has options that read and write files, so only these pass as known. */
static const struct known ptxas_options[] = {
    {"verbose", "v", ALONE, 0},
    {"opt-level", "O", JOINED, 0},
    {"device-debug", "g", ALONE, OPTION_DEBUG},
    {"generate-line-info", "lineinfo", ALONE, OPTION_DEBUG},
    {"allow-expensive-optimizations", NULL, VALUED, 0},
    {"def-load-cache", "dlcm", VALUED, 0},
    {"def-store-cache", "dscm", VALUED, 0},
    {"disable-optimizer-constants", "disable-optimizer-consts", ALONE, 0},
    {"disable-warnings", "w", ALONE, 0},
    {"fmad", NULL, VALUED, 0},
    {"force-load-cache", "flcm", VALUED, 0},
    {"force-store-cache", "fscm", VALUED, 0},
    {"maxntid", NULL, VALUED, 0},
    {"maxrregcount", NULL, VALUED, 0},
    {"minnctapersm", NULL, VALUED, 0},
    {"register-usage-level", "regUsageLevel", VALUED, 0},
    {"suppress-stack-size-warning", NULL, ALONE, 0},
    {"warn-on-double-precision-use", "warn-double-usage", ALONE, 0},
    {"warn-on-local-memory-usage", "warn-lmem-usage", ALONE, 0},
    {"warn-on-spills", "warn-spills", ALONE, 0},
    {"warning-as-error", "Werror", ALONE, 0},
};

/* Without -time and -verbose, whose logs differ from run to run. */
static const struct known link_options[] = {
    {"arch", NULL, ALONE, 0},
    {"O", NULL, JOINED, OPTION_STICKY},
    {"Xptxas", NULL, PTXAS, 0},
    {"device-stack-protector", NULL, ALONE, OPTION_STICKY},
    {"fma", NULL, ALONE, OPTION_STICKY},
    {"ftz", NULL, ALONE, OPTION_STICKY},
    {"g", NULL, ALONE, 0},
    {"jump-table-density", NULL, ALONE, OPTION_STICKY},
    {"kernels-used", NULL, ALONE, 0},
    {"lineinfo", NULL, ALONE, 0},
    {"lto", NULL, ALONE, 0},
    {"maxrregcount", NULL, ALONE, 0},
    {"no-cache", NULL, ALONE, 0},
    {"optimize-unused-variables", NULL, ALONE, 0},
    {"prec-div", NULL, ALONE, OPTION_STICKY},
    {"prec-sqrt", NULL, ALONE, OPTION_STICKY},
    {"ptx", NULL, ALONE, 0},
    {"split-compile", NULL, ALONE, OPTION_STICKY},
    {"split-compile-extended", NULL, ALONE, OPTION_STICKY},
    {"variables-used", NULL, ALONE, 0},
};

/* Finds the option that `text` spells. `ret_rest` is what follows its name. */
static const struct known *look_up(const struct known *table, size_t count, const char *text,
                                   const char **ret_rest) {
    text += strspn(text, " \t");
    if (text[0] != '-') return NULL;
    bool is_long = text[1] == '-';
    text += is_long ? 2 : 1;
    for (const struct known *known = table; known < table + count; known++) {
        const char *name = is_long || !known->brief ? known->name : known->brief;
        const char *rest = *text == *name ? text_after(text, name) : NULL;
        if (rest && (strchr("= \t,", *rest) || (known->shape == JOINED && !is_long))) {
            *ret_rest = rest;
            return known;
        }
    }
    return NULL;
}

static unsigned ptxas_traits(const char *words) {
    static const char separators[] = " \t,";
    unsigned traits = 0;
    for (bool value_due = false; *(words += strspn(words, separators));
         words += strcspn(words, separators)) {
        const char *rest = "";
        const struct known *known = look_up(ptxas_options, COUNT_OF(ptxas_options), words, &rest);
        if (!known && !value_due) traits |= OPTION_UNKNOWN;
        if (known) traits |= known->traits;
        value_due = known && known->shape != ALONE && strchr(separators, *rest);
    }
    return traits;
}

bool option_next(struct text_list *options, struct tool_option *ret) {
    const char *text = list_next(options), *rest = "";
    if (!text) return false;
    const struct known *known = look_up(nvrtc_options, COUNT_OF(nvrtc_options), text, &rest);
    *ret = (struct tool_option){known ? known->traits : OPTION_UNKNOWN, known ? known->name : "",
                                text, "", NULL};
    if (!known) return true;
    if (!*rest && known->shape != ALONE && !(ret->separate = list_next(options)))
        ret->traits |= OPTION_LACKS_VALUE;
    ret->value = ret->separate ? ret->separate : rest + strspn(rest, "= \t");
    if (known->shape == PTXAS) ret->traits |= ptxas_traits(ret->value);
    return true;
}

unsigned options_traits(struct text_list options) {
    unsigned traits = 0;
    for (struct tool_option option; option_next(&options, &option);) traits |= option.traits;
    return traits;
}

bool options_find(struct text_list options, unsigned trait, struct tool_option *ret) {
    bool found = false;
    for (struct tool_option option; option_next(&options, &option);) {
        if (!(option.traits & trait)) continue;
        *ret = option;
        found = true;
    }
    return found;
}

bool options_name_report(struct text_list options, const char *path) {
    for (struct tool_option option; option_next(&options, &option);) {
        if (!(option.traits & OPTION_REPORT) || !*option.value) continue;
        /* --fdevice-time-trace adds the extension itself. */
        const char *rest = text_after(path, option.value);
        if (rest && (!*rest || text_equals(rest, ".json"))) return true;
    }
    return false;
}

unsigned link_option_traits(const char *text) {
    const char *rest = "";
    const struct known *known = look_up(link_options, COUNT_OF(link_options), text, &rest);
    if (!known) return OPTION_UNKNOWN;
    return known->shape == PTXAS ? ptxas_traits(rest + (*rest == '=')) : known->traits;
}

const char *link_options_find_unknown(struct text_list options) {
    for (const char *text; (text = list_next(&options));)
        if (link_option_traits(text) & OPTION_UNKNOWN) return text;
    return NULL;
}
