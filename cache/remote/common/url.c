#include "cache/remote/common/url.h"

#include "base/text.h"

static struct slice between(const char *start, const char *end) {
    return (struct slice){(const uint8_t *)start, (size_t)(end - start)};
}

static bool copy(struct slice text, char *out, size_t capacity) {
    return text.size < capacity && text_format(out, capacity, "%.*s", (int)text.size, text.at);
}

bool url_decode(struct slice text, char *out, size_t capacity) {
    size_t length = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.at[i];
        if (byte == '%') {
            if (text.size - i < 3) return false;
            const char digits[] = {(char)text.at[i + 1], (char)text.at[i + 2], '\0'};
            if (text_parse_hex(digits, &byte, 1) != 2) return false;
            i += 2;
        }
        if (!byte || length + 1 >= capacity) return false;
        out[length++] = (char)byte;
    }
    out[length] = '\0';
    return true;
}

void url_encode(struct buffer *out, const char *text, const char *kept) {
    for (; *text; text++) {
        if (strchr(URL_UNRESERVED, *text) || strchr(kept, *text))
            buffer_append(out, text, 1);
        else
            text_append(out, "%%%02X", (uint8_t)*text);
    }
}

static bool parse_credentials(const char *start, const char *end, struct url *url) {
    const char *colon = memchr(start, ':', (size_t)(end - start));
    return url_decode(between(start, colon ? colon : end), url->user, sizeof url->user) &&
           (!colon || url_decode(between(colon + 1, end), url->password, sizeof url->password));
}

static bool parse_authority(struct slice text, struct url *url) {
    if (!copy(text, url->authority, sizeof url->authority)) return false;
    bool is_ipv6 = *url->authority == '[';
    const char *host = url->authority + is_ipv6;
    const char *rest = host + strspn(host, is_ipv6 ? "0123456789abcdefABCDEF:." : URL_UNRESERVED);
    if (rest == host || !copy(between(host, rest), url->host, sizeof url->host)) return false;
    if (is_ipv6 && *rest++ != ']') return false;
    if (!*rest) return true;
    uint64_t port;
    if (*rest != ':' || !text_parse_count(rest + 1, &port) || !port || port > UINT16_MAX)
        return false;
    url->port = (uint16_t)port;
    return true;
}

static bool parse_file(const char *rest, struct url *url, struct error *err) {
    if (text_after(rest, "localhost/")) rest += strlen("localhost");
    if (*rest != '/')
        return fail(err, ERROR_INVALID,
                    "a file URL needs three slashes, as in file:///shared/kiln");
    if (url_decode(slice_of_text(rest), url->path, sizeof url->path)) return true;
    return fail(err, ERROR_INVALID, "the URL's path is too long, or has a %% that should be %%25");
}

static bool parse_server(const char *rest, struct url *url, struct error *err) {
    for (const char *at = rest; *at; at++)
        if ((uint8_t)*at <= ' ' || *at == 0x7f || *at == '#')
            return fail(err, ERROR_INVALID,
                        "the URL has a blank, a control character or a #; write it as %%XX");
    const char *path = rest + strcspn(rest, "/?"), *query = strchrnul(path, '?');
    const char *at_sign = strrchr(rest, '@');
    if (at_sign && at_sign > path)
        return fail(err, ERROR_INVALID,
                    "the URL has an @ after a / or a ?; write these as %%40, %%2F and %%3F");
    if (at_sign && !parse_credentials(rest, at_sign, url))
        return fail(err, ERROR_INVALID,
                    "the URL's user or password is too long, or has a %% that should be %%25");
    if (!parse_authority(between(at_sign ? at_sign + 1 : rest, path), url))
        return fail(err, ERROR_INVALID, "the URL's host or port is missing or malformed");
    const char *path_end = query;
    while (path_end > path && path_end[-1] == '/') path_end--;
    bool fits = copy(between(path, path_end), url->path, sizeof url->path) &&
                copy(slice_of_text(*query ? query + 1 : ""), url->query, sizeof url->query);
    if (fits) return true;
    return fail(err, ERROR_INVALID, "the URL is too long");
}

bool url_parse(const char *text, struct url *ret_url, struct error *err) {
    if (*text == '/') {
        *ret_url = (struct url){.scheme = "file"};
        return copy(slice_of_text(text), ret_url->path, sizeof ret_url->path) ||
               fail(err, ERROR_INVALID, "the path is too long");
    }
    *ret_url = (struct url){0};
    size_t length = strspn(text, LETTERS "0123456789+");
    const char *rest = text_after(text + length, "://");
    if (!rest || !length || length >= sizeof ret_url->scheme)
        return fail(err, ERROR_INVALID,
                    "expected a URL such as redis://host or s3://bucket, or an absolute path");
    for (size_t i = 0; i < length; i++) ret_url->scheme[i] = (char)text_fold(text[i]);
    return text_equals(ret_url->scheme, "file") ? parse_file(rest, ret_url, err)
                                                : parse_server(rest, ret_url, err);
}
