#include "cache/remote/http/aws_ini.h"

#include <strings.h>

#include "base/text.h"

static struct slice between(const uint8_t *start, const uint8_t *end) {
    return (struct slice){start, (size_t)(end - start)};
}

static const uint8_t *end_of(struct slice text) {
    return text.at + text.size;
}

/* Where the first of these characters is, or else the end. */
static const uint8_t *find_any(struct slice text, const char *characters) {
    const uint8_t *at = text.at;
    while (at < end_of(text) && (!*at || !strchr(characters, *at))) at++;
    return at;
}

static bool is_blank(uint8_t byte) {
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static struct slice trim(struct slice text) {
    while (text.size && is_blank(*text.at)) text = slice_from(text, 1);
    while (text.size && is_blank(text.at[text.size - 1])) text.size--;
    return text;
}

static struct slice take_line(struct slice *rest) {
    struct slice line = between(rest->at, find_any(*rest, "\n"));
    *rest = slice_from(*rest, min_u64(line.size + 1, rest->size));
    return line;
}

static bool is_empty_or_comment(struct slice trimmed) {
    return !trimmed.size || *trimmed.at == '#' || *trimmed.at == ';';
}

static struct slice unquote(struct slice text) {
    bool has_quotes = text.size >= 2 && (*text.at == '"' || *text.at == '\'') &&
                      text.at[text.size - 1] == *text.at;
    return has_quotes ? between(text.at + 1, end_of(text) - 1) : text;
}

static bool heading_matches(struct slice line, const char *kind, const char *name) {
    struct slice heading = trim(between(line.at + 1, find_any(line, "]")));
    if (!*kind) return slice_is(heading, name);
    const uint8_t *blank = find_any(heading, " \t");
    return slice_is(between(heading.at, blank), kind) &&
           slice_is(unquote(trim(between(blank, end_of(heading)))), name);
}

struct slice ini_section(struct slice file, const char *kind, const char *name) {
    struct slice section = {0};
    bool is_inside = false;
    for (struct slice rest = file; rest.size;) {
        struct slice line = trim(take_line(&rest));
        if (slice_starts_with(line, "[", 1)) {
            is_inside = heading_matches(line, kind, name);
            if (is_inside) section.at = rest.at;
        }
        if (is_inside) section = between(section.at, rest.at);
    }
    return section;
}

static bool key_matches(struct slice written, const char *key) {
    return written.size == strlen(key) &&
           strncasecmp((const char *)written.at, key, written.size) == 0;
}

struct slice ini_value(struct slice lines, const char *key) {
    struct slice value = {0};
    size_t key_indent = SIZE_MAX;
    bool is_inside = false;
    for (struct slice rest = lines; rest.size;) {
        struct slice line = take_line(&rest), text = trim(line);
        if (is_empty_or_comment(text)) continue;
        size_t indent = (size_t)(text.at - line.at);
        if (indent <= key_indent) {
            const uint8_t *sign = find_any(text, "=:");
            key_indent = indent;
            is_inside = sign < end_of(text) && key_matches(trim(between(text.at, sign)), key);
            if (is_inside) value.at = sign + 1;
        }
        if (is_inside) value = between(value.at, end_of(text));
    }
    return value;
}

bool ini_copy(struct slice value, char *out, size_t capacity) {
    size_t length = 0;
    *out = '\0';
    for (struct slice rest = value; rest.size;) {
        /* The first line follows the key, so a # there is part of the value. */
        bool is_first = rest.at == value.at;
        struct slice text = trim(take_line(&rest));
        if (!is_first && is_empty_or_comment(text)) continue;
        if (!text_format(out + length, capacity - length, "%s%.*s", length ? " " : "",
                         (int)text.size, text.at))
            return false;
        length += strlen(out + length);
    }
    return true;
}
