#include "cache/explain/explain.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "proto/limits.h"
#include "proto/placeholder_cwd.h"
#include "proto/tools/tool.h"

static void report(struct comparison *comparison, struct difference difference) {
    if (!difference.subject) difference.subject = "";
    if (!difference.before) difference.before = "";
    if (!difference.after) difference.after = "";
    if (!comparison->has_stopped)
        comparison->has_stopped = !comparison->visit(comparison->context, &difference);
}

static void report_words(struct comparison *comparison, enum reason reason, const char *before,
                         const char *after) {
    if (!text_equals(before, after))
        report(comparison, (struct difference){reason, .before = before, .after = after});
}

static bool has_texts(const struct comparison *comparison) {
    return !comparison->is_shallow && !comparison->has_stopped &&
           entry_inputs_load_texts(comparison->old) && entry_inputs_load_texts(comparison->new);
}

/* An option, variable, in-memory header or link input. Two lists are paired by group and name. */
struct named_item {
    const char *group, *name;
    size_t name_length;
    struct slice content;
    const char *separate; /* an option's value, if it is the next in the list */
};

static int by_name(const struct named_item *a, const struct named_item *b) {
    int order = strcmp(a->group, b->group);
    if (!order) order = strncmp(a->name, b->name, min_u64(a->name_length, b->name_length));
    if (order || a->name_length == b->name_length) return order;
    return a->name_length < b->name_length ? -1 : 1;
}

/* Items of the same name stay in the order of their list. */
static int by_name_and_position(const void *first, const void *second) {
    const struct named_item *a = first, *b = second;
    int order = by_name(a, b);
    if (order || a->content.at == b->content.at) return order;
    return a->content.at < b->content.at ? -1 : 1;
}

static void add_item(struct buffer *items, const char *name, size_t length, struct slice content) {
    buffer_append(items, &(struct named_item){"", name, length, content, ""},
                  sizeof(struct named_item));
}

/* NULL at the end. */
static const struct named_item *next_item(struct reader *items) {
    return (const void *)reader_take(items, sizeof(struct named_item)).at;
}

static void list_options(const struct compile_request *request, struct buffer *items) {
    struct text_list options = request_own_options(request);
    for (struct tool_option option; option_next(&options, &option);) {
        struct named_item item = {option.name, "", 0, slice_of_text(option.text),
                                  option.separate ? option.separate : ""};
        bool repeats = text_ends_with(option.name, "-macro") || strstr(option.name, "include");
        if (repeats) item.name = option.value;
        if (!*option.name) item.name = option.text;
        item.name_length = strcspn(item.name, "=");
        buffer_append(items, &item, sizeof item);
    }
}

static void list_variables(const struct compile_request *request, struct buffer *items) {
    for (struct text_list variables = request->environment; variables.count;) {
        const char *variable = list_next(&variables);
        add_item(items, variable, strcspn(variable, "="), slice_of_text(variable));
    }
}

static void list_headers(const struct compile_request *request, struct buffer *items) {
    for (struct text_list headers = request->headers; headers.count;) {
        const char *name = list_next(&headers);
        add_item(items, name, strlen(name), slice_of_text(list_next(&headers)));
    }
}

static void list_inputs(const struct compile_request *request, struct buffer *items) {
    struct reader inputs = reader_of(request->inputs);
    for (struct link_input input; link_input_next(&inputs, &input);) {
        const char *name = *input.name ? input.name : "unnamed";
        add_item(items, name, strlen(name), input.code);
    }
}

static void describe_item(const struct named_item *item, bool by_size, struct buffer *out) {
    if (by_size)
        buffer_append_string(out, text_of_size(item->content.size).text);
    else
        text_append(out, "%s%s%s", (const char *)item->content.at, *item->separate ? " " : "",
                    item->separate);
}

/* Either item may be NULL. */
static void report_items(struct comparison *comparison, enum reason reason,
                         const struct named_item *old, const struct named_item *new) {
    struct buffer before = BUFFER_UP_TO(LIMIT_RESULT), after = BUFFER_UP_TO(LIMIT_RESULT);
    bool is_file = reason == REASON_HEADER_CHANGED || reason == REASON_INPUT_CHANGED;
    if (old) describe_item(old, is_file, &before);
    if (new) describe_item(new, is_file, &after);
    struct difference difference = {reason, .before = buffer_string(&before),
                                    .after = buffer_string(&after),
                                    .has_texts = reason == REASON_HEADER_CHANGED};
    if (is_file) difference.subject = new ? new->name : old->name;
    if (old) difference.old_text = old->content;
    if (new) difference.new_text = new->content;
    report(comparison, difference);
    buffer_free(&before);
    buffer_free(&after);
}

/* For lists that are known to differ. Index 0 is the old request's, and 1 the new one's. */
static void compare_lists(struct comparison *comparison, enum reason reason,
                          void (*list)(const struct compile_request *, struct buffer *)) {
    struct buffer lists[2] = {BUFFER_UP_TO(GIB), BUFFER_UP_TO(GIB)};
    struct reader in[2];
    const struct named_item *next[2];
    for (int i = 0; i < 2; i++) {
        list(i ? &comparison->new->request : &comparison->old->request, &lists[i]);
        size_t count = lists[i].size / sizeof(struct named_item);
        if (count) qsort(lists[i].at, count, sizeof(struct named_item), by_name_and_position);
        in[i] = reader_of(buffer_slice(&lists[i]));
        next[i] = next_item(&in[i]);
    }
    bool any = false;
    while ((next[0] || next[1]) && !comparison->has_stopped) {
        int order = next[0] && next[1] ? by_name(next[0], next[1]) : 0;
        const struct named_item *old = order <= 0 ? next[0] : NULL;
        const struct named_item *new = order >= 0 ? next[1] : NULL;
        if (old) next[0] = next_item(&in[0]);
        if (new) next[1] = next_item(&in[1]);
        bool has_same_text = old && new != NULL &&slice_equals(old->content, new->content);
        if (has_same_text && text_equals(old->separate, new->separate)) continue;
        report_items(comparison, reason, old, new);
        any = true;
    }
    if (!any) report(comparison, (struct difference){reason, .after = "only the order"});
    buffer_free(&lists[0]);
    buffer_free(&lists[1]);
}

static void compare_expressions(struct comparison *comparison) {
    struct text_list lists[2] = {comparison->old->request.expressions,
                                 comparison->new->request.expressions};
    if (slice_equals(lists[0].items, lists[1].items)) return;
    struct buffer words[2] = {BUFFER_UP_TO(LIMIT_RESULT), BUFFER_UP_TO(LIMIT_RESULT)};
    for (int i = 0; i < 2; i++)
        while (lists[i].count)
            text_append(&words[i], "%s%s", words[i].size ? "; " : "", list_next(&lists[i]));
    report(comparison, (struct difference){REASON_NEW_KERNEL, .before = buffer_string(&words[0]),
                                           .after = buffer_string(&words[1])});
    buffer_free(&words[0]);
    buffer_free(&words[1]);
}

static bool compare_compilers(struct comparison *comparison) {
    const struct compiler_name *pair[2] = {&comparison->old->request.compiler,
                                           &comparison->new->request.compiler};
    if (text_equals(pair[0]->identity, pair[1]->identity)) return false;
    char words[2][512];
    for (int i = 0; i < 2; i++)
        text_format(words[i], sizeof words[i], "%s, build %.8s", pair[i]->version,
                    pair[i]->identity);
    report(comparison,
           (struct difference){REASON_COMPILER_CHANGED, .before = words[0], .after = words[1]});
    return true;
}

static void compare_texts(struct comparison *comparison) {
    const struct entry_inputs *old = comparison->old, *new = comparison->new;
    if (!digest_equals(&old->source_digest, &new->source_digest)) {
        bool is_link = !tool_of(&new->request)->takes_source, deep = has_texts(comparison);
        if (is_link && deep)
            compare_lists(comparison, REASON_INPUT_CHANGED, list_inputs);
        else
            report(comparison,
                   (struct difference){is_link ? REASON_INPUT_CHANGED : REASON_SOURCE_CHANGED,
                                       .has_texts = deep,
                                       .old_text = slice_of_text(deep ? old->request.source : ""),
                                       .new_text = slice_of_text(deep ? new->request.source : "")});
    }
    if (digest_equals(&old->headers_digest, &new->headers_digest)) return;
    if (has_texts(comparison))
        compare_lists(comparison, REASON_HEADER_CHANGED, list_headers);
    else
        report(comparison, (struct difference){.reason = REASON_HEADER_CHANGED});
}

static const char *toolkit_dir(const struct compile_request *request) {
    struct text_list options = request_toolkit_options(request);
    return options.count ? list_next(&options) : "";
}

static const char *std_headers(const struct compile_request *request) {
    return *request->std_headers_dir ? "standard headers on" : "standard headers off";
}

static void compare_options(struct comparison *comparison, bool compilers_differ) {
    const struct compile_request *old = &comparison->old->request, *new = &comparison->new->request;
    if (!slice_equals(request_own_options(old).items, request_own_options(new).items))
        compare_lists(comparison, REASON_OPTION_CHANGED, list_options);
    else if (!compilers_differ && !slice_equals(old->options.items, new->options.items))
        report(comparison,
               (struct difference){REASON_OPTION_CHANGED, "the toolkit's folders",
                                   .before = toolkit_dir(old), .after = toolkit_dir(new)});
    report_words(comparison, REASON_OPTION_CHANGED, std_headers(old), std_headers(new));
}

void compare_requests(struct comparison *comparison) {
    const struct compile_request *old = &comparison->old->request, *new = &comparison->new->request;
    compare_expressions(comparison);
    bool compilers_differ = compare_compilers(comparison);
    compare_texts(comparison);
    compare_options(comparison, compilers_differ);
    if (!slice_equals(old->environment.items, new->environment.items))
        compare_lists(comparison, REASON_ENVIRONMENT_CHANGED, list_variables);
    if (options_traits(old->options) & options_traits(new->options) & OPTION_EMBEDS_PATHS) {
        bool moved = !text_equals(old->cwd, new->cwd);
        report_words(comparison, REASON_DIR_CHANGED, moved ? cwd_shown(old->cwd) : old->pwd,
                     moved ? cwd_shown(new->cwd) : new->pwd);
    }
    report_words(comparison, REASON_NAME_CHANGED, old->name, new->name);
}

static struct size_text describe(const struct dep *dep) {
    if (dep->kind == DEP_CONTENT) return text_of_size(dep->size);
    struct size_text words = {""};
    if (dep->kind != DEP_ABSENT) text_format(words.text, sizeof words.text, "%s", dep_state(dep));
    return words;
}

static void report_file(struct comparison *comparison, enum reason reason, const char *path,
                        const struct dep *old, const struct dep *new) {
    struct size_text before = describe(old), after = describe(new);
    bool both_read = old->kind == DEP_CONTENT && new->kind == DEP_CONTENT;
    struct block *old_text = both_read ? entry_inputs_file(comparison->old, old) : NULL;
    struct block *new_text = both_read ? entry_inputs_file(comparison->new, new) : NULL;
    report(comparison, (struct difference){
                           reason, path, before.text, after.text, .has_texts = old_text && new_text,
                           .old_text = block_slice(old_text), .new_text = block_slice(new_text)});
    block_unref(old_text);
    block_unref(new_text);
}

static bool was_touched(const struct dep *old, const struct dep *new) {
    return old->mtime_s != DEP_UNTIMED && new->mtime_s != DEP_UNTIMED &&
           (old->mtime_s != new->mtime_s || old->size != new->size);
}

static bool has_changed(const struct dep *old, const struct dep *new) {
    if (old->kind == new->kind)
        return old->detail != new->detail || !digest_equals(&old->digest, &new->digest) ||
               (old->kind == DEP_CONTENT && old->size != new->size);
    /* One compile may read a file that the other only looked for. */
    if (old->kind == DEP_PRESENT) return old->detail != S_IFREG;
    return new->kind != DEP_PRESENT || new->detail != S_IFREG;
}

/* A path that is the same file as `mine` on this side but not on the other, or NULL. */
static const char *unshared_alias(const struct entry_inputs *side, const struct dep *mine,
                                  const struct entry_inputs *other, const struct dep *theirs) {
    const char *path = side->deps.deps[mine->same_as].path;
    const struct dep *counterpart = entry_inputs_dep_at(other, path);
    return counterpart && counterpart->same_as != theirs->same_as ? path : NULL;
}

static void compare_file(struct comparison *comparison, const struct dep *old,
                         const struct dep *new) {
    const char *was_alias = unshared_alias(comparison->old, old, comparison->new, new);
    const char *is_alias = unshared_alias(comparison->new, new, comparison->old, old);
    struct difference difference = {REASON_FILE_CHANGED, .subject = new->path};
    char words[PATH_MAX];
    if (has_changed(old, new)) {
        report_file(comparison, REASON_FILE_CHANGED, new->path, old, new);
    } else if (was_touched(old, new)) {
        difference.after = "touched, and line information holds its time";
        report(comparison, difference);
    } else if (was_alias || is_alias) {
        text_format(words, sizeof words, "the same file as %s", is_alias ? is_alias : was_alias);
        difference.reason = REASON_FILE_ALIASED;
        difference.before = is_alias ? "a file of its own" : words;
        difference.after = is_alias ? words : "a file of its own";
        report(comparison, difference);
    }
}

void compare_files(struct comparison *comparison) {
    const struct entry_inputs *old = comparison->old, *new = comparison->new;
    if (!entry_inputs_load_deps(comparison->old) || !entry_inputs_load_deps(comparison->new))
        return;
    for (uint32_t i = 0; i < new->deps.count && !comparison->has_stopped; i++) {
        const struct dep *now = &new->deps.deps[i], *then = entry_inputs_dep_at(old, now->path);
        if (!then || now->kind == DEP_ABSENT) continue;
        if (then->kind == DEP_ABSENT)
            report_file(comparison, REASON_FILE_APPEARED, now->path, then, now);
        else
            compare_file(comparison, then, now);
    }
    for (uint32_t i = 0; i < old->deps.count && !comparison->has_stopped; i++) {
        const struct dep *then = &old->deps.deps[i], *now = entry_inputs_dep_at(new, then->path);
        if (now && now->kind == DEP_ABSENT && then->kind != DEP_ABSENT)
            report_file(comparison, REASON_FILE_VANISHED, then->path, then, now);
    }
}

void explain_difference(struct explanation *out, const struct difference *difference) {
    const char *before = difference->before, *after = difference->after;
    char detail[sizeof out->text];
    if (*difference->subject)
        text_format(detail, sizeof detail, "%s", difference->subject);
    else if (!*before || difference->reason == REASON_NEW_KERNEL)
        text_format(detail, sizeof detail, "%s", after);
    else if (*after)
        text_format(detail, sizeof detail, "%.200s (was %.200s)", after, before);
    else
        text_format(detail, sizeof detail, "%s is gone", before);
    explain(out, difference->reason, *detail ? detail : NULL);
}
