/* What a tool gives for one request. docs/internals/protocol.md has the layout. */
#pragma once

#include "proto/list.h"

/* The same order as the public kiln_code. */
enum code_kind { CODE_CUBIN, CODE_PTX, CODE_LTOIR, CODE_OPTIXIR, CODE_TILEIR, CODE_KIND_COUNT };

/* The values of nvrtcResult that Kiln acts on. */
enum {
    NVRTC_OK = 0,
    NVRTC_OUT_OF_MEMORY = 1,
    NVRTC_BAD_OPTION = 5,
    NVRTC_BAD_SOURCE = 6,
    NVRTC_ALREADY_COMPILED = 8,
    NVRTC_UNKNOWN_EXPRESSION = 10,
    NVRTC_INTERNAL_ERROR = 11,
};

/* What the tool gave. These bytes pass unchanged from worker to store to client. */
struct outputs {
    uint32_t status; /* 0 for success; the tool's row says what other values mean */
    const char *log;
    size_t log_excess; /* bytes that NVRTC counts after the log's NUL, the last of them a NUL too */
    const char *advice;                 /* from Kiln, on a failure that the log leaves unclear */
    struct text_list lowered;           /* one for each expression; none after a failure */
    struct slice code[CODE_KIND_COUNT]; /* PTX includes its NUL */
    struct slice reports;               /* files that options asked for: text path, bytes... */

    /* Why the compile neither used nor made a precompiled header: a stable name, and a sentence
     * with what the author could change. Otherwise "", or NULL for the encoder. */
    const char *pch_reason, *pch_why;

    /* A link's log is what nvJitLink printed, then its error log, then its info log. These are the
     * lengths of the last two. */
    uint32_t error_log_length, info_log_length;
};

/* The log with every byte that NVRTC gave, also those after its first NUL. */
struct slice outputs_whole_log(const struct outputs *outputs);

/* False after a failure, and after --tile-only, with which NVRTC lowers no name. */
bool outputs_have_names(const struct outputs *outputs);

void outputs_encode(struct buffer *out, const struct outputs *outputs);
bool outputs_decode(struct slice bytes, struct outputs *ret);
