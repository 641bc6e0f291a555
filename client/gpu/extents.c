#include "client/gpu/extents.h"

#include <stdlib.h>
#include <string.h>

bool extents_reserve(struct extents *extents, size_t changes, struct error *err) {
    size_t needed = extents->count + 2 * changes;
    if (needed <= extents->capacity) return true;
    struct extent *runs = realloc(extents->runs, 2 * needed * sizeof *runs);
    if (!runs) return fail_memory(err);
    extents->runs = runs;
    extents->capacity = 2 * needed;
    return true;
}

void extents_append(struct extents *extents, size_t end, unsigned state) {
    if (extents->count && extents->runs[extents->count - 1].state == state) extents->count--;
    if (end) extents->runs[extents->count++] = (struct extent){end, state};
}

static size_t run_containing(const struct extents *extents, size_t byte) {
    size_t low = 0, high = extents->count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (extents->runs[middle].end > byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

unsigned extents_first(const struct extents *extents, struct span *span) {
    const struct extent *run = &extents->runs[run_containing(extents, span->begin)];
    span->end = min_u64(span->end, run->end);
    return run->state;
}

/* Has a run end at `boundary`, and returns how many lie before it. */
static size_t split(struct extents *extents, size_t boundary) {
    if (!boundary) return 0;
    size_t index = run_containing(extents, boundary - 1);
    struct extent *run = &extents->runs[index];
    if (run->end > boundary) {
        memmove(run + 1, run, (extents->count++ - index) * sizeof *run);
        run->end = boundary;
    }
    return index + 1;
}

void extents_change(struct extents *extents, struct span span, unsigned keep, unsigned add) {
    if (span.begin == span.end) return;
    struct extent *runs = extents->runs, *first = &runs[run_containing(extents, span.begin)];
    if (first->end >= span.end && ((first->state & keep) | add) == first->state) return;

    size_t from = split(extents, span.begin), to = split(extents, span.end), count = extents->count;
    for (size_t i = from; i < to; i++) runs[i].state = (runs[i].state & keep) | add;
    extents->count = from;
    for (size_t i = from; i < count; i++) extents_append(extents, runs[i].end, runs[i].state);
}
