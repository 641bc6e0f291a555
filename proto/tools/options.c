#include "proto/tools/options.h"

#include <string.h>

#include "base/text.h"

/* Finds the option that `text` spells. `ret_rest` is what follows its name. */
static const struct option_spec *look_up(const struct option_table *table, const char *text,
                                         const char **ret_rest) {
    text += strspn(text, " \t");
    if (text[0] != '-') return NULL;
    bool is_long = text[1] == '-';
    text += is_long ? 2 : 1;
    for (const struct option_spec *spec = table->specs; spec < table->specs + table->count;
         spec++) {
        const char *name = is_long || !spec->short_name ? spec->name : spec->short_name;
        const char *rest = *text == *name ? text_after(text, name) : NULL;
        if (rest && (strchr("= \t,", *rest) || (spec->form == FORM_JOINED && !is_long))) {
            *ret_rest = rest;
            return spec;
        }
    }
    return NULL;
}

/* The traits of the options that one option passes on in its value. */
static unsigned passed_traits(const struct option_table *table, const char *words) {
    static const char separators[] = " \t,";
    unsigned traits = 0;
    bool is_value = false; /* the word is a value of the option before it */
    bool in_list = false;
    while (*(words += strspn(words, separators))) {
        const char *rest = "";
        const struct option_spec *spec = look_up(table, words, &rest);
        if (!spec && !is_value) traits |= OPTION_UNKNOWN;
        if (spec) {
            traits |= spec->traits;
            in_list = spec->form == FORM_LIST;
        }
        words += strcspn(words, separators);
        bool lacks_value = spec && spec->form != FORM_ALONE && strchr(separators, *rest);
        is_value = lacks_value || (in_list && words[0] == ',' && words[1] != '-');
    }
    return traits;
}

bool option_table_next(const struct option_table *table, struct text_list *options,
                       struct tool_option *ret) {
    const char *text = list_next(options), *rest = "";
    if (!text) return false;
    *ret = (struct tool_option){.traits = OPTION_UNKNOWN, .name = "", .text = text, .value = ""};
    const struct option_spec *spec = look_up(table, text, &rest);
    if (!spec) return true;
    ret->traits = spec->traits;
    ret->name = spec->name;
    if (!table->has_separate_values) {
        ret->value = *rest == '=' ? rest + 1 : rest;
    } else if (*rest || spec->form == FORM_ALONE) {
        ret->value = rest + strspn(rest, "= \t");
    } else if (options->count) {
        ret->value = ret->separate = list_next(options);
    } else {
        ret->traits |= OPTION_LACKS_VALUE;
    }
    if (spec->form == FORM_PTXAS) ret->traits |= passed_traits(&ptxas_options, ret->value);
    if (spec->form == FORM_CUDAFE) ret->traits |= passed_traits(&cudafe_options, ret->value);
    return true;
}

unsigned option_table_traits(const struct option_table *table, struct text_list options) {
    unsigned traits = 0;
    for (struct tool_option option; option_table_next(table, &options, &option);)
        traits |= option.traits;
    return traits;
}

bool option_next(struct text_list *options, struct tool_option *ret) {
    return option_table_next(&nvrtc_options, options, ret);
}

unsigned options_traits(struct text_list options) {
    return option_table_traits(&nvrtc_options, options);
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

const char *options_arch(struct text_list options, const char *fallback) {
    struct tool_option arch;
    return options_find(options, OPTION_ARCH, &arch) ? arch.value : fallback;
}

void list_add_option(struct list_builder *list, const struct tool_option *option) {
    list_add(list, option->text);
    if (option->separate) list_add(list, option->separate);
}

int options_copy_without(struct text_list options, unsigned trait, const char **out) {
    int count = 0;
    for (struct tool_option option; option_next(&options, &option);) {
        if (option.traits & trait) continue;
        out[count++] = option.text;
        if (option.separate) out[count++] = option.separate;
    }
    return count;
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
