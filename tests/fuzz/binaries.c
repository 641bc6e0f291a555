/* Cubins, shared libraries and the inputs of links. */
#include <elf.h>

#include "base/cubin.h"
#include "base/elf.h"
#include "client/lib/link_code.h"
#include "tests/fuzz/fuzz.h"

/* Many kernels that share one long name. */
static void make_crowded_cubin(struct buffer *out) {
    enum { KERNELS = 150, NAME_SIZE = 4000 };
    Elf64_Ehdr header = {.e_ident = ELFMAG, .e_shoff = sizeof header, .e_shnum = 2};
    Elf64_Sym kernel = {.st_info = STT_FUNC, .st_other = 0x10, .st_shndx = 1};
    Elf64_Shdr sections[] = {
        {.sh_offset = sizeof header + 2 * sizeof(Elf64_Shdr), .sh_size = NAME_SIZE},
        {.sh_type = SHT_SYMTAB, .sh_size = KERNELS * sizeof kernel}};
    sections[1].sh_offset = sections[0].sh_offset + NAME_SIZE;
    buffer_append(out, &header, sizeof header);
    buffer_append(out, sections, sizeof sections);
    text_append(out, "%*s%c", NAME_SIZE - 1, "k", 0);
    for (int i = 0; i < KERNELS; i++) buffer_append(out, &kernel, sizeof kernel);
}

static void cubin_seeds(void) {
    sample_elf(seed());
    make_crowded_cubin(seed());
}

FUZZ(cubin, 20000) {
    struct buffer *list = temp_buffer();
    cubin_list_kernels(input, list);
    const struct cubin_kernel *kernels = (const struct cubin_kernel *)list->at;
    size_t name_bytes = 0;
    for (size_t i = 0; i < list->size / sizeof *kernels; i++) {
        REQUIRE(strcmp(kernels[i ? i - 1 : 0].symbol, kernels[i].symbol) <= 0);
        name_bytes += strlen(kernels[i].symbol);
    }
    REQUIRE(name_bytes <= 16 * input.size);
}

static void elf_seeds(void) {
    sample_elf(seed());
}

FUZZ(elf, 10000) {
    struct build_id id;
    struct buffer *names = temp_buffer();
    names->limit = MIB;
    sample_write_with_digest(temp_path(), input);
    if (elf_identify(temp_path(), &id, names, &(struct error){0}))
        REQUIRE(text_parse_hex(id.hex, (struct digest){0}.bytes, DIGEST_SIZE) == strlen(id.hex) &&
                *id.hex);
}

/* A fatbin with one empty entry of LTO IR. */
static void make_fatbin(struct buffer *out) {
    static const uint32_t words[] = {0xba55ed50, 16 << 16, 16, 0, 8, 16, 0, 0};
    for (size_t i = 0; i < COUNT_OF(words); i++) buffer_u32(out, words[i]);
}

static void link_code_seeds(void) {
    sample_elf(seed());
    make_fatbin(seed());
    struct buffer *archive = seed();
    text_append(archive, "!<arch>\n%-48s%-10d`\n", "a.o/", 32);
    make_fatbin(archive);
}

FUZZ(link_code, 20000) {
    struct link_code code = link_code_of(input);
    REQUIRE(code.kind <= LINK_INPUT_ARCHIVE);
    REQUIRE(code.kind != LINK_INPUT_PTX || (code.is_whole && code.may_hold_ptx && !code.needs_lto));
}
