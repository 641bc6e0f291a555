/* The public calls on buffers and views. */
#include <dlfcn.h>
#include <string.h>

#include "base/text.h"
#include "client/gpu/handles.h"
#include "client/lib/public.h"

static const struct public_struct array_type = {
    .name = "array", .initializer = "KILN_ARRAY_OF", .size = sizeof(kiln_array)};

static bool size_in_bytes(size_t count, size_t element_size, size_t *ret_size, struct error *err) {
    if (!__builtin_mul_overflow(count, element_size, ret_size) && *ret_size <= PTRDIFF_MAX)
        return true;
    return fail(err, ERROR_LIMIT, "%zu elements of %zu bytes are too many", count, element_size);
}

static size_t count_of(const struct view *view) {
    return (view->span.end - view->span.begin) / view->allocation->element_size;
}

static bool check_access(kiln_access access, struct error *err) {
    if (access >= KILN_READ && access <= KILN_READ_WRITE) return true;
    return fail(err, ERROR_INVALID, "the access must be KILN_READ, KILN_WRITE or KILN_READ_WRITE");
}

/* Ends a call that began with view_lock. */
static kiln_status unlock_and_report(struct view *view, bool ok, const struct error *cause,
                                     kiln_error *err) {
    if (view) allocation_unlock(view->allocation);
    return public_status(ok, cause, err);
}

static bool return_view(struct view *view, const void *return_address, kiln_buffer *ret_buffer) {
    if (!view) return false;
    view->return_address = return_address;
    ret_buffer->id = view->id;
    return true;
}

static struct view *init_allocation(struct allocation *allocation, const kiln_array *array,
                                    struct error *err) {
    size_t size;
    allocation->element_size = array->element_size;
    allocation->type = strdup(array->type ? array->type : "");
    allocation->origin = strdup(array->origin ? array->origin : "");
    if (!allocation->type || !allocation->origin)
        (void)fail_memory(err);
    else if (!array->element_size)
        error_set(err, ERROR_INVALID, "the array has no element_size");
    else if (size_in_bytes(array->count, array->element_size, &size, err) &&
             storage_init(&allocation->storage, size, array->host, (uintptr_t)array->device, err))
        return view_new(allocation, (struct span){0, size}, err);
    return NULL;
}

kiln_status kiln_buffer_create(const kiln_array *array, kiln_buffer *ret_buffer, kiln_error *err) {
    if (!ret_buffer) return public_misuse("kiln_buffer_create needs a place for its buffer", err);
    ret_buffer->id = 0;
    kiln_array own;
    struct error cause;
    struct allocation *allocation;
    if (!caller_is_allowed(&cause) || !public_import(&array_type, array, &own, &cause) ||
        !(allocation = allocation_new(&cause)))
        return public_status(false, &cause, err);
    bool ok = return_view(init_allocation(allocation, &own, &cause), __builtin_return_address(0),
                          ret_buffer);
    allocation_unlock(allocation);
    return public_status(ok, &cause, err);
}

static struct view *subview_new(struct view *parent, size_t offset, size_t count,
                                struct error *err) {
    size_t total = count_of(parent), element_size = parent->allocation->element_size;
    if (offset > total || count > total - offset) {
        error_set(err, ERROR_INVALID, "%zu elements from %zu do not lie within the buffer's %zu",
                  count, offset, total);
        return NULL;
    }
    size_t begin = parent->span.begin + offset * element_size;
    return view_new(parent->allocation, (struct span){begin, begin + count * element_size}, err);
}

kiln_status kiln_buffer_view(kiln_buffer buffer, size_t offset, size_t count, kiln_buffer *ret_view,
                             kiln_error *err) {
    if (!ret_view) return public_misuse("kiln_buffer_view needs a place for its view", err);
    ret_view->id = 0;
    struct error cause;
    struct view *view = view_lock(buffer, &cause);
    bool ok = view && return_view(subview_new(view, offset, count, &cause),
                                  __builtin_return_address(0), ret_view);
    return unlock_and_report(view, ok, &cause, err);
}

kiln_status kiln_buffer_host(kiln_buffer buffer, kiln_access access, void **ret_address,
                             kiln_error *err) {
    if (!ret_address) return public_misuse("kiln_buffer_host needs a place for its address", err);
    struct error cause;
    struct view *view = view_lock(buffer, &cause);
    bool ok = view && check_access(access, &cause) &&
              storage_use_on_host(&view->allocation->storage, view->span, access, &cause);
    *ret_address = ok ? view->allocation->storage.host + view->span.begin : NULL;
    return unlock_and_report(view, ok, &cause, err);
}

static bool use_on_device(struct view *view, kiln_access access, void *stream, void **ret_address,
                          struct error *err) {
    struct storage *storage = &view->allocation->storage;
    struct device_scope scope;
    if (!check_access(access, err) || !device_enter(KILN_CURRENT_DEVICE, &scope, err)) return false;
    bool ok = storage_prepare(storage, view->span, access, 1, scope.device, stream_of(stream), err);
    device_leave(&scope);
    if (!ok) return false;
    if (access & KILN_WRITE) storage_note_device_write(storage, view->span);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *ret_address = (void *)(uintptr_t)(storage->address + view->span.begin);
    return true;
}

kiln_status kiln_buffer_device(kiln_buffer buffer, kiln_access access, void *stream,
                               void **ret_address, kiln_error *err) {
    if (!ret_address) return public_misuse("kiln_buffer_device needs a place for its address", err);
    *ret_address = NULL;
    struct error cause;
    struct view *view = view_lock(buffer, &cause);
    bool ok = view && use_on_device(view, access, stream, ret_address, &cause);
    return unlock_and_report(view, ok, &cause, err);
}

kiln_status kiln_buffer_grow(kiln_buffer buffer, size_t count, kiln_error *err) {
    struct error cause;
    struct view *view = view_lock(buffer, &cause);
    size_t size;
    if (view && !view->is_whole)
        error_set(&cause, ERROR_INVALID, "a view cannot grow; its buffer can");
    bool ok = view && view->is_whole &&
              size_in_bytes(count, view->allocation->element_size, &size, &cause) &&
              storage_grow(&view->allocation->storage, size, &cause);
    if (ok) view->span.end = view->allocation->storage.size;
    return unlock_and_report(view, ok, &cause, err);
}

kiln_status kiln_buffer_move(kiln_buffer buffer, int device, kiln_error *err) {
    struct error cause;
    struct device_scope scope;
    struct view *view = view_lock(buffer, &cause);
    if (!view) return public_status(false, &cause, err);
    bool ok = device_enter(device, &scope, &cause) &&
              storage_move(&view->allocation->storage, scope.device, &cause);
    device_leave(&scope);
    return unlock_and_report(view, ok, &cause, err);
}

kiln_status kiln_buffer_describe(kiln_buffer buffer, kiln_buffer_info *info, kiln_error *err) {
    if (!info || info->size < sizeof *info)
        return public_misuse("kiln_buffer_describe needs a KILN_BUFFER_INFO_INIT to fill", err);
    struct error cause;
    struct view *view = view_lock(buffer, &cause);
    if (view) {
        const struct allocation *allocation = view->allocation;
        const struct device *device = allocation->storage.device;
        memset(info + 1, 0, info->size - sizeof *info);
        *info = (kiln_buffer_info){.size = info->size,
                                   .device = device ? device->ordinal : -1,
                                   .type = allocation->type,
                                   .element_size = allocation->element_size,
                                   .count = count_of(view)};
    }
    return unlock_and_report(view, view, &cause, err);
}

static kiln_status release(kiln_buffer buffer, bool with_all_views, kiln_error *err) {
    if (!buffer.id) return KILN_OK;
    struct error cause;
    struct view *view = view_lock(buffer, &cause);
    if (!view) return public_status(false, &cause, err);
    struct allocation *allocation = view->allocation;
    view_release(view);
    while (with_all_views && allocation->views) view_release(allocation->views);
    allocation_unlock(allocation);
    return KILN_OK;
}

kiln_status kiln_buffer_release(kiln_buffer buffer, kiln_error *err) {
    return release(buffer, false, err);
}

kiln_status kiln_buffer_close(kiln_buffer buffer, kiln_error *err) {
    return release(buffer, true, err);
}

kiln_status kiln_stream_forget(void *stream, kiln_error *err) {
    struct error cause;
    struct device_scope scope;
    bool ok = device_enter(KILN_CURRENT_DEVICE, &scope, &cause);
    /* Like destroying the stream, this works from any device, but each device has default streams
     * of its own. */
    bool is_default = (uintptr_t)stream <= STREAM_PER_THREAD;
    for (struct allocation *each = allocation_newest(); ok && each; each = each->older) {
        pthread_mutex_lock(&each->lock);
        if (!is_default || each->storage.device == scope.device)
            ok = storage_forget(&each->storage, stream_of(stream), &cause);
        pthread_mutex_unlock(&each->lock);
    }
    device_leave(&scope);
    return public_status(ok, &cause, err);
}

/* Prints the place as addr2line takes it: the byte before a return address is in the call. */
static void append_caller(struct buffer *out, const void *return_address) {
    Dl_info object;
    if (dladdr(return_address, &object))
        text_append(out, "%s+%#tx", object.dli_fname,
                    (const char *)return_address - 1 - (const char *)object.dli_fbase);
    else
        text_append(out, "%p", return_address);
}

static void append_allocation(struct buffer *out, const struct allocation *allocation) {
    const struct storage *storage = &allocation->storage;
    size_t element_size = allocation->element_size;
    text_append(out, "%s[%zu], %s", *allocation->type ? allocation->type : "untyped",
                storage->size / element_size, text_of_size(storage->size).text);
    if (storage->host) text_append(out, ", %s the host", storage->borrows_host ? "lent by" : "on");
    if (storage->device)
        text_append(out, ", %s device %d", storage->borrows_device ? "lent by" : "on",
                    storage->device->ordinal);
    text_append(out, "%s%s\n", *allocation->origin ? ", from " : "", allocation->origin);
    for (const struct view *view = allocation->views; view; view = view->next) {
        text_append(out, "  %s [%zu, %zu), made by ", view->is_whole ? "buffer" : "view",
                    view->span.begin / element_size, view->span.end / element_size);
        append_caller(out, view->return_address);
        text_append(out, "\n");
    }
}

kiln_status kiln_buffer_trace(char **ret_text, kiln_error *err) {
    if (!ret_text) return public_misuse("kiln_buffer_trace needs a place for its text", err);
    *ret_text = NULL;
    struct error cause;
    if (!caller_is_allowed(&cause)) return public_status(false, &cause, err);
    struct buffer text = BUFFER_UP_TO(SIZE_MAX / 2);
    for (struct allocation *each = allocation_newest(); each; each = each->older) {
        pthread_mutex_lock(&each->lock);
        if (each->views) append_allocation(&text, each);
        pthread_mutex_unlock(&each->lock);
    }
    buffer_append(&text, "", 1);
    if (text.error) buffer_free(&text);
    *ret_text = (char *)text.at;
    return public_status(*ret_text || fail_memory(&cause), &cause, err);
}
