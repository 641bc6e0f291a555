/* The messages of a compile. docs/internals/protocol.md has their layouts.
 *
 * Decoders do no I/O and allocate nothing: what they fill in points into the payload. They
 * ignore bytes after the last field that they know, so fields can be appended. */
#pragma once

#include "base/error.h"
#include "proto/link_input.h"
#include "proto/list.h"
#include "proto/outputs.h"

#define PROTOCOL_MAGIC 0x4e4c494bU /* "KILN" */
#define PROTOCOL_VERSION 2

/* Version 2 added what a daemon must not ignore. */
#define VERSION_WITH_SETTINGS 2    /* OP_SETTINGS */
#define VERSION_WITH_ENVIRONMENT 2 /* a request's environment */
#define VERSION_WITH_ANY_INPUT 2   /* a link's inputs other than named cubins, PTX and LTO IR */

/* The oldest version in which a daemon acts on all that a client's message says. */
uint32_t message_version(uint32_t opcode, struct slice payload);

struct hello {
    uint32_t version;    /* from a client the newest that it speaks; in reply, the agreed one */
    const char *release; /* for messages only */
    const char *host;    /* tells machines apart, and with that their inode numbers */
};

void hello_encode(struct buffer *out, const struct hello *hello);
bool hello_decode(struct slice payload, struct hello *ret);

enum hello_reply_flag {
    HELLO_SERVICE = 1 << 0,   /* the daemon serves every user, with its own compilers */
    HELLO_ACTIVATED = 1 << 1, /* its socket is systemd's, and outlives it */
};

/* A daemon's hello also has what a client needs to choose a daemon. Omitted fields are zero. */
struct hello_reply {
    struct hello hello;
    uint32_t flags;
    uint64_t dir_tag;           /* the text_tag of the cache directory's path */
    struct slice compiler_tags; /* a service's: the text_tag of each identity, a u64 */
    uint64_t mounts_tag;        /* as from exec_context_mounts_tag */
    struct slice setting_tags;  /* of its own settings: text name, u64 setting_tag, repeated */
};

void hello_reply_encode(struct buffer *out, const struct hello_reply *hello_reply);
bool hello_reply_decode(struct slice payload, struct hello_reply *ret);

void error_encode(struct buffer *out, const struct error *err);

/* Always sets `ret`: a malformed error is an error too. */
void error_decode(struct slice payload, struct error *ret);

/* Each has a row in proto/tools/, and all but NVRTC have a request flag on the wire. */
enum tool_id { TOOL_NVRTC, TOOL_NVJITLINK, TOOL_COUNT };

enum request_flag {
    REQUEST_PCH = 1 << 0,             /* precompiled headers may be used */
    REQUEST_NO_CACHE = 1 << 1,        /* neither look up nor store */
    REQUEST_CAN_COMPILE = 1 << 2,     /* the client can compile what cannot be cached */
    REQUEST_PREFETCH = 1 << 3,        /* nobody waits for it */
    REQUEST_CLEAN_TEXT = 1 << 4,      /* the client serves files as UTF-8 with plain newlines */
    REQUEST_LIST_FILES = 1 << 5,      /* the result is to name the files that were read */
    REQUEST_TOOL_NVJITLINK = 1 << 6,  /* the encoder sets it from `tool` */
    REQUEST_TOOLKIT_HEADERS = 1 << 7, /* the options end with the toolkit's include directories */
    REQUEST_TRIAL = 1 << 8,           /* from Kiln's own commands: not in counts or history */
    REQUEST_LOOKUP_ONLY = 1 << 9,     /* anything but a hit is declined, and not counted */
    REQUEST_TEMPORARY_PATH = 1 << 10, /* it has a temporary path, which may never come again */
    REQUEST_SHORT = 1 << 11,       /* a lookup whose headers are as proto/fingerprint.h has them */
    REQUEST_LABEL = 1 << 12,       /* the result is to have its label */
    REQUEST_AHEAD = 1 << 13,       /* the daemon may compile ahead, and ask about files with id 0 */
    REQUEST_TAKES_BLANK = 1 << 14, /* decline a miss if an entry with a blank hash may exist */
};

struct compiler_name {
    const char *library, *builtins; /* paths */
    const char *identity;           /* the build ids of both, joined by '+' */
    const char *version;            /* such as "13.0" */
};

struct compile_request {
    uint32_t flags;
    uint32_t toolkit_options; /* the number of last options that name toolkit directories */
    struct compiler_name compiler;
    const char *name;
    const char *cwd, *pwd; /* getcwd and $PWD, or "" */
    struct text_list options, expressions;
    struct text_list headers; /* name, text, name, text... */
    const char *source;
    const char *std_headers_dir;  /* included only if a compile needs it; may be NULL */
    struct slice inputs;          /* link_inputs, one after another */
    struct text_list environment; /* as proto/environment.h has it */
    const char *command;          /* that asks, as base/command.h has it; may be NULL */
    enum tool_id tool;
};

void request_encode(struct buffer *out, const struct compile_request *request);
bool request_decode(struct slice payload, struct compile_request *ret);

/* These read only the start of a request. */
uint32_t request_peek_flags(struct slice payload);
struct compiler_name request_peek_compiler(struct slice payload);

/* Refuses a source, name or in-memory header that is over its limit, or a bad environment. */
bool request_is_within_limits(const struct compile_request *request, struct error *err);

/* The options, without those that name the toolkit's include directories. */
struct text_list request_own_options(const struct compile_request *request);

/* The options that name the toolkit's include directories. */
struct text_list request_toolkit_options(const struct compile_request *request);

/* A program as it is registered. */
struct registered_program {
    uint32_t flags; /* those of the public kiln_source */
    const char *name;
    struct text_list options, headers;
    const char *source;
};

void registered_program_encode(struct buffer *out, const struct registered_program *definition);
bool registered_program_decode(struct slice bytes, struct registered_program *ret);

/* Some programs are named by a hash, as CuPy's are. The hash covers the target, so `kiln warm`
 * cannot know the name that a request will have. It writes zeros, and the drop-in looks for those
 * if the daemon says so. This is the length of the hash that starts the name's last part; 0 if
 * there is none. */
size_t name_hash_length(const char *name);
void name_blank_hash(char *name);

/* Whether the zeros may be in the code, as in an anonymous namespace. The code is then right for no
 * other name. */
bool code_holds_blank_hash(const struct outputs *outputs);

/* The same order as the public kiln_outcome. */
enum outcome {
    OUTCOME_HIT,
    OUTCOME_MISS,
    OUTCOME_JOINED,
    OUTCOME_BYPASS,
    OUTCOME_REMOTE,
    OUTCOME_COUNT
};

const char *outcome_name(enum outcome outcome);

enum result_flag {
    RESULT_PCH_USED = 1 << 0,
    RESULT_PCH_MADE = 1 << 1, /* and kept */
    RESULT_DECLINED = 1 << 2, /* a bypass with no outputs */
    RESULT_LISTS_FILES = 1 << 3,
    RESULT_PCH_NOT_KEPT = 1 << 4, /* the compile set out to make one, which may show in the code */
    RESULT_HAS_LABEL = 1 << 5,
    RESULT_IS_ONE_OFF = 1 << 6,     /* its temporary path has been seen to change each time */
    RESULT_AWAITS_UPLOAD = 1 << 7,  /* the client should let the daemon finish before it exits */
    RESULT_TRY_BLANK = 1 << 8,      /* declined because of REQUEST_TAKES_BLANK */
    RESULT_COMPILED_AHEAD = 1 << 9, /* during this run of the client, for this request */
};

/* "used", "made" or "none", for a result's flags. */
const char *pch_use_name(uint32_t flags);

/* The most that a line shows of a label, with its NUL. */
#define SHORT_LABEL_SIZE 112

struct compile_result {
    uint32_t outcome, flags, compile_ms;
    const char *id;     /* the entry's, in hex; "" on a bypass */
    const char *reason; /* why the tool ran; "" if it did not */
    struct slice outputs;
    struct text_list files; /* only with RESULT_LISTS_FILES */
    const char *label;      /* shortened; "" without RESULT_HAS_LABEL */
};

/* Encodes all but the bytes of the outputs, the files and the label, which the sender puts straight
 * after. */
void result_encode_head(struct buffer *out, const struct compile_result *result);
bool result_decode(struct slice payload, struct compile_result *ret);
