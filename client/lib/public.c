#include "client/lib/public.h"

#include <string.h>

#include "base/text.h"
#include "proto/message.h"

#define SAME(outside, inside) _Static_assert((int)(outside) == (int)(inside), #outside)
SAME(KILN_ECOMPILE, ERROR_COMPILE);
SAME(KILN_EOPTION, ERROR_OPTION);
SAME(KILN_EINVAL, ERROR_INVALID);
SAME(KILN_ENOMEM, ERROR_MEMORY);
SAME(KILN_EIO, ERROR_IO);
SAME(KILN_ENOCOMPILER, ERROR_NO_COMPILER);
SAME(KILN_EDAEMON, ERROR_DAEMON);
SAME(KILN_EPROTOCOL, ERROR_PROTOCOL);
SAME(KILN_ELIMIT, ERROR_LIMIT);
SAME(KILN_ETIMEOUT, ERROR_TIMEOUT);
SAME(KILN_ECRASH, ERROR_CRASH);
SAME(KILN_ENOTFOUND, ERROR_NOT_FOUND);
SAME(KILN_ESTORE, ERROR_STORE);
SAME(KILN_ELINK, ERROR_LINK);
SAME(KILN_ECANCELLED, ERROR_CANCELLED);
SAME(KILN_EPENDING, ERROR_PENDING);
SAME(KILN_ENOGPU, ERROR_NO_GPU);
SAME(KILN_EGPU, ERROR_GPU);
SAME(KILN_CUBIN, CODE_CUBIN);
SAME(KILN_PTX, CODE_PTX);
SAME(KILN_LTOIR, CODE_LTOIR);
SAME(KILN_OPTIXIR, CODE_OPTIXIR);
SAME(KILN_TILEIR, CODE_TILEIR);
SAME(KILN_HIT, OUTCOME_HIT);
SAME(KILN_MISS, OUTCOME_MISS);
SAME(KILN_JOINED, OUTCOME_JOINED);
SAME(KILN_BYPASS, OUTCOME_BYPASS);
SAME(KILN_REMOTE, OUTCOME_REMOTE);

kiln_status public_status(bool ok, const struct error *err, kiln_error *out) {
    if (ok) return KILN_OK;
    if (out) {
        out->code = (kiln_status)err->code;
        text_format(out->text, sizeof out->text, "%s", err->text);
    }
    return (kiln_status)err->code;
}

kiln_status public_misuse(const char *sentence, kiln_error *out) {
    struct error err;
    return public_status(fail(&err, ERROR_INVALID, "%s", sentence), &err, out);
}

bool public_import(const struct public_struct *type, const void *given, void *ret,
                   struct error *err) {
    if (!given) return fail(err, ERROR_INVALID, "the %s is NULL", type->name);
    const uint32_t *head = given, size = head[0]; /* and head[1] is the flags */
    bool is_first_layout = type->first_size && size == type->first_size;
    if (size < type->size && !is_first_layout)
        return fail(err, ERROR_INVALID, "kiln_%s.size is %u; start from %s", type->name, size,
                    type->initializer);
    memset(ret, 0, type->size);
    memcpy(ret, given, min_u64(size, type->size));
    bool too_new = head[1] & ~type->flags;
    for (size_t i = type->size; i < size && !too_new; i++) too_new = ((const uint8_t *)given)[i];
    if (!too_new) return true;
    return fail(err, ERROR_INVALID,
                "the %s uses a field or flag that Kiln " KILN_RELEASE " lacks; upgrade libkiln",
                type->name);
}

const char *kiln_version(void) {
    return KILN_RELEASE;
}

const char *kiln_status_name(kiln_status status) {
    return error_name((enum error_code)status);
}

const char *kiln_outcome_name(kiln_outcome outcome) {
    return outcome_name((enum outcome)outcome);
}
