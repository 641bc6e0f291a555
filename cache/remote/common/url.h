/* URLs of remote caches. No error repeats any part of a URL, since a mistyped one may have its
 * password anywhere. */
#pragma once

#include <limits.h>

#include "base/bytes.h"
#include "base/error.h"

struct url {
    char scheme[16];                /* in small letters; "file" for a bare path */
    char user[256], password[4096]; /* decoded */
    char host[256];                 /* without brackets */
    char authority[272];            /* the host and port, as written */
    uint16_t port;                  /* 0 if there is none */
    char path[PATH_MAX];            /* decoded only for a file; otherwise no slash ends it */
    char query[1024];               /* as written */
};

bool url_parse(const char *text, struct url *ret_url, struct error *err);

/* False if an escape is malformed or a NUL, or `out` is too small. */
bool url_decode(struct slice text, char *out, size_t capacity);

/* Escapes all but the unreserved characters and those in `kept`, just as SigV4 does. */
void url_encode(struct buffer *out, const char *text, const char *kept);
