/* The little of XML that S3's listings and errors need: elements that have no attributes, and do
 * not hold others of their own name. */
#pragma once

#include "cache/remote/common/backend.h"

/* The first such element's text, decoded. Otherwise, or if it does not fit, false and "". */
bool xml_text(struct slice xml, const char *tag, char *out, size_t capacity);

struct s3_cursor {
    char text[4096]; /* "" before the first page and after the last */
};

/* Adds the objects under `prefix` in one page of a listing, and moves `cursor` on. */
bool s3_page_parse(struct slice xml, const char *prefix, int64_t now_ms, struct buffer *listing,
                   struct s3_cursor *cursor, struct error *err);
