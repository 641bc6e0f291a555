#include "client/gpu/hostcall_server.h"

#include <errno.h>
#include <stdlib.h>

#include "base/text.h"

#define HEAP_ALIGNMENT 16

_Static_assert(offsetof(struct kiln_mailbox, answer) == 128 &&
                   offsetof(struct kiln_mailbox, payload) == 256 && sizeof(kiln_port) == 24,
               "compiled kernels hold this layout");

/* The host's own copy of a question. The payload is then reused for the answer. */
struct hostcall {
    struct kiln_question question;
    size_t reply_size;
    _Alignas(max_align_t) char payload[KILN_PAYLOAD_BYTES];
};

static const kiln_function *function_named(const struct hostcall_server *server, const char *name) {
    for (size_t i = 0; i < server->function_count; i++)
        if (text_equals(server->functions[i].name, name)) return &server->functions[i];
    return NULL;
}

static bool add_functions(struct hostcall_server *server, const kiln_function *given, size_t count,
                          struct error *err) {
    if (count && !(server->functions = calloc(count, sizeof *given))) return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!given || !given[i].name || !given[i].call)
            return fail(err, ERROR_INVALID, "function %zu lacks its name or its call", i);
        if (function_named(server, given[i].name))
            return fail(err, ERROR_INVALID, "two functions are named %s", given[i].name);
        server->functions[i] = given[i];
        if (!(server->functions[i].name = strdup(given[i].name))) return fail_memory(err);
        server->function_count++;
    }
    return true;
}

bool hostcall_server_init(struct hostcall_server *server, const kiln_offer *offer,
                          struct error *err) {
    *server = (struct hostcall_server){0};
    return file_table_init(&server->files, offer, err) &&
           add_functions(server, offer->functions, offer->function_count, err);
}

void hostcall_server_free(struct hostcall_server *server) {
    file_table_free(&server->files);
    buffer_free(&server->heap.blocks);
    for (size_t i = 0; i < server->function_count; i++) free((char *)server->functions[i].name);
    free(server->functions);
}

struct heap_block {
    uint64_t begin, end;
};

/* First fit. Returns an address, or minus an errno. */
static int64_t heap_alloc(struct heap *heap, uint64_t size) {
    if (size > heap->end - heap->begin) return -ENOMEM;
    size = size ? (size + HEAP_ALIGNMENT - 1) / HEAP_ALIGNMENT * HEAP_ALIGNMENT : HEAP_ALIGNMENT;
    if (!buffer_reserve(&heap->blocks, sizeof(struct heap_block))) return -ENOMEM;
    struct heap_block *blocks = (struct heap_block *)heap->blocks.at;
    size_t count = heap->blocks.size / sizeof *blocks, index = 0;
    uint64_t gap = heap->begin;
    while (index < count && blocks[index].begin - gap < size) gap = blocks[index++].end;
    if (heap->end - gap < size) return -ENOMEM;
    memmove(&blocks[index + 1], &blocks[index], (count - index) * sizeof *blocks);
    blocks[index] = (struct heap_block){gap, gap + size};
    heap->blocks.size += sizeof *blocks;
    return (int64_t)gap;
}

static int64_t heap_free(struct heap *heap, uint64_t address) {
    struct heap_block *blocks = (struct heap_block *)heap->blocks.at;
    size_t count = heap->blocks.size / sizeof *blocks, index = 0;
    while (index < count && blocks[index].begin != address) index++;
    if (index == count) return address ? -EINVAL : 0;
    memmove(&blocks[index], &blocks[index + 1], (count - index - 1) * sizeof *blocks);
    heap->blocks.size -= sizeof *blocks;
    return 0;
}

static int64_t answer_on_file(struct open_file *file, struct hostcall *call) {
    const struct kiln_question *question = &call->question;
    if (!file) return -EBADF;
    switch (question->opcode) {
    case KILN_OP_CLOSE: return open_file_close(file);
    case KILN_OP_EOF: return file->at_end;
    case KILN_OP_ERROR: return file->failure;
    case KILN_OP_WRITE:
        return open_file_write(file, call->payload, question->data_size, question->offset);
    default: break;
    }
    int64_t got = open_file_read(file, call->payload, min_u64(question->number, KILN_PAYLOAD_BYTES),
                                 question->offset);
    if (got > 0) call->reply_size = (size_t)got;
    return got;
}

static int64_t answer_by_name(struct hostcall_server *server, struct hostcall *call) {
    const struct kiln_question *question = &call->question;
    const char *name = call->payload + question->data_size;
    if (strnlen(name, question->name_size) + 1 != question->name_size) return -EINVAL;
    if (question->opcode == KILN_OP_OPEN)
        return file_table_open(&server->files, name, question->number);
    const kiln_function *function = function_named(server, name);
    if (!function) return -ENOENT;
    call->reply_size = question->data_size;
    return function->call(function->context, call->payload, question->data_size);
}

static int64_t answer(struct hostcall_server *server, struct hostcall *call) {
    const struct kiln_question *question = &call->question;
    switch (question->opcode) {
    case KILN_OP_OPEN:
    case KILN_OP_CALL: return answer_by_name(server, call);
    case KILN_OP_CLOSE:
    case KILN_OP_READ:
    case KILN_OP_WRITE:
    case KILN_OP_EOF:
    case KILN_OP_ERROR:
        return answer_on_file(file_table_find(&server->files, question->file), call);
    case KILN_OP_ALLOC: return heap_alloc(&server->heap, question->number);
    case KILN_OP_FREE: return heap_free(&server->heap, question->number);
    default: return -ENOSYS;
    }
}

/* The barriers keep the compiler from going back to the mailbox for what has been checked. */
static bool copy_question(const struct kiln_mailbox *mailbox, struct hostcall *call) {
    call->question = mailbox->question;
    call->reply_size = 0;
    __asm__ volatile("" : : "r"(call) : "memory");
    uint64_t size = (uint64_t)call->question.data_size + call->question.name_size;
    if (size > KILN_PAYLOAD_BYTES) return false;
    memcpy(call->payload, mailbox->payload, size);
    __asm__ volatile("" : : "r"(call) : "memory");
    return true;
}

/* On Arm, the usual barriers order memory only among the CPUs, and the GPU is not one of them. */
static void fence_for_device(void) {
#ifdef __aarch64__
    __asm__ volatile("dmb sy" : : : "memory");
#endif
}

bool hostcall_server_serve(struct hostcall_server *server, struct kiln_mailbox *mailbox) {
    unsigned ticket = __atomic_load_n(&mailbox->asked, __ATOMIC_ACQUIRE);
    if (ticket == __atomic_load_n(&mailbox->answered, __ATOMIC_RELAXED)) return false;
    fence_for_device();
    struct hostcall call;
    int64_t result = copy_question(mailbox, &call) ? answer(server, &call) : -EMSGSIZE;
    if (result == WOULD_BLOCK && call.question.opcode != KILN_OP_CALL) return false;
    memcpy(mailbox->payload, call.payload, call.reply_size);
    mailbox->answer = (struct kiln_answer){result, call.reply_size};
    fence_for_device();
    __atomic_store_n(&mailbox->answered, ticket, __ATOMIC_RELEASE);
    return true;
}
