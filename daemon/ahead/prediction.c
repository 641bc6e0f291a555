#include "daemon/ahead/prediction.h"

#include "base/text.h"
#include "cache/change.h"
#include "cache/key.h"
#include "proto/placeholder_cwd.h"

/* Loading a larger request would hold up the store, and with it the callers' lookups. */
#define MAX_REQUEST_SIZE (16 * MIB)

void change_free(struct change *change) {
    compile_input_unref(change->after);
    block_unref(change->before);
}

bool prediction_suits_size(size_t size) {
    return size <= MAX_REQUEST_SIZE;
}

/* Both functions take `payload`, which may be NULL, and return a new one or NULL. */

static struct block *with_change(struct store *store, struct change *change,
                                 struct block *payload) {
    if (payload && !change->before) change->before = store_load_request(store, &change->before_key);
    if (!payload || !change->before) return payload;
    struct compile_request before, request;
    struct buffer changed = BUFFER_UP_TO(MAX_REQUEST_SIZE);
    request_decode(block_slice(change->before), &before);
    request_decode(block_slice(payload), &request);
    change_apply(&before, &change->after->args, &request, &changed);
    block_unref(payload);
    payload = changed.error ? NULL : block_copy(buffer_slice(&changed));
    buffer_free(&changed);
    return payload;
}

/* What is outside the key comes from the process. That includes the compiler's paths, since the
 * stored ones may be another machine's, and a worker loads what they name. */
static struct block *as_guess(const struct compile_request *latest, struct block *payload,
                              struct digest *ret_key) {
    if (!payload) return NULL;
    struct compile_request request;
    request_decode(block_slice(payload), &request);
    bool has_compiler = text_equals(request.compiler.identity, latest->compiler.identity);
    request.compiler = latest->compiler;
    request.command = latest->command;
    if (!text_equals(request.cwd, PLACEHOLDER_CWD) && !text_equals(latest->cwd, PLACEHOLDER_CWD)) {
        request.cwd = latest->cwd;
        request.pwd = latest->pwd;
    }
    request.flags &= REQUEST_TOOLKIT_HEADERS | REQUEST_TEMPORARY_PATH;
    request.flags |= latest->flags & (REQUEST_PCH | REQUEST_CLEAN_TEXT);
    /* The last flag has the daemon decline what could not be stored. */
    request.flags |= REQUEST_PREFETCH | REQUEST_TRIAL | REQUEST_CAN_COMPILE;
    *ret_key = key_of(&request);
    struct buffer guess = BUFFER_UP_TO(MAX_REQUEST_SIZE);
    request_encode(&guess, &request);
    block_unref(payload);
    payload = has_compiler && !guess.error ? block_copy(buffer_slice(&guess)) : NULL;
    buffer_free(&guess);
    return payload;
}

struct block *predict_request(struct store *store, const struct prediction_input *input,
                              struct digest *ret_key) {
    struct block *payload = store_load_request(store, input->key);
    for (size_t i = 0; i < input->change_count; i++)
        payload = with_change(store, &input->changes[i], payload);
    return as_guess(input->latest, payload, ret_key);
}
