#include "cache/key.h"

#include "cache/preamble.h"
#include "proto/tools/options.h"

static void hash_context(struct hasher *hasher, const struct compile_request *request) {
    hasher_start(hasher);
    hasher_u32(hasher, KEY_SCHEMA);
    hasher_text(hasher, request->compiler.identity);
    hasher_bytes(hasher, request->options.items);
    hasher_bytes(hasher, request->headers.items);
    hasher_text(hasher, request->fallback_dir ? request->fallback_dir : "");
    if (options_traits(request->options) & OPTION_EMBEDS_PATHS) {
        hasher_text(hasher, request->name);
        hasher_text(hasher, request->cwd);
        hasher_text(hasher, request->pwd);
    }
}

struct digest key_of(const struct compile_request *request) {
    struct hasher hasher;
    hash_context(&hasher, request);
    hasher_text(&hasher, request->name);
    hasher_text(&hasher, request->source);
    hasher_bytes(&hasher, request->expressions.items);
    hasher_bytes(&hasher, request->inputs);
    /* A request with no variables has the key that format 1 gave it. */
    if (request->environment.count) hasher_bytes(&hasher, request->environment.items);
    return hasher_finish(&hasher);
}

bool key_of_preamble(const struct compile_request *request, struct digest *ret_key) {
    struct preamble preamble = preamble_of(request->source);
    if (!preamble.worth_precompiling) return false;
    struct hasher hasher;
    hash_context(&hasher, request);
    hasher_bytes(&hasher, request->environment.items);
    hasher_bytes(&hasher, preamble.text);
    hasher_u32(&hasher, request->flags & REQUEST_CLEAN_TEXT);
    *ret_key = hasher_finish(&hasher);
    return true;
}

#define MAY_STICK (OPTION_STICKY | OPTION_UNKNOWN)

static void hash_sticky_options(struct hasher *hasher, struct text_list options) {
    for (struct tool_option option; option_next(&options, &option);) {
        if (!(option.traits & MAY_STICK)) continue;
        hasher_text(hasher, option.text);
        hasher_text(hasher, option.value);
    }
}

static void hash_sticky_link_options(struct hasher *hasher, struct text_list options) {
    for (const char *option; (option = list_next(&options));)
        if (link_option_traits(option) & MAY_STICK) hasher_text(hasher, option);
}

struct digest key_of_process(const struct compile_request *request) {
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_bytes(&hasher, request->environment.items);
    if (request->flags & REQUEST_LINK)
        hash_sticky_link_options(&hasher, request->options);
    else
        hash_sticky_options(&hasher, request->options);
    return hasher_finish(&hasher);
}

bool mentions_clock(struct slice text) {
    return slice_contains(text, "__TIME__") || slice_contains(text, "__DATE__");
}

bool request_mentions(const struct compile_request *request, bool (*test)(struct slice text)) {
    return test(slice_of_text(request->source)) || test(request->headers.items) ||
           test(request->options.items) || test(request->expressions.items);
}

bool key_bypass(const struct compile_request *request, struct explanation *ret_why) {
    struct tool_option option;
    if (request->flags & REQUEST_NO_CACHE) {
        explain(ret_why, REASON_DISABLED, NULL);
    } else if (request->flags & REQUEST_LINK) {
        const char *unknown = link_options_find_unknown(request->options);
        if (!unknown) return false;
        explain(ret_why, REASON_UNKNOWN_OPTION, unknown);
    } else if (options_find(request->options, OPTION_REPORT | OPTION_UNKNOWN, &option)) {
        explain(ret_why, option.traits & OPTION_REPORT ? REASON_REPORT : REASON_UNKNOWN_OPTION,
                option.separate && (option.traits & OPTION_UNKNOWN) ? option.value : option.text);
    } else if (request_mentions(request, mentions_clock)) {
        explain(ret_why, REASON_CLOCK, NULL);
    } else {
        return false;
    }
    return true;
}
