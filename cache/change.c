#include "cache/change.h"

#include "base/text.h"
#include "proto/limits.h"

static struct text_list changed_list(struct text_list before, struct text_list after,
                                     struct text_list list) {
    return slice_equals(list.items, before.items) ? after : list;
}

/* The two lists are equally long. */
static const char *changed_item(struct text_list before, struct text_list after, const char *item) {
    while (before.count) {
        const char *old = list_next(&before), *new = list_next(&after);
        if (text_equals(item, old) && !text_equals(old, new)) return new;
    }
    return item;
}

/* Where items were added or removed, only a list that equals `before` can be predicted. */
static void add_changed_items(struct text_list before, struct text_list after,
                              struct text_list list, struct list_builder *out) {
    if (before.count != after.count || slice_equals(list.items, before.items)) {
        list_add_all(out, changed_list(before, after, list));
        return;
    }
    while (list.count) list_add(out, changed_item(before, after, list_next(&list)));
}

void change_apply(const struct compile_request *before, const struct compile_request *after,
                  const struct compile_request *request, struct buffer *out) {
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST), headers = options;
    struct text_list dirs =
        changed_list(request_toolkit_options(before), request_toolkit_options(after),
                     request_toolkit_options(request));
    add_changed_items(request_own_options(before), request_own_options(after),
                      request_own_options(request), &options);
    list_add_all(&options, dirs);
    add_changed_items(before->headers, after->headers, request->headers, &headers);

    struct compile_request changed = *request;
    if (text_equals(request->compiler.identity, before->compiler.identity))
        changed.compiler = after->compiler;
    if (text_equals(request->source, before->source)) changed.source = after->source;
    changed.environment =
        changed_list(before->environment, after->environment, request->environment);
    changed.options = list_built(&options);
    changed.toolkit_options = dirs.count;
    changed.headers = list_built(&headers);
    request_encode(out, &changed);
    if (options.items.error || headers.items.error) out->error = BUFFER_OUT_OF_MEMORY;
    list_builder_free(&headers);
    list_builder_free(&options);
}
