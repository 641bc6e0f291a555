#include "cache/remote/http/aws_keys.h"

#include "base/text.h"

bool aws_keys_set(struct aws_keys *keys, const char *id, const char *secret, const char *token,
                  struct error *err) {
    if (strpbrk(id, "\r\n") || strpbrk(secret, "\r\n") || strpbrk(token, "\r\n"))
        return fail(err, ERROR_INVALID, "an AWS key or token has a line break in it");
    if (text_format(keys->id, sizeof keys->id, "%s", id) &&
        text_format(keys->secret, sizeof keys->secret, "%s", secret) &&
        text_format(keys->token, sizeof keys->token, "%s", token))
        return true;
    return fail(err, ERROR_INVALID, "an AWS key or token is too long");
}

bool aws_keys_equal(const struct aws_keys *a, const struct aws_keys *b) {
    return text_equals(a->id, b->id) && text_equals(a->secret, b->secret) &&
           text_equals(a->token, b->token);
}
