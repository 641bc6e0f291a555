#include "client/dropin/nvrtc/pch_options.h"

#include <sys/stat.h>

#include "base/text.h"
#include "client/lib/files/disk_files.h"
#include "proto/tools/options.h"

static bool only_asks_for_speed(const struct tool_option *option) {
    if (text_equals(option->name, "pch")) return text_ends_with(option->text, "-pch");
    if (text_equals(option->name, "create-pch")) return false;
    if (text_equals(option->name, "pch-dir")) return S_ISDIR(disk_status(option->value).mode);
    if (text_equals(option->name, "use-pch")) return S_ISREG(disk_status(option->value).mode);
    return text_equals(option->value, "true") || text_equals(option->value, "false");
}

const char *pch_options_needed(struct text_list options) {
    bool automatic = false, explicit = false;
    for (struct tool_option option; option_next(&options, &option);) {
        if (!(option.traits & OPTION_PCH)) continue;
        automatic |= text_equals(option.name, "pch");
        explicit |= text_equals(option.name, "use-pch");
        if ((automatic && explicit) || !only_asks_for_speed(&option)) return option.text;
    }
    return NULL;
}

size_t pch_options_remove(struct text_list options, const char **out) {
    size_t count = 0;
    for (struct tool_option option; option_next(&options, &option);) {
        if (option.traits & OPTION_PCH) continue;
        out[count++] = option.text;
        if (option.separate) out[count++] = option.separate;
    }
    return count;
}
