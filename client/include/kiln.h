/* Kiln: compile CUDA source through NVRTC once, for every process that asks.
 *
 * Every call may be made from any thread, and on both sides of a fork. None prints, exits or
 * changes a signal. Arguments are borrowed for the call unless its comment says otherwise.
 * docs/api.md has examples. */
#ifndef KILN_H
#define KILN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_API __attribute__((visibility("default")))

typedef enum kiln_status {
    KILN_OK,
    KILN_ECOMPILE,    /* the source does not compile; the result has the log */
    KILN_EOPTION,     /* an option lacks its value, or NVRTC rejects it */
    KILN_EINVAL,      /* a wrong argument or setting */
    KILN_ENOMEM,      /* here, or in the compiler */
    KILN_EIO,         /* a file or program could not be read, written or run */
    KILN_ENOCOMPILER, /* no usable NVRTC */
    KILN_EDAEMON,     /* no daemon could be reached or started */
    KILN_EPROTOCOL,   /* the daemon's answer made no sense */
    KILN_ELIMIT,      /* the request or its result is too large */
    KILN_ETIMEOUT,    /* the compile outlasted KILN_TIMEOUT */
    KILN_ECRASH       /* NVRTC crashed on this request, twice */
} kiln_status;

/* Calls fill this in when they fail. Passing NULL for it is always allowed. */
typedef struct kiln_error {
    kiln_status code;
    char text[1020];
} kiln_error;

typedef struct kiln_header {
    const char *name; /* as written in #include */
    const char *text;
} kiln_header;

/* Offers a header before the disk does. Return non-zero with its bytes, or zero to pass.
 *
 * `name` is each path that the compiler tries, and also the bare name from the #include. It is
 * asked on hits too, to see that nothing has changed. The call comes on the thread that asked
 * for the compile, and the bytes must last until that thread's next call of it or until the
 * compile returns. */
typedef int kiln_header_fn(void *context, const char *name, const char **ret_text,
                           size_t *ret_size);

enum {
    /* Do not add the toolkit's include folders after the caller's. */
    KILN_NO_TOOLKIT_HEADERS = 1 << 0
};

/* Start from KILN_SOURCE_INIT, or zero it and set `size`. Only `text` is required. */
typedef struct kiln_source {
    uint32_t size; /* sizeof(kiln_source), so that fields can be added */
    uint32_t flags;
    const char *name; /* shown in the log; quoted includes are looked for beside it */
    const char *text;
    size_t text_size; /* 0 if `text` ends with a NUL */
    const char *arch; /* such as "sm_90"; NULL leaves it to the options, or to NVRTC */
    const char *const *options;
    size_t option_count;
    const kiln_header *headers;
    size_t header_count;
    kiln_header_fn *find_header;
    void *context;     /* for find_header */
    const char *nvrtc; /* a path to libnvrtc.so; NULL to search */
} kiln_source;

#define KILN_SOURCE_INIT \
    { sizeof(kiln_source), 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, NULL, NULL }

typedef struct kiln_result kiln_result;
typedef struct kiln_program kiln_program;

/* Compiles `source`, instantiating each name expression, such as "axpy<float, 4>".
 *
 * Sets `*ret_result` whenever NVRTC gave an answer, even a refusal, and to NULL otherwise. Free
 * it in every case. */
KILN_API kiln_status kiln_compile(const kiln_source *source, const char *const *expressions,
                                  size_t expression_count, kiln_result **ret_result,
                                  kiln_error *err);

/* Copies `source` and all that it points to, except `context`. Nothing is compiled yet. */
KILN_API kiln_status kiln_program_create(const kiln_source *source, kiln_program **ret_program,
                                         kiln_error *err);

/* Gives the kernel `name<arguments...>`, or plain `name` with no arguments, as kiln_compile
 * would. A program is a snapshot: it keeps each kernel that it has given, and gives it again
 * without a system call, whatever has changed on disk. Failures are not kept. */
KILN_API kiln_status kiln_program_kernel(kiln_program *program, const char *name,
                                         const char *const *arguments, size_t argument_count,
                                         kiln_result **ret_result, kiln_error *err);

/* No other call may be using the program. Its results stay valid. Accepts NULL. */
KILN_API void kiln_program_free(kiln_program *program);

typedef enum kiln_code { KILN_CUBIN, KILN_PTX, KILN_LTOIR, KILN_OPTIXIR } kiln_code;

typedef enum kiln_outcome {
    KILN_HIT,    /* from the cache */
    KILN_MISS,   /* compiled, and stored */
    KILN_JOINED, /* from a compile that another request had started */
    KILN_BYPASS  /* compiled, and not stored */
} kiln_outcome;

typedef enum kiln_pch {
    KILN_PCH_NONE,
    KILN_PCH_USED, /* the code was compiled with headers that were already parsed */
    KILN_PCH_MADE  /* its compile also saved the parsed headers */
} kiln_pch;

/* What these return lasts until the result is freed. With a NULL result they return NULL, "",
 * KILN_BYPASS, KILN_PCH_NONE or -1. */

/* NULL if the options give no such code. PTX ends with a NUL, which its size counts, as in NVRTC.
 * The bytes are aligned for any type. `ret_size` may be NULL. */
KILN_API const void *kiln_result_code(const kiln_result *result, kiln_code code, size_t *ret_size);

/* The symbol of the expression at `index`, which is 0 for a program's kernel; else NULL. */
KILN_API const char *kiln_result_lowered(const kiln_result *result, size_t index);
KILN_API const char *kiln_result_log(const kiln_result *result);
KILN_API int kiln_result_nvrtc_status(const kiln_result *result);

/* How the result was first obtained, why NVRTC had to run ("" if it did not), and the cache
 * entry's id ("" on a bypass). */
KILN_API kiln_outcome kiln_result_outcome(const kiln_result *result);
KILN_API const char *kiln_result_reason(const kiln_result *result);
KILN_API const char *kiln_result_id(const kiln_result *result);
KILN_API kiln_pch kiln_result_pch(const kiln_result *result);

/* Accepts NULL. */
KILN_API void kiln_result_free(kiln_result *result);

/* The daemon's figures as a JSON object, for the caller to free(). Starts a daemon if need be. */
KILN_API kiln_status kiln_stats(char **ret_json, kiln_error *err);

/* Has the daemon finish its work and leave, and waits until it has. Starts none. */
KILN_API kiln_status kiln_stop(kiln_error *err);

/* Closes the idle connections that the library keeps. The next call makes a new one. */
KILN_API void kiln_disconnect(void);

KILN_API const char *kiln_version(void);
KILN_API const char *kiln_status_name(kiln_status status);    /* such as "timeout" */
KILN_API const char *kiln_outcome_name(kiln_outcome outcome); /* such as "hit" */

#ifdef __cplusplus
}
#endif

#endif
