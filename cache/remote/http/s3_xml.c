#include "cache/remote/http/s3_xml.h"

#include <stdlib.h>
#include <time.h>

#include "base/text.h"

/* Moves `xml` past the next "<SLASH TAG>". Returns where that starts, or NULL. */
static const uint8_t *skip_tag(struct slice *xml, const char *slash, const char *tag) {
    char markup[64];
    text_format(markup, sizeof markup, "<%s%s>", slash, tag);
    const uint8_t *found = xml->size ? memmem(xml->at, xml->size, markup, strlen(markup)) : NULL;
    if (!found) return NULL;
    size_t passed = (size_t)(found - xml->at) + strlen(markup);
    *xml = (struct slice){xml->at + passed, xml->size - passed};
    return found;
}

/* Finds the next such element, and moves `xml` past it. */
static bool xml_next(struct slice *xml, const char *tag, struct slice *ret_content) {
    if (!skip_tag(xml, "", tag)) return false;
    const uint8_t *start = xml->at, *end = skip_tag(xml, "/", tag);
    if (end) *ret_content = (struct slice){start, (size_t)(end - start)};
    return end;
}

/* Reads what follows an ampersand. Returns NUL unless it stands for an ASCII character. */
static char read_entity(struct reader *text) {
    static const struct {
        const char *name;
        char letter;
    } named[] = {{"amp", '&'}, {"lt", '<'}, {"gt", '>'}, {"quot", '"'}, {"apos", '\''}};
    char name[8] = "", *end;
    const uint8_t *semicolon = memchr(text->at, ';', min_u64(text->left, sizeof name));
    if (!semicolon) return '\0';
    size_t length = (size_t)(semicolon - text->at);
    memcpy(name, text->at, length);
    reader_take(text, length + 1);
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (text_equals(name, named[i].name)) return named[i].letter;
    if (*name != '#') return '\0';
    unsigned long code = name[1] == 'x' ? strtoul(name + 2, &end, 16) : strtoul(name + 1, &end, 10);
    return code < 0x80 && !*end ? (char)code : '\0';
}

bool xml_text(struct slice xml, const char *tag, char *out, size_t capacity) {
    struct slice content = {0};
    bool ok = xml_next(&xml, tag, &content);
    size_t length = 0;
    for (struct reader text = reader_of(content); ok && text.left; length++) {
        char letter = (char)*text.at;
        reader_take(&text, 1);
        out[length] = letter == '&' ? read_entity(&text) : letter;
        ok = out[length] && length + 1 < capacity;
    }
    out[ok ? length : 0] = '\0';
    return ok;
}

/* Skips an object that is malformed, or not under `prefix`. */
static bool add_object(struct slice xml, const char *prefix, int64_t now_ms, struct buffer *listing,
                       struct error *err) {
    char key[1025], size_text[24], written[40];
    uint64_t size;
    struct tm time = {0};
    if (!xml_text(xml, "Key", key, sizeof key) || !text_after(key, prefix) ||
        !xml_text(xml, "Size", size_text, sizeof size_text) ||
        !text_parse_count(size_text, &size) ||
        !xml_text(xml, "LastModified", written, sizeof written) ||
        !strptime(written, "%Y-%m-%dT%H:%M:%S", &time))
        return true;
    int64_t idle_ms = now_ms - (int64_t)timegm(&time) * 1000;
    return listing_add(listing, text_after(key, prefix), size, idle_ms, err);
}

bool s3_page_parse(struct slice xml, const char *prefix, int64_t now_ms, struct buffer *listing,
                   struct s3_cursor *cursor, struct error *err) {
    for (struct slice rest = xml, contents; xml_next(&rest, "Contents", &contents);)
        if (!add_object(contents, prefix, now_ms, listing, err)) return false;
    char has_more[8];
    struct s3_cursor next = {""};
    xml_text(xml, "IsTruncated", has_more, sizeof has_more);
    bool is_last = text_equals(has_more, "false");
    if (!is_last) xml_text(xml, "NextContinuationToken", next.text, sizeof next.text);
    if (!is_last && (!*next.text || text_equals(next.text, cursor->text)))
        return fail(err, ERROR_PROTOCOL, "the bucket's listing is not what S3 would give");
    *cursor = next;
    return true;
}
