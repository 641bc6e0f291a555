/* Kernels' parameters in code, and what kernels leave in a mailbox. */
#include <elf.h>

#include "client/gpu/hostcall_server.h"
#include "client/gpu/parameters.h"
#include "tests/fuzz/fuzz.h"

static void make_cubin_with_parameters(struct buffer *out) {
    static const struct small_cubin {
        Elf64_Ehdr header;
        Elf64_Shdr sections[2];
        uint32_t info[8];
        char names[16];
    } image = {
#define PLACE(part) .sh_offset = offsetof(struct small_cubin, part), .sh_size = sizeof image.part
        {.e_ident = ELFMAG, .e_shoff = offsetof(struct small_cubin, sections), .e_shnum = 2},
        {{PLACE(names)}, {.sh_name = 1, PLACE(info)}},
        {0x0c1704, 0, 0, 8 << 18, 0x0c4504, 0, 1, 5000},
        "\0.nv.info.k",
    };
    buffer_append(out, &image, sizeof image);
}

static void signature_seeds(void) {
    make_cubin_with_parameters(seed());
    SEED_TEXTS(
        "// a\n/* b */ .file 1 \"c\"\n.entry k(.param .u64 .ptr .align 1 p, .param .b8 q[24])",
        ".entry j() {} .entry k {}");
}

FUZZ(signature, 20000) {
    char *code = calloc(1, input.size + 1);
    REQUIRE(code);
    memcpy(code, input.at, input.size);
    struct parameter_sizes signature;
    if (parameter_sizes_read((struct slice){(uint8_t *)code, input.size + 1}, "k", &signature,
                             &(struct error){0}))
        REQUIRE(signature.count <= MAX_PARAMETERS);
    free(code);
}

#define PAYLOAD_GIVEN 24

static void mailbox_seeds(void) {
    struct buffer *out = seed();
    for (unsigned opcode = KILN_OP_CALL; opcode >= KILN_OP_OPEN; opcode--) {
        struct kiln_question question = {opcode, 2, 2, 3, 16, KILN_IN_TURN};
        buffer_append(out, &question, sizeof question);
        buffer_append(out, (char[PAYLOAD_GIVEN]){"..f"}, PAYLOAD_GIVEN);
    }
}

static int64_t wipe(void *context, void *data, size_t size) {
    (void)context;
    memset(data, 0, size);
    return 0;
}

/* No directory is offered and the standard streams are shut, so no file may be reached. */
FUZZ(mailbox, 20000) {
    kiln_offer offer = {.functions = &(kiln_function){"f", wipe, NULL}, .function_count = 1};
    struct hostcall_server hostcall_server;
    REQUIRE(hostcall_server_init(&hostcall_server, &offer, &(struct error){0}));
    file_table_free(&hostcall_server.files);
    hostcall_server.heap = HEAP_OF(16, 256);
    struct kiln_mailbox box = {0};
    const size_t step = sizeof box.question + PAYLOAD_GIVEN;
    for (size_t at = 0; input.size - at >= step; at += step) {
        memcpy(&box.question, input.at + at, sizeof box.question);
        memcpy(box.payload, input.at + at + sizeof box.question, PAYLOAD_GIVEN);
        box.asked++;
        REQUIRE(hostcall_server_serve(&hostcall_server, &box) && box.answered == box.asked);
        REQUIRE(box.answer.size <= KILN_PAYLOAD_BYTES);
        if (box.answer.result > 0)
            REQUIRE(box.question.opcode == KILN_OP_ALLOC && box.answer.result >= 16 &&
                    (uint64_t)box.answer.result + box.question.number <= 16 + 256);
    }
    hostcall_server_free(&hostcall_server);
}
