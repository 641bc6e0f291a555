/* The credentials that sign a request to S3. */
#pragma once

#include "base/error.h"

struct aws_keys {
    char id[256]; /* "" for anonymous requests */
    char secret[4096];
    char token[16 * KIB]; /* "" without a session */
};

/* Copies the three texts. Fails if one cannot go into an HTTP header. */
bool aws_keys_set(struct aws_keys *keys, const char *id, const char *secret, const char *token,
                  struct error *err);

bool aws_keys_equal(const struct aws_keys *a, const struct aws_keys *b);
