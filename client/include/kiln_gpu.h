/* Kiln on the GPU: launch a program's kernels, on buffers that follow them, and serve their calls.
 *
 * The library opens libcuda.so.1 on first use, and fails with KILN_ENOGPU if there is no driver or
 * device. It works in each device's primary context, as the CUDA runtime does, and leaves the
 * thread's current context as it was. The "current device" is that context's, or 0 without one.
 *
 * A stream is a CUstream or cudaStream_t of the current device; NULL is the legacy default stream.
 *
 * Every call may be made from any thread, but not from a kiln_host_fn, nor in a child that was
 * forked after the first use of a device or buffer. None prints, exits or changes a signal.
 * Arguments are borrowed for the call unless its comment says otherwise. See docs/guide/gpu.md. */
#ifndef KILN_GPU_H
#define KILN_GPU_H

#include <kiln.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_CURRENT_DEVICE (-1)

/* Sets a count of at least 1, or fails and sets 0. */
KILN_API kiln_status kiln_device_count(int *ret_count, kiln_error *err);

/* Such as 90 for compute capability 9.0. */
KILN_API kiln_status kiln_device_capability(int device, int *ret_capability, kiln_error *err);

/* Makes the device's primary context current on this thread, as cudaSetDevice does. */
KILN_API kiln_status kiln_device_select(int device, kiln_error *err);

/* Waits for the work that the stream has now, and reports a kernel that failed. */
KILN_API kiln_status kiln_stream_wait(void *stream, kiln_error *err);

/* Buffers remember the streams that used them. Call this before destroying such a stream, if its
 * buffers will be used again. It waits for their work there. The stream may be of any device. */
KILN_API kiln_status kiln_stream_forget(void *stream, kiln_error *err);

/* A handle of a buffer or a view, which may be copied freely. A handle that is zero, released or
 * closed gives KILN_EINVAL, and is never valid again. */
typedef struct kiln_buffer {
    uint64_t id;
} kiln_buffer;

/* Start from KILN_ARRAY_OF. Only `element_size` is required. */
typedef struct kiln_array {
    uint32_t size;
    uint32_t flags;   /* 0 */
    const char *type; /* such as "float" */
    size_t element_size, count;
    /* Your own memory for the host side or the device side, borrowed until the storage ends. It has
     * the first contents; if both are given, `host` does. With neither, the buffer starts as zeros.
     * Work that fills `device` must be done, or be in the legacy default stream. */
    void *host, *device;
    const char *origin; /* who made it, for kiln_buffer_trace */
} kiln_array;

#define KILN_SPELL_(line) #line
#define KILN_ORIGIN_(line) __FILE__ ":" KILN_SPELL_(line)
#define KILN_ARRAY_OF(type, count)                                               \
    {                                                                            \
        sizeof(kiln_array), 0, #type, sizeof(type), (size_t)(count), NULL, NULL, \
            KILN_ORIGIN_(__LINE__)                                               \
    }

/* Copies the array's texts. Each side is allocated when it is first used. */
KILN_API kiln_status kiln_buffer_create(const kiln_array *array, kiln_buffer *ret_buffer,
                                        kiln_error *err);

/* A window of `count` elements from `offset` in a buffer or view. It shares the storage, keeps it
 * alive until it is released itself, and works wherever a buffer does, but cannot grow. */
KILN_API kiln_status kiln_buffer_view(kiln_buffer buffer, size_t offset, size_t count,
                                      kiln_buffer *ret_view, kiln_error *err);

typedef enum kiln_access {
    KILN_READ = 1,
    KILN_WRITE = 2, /* nothing is copied in, so what you do not write becomes undefined */
    KILN_READ_WRITE = 3
} kiln_access;

/* Brings the host side up to date, waiting as long as that takes, and gives its address. The
 * access lasts until those elements are next used on a device, or the storage grows or ends. */
KILN_API kiln_status kiln_buffer_host(kiln_buffer buffer, kiln_access access, void **ret_address,
                                      kiln_error *err);

/* As kiln_buffer_host, on the current device, for work that you go on to put in `stream`, such as a
 * call of cuBLAS. Queue that work before the storage is used in any other way. */
KILN_API kiln_status kiln_buffer_device(kiln_buffer buffer, kiln_access access, void *stream,
                                        void **ret_address, kiln_error *err);

/* Adds zeros until there are `count` elements. Views stay right, but addresses change. It waits for
 * the buffer's work. Your own memory cannot grow. */
KILN_API kiln_status kiln_buffer_grow(kiln_buffer buffer, size_t count, kiln_error *err);

/* Puts the whole storage's device side on `device`, as using it there would. It waits for the
 * buffer's work. Your own device memory cannot move. */
KILN_API kiln_status kiln_buffer_move(kiln_buffer buffer, int device, kiln_error *err);

/* Start from KILN_BUFFER_INFO_INIT. Fields that the library does not know are set to zero. */
typedef struct kiln_buffer_info {
    uint32_t size;
    int32_t device;   /* -1 until it has a device side */
    const char *type; /* "" if it has none; lasts as long as the storage */
    size_t element_size, count;
} kiln_buffer_info;

#define KILN_BUFFER_INFO_INIT \
    { sizeof(kiln_buffer_info), 0, NULL, 0, 0 }

KILN_API kiln_status kiln_buffer_describe(kiln_buffer buffer, kiln_buffer_info *info,
                                          kiln_error *err);

/* Ends this buffer or view. The storage ends with the last of them: that waits for its device, and
 * copies nothing back. Accepts zero. */
KILN_API kiln_status kiln_buffer_release(kiln_buffer buffer, kiln_error *err);

/* Ends the storage now, and with it the buffer and all views of it. Accepts zero. */
KILN_API kiln_status kiln_buffer_close(kiln_buffer buffer, kiln_error *err);

/* A readable list of each live storage and view and who made it, or "". The caller free()s it. */
KILN_API kiln_status kiln_buffer_trace(char **ret_text, kiln_error *err);

/* Serves the calls that kernels make through <kiln/host.cuh>. */
typedef struct kiln_host kiln_host;

/* Runs on the host's thread, one call at a time, while the kernel waits. `data` is a copy of the
 * kernel's bytes, aligned for any type, and is copied back. The kernel gets the return value.
 * The function must not call CUDA, or wait for a thread that does: the driver may be waiting for
 * that kernel. */
typedef int64_t kiln_host_fn(void *context, void *data, size_t size);

typedef struct kiln_function {
    const char *name;
    kiln_host_fn *call;
    void *context;
} kiln_function;

/* Start from KILN_OFFER_INIT, which offers the standard streams and memory, and no file. */
typedef struct kiln_offer {
    uint32_t size;
    uint32_t flags;              /* 0 */
    const char *const *readable; /* directories whose files kernels may read */
    size_t readable_count;
    const char *const *writable; /* and those where they may also make and write files */
    size_t writable_count;
    const kiln_function *functions;
    size_t function_count;
    size_t heap_bytes;    /* for kiln_alloc; 0 for 1 MiB */
    size_t mailbox_count; /* calls in flight, up to 4096; 0 for 64 */
} kiln_offer;

#define KILN_OFFER_INIT \
    { sizeof(kiln_offer), 0, NULL, 0, NULL, 0, NULL, 0, 0, 0 }

/* For kernels on the current device. Copies all of the offer but its functions' contexts, and
 * starts a thread. */
KILN_API kiln_status kiln_host_create(const kiln_offer *offer, kiln_host **ret_host,
                                      kiln_error *err);

/* Serves until the device is idle, then closes its files and frees its heap. No other call may be
 * using it. Accepts NULL. */
KILN_API void kiln_host_free(kiln_host *host);

/* A kernel for any device. It is compiled and loaded once on each device that uses it. */
typedef struct kiln_kernel kiln_kernel;

/* Names a kernel as kiln_program_kernel does, but for whichever device will run it. It copies the
 * program, so only a header callback's context must outlive it. Nothing is compiled yet. */
KILN_API kiln_status kiln_kernel_create(const kiln_program *program, const char *name,
                                        const char *const *arguments, size_t argument_count,
                                        kiln_kernel **ret_kernel, kiln_error *err);

/* The kernel `symbol` of a cubin or PTX, such as kiln_link gives. Copies both. */
KILN_API kiln_status kiln_kernel_from_code(const void *code, size_t size, const char *symbol,
                                           kiln_kernel **ret_kernel, kiln_error *err);

/* Compiles and loads the kernel for the current device, as its first launch would. `ret_result` may
 * be NULL; it is set as by kiln_compile, or to NULL if there was nothing to compile. */
KILN_API kiln_status kiln_kernel_prepare(kiln_kernel *kernel, kiln_result **ret_result,
                                         kiln_error *err);

struct CUfunc_st;
struct CUmod_st;

/* Prepares the kernel, and gives its CUfunction and CUmodule for your own calls of the driver, such
 * as a cluster or cooperative launch, or cuModuleGetGlobal. One of the two places may be NULL.
 *
 * The handles belong to the current device's primary context, which kiln_device_select makes
 * current, and last until kiln_kernel_free. Do not unload the module. Each kiln_kernel has its own,
 * and so its own globals. Kiln does not see your launches: get each buffer's address from
 * kiln_buffer_device before each of them. They cannot make host calls. */
KILN_API kiln_status kiln_kernel_handles(kiln_kernel *kernel, struct CUfunc_st **ret_function,
                                         struct CUmod_st **ret_module, kiln_error *err);

/* Waits for the devices that it is loaded on. No other call may be using it. Accepts NULL. */
KILN_API void kiln_kernel_free(kiln_kernel *kernel);

/* Start from KILN_SHAPE_INIT, and set `grid` or `threads`. With neither, nothing runs. */
typedef struct kiln_shape {
    uint32_t size;
    uint32_t flags;      /* 0 */
    uint32_t grid[3];    /* in blocks; after the first, 0 means 1 */
    uint32_t block[3];   /* in threads, likewise; all 0 for the size with the best occupancy */
    uint64_t threads;    /* in place of `grid`: a row of enough blocks for this many threads */
    size_t shared_bytes; /* dynamic, for each block, up to all that the device has */
    void *stream;
} kiln_shape;

#define KILN_SHAPE_INIT \
    { sizeof(kiln_shape), 0, {0, 0, 0}, {0, 0, 0}, 0, 0, NULL }

/* Fill an array of these with the macros below. All but KILN_HOST take a variable's address. */
typedef struct kiln_argument {
    uint32_t kind; /* a kiln_access for a buffer, or one of the next two */
    uint32_t size;
    const void *at;
} kiln_argument;

enum { KILN_ARGUMENT_VALUE = 4, KILN_ARGUMENT_HOST = 5 };

#define KILN_VALUE(variable) \
    { KILN_ARGUMENT_VALUE, sizeof(variable), &(variable) }
/* For a pointer parameter. */
#define KILN_BUFFER(buffer, access) \
    { (uint32_t)(access), sizeof((buffer).id), &(buffer) }
/* For a kiln_port parameter. With NULL, each of the kernel's calls fails. */
#define KILN_HOST(host) \
    { KILN_ARGUMENT_HOST, 0, (host) }

/* Puts the kernel in the shape's stream on the current device, after the copies that its buffers
 * need and after their earlier work in any stream. Fails with KILN_EINVAL unless the arguments, at
 * most 256, have the number and sizes of its parameters. A repeat that copies nothing allocates
 * nothing, and makes no system call of its own. */
KILN_API kiln_status kiln_launch(kiln_kernel *kernel, const kiln_shape *shape,
                                 const kiln_argument *arguments, size_t argument_count,
                                 kiln_error *err);

#ifdef __cplusplus
}
#endif

#endif
