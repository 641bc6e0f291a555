#include "client/gpu/hostcall_server.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"

_Static_assert(offsetof(struct kiln_mailbox, answer) == 128 &&
                   offsetof(struct kiln_mailbox, payload) == 256 && sizeof(kiln_port) == 24,
               "compiled kernels hold this layout");

/* Our own copy of a question, and then its answer's payload. */
struct request {
    struct kiln_question question;
    size_t reply_size;
    _Alignas(max_align_t) char payload[KILN_PAYLOAD_BYTES];
};

static const kiln_function *function_named(const struct hostcall_server *hostcall_server,
                                           const char *name) {
    for (size_t i = 0; i < hostcall_server->function_count; i++)
        if (text_equals(hostcall_server->functions[i].name, name))
            return &hostcall_server->functions[i];
    return NULL;
}

static bool add_functions(struct hostcall_server *hostcall_server, const kiln_function *given,
                          size_t count, struct error *err) {
    if (count && !(hostcall_server->functions = calloc(count, sizeof *given)))
        return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!given || !given[i].name || !given[i].call)
            return fail(err, ERROR_INVALID, "function %zu lacks its name or its call", i);
        if (function_named(hostcall_server, given[i].name))
            return fail(err, ERROR_INVALID, "two functions are named %s", given[i].name);
        hostcall_server->functions[i] = given[i];
        if (!(hostcall_server->functions[i].name = strdup(given[i].name))) return fail_memory(err);
        hostcall_server->function_count++;
    }
    return true;
}

static bool add_dirs(struct hostcall_server *hostcall_server, const char *const *paths,
                     size_t count, bool are_writable, struct error *err) {
    for (size_t i = 0; i < count; i++)
        if (!allowed_dirs_add(&hostcall_server->dirs, paths ? paths[i] : NULL, are_writable, err))
            return false;
    return true;
}

bool hostcall_server_init(struct hostcall_server *hostcall_server, const kiln_offer *offer,
                          struct error *err) {
    *hostcall_server = (struct hostcall_server){0};
    allowed_dirs_init(&hostcall_server->dirs);
    files_init(&hostcall_server->files);
    return add_dirs(hostcall_server, offer->readable, offer->readable_count, false, err) &&
           add_dirs(hostcall_server, offer->writable, offer->writable_count, true, err) &&
           add_functions(hostcall_server, offer->functions, offer->function_count, err);
}

void hostcall_server_free(struct hostcall_server *hostcall_server) {
    files_free(&hostcall_server->files);
    allowed_dirs_free(&hostcall_server->dirs);
    buffer_free(&hostcall_server->heap.blocks);
    for (size_t i = 0; i < hostcall_server->function_count; i++)
        free((char *)hostcall_server->functions[i].name);
    free(hostcall_server->functions);
}

static int64_t answer_on_file(struct open_file *file, struct request *request) {
    const struct kiln_question *question = &request->question;
    if (!file) return -EBADF;
    switch (question->opcode) {
    case KILN_OP_CLOSE: return open_file_close(file);
    case KILN_OP_EOF: return file->at_end;
    case KILN_OP_ERROR: return file->failure;
    case KILN_OP_WRITE:
        return open_file_write(file, request->payload, question->data_size, question->offset);
    default: break;
    }
    int64_t got = open_file_read(file, request->payload,
                                 min_u64(question->number, KILN_PAYLOAD_BYTES), question->offset);
    if (got > 0) request->reply_size = (size_t)got;
    return got;
}

static int64_t answer_by_name(struct hostcall_server *hostcall_server, struct request *request) {
    const struct kiln_question *question = &request->question;
    const char *name = request->payload + question->data_size;
    if (strnlen(name, question->name_size) + 1 != question->name_size) return -EINVAL;
    if (question->opcode == KILN_OP_OPEN)
        return files_open(&hostcall_server->files, &hostcall_server->dirs, name, question->number);
    const kiln_function *function = function_named(hostcall_server, name);
    if (!function) return -ENOENT;
    request->reply_size = question->data_size;
    return function->call(function->context, request->payload, question->data_size);
}

static int64_t answer(struct hostcall_server *hostcall_server, struct request *request) {
    const struct kiln_question *question = &request->question;
    switch (question->opcode) {
    case KILN_OP_OPEN:
    case KILN_OP_CALL: return answer_by_name(hostcall_server, request);
    case KILN_OP_CLOSE:
    case KILN_OP_READ:
    case KILN_OP_WRITE:
    case KILN_OP_EOF:
    case KILN_OP_ERROR:
        return answer_on_file(files_find(&hostcall_server->files, question->file), request);
    case KILN_OP_ALLOC: return heap_take(&hostcall_server->heap, question->number);
    case KILN_OP_FREE: return heap_give_back(&hostcall_server->heap, question->number);
    default: return -ENOSYS;
    }
}

/* The barriers keep the compiler from going back to the mailbox for what has been checked. */
static bool take_copy(const struct kiln_mailbox *mailbox, struct request *request) {
    request->question = mailbox->question;
    request->reply_size = 0;
    __asm__ volatile("" : : "r"(request) : "memory");
    uint64_t size = (uint64_t)request->question.data_size + request->question.name_size;
    if (size > KILN_PAYLOAD_BYTES) return false;
    memcpy(request->payload, mailbox->payload, size);
    __asm__ volatile("" : : "r"(request) : "memory");
    return true;
}

/* On Arm, the usual barriers order memory only among the CPUs, and the GPU is not one of them. */
static void fence_for_device(void) {
#ifdef __aarch64__
    __asm__ volatile("dmb sy" : : : "memory");
#endif
}

bool hostcall_server_serve(struct hostcall_server *hostcall_server, struct kiln_mailbox *mailbox) {
    unsigned ticket = __atomic_load_n(&mailbox->asked, __ATOMIC_ACQUIRE);
    if (ticket == __atomic_load_n(&mailbox->answered, __ATOMIC_RELAXED)) return false;
    fence_for_device();
    struct request request;
    int64_t result = take_copy(mailbox, &request) ? answer(hostcall_server, &request) : -EMSGSIZE;
    if (result == NOT_YET && request.question.opcode != KILN_OP_CALL) return false;
    memcpy(mailbox->payload, request.payload, request.reply_size);
    mailbox->answer = (struct kiln_answer){result, request.reply_size};
    fence_for_device();
    __atomic_store_n(&mailbox->answered, ticket, __ATOMIC_RELEASE);
    return true;
}
