#include "client/lib/public.h"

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
SAME(KILN_CUBIN, CODE_CUBIN);
SAME(KILN_PTX, CODE_PTX);
SAME(KILN_LTOIR, CODE_LTOIR);
SAME(KILN_OPTIXIR, CODE_OPTIXIR);
SAME(KILN_HIT, OUTCOME_HIT);
SAME(KILN_MISS, OUTCOME_MISS);
SAME(KILN_JOINED, OUTCOME_JOINED);
SAME(KILN_BYPASS, OUTCOME_BYPASS);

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

const char *kiln_version(void) {
    return KILN_RELEASE;
}

const char *kiln_status_name(kiln_status status) {
    return error_name((enum error_code)status);
}

const char *kiln_outcome_name(kiln_outcome outcome) {
    static const char *const names[OUTCOME_COUNT] = {"hit", "miss", "joined", "bypass"};
    return (unsigned)outcome < OUTCOME_COUNT ? names[outcome] : "unknown";
}
