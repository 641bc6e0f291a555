#include "daemon/worker/pch/diagnostics.h"

#include <ctype.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/vfs/intercept.h"

static const uint8_t *find(struct slice text, const char *wanted) {
    return text.size ? memmem(text.at, text.size, wanted, strlen(wanted)) : NULL;
}

static void cut(struct buffer *log, size_t start, size_t end) {
    memmove(log->at + start, log->at + end, log->size - end);
    log->size -= end - start;
}

bool diagnostics_split(struct buffer *log, size_t *ret_prelude_size) {
    static const char message[] = "\": creating precompiled header file \"" PCH_PATH "\"\n";
    const uint8_t *found = find(buffer_slice(log), message);
    if (!found) return false;
    const uint8_t *newline = memrchr(log->at, '\n', (size_t)(found - log->at));
    *ret_prelude_size = newline ? (size_t)(newline + 1 - log->at) : 0;
    cut(log, *ret_prelude_size, (size_t)(found - log->at) + strlen(message));
    return true;
}

void diagnostics_join(struct buffer *log, struct slice prelude_part) {
    /* NVRTC says this once, after the first warning. */
    static const char remark[] =
        "\nRemark: The warnings can be suppressed with \"-diag-suppress <warning-number>\"\n";
    if (!prelude_part.size) return;
    const uint8_t *first = find(prelude_part, remark), *second = find(buffer_slice(log), remark);
    if (first && second) {
        size_t start = (size_t)(second - log->at), end = start + strlen(remark);
        bool has_blank_line = log->at[end] == '\n';
        cut(log, start + 1, end + has_blank_line);
    }
    struct buffer joined = BUFFER_UP_TO(log->limit);
    buffer_append(&joined, prelude_part.at, prelude_part.size);
    if (log->size) buffer_append(&joined, log->at, log->size);
    if (!log->size) buffer_append(&joined, "", 1);
    must_fit(&joined);
    buffer_free(log);
    *log = joined;
}

static bool is_in_item(uint64_t line, const struct prelude *prelude, size_t count, bool deferred) {
    for (size_t i = 0; i < count; i++) {
        const struct prelude_item *item = &prelude->items[i];
        if (item->is_deferred == deferred && line - item->line < item->line_count) return true;
    }
    return false;
}

static bool ends_with(struct slice text, const char *suffix) {
    size_t size = strlen(suffix);
    return text.size >= size && slice_is(slice_from(text, text.size - size), suffix);
}

/* The last line of `before` that is not indented, which starts the diagnostic with its file. */
static struct slice last_head(struct slice before) {
    size_t start = before.size, end = start;
    for (; start; start--) {
        if (before.at[start - 1] != '\n') continue;
        if (!isspace(before.at[start])) break;
        end = start;
    }
    return (struct slice){before.at + start, end - start};
}

/* A place is written "FILE(N)", "line N of FILE", or "line N" in the diagnostic's own file. Some
 * releases rewrite the directories in a name, so only its last part is compared. */
static bool may_be_line_of(struct slice before, struct slice after, const char *program) {
    if (ends_with(before, "("))
        return ends_with((struct slice){before.at, before.size - 1}, program);
    if (!ends_with(before, "line ")) return false;
    if (!slice_starts_with(after, " of ", 4)) return slice_contains(last_head(before), program);
    const uint8_t *newline = find(after, "\n");
    if (newline) after.size = (size_t)(newline - after.at);
    return slice_contains(after, program);
}

bool diagnostics_refer_to(struct slice log, const char *program, const struct prelude *prelude,
                          size_t count, bool deferred) {
    for (size_t start = 0, end = 0; start < log.size; start = ++end) {
        uint64_t line = 0;
        for (; end < log.size && isdigit(log.at[end]); end++) line = 10 * line + log.at[end] - '0';
        if (end > start && is_in_item(line, prelude, count, deferred) &&
            may_be_line_of((struct slice){log.at, start}, slice_from(log, end), basename(program)))
            return true;
    }
    return false;
}
