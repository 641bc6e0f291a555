#include "proto/outputs.h"

#include <string.h>

struct slice outputs_whole_log(const struct outputs *outputs) {
    return (struct slice){(const uint8_t *)outputs->log,
                          strlen(outputs->log) + 1 + outputs->log_excess};
}

bool outputs_have_names(const struct outputs *outputs) {
    bool is_tile_only = outputs->code[CODE_TILEIR].size;
    for (int kind = 0; kind < CODE_TILEIR; kind++) is_tile_only &= !outputs->code[kind].size;
    return outputs->status == NVRTC_OK && !is_tile_only;
}

void outputs_encode(struct buffer *out, const struct outputs *outputs) {
    buffer_u32(out, outputs->status);
    struct slice log = outputs_whole_log(outputs);
    buffer_u32(out, (uint32_t)log.size - 1);
    buffer_append(out, log.at, log.size);
    buffer_text(out, outputs->advice);
    buffer_list(out, outputs->lowered);
    for (int kind = 0; kind <= CODE_OPTIXIR; kind++) buffer_bytes(out, outputs->code[kind]);
    buffer_bytes(out, outputs->reports);

    /* Each of the two optional groups is left out if it and all that follows are empty. */
    bool has_reason = outputs->pch_reason && *outputs->pch_reason;
    bool has_last_group =
        outputs->code[CODE_TILEIR].size || outputs->error_log_length || outputs->info_log_length;
    if (!has_reason && !has_last_group) return;
    buffer_text(out, has_reason ? outputs->pch_reason : "");
    buffer_text(out, has_reason ? outputs->pch_why : "");
    if (!has_last_group) return;
    buffer_bytes(out, outputs->code[CODE_TILEIR]);
    buffer_u32(out, outputs->error_log_length);
    buffer_u32(out, outputs->info_log_length);
}

bool outputs_decode(struct slice bytes, struct outputs *ret) {
    struct reader in = reader_of(bytes);
    *ret = (struct outputs){.pch_reason = "", .pch_why = ""};
    ret->status = reader_u32(&in);
    struct slice log = reader_take(&in, (size_t)reader_u32(&in) + 1);
    if (in.bad || log.at[log.size - 1] != '\0') return false;
    ret->log = (const char *)log.at;
    ret->log_excess = log.size - 1 - strlen(ret->log);
    ret->advice = reader_text(&in);
    ret->lowered = reader_list(&in);
    for (int kind = 0; kind <= CODE_OPTIXIR; kind++) ret->code[kind] = reader_bytes(&in);
    ret->reports = reader_bytes(&in);
    if (in.left) {
        ret->pch_reason = reader_text(&in);
        ret->pch_why = reader_text(&in);
    }
    if (in.left) {
        ret->code[CODE_TILEIR] = reader_bytes(&in);
        ret->error_log_length = reader_u32(&in);
        ret->info_log_length = reader_u32(&in);
    }
    if ((size_t)ret->error_log_length + ret->info_log_length >= log.size) return false;
    struct slice ptx = ret->code[CODE_PTX];
    return !in.bad && (ptx.size == 0 || ptx.at[ptx.size - 1] == '\0');
}
