/* Kiln: compile CUDA source through NVRTC once, for every process that asks.
 *
 * Every call may be made from any thread, and on both sides of a fork. None prints, exits or
 * changes a signal. Arguments are borrowed for the call unless its comment says otherwise.
 * docs/guide/c-library.md has examples. */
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
    KILN_ENOCOMPILER, /* no usable NVRTC or nvJitLink */
    KILN_EDAEMON,     /* the call needs a daemon, and none could be reached or started */
    KILN_EPROTOCOL,   /* the daemon's answer made no sense */
    KILN_ELIMIT,      /* the request or its result is too large */
    KILN_ETIMEOUT,    /* the compile outlasted KILN_TIMEOUT */
    KILN_ECRASH,      /* the compiler crashed on this request, at each try */
    KILN_ENOTFOUND,   /* no program has that name, or no job is left to wait for */
    KILN_ESTORE,      /* the store cannot keep or give a registered program */
    KILN_ELINK,       /* the inputs do not link; a result has the log */
    KILN_ECANCELLED,  /* by kiln_cancel */
    KILN_EPENDING,    /* a wait ran out of time, and may be tried again */
    KILN_ENOGPU,      /* in libkiln-gpu: there is no usable driver or device */
    KILN_EGPU         /* in libkiln-gpu: the driver refused, or a kernel failed */
} kiln_status;

/* A call that fails fills this in. Passing NULL for it is always allowed. */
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
 * `name` is each path that the compiler tries, and also the bare name from the #include. The
 * callback is called on hits too, to check that nothing has changed, and may be asked for the
 * headers of the process's next kernels. It runs on the thread that asked for the compile or, for a
 * job, on the thread that serves its queue. The bytes must stay valid until that thread next calls
 * the callback, or until the compile ends. */
typedef int kiln_header_fn(void *context, const char *name, const char **ret_text,
                           size_t *ret_size);

enum {
    /* Do not add the toolkit's include directories after the caller's. */
    KILN_NO_TOOLKIT_HEADERS = 1 << 0,
    /* Do not offer Kiln's <cstdint>, <tuple> and so on to a source that lacks them. */
    KILN_NO_STD_HEADERS = 1 << 1,
    /* Accept a source, and headers on disk, with a byte-order mark, CRLF or in UTF-16. */
    KILN_CLEAN_TEXT = 1 << 2,
    /* Make results list the files that were read, for kiln_result_file. */
    KILN_LIST_FILES = 1 << 3,
    /* Share entries with machines that have the same toolkit in another directory. */
    KILN_ANY_TOOLKIT_DIR = 1 << 4
};

/* Where no daemon can be reached or started, a compile or link runs in the calling process, and
 * its outcome is KILN_BYPASS. One of these flags in kiln_settings changes that. */
enum {
    KILN_ALWAYS_IN_PROCESS = 1 << 0, /* ask no daemon */
    KILN_NEVER_IN_PROCESS = 1 << 1   /* fail with KILN_EDAEMON */
};

/* Settings for only the sources and linkages that point to them, so that a library can have its
 * own. Start from KILN_SETTINGS_INIT. What is left NULL follows the process's settings. */
typedef struct kiln_settings {
    uint32_t size;
    uint32_t flags;
    const char *cache_path; /* in place of KILN_CACHE_PATH */
    const char *bundles;    /* as KILN_BUNDLES, and searched before those */

    /* The address of a static variable or constant. Relative paths start in the directory of the
     * library or program that has it. With NULL they start in the working directory. */
    const void *origin;
} kiln_settings;

#define KILN_SETTINGS_INIT \
    { sizeof(kiln_settings), 0, NULL, NULL, NULL }

/* Start from KILN_SOURCE_INIT, or zero it and set `size`. Only `text` is required. */
typedef struct kiln_source {
    uint32_t size; /* sizeof(kiln_source), so that fields can be added */
    uint32_t flags;
    const char *name; /* shown in the log; quoted includes are looked for beside it */
    const char *text;
    size_t text_size; /* 0 if `text` ends with a NUL */
    const char *arch; /* such as "sm_90" or "9.0"; NULL leaves it to the options, or to NVRTC */
    const char *const *options;
    size_t option_count;
    const kiln_header *headers;
    size_t header_count;
    kiln_header_fn *find_header;
    void *context;                 /* for find_header */
    const char *nvrtc;             /* a path to libnvrtc.so; NULL to search */
    const kiln_settings *settings; /* may be NULL */
} kiln_source;

#define KILN_SOURCE_INIT \
    { sizeof(kiln_source), 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, NULL, NULL, NULL }

typedef struct kiln_result kiln_result;
typedef struct kiln_program kiln_program;

/* Compiles `source`, instantiating each name expression, such as "axpy<float, 4>".
 *
 * Sets `*ret_result` whenever NVRTC gave an answer, even an error, and to NULL otherwise. Free the
 * result in every case. */
KILN_API kiln_status kiln_compile(const kiln_source *source, const char *const *expressions,
                                  size_t expression_count, kiln_result **ret_result,
                                  kiln_error *err);

/* Copies `source` and all that it points to, except `context`. Nothing is compiled yet. */
KILN_API kiln_status kiln_program_create(const kiln_source *source, kiln_program **ret_program,
                                         kiln_error *err);

/* Compiles the kernel `name<arguments...>`, or plain `name` with no arguments, as kiln_compile
 * would. A program is a snapshot: it keeps each kernel that it has returned, and returns it again
 * without a system call, whatever has changed on disk. Failures are not kept. */
KILN_API kiln_status kiln_program_kernel(kiln_program *program, const char *name,
                                         const char *const *arguments, size_t argument_count,
                                         kiln_result **ret_result, kiln_error *err);

/* The architecture that the source or its options name, such as "sm_90"; "" if there is none. The
 * text lasts as long as the program. */
KILN_API const char *kiln_program_arch(const kiln_program *program);

/* Copies the program, without its kernels, and with `arch` as its architecture. With NULL for
 * `arch`, the copy keeps the original's. */
KILN_API kiln_status kiln_program_copy(const kiln_program *program, const char *arch,
                                       kiln_program **ret_program, kiln_error *err);

/* No other call may be using the program. Its results and jobs stay valid. Accepts NULL. */
KILN_API void kiln_program_free(kiln_program *program);

/* Keeps `source` in the cache under `name`, in place of any program of that name. It is not
 * compiled, and is never evicted. Headers on disk are not copied, but paths to them are made
 * absolute. `find_header` must be NULL. `nvrtc` and `settings` are not kept, but the settings
 * choose the cache. */
KILN_API kiln_status kiln_register(const char *name, const kiln_source *source, kiln_error *err);
KILN_API kiln_status kiln_unregister(const char *name, kiln_error *err);

/* As kiln_program_create, for the program that is registered under `name` now.
 *
 * `additions` may be NULL, and has no text. Its options and flags are added to the program's, and
 * its architecture and headers replace those of the program. Its callback, `nvrtc` and `settings`
 * apply. */
KILN_API kiln_status kiln_program_open(const char *name, const kiln_source *additions,
                                       kiln_program **ret_program, kiln_error *err);

/* A cubin, PTX, LTO IR, fatbin, host object or archive, as its bytes show. Compile it with
 * -rdc=true or -dlto. */
typedef struct kiln_input {
    const char *name; /* shown in the log; may be NULL */
    const void *code;
    size_t size;
} kiln_input;

/* Start from KILN_LINKAGE_INIT. It needs inputs, and an architecture here or in the options. */
typedef struct kiln_linkage {
    uint32_t size;
    uint32_t flags; /* 0 */
    const kiln_input *inputs;
    size_t input_count;
    const char *arch;
    const char *const *options; /* nvJitLink's; -lto is added if an input needs it */
    size_t option_count;
    const char *nvjitlink;         /* a path to libnvJitLink.so; NULL for the one beside NVRTC */
    const kiln_settings *settings; /* may be NULL */
} kiln_linkage;

#define KILN_LINKAGE_INIT \
    { sizeof(kiln_linkage), 0, NULL, 0, NULL, NULL, 0, NULL, NULL }

/* Links the inputs into a cubin or, with the option -ptx, PTX. Otherwise as kiln_compile. */
KILN_API kiln_status kiln_link(const kiln_linkage *linkage, kiln_result **ret_result,
                               kiln_error *err);

/* A compile or link for a batch or a queue. Start from KILN_REQUEST_INIT, and set one of `source`,
 * `program` and `linkage`. With one expression, a program keeps the kernel as with
 * kiln_program_kernel. */
typedef struct kiln_request {
    uint32_t size;
    uint32_t flags; /* 0 */
    const kiln_source *source;
    kiln_program *program;
    const kiln_linkage *linkage;
    const char *const *expressions;
    size_t expression_count;
    void *tag; /* for kiln_job_tag */
} kiln_request;

#define KILN_REQUEST_INIT \
    { sizeof(kiln_request), 0, NULL, NULL, NULL, NULL, 0, NULL }

/* Runs the requests in parallel, and returns the status of the first that failed. Sets each of the
 * `count` results as kiln_compile would and, unless `errors` is NULL, each error, to KILN_OK for a
 * success. Starts no thread. */
KILN_API kiln_status kiln_compile_batch(const kiln_request *requests, size_t count,
                                        kiln_result **ret_results, kiln_error *errors);

typedef struct kiln_queue kiln_queue;
typedef struct kiln_job kiln_job;

enum {
    /* A queue has a thread that talks to the daemon and serves it files. With this flag it has
     * none, and does that work inside its calls: make them from one thread at a time, and call
     * kiln_wait_any whenever its descriptor is readable. */
    KILN_NO_THREAD = 1 << 0
};

/* A header callback must not call into its job's queue. A forked child cannot use its parent's
 * queues, but may free them. */
KILN_API kiln_status kiln_queue_create(uint32_t flags, kiln_queue **ret_queue, kiln_error *err);

/* A descriptor that is readable when kiln_wait_any has work to do. Only poll it. -1 for NULL. */
KILN_API int kiln_queue_fd(const kiln_queue *queue);

/* Cancels and frees the jobs too. No other call may be using the queue or a job. Accepts NULL. */
KILN_API void kiln_queue_free(kiln_queue *queue);

/* Starts the request, and copies all of it but a callback's context. `ret_job` may be NULL, since
 * kiln_wait_any also returns the job. */
KILN_API kiln_status kiln_submit(kiln_queue *queue, const kiln_request *request, kiln_job **ret_job,
                                 kiln_error *err);

/* As kiln_submit, but until kiln_wait blocks on the job, it only gets a worker that no waiting
 * caller needs. With NULL for `ret_job` it only fills the cache, and cannot be waited for. */
KILN_API kiln_status kiln_prefetch(kiln_queue *queue, const kiln_request *request,
                                   kiln_job **ret_job, kiln_error *err);

/* Waits for the job, reports as kiln_compile would, and frees the job, unless it returns
 * KILN_EPENDING. A negative `timeout_ms` waits for ever. `ret_result` may be NULL. */
KILN_API kiln_status kiln_wait(kiln_job *job, int timeout_ms, kiln_result **ret_result,
                               kiln_error *err);

/* Returns each finished job once, to pass to kiln_wait. KILN_ENOTFOUND means that none is left. */
KILN_API kiln_status kiln_wait_any(kiln_queue *queue, int timeout_ms, kiln_job **ret_job,
                                   kiln_error *err);

/* Finishes the job with KILN_ECANCELLED, unless it has finished. Its header callback is not called
 * after this. The job must still be waited for. Accepts NULL. */
KILN_API void kiln_cancel(kiln_job *job);
KILN_API void *kiln_job_tag(const kiln_job *job);

typedef enum kiln_code { KILN_CUBIN, KILN_PTX, KILN_LTOIR, KILN_OPTIXIR, KILN_TILEIR } kiln_code;

typedef enum kiln_outcome {
    KILN_HIT,    /* from the cache */
    KILN_MISS,   /* compiled, and stored */
    KILN_JOINED, /* from a compile that another request had started */
    KILN_BYPASS, /* compiled, and not stored */
    KILN_REMOTE  /* from the remote cache */
} kiln_outcome;

typedef enum kiln_pch {
    KILN_PCH_NONE,
    KILN_PCH_USED, /* the code was compiled with headers that were already parsed */
    KILN_PCH_MADE  /* its compile also saved the parsed headers */
} kiln_pch;

/* What the following calls return lasts until the result is freed. With a NULL result they return
 * NULL, "", KILN_BYPASS, KILN_PCH_NONE or -1. */

/* NULL if the options make no such code. PTX ends with a NUL, which its size counts, as in NVRTC.
 * The bytes are aligned for any type. `ret_size` may be NULL. */
KILN_API const void *kiln_result_code(const kiln_result *result, kiln_code code, size_t *ret_size);

/* The symbol of the expression at `index`, which is 0 for a program's kernel; else NULL. */
KILN_API const char *kiln_result_lowered(const kiln_result *result, size_t index);
KILN_API const char *kiln_result_log(const kiln_result *result);
KILN_API int kiln_result_nvrtc_status(const kiln_result *result);

/* With KILN_LIST_FILES, each header that the compile read from disk; NULL after the last. */
KILN_API const char *kiln_result_file(const kiln_result *result, size_t index);

/* How the result was first obtained, why NVRTC had to run ("" if it did not), and the cache
 * entry's id ("" on a bypass). */
KILN_API kiln_outcome kiln_result_outcome(const kiln_result *result);
KILN_API const char *kiln_result_reason(const kiln_result *result);
KILN_API const char *kiln_result_id(const kiln_result *result);

/* Whether the compile used or made a precompiled header, and if neither, a sentence that says why
 * ("" if there is none). On a hit, both describe the compile that made the entry. */
KILN_API kiln_pch kiln_result_pch(const kiln_result *result);
KILN_API const char *kiln_result_pch_reason(const kiln_result *result);

/* Accepts NULL. */
KILN_API void kiln_result_free(kiln_result *result);

/* The daemon's figures as a JSON object, for the caller to free(). Starts a daemon if need be. */
KILN_API kiln_status kiln_stats(char **ret_json, kiln_error *err);

/* Tells the daemon to finish its work and exit, and waits until it has. Starts no daemon. */
KILN_API kiln_status kiln_stop(kiln_error *err);

/* Closes the idle connections that the library keeps. The next call makes a new one. */
KILN_API void kiln_disconnect(void);

/* The library never prints. This returns, once each, what the `kiln` command would warn of: that
 * this thread passed over the daemon that it should have used, or that a setting has no effect
 * because the running daemon has another value. NULL if there is nothing more. The text is valid
 * until this thread's next call of the library. */
KILN_API const char *kiln_warning(void);

KILN_API const char *kiln_version(void);
KILN_API const char *kiln_status_name(kiln_status status);    /* such as "timeout" */
KILN_API const char *kiln_outcome_name(kiln_outcome outcome); /* such as "hit" */

#ifdef __cplusplus
}
#endif

#endif
