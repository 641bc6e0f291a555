/* Myers's greedy search for the shortest edit script. */
#include "base/diff.h"

#include <assert.h>
#include <stdlib.h>

#include "base/text.h"

#define CONTEXT 3

/* The search takes memory by the square of this limit. Texts that need more edits are shown with
 * all the lines between their common start and end replaced. */
#define MAX_EDITS 1500

struct diff_line {
    struct slice text; /* with its newline, if it has one */
    bool is_changed;
};

struct diff_side {
    struct diff_line *lines;
    ptrdiff_t count;
};

static struct diff_side split(struct slice text, struct buffer *out) {
    for (struct reader in = reader_of(text); in.left;) {
        const uint8_t *end = memchr(in.at, '\n', in.left);
        struct diff_line line = {reader_take(&in, end ? (size_t)(end + 1 - in.at) : in.left), true};
        buffer_append(out, &line, sizeof line);
    }
    return (struct diff_side){(struct diff_line *)out->at,
                              (ptrdiff_t)(out->size / sizeof(struct diff_line))};
}

static bool are_equal(struct diff_side a, ptrdiff_t x, struct diff_side b, ptrdiff_t y) {
    return x >= 0 && x < a.count && y >= 0 && y < b.count &&
           slice_equals(a.lines[x].text, b.lines[y].text);
}

/* How far into the old text `edits` edits reach on diagonal k, which is x - y. */
static ptrdiff_t *reach(ptrdiff_t *table, ptrdiff_t edits, ptrdiff_t k) {
    return &table[edits * (edits + 1) / 2 + (k + edits) / 2];
}

/* The diagonal from which the last edit comes. */
static ptrdiff_t diagonal_before(ptrdiff_t *table, ptrdiff_t edits, ptrdiff_t k) {
    bool inserts = k == -edits || (k != edits && *reach(table, edits - 1, k - 1) <
                                                     *reach(table, edits - 1, k + 1));
    return inserts ? k + 1 : k - 1;
}

static ptrdiff_t start_of_run(ptrdiff_t *table, ptrdiff_t edits, ptrdiff_t k) {
    if (!edits) return 0;
    ptrdiff_t before = diagonal_before(table, edits, k);
    return *reach(table, edits - 1, before) + (before < k ? 1 : 0);
}

static void mark_runs(ptrdiff_t *table, ptrdiff_t edits, struct diff_side a, struct diff_side b) {
    for (ptrdiff_t k = a.count - b.count; edits >= 0; edits--) {
        for (ptrdiff_t x = start_of_run(table, edits, k); x < *reach(table, edits, k); x++)
            a.lines[x].is_changed = b.lines[x - k].is_changed = false;
        if (edits) k = diagonal_before(table, edits, k);
    }
}

static void mark_common(struct diff_side a, struct diff_side b) {
    for (; are_equal(a, 0, b, 0); a.lines++, a.count--, b.lines++, b.count--)
        a.lines->is_changed = b.lines->is_changed = false;
    while (are_equal(a, a.count - 1, b, b.count - 1))
        a.lines[--a.count].is_changed = b.lines[--b.count].is_changed = false;
    ptrdiff_t max_edits = a.count + b.count < MAX_EDITS ? a.count + b.count : MAX_EDITS;
    ptrdiff_t *table = calloc((size_t)((max_edits + 1) * (max_edits + 2) / 2), sizeof *table);
    bool is_found = !a.count || !b.count;
    for (ptrdiff_t edits = 0; table && !is_found && edits <= max_edits; edits++) {
        for (ptrdiff_t k = -edits; k <= edits && !is_found; k += 2) {
            ptrdiff_t x = start_of_run(table, edits, k);
            while (are_equal(a, x, b, x - k)) x++;
            *reach(table, edits, k) = x;
            is_found = x == a.count && x - k == b.count;
        }
        if (is_found) mark_runs(table, edits, a, b);
    }
    free(table);
}

static void append_line(struct buffer *out, char mark, struct slice text) {
    buffer_append(out, &mark, 1);
    for (size_t i = 0; i < text.size; i++)
        buffer_append(out, text.at[i] ? (const void *)&text.at[i] : "\\x00", text.at[i] ? 1 : 4);
    if (text.at[text.size - 1] != '\n')
        buffer_append_string(out, "\n\\ No newline at end of file\n");
}

struct diff_position {
    ptrdiff_t x, y;
};

/* Moves past one line, and returns its mark. */
static char step(struct diff_side a, struct diff_side b, struct diff_position *at) {
    char mark = ' ';
    if (at->y < b.count && b.lines[at->y].is_changed) mark = '+';
    if (at->x < a.count && a.lines[at->x].is_changed) mark = '-';
    if (mark != '+') at->x++;
    if (mark != '-') at->y++;
    return mark;
}

static void append_hunk(struct buffer *out, struct diff_side a, struct diff_side b,
                        struct diff_position at, struct diff_position end) {
    /* An empty range is numbered by the line before it. */
    text_append(out, "@@ -%td,%td +%td,%td @@\n", end.x > at.x ? at.x + 1 : at.x, end.x - at.x,
                end.y > at.y ? at.y + 1 : at.y, end.y - at.y);
    while (at.x < end.x || at.y < end.y) {
        char mark = step(a, b, &at);
        const struct diff_line *lines = mark == '+' ? b.lines : a.lines;
        assert(lines);
        append_line(out, mark, lines[(mark == '+' ? at.y : at.x) - 1].text);
    }
}

static void append_hunks(struct buffer *out, struct diff_side a, struct diff_side b) {
    struct diff_position at = {0}, start = {0}, end = {0};
    bool is_open = false;
    for (ptrdiff_t common = 0; at.x < a.count || at.y < b.count;) {
        struct diff_position before = at;
        bool is_change = step(a, b, &at) != ' ';
        if (is_change && !is_open) {
            ptrdiff_t lead = common < CONTEXT ? common : CONTEXT;
            start = (struct diff_position){before.x - lead, before.y - lead};
            is_open = true;
        }
        common = is_change ? 0 : common + 1;
        if (common <= CONTEXT) end = at;
        if (is_open && common > 2 * CONTEXT) {
            append_hunk(out, a, b, start, end);
            is_open = false;
        }
    }
    if (is_open) append_hunk(out, a, b, start, end);
}

void diff_append(struct buffer *out, struct slice old, struct slice new) {
    struct buffer line_arrays[2] = {BUFFER_UP_TO(4 * GIB), BUFFER_UP_TO(4 * GIB)};
    struct diff_side a = split(old, &line_arrays[0]), b = split(new, &line_arrays[1]);
    if (line_arrays[0].error || line_arrays[1].error) out->error = BUFFER_OUT_OF_MEMORY;
    mark_common(a, b);
    append_hunks(out, a, b);
    buffer_free(&line_arrays[0]);
    buffer_free(&line_arrays[1]);
}
