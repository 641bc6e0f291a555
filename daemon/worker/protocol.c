#include "daemon/worker/protocol.h"

#include "cache/digest.h"
#include "cache/reason.h"

void work_done_encode(struct buffer *out, const struct work_done *done) {
    buffer_u32(out, done->bypass);
    buffer_text(out, done->bypass_text);
    buffer_u32(out, done->pch_flags);
    buffer_u32(out, done->compile_ms);
    buffer_u32(out, done->is_last);
    buffer_bytes(out, done->pch_keys);
    buffer_bytes(out, done->outputs);
    buffer_bytes(out, done->deps);
    buffer_bytes(out, done->files);
}

bool work_done_decode(struct slice payload, struct work_done *ret) {
    struct reader in = reader_of(payload);
    ret->bypass = reader_u32(&in);
    ret->bypass_text = reader_text(&in);
    ret->pch_flags = reader_u32(&in);
    ret->compile_ms = reader_u32(&in);
    ret->is_last = reader_u32(&in);
    ret->pch_keys = reader_bytes(&in);
    ret->outputs = reader_bytes(&in);
    ret->deps = reader_bytes(&in);
    ret->files = reader_bytes(&in);
    return !in.bad && ret->bypass < REASON_COUNT && ret->pch_keys.size % DIGEST_SIZE == 0;
}
