/* The list of what is live, and who made it. */
#include <dlfcn.h>

#include "base/text.h"
#include "client/gpu/caller.h"
#include "client/gpu/handles.h"
#include "client/lib/public.h"

/* As addr2line takes it: the byte before a return address is in the call. */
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
