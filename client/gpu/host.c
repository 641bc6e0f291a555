/* The mailboxes, and the thread that serves them.
 *
 * Many of the driver's calls wait for running kernels, holding its locks: freeing, mapping memory,
 * loading a module. So all memory is allocated before the thread starts, and the thread never calls
 * the driver. Whatever other threads wait for, a kernel gets its answers. */
#include "client/gpu/host.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/thread.h"
#include "client/gpu/hostcall_server.h"
#include "client/gpu/stream.h"
#include "client/lib/public.h"

#define DEFAULT_MAILBOXES 64
#define MAX_MAILBOXES 4096
#define DEFAULT_HEAP MIB

/* A kernel cannot wake a thread. So the thread spins for a while after each call, and then sleeps
 * for a fraction of the time that it has been idle. */
#define SPIN_NS 200000
#define SLEEP_DIVISOR 8
#define MAX_SLEEP_NS 2000000

static const struct public_struct offer_type = {
    .name = "offer", .initializer = "KILN_OFFER_INIT", .size = sizeof(kiln_offer)};

struct kiln_host {
    kiln_port port;
    struct device *device;
    struct hostcall_server server;
    pthread_t thread;
    atomic_bool is_stopping;
};

const kiln_port *host_port(const kiln_host *host, const struct device *device, struct error *err) {
    static const kiln_port closed;
    if (!host) return &closed;
    if (host->device == device) return &host->port;
    error_set(err, ERROR_INVALID, "its host serves device %d, not %d", host->device->ordinal,
              device->ordinal);
    return NULL;
}

static void *serve(void *context) {
    kiln_host *host = context;
    caller_forbid_this_thread();
    for (int64_t last_call_ns = clock_monotonic_ns(); !host->is_stopping;) {
        bool served = false;
        for (size_t i = 0; i < host->port.count; i++)
            served |= hostcall_server_serve(&host->server, &host->port.mailboxes[i]);
        int64_t now_ns = clock_monotonic_ns();
        if (served) last_call_ns = now_ns;
        uint64_t idle_ns = (uint64_t)(now_ns - last_call_ns);
        if (idle_ns > SPIN_NS)
            nanosleep(&(struct timespec){0, (long)min_u64(idle_ns / SLEEP_DIVISOR, MAX_SLEEP_NS)},
                      NULL);
    }
    return NULL;
}

/* The thread takes no signal, so a write to a closed pipe is only an error. */
static bool start_thread(kiln_host *host, struct error *err) {
    if (thread_start_without_signals(&host->thread, serve, host)) return true;
    return fail(err, ERROR_MEMORY, "cannot start the host's thread");
}

static bool map_memory(kiln_host *host, size_t heap_bytes, struct error *err) {
    size_t mailbox_bytes = host->port.count * sizeof *host->port.mailboxes;
    void *memory;
    cu_address address;
    if (!CU(err, cuMemHostAlloc, &memory, mailbox_bytes + heap_bytes, HOST_MEMORY_MAPPED))
        return false;
    host->port.mailboxes = memset(memory, 0, mailbox_bytes + heap_bytes);
    if (!CU(err, cuMemHostGetDevicePointer, &address, memory, 0)) return false;
    host->server.heap = HEAP_OF(address + mailbox_bytes, heap_bytes);
    if (address == (uintptr_t)memory) return true;
    return fail(err, ERROR_GPU, "host calls need a device with unified addressing");
}

static bool make_locks(kiln_host *host, struct error *err) {
    size_t size = host->port.count * sizeof *host->port.locks;
    cu_address address;
    if (!CU(err, cuMemAlloc, &address, size)) return false;
    host->port.locks = (unsigned *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    return CU(err, cuMemsetD8Async, address, 0, size, host->device->copy_stream) &&
           stream_synchronize(stream_of(host->device->copy_stream), err);
}

/* The device's context must be current. */
static void host_destroy(kiln_host *host) {
    if (host->port.locks) driver.cuMemFree((uintptr_t)host->port.locks);
    if (host->port.mailboxes) driver.cuMemFreeHost(host->port.mailboxes);
    hostcall_server_free(&host->server);
    free(host);
}

static kiln_host *host_new(const kiln_offer *offer, struct device *device, struct error *err) {
    kiln_host *host = calloc_or_fail(sizeof *host, err);
    if (!host) return NULL;
    host->device = device;
    host->port.count = offer->mailbox_count ? offer->mailbox_count : DEFAULT_MAILBOXES;
    if (hostcall_server_init(&host->server, offer, err) &&
        map_memory(host, offer->heap_bytes ? offer->heap_bytes : DEFAULT_HEAP, err) &&
        make_locks(host, err) && start_thread(host, err))
        return host;
    host_destroy(host);
    return NULL;
}

static bool is_within_limits(const kiln_offer *offer, struct error *err) {
    if (offer->mailbox_count > MAX_MAILBOXES)
        return fail(err, ERROR_LIMIT, "a host has at most %d mailboxes", MAX_MAILBOXES);
    if (offer->heap_bytes <= PTRDIFF_MAX) return true;
    return fail(err, ERROR_LIMIT, "the heap is too large");
}

kiln_status kiln_host_create(const kiln_offer *offer, kiln_host **ret_host, kiln_error *err) {
    if (!ret_host) return public_misuse("kiln_host_create needs a place for its host", err);
    *ret_host = NULL;
    kiln_offer own;
    struct error cause;
    struct device_scope scope;
    if (public_import(&offer_type, offer, &own, &cause) && is_within_limits(&own, &cause) &&
        device_enter(KILN_CURRENT_DEVICE, &scope, &cause)) {
        *ret_host = host_new(&own, scope.device, &cause);
        device_leave(&scope);
    }
    return public_status(*ret_host, &cause, err);
}

/* If the device cannot be entered, as in a forked child, a kernel may still be running, or the
 * thread may be gone. Everything is then left as it is. */
void kiln_host_free(kiln_host *host) {
    struct device_scope scope;
    if (!host || !device_enter_idle(host->device, &scope)) return;
    host->is_stopping = true;
    pthread_join(host->thread, NULL);
    host_destroy(host);
    device_leave(&scope);
}
