#include "cache/key.h"

#include <limits.h>

#include "base/text.h"
#include "proto/fingerprint.h"
#include "proto/limits.h"
#include "proto/tools/tool.h"

static void hash_surroundings(struct hasher *hasher, const struct compile_request *request) {
    hasher_text(hasher, request->std_headers_dir ? request->std_headers_dir : "");
    if (tool_path_traits(request) & OPTION_EMBEDS_PATHS) {
        hasher_text(hasher, request->name);
        hasher_text(hasher, request->cwd);
        hasher_text(hasher, request->pwd);
    }
}

struct digest key_of(const struct compile_request *request) {
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_u32(&hasher, KEY_SCHEMA);
    hasher_text(&hasher, request->compiler.identity);
    hasher_bytes(&hasher, request->options.items);
    hasher_bytes(&hasher, request->headers.items);
    hash_surroundings(&hasher, request);
    hasher_text(&hasher, request->name);
    hasher_text(&hasher, request->source);
    hasher_bytes(&hasher, request->expressions.items);
    hasher_bytes(&hasher, request->inputs);
    /* A request with no variables has the key that format 1 gave it. */
    if (request->environment.count) hasher_bytes(&hasher, request->environment.items);
    return hasher_finish(&hasher);
}

struct digest key_with_blank_hash(const struct compile_request *request) {
    char name[PATH_MAX];
    struct compile_request blank = *request;
    text_format(name, sizeof name, "%s", request->name);
    name_blank_hash(name);
    blank.name = name;
    return key_of(&blank);
}

bool key_of_short_form(const struct compile_request *whole, struct digest *ret_key) {
    struct list_builder headers = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    headers_shorten(whole->headers, &headers);
    struct compile_request shortened = *whole;
    shortened.headers = list_built(&headers);
    *ret_key = key_of(&shortened);
    bool ok = !headers.items.error;
    list_builder_free(&headers);
    return ok;
}

static struct digest family_of(const struct compile_request *request) {
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_text(&hasher, request->compiler.identity);
    hasher_bytes(&hasher, request->environment.items);
    hasher_u32(&hasher, request->flags & REQUEST_CLEAN_TEXT);
    hasher_u32(&hasher, request->headers.count);
    for (struct text_list rest = request->headers; rest.count; list_next(&rest))
        hasher_text(&hasher, list_next(&rest));
    struct text_list options = request->options;
    for (struct tool_option option; option_next(&options, &option);) {
        if (option.traits & (OPTION_MACRO | OPTION_BACK_END | OPTION_PCH)) continue;
        hasher_text(&hasher, option.text);
        hasher_text(&hasher, option.value);
    }
    hash_surroundings(&hasher, request);
    return hasher_finish(&hasher);
}

struct pch_keys pch_keys_of(const struct compile_request *request, const struct prelude *prelude) {
    struct pch_keys keys = {.family = family_of(request)};
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_bytes(&hasher, digest_slice(&keys.family));
    for (size_t i = 0; i < prelude->count; i++)
        if (prelude->items[i].kind == ITEM_INCLUDE)
            hasher_bytes(&hasher, item_trimmed(&prelude->items[i]));
    keys.includes = hasher_finish(&hasher);
    return keys;
}

bool key_of_includes(const struct compile_request *request, struct digest *ret_key) {
    if (!tool_of(request)->takes_source) return false;
    struct prelude prelude = prelude_of(request, true);
    bool has_includes = prelude_last_stage(&prelude, prelude.count) > STAGE_OF_OPTIONS;
    if (has_includes) *ret_key = pch_keys_of(request, &prelude).includes;
    prelude_free(&prelude);
    return has_includes;
}

struct digest worker_setup_digest(const struct compile_request *request) {
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_bytes(&hasher, request->environment.items);
    hasher_u32(&hasher, request->tool);
    struct text_list options = request->options;
    for (struct tool_option option; tool_next_sticky_option(tool_of(request), &options, &option);) {
        hasher_text(&hasher, option.text);
        hasher_text(&hasher, option.value);
    }
    return hasher_finish(&hasher);
}

bool mentions_clock(struct slice text) {
    return slice_contains(text, "__TIME__") || slice_contains(text, "__DATE__");
}

bool request_mentions(const struct compile_request *request, bool (*test)(struct slice text)) {
    return test(slice_of_text(request->source)) || test(request->headers.items) ||
           test(request->options.items) || test(request->expressions.items);
}

static enum reason reason_against(const struct tool_option *option) {
    if (option->traits & (OPTION_REPORT | OPTION_TRACE)) return REASON_REPORT;
    return option->traits & OPTION_INDIRECT ? REASON_OPAQUE_OPTION : REASON_UNKNOWN_OPTION;
}

bool key_bypass(const struct compile_request *request, struct explanation *ret_why) {
    struct tool_option option;
    if (request->flags & REQUEST_NO_CACHE) {
        explain(ret_why, REASON_DISABLED, NULL);
    } else if (tool_find_uncacheable_option(request, &option)) {
        bool shows_value = option.separate && !(option.traits & OPTION_REPORT);
        explain(ret_why, reason_against(&option), shows_value ? option.value : option.text);
    } else if (tool_of(request)->takes_source && request_mentions(request, mentions_clock)) {
        explain(ret_why, REASON_CLOCK, NULL);
    } else {
        return false;
    }
    return true;
}
