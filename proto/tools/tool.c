#include "proto/tools/tool.h"

#include <string.h>

const struct tool *const tools[TOOL_COUNT] = {
    [TOOL_NVRTC] = &nvrtc_tool,
    [TOOL_NVJITLINK] = &nvjitlink_tool,
};

const struct tool *tool_of_library(const char *path) {
    for (size_t id = TOOL_NVRTC + 1; id < TOOL_COUNT; id++)
        if (strstr(basename(path), tools[id]->stem)) return tools[id];
    return tools[TOOL_NVRTC];
}

unsigned tool_path_traits(const struct compile_request *request) {
    return option_table_traits(tool_of(request)->path_options, request->options);
}

bool tool_find_uncacheable_option(const struct compile_request *request, struct tool_option *ret) {
    const struct tool *tool = tool_of(request);
    struct text_list options = request->options;
    bool found = false;
    for (struct tool_option option; option_table_next(tool->options, &options, &option);) {
        if (!(option.traits & (OPTION_REPORT | OPTION_TRACE | OPTION_UNKNOWN))) continue;
        if (!found || tool->blames_last_option) *ret = option;
        found = true;
    }
    return found;
}

bool tool_next_sticky_option(const struct tool *tool, struct text_list *options,
                             struct tool_option *ret) {
    while (option_table_next(tool->options, options, ret))
        if (ret->traits & (OPTION_STICKY | OPTION_UNKNOWN)) return true;
    return false;
}

enum error_code tool_error(const struct tool *tool, uint32_t status) {
    if (status == tool->bad_option_status) return ERROR_OPTION;
    return status == tool->out_of_memory_status ? ERROR_MEMORY : tool->error;
}
