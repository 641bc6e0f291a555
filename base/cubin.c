/* NVIDIA does not document these fields. The tests compare them with what ptxas reports. */
#include "base/cubin.h"

#include <stdlib.h>
#include <string.h>

#include "base/elf.h"
#include "base/text.h"

#define SYMBOL_IS_KERNEL 0x10 /* in st_other */

/* From sm_90, a finished cubin counts this in each kernel's shared memory. */
#define RESERVED_SHARED_BYTES 1024

/* .nv.info has records of a u8 format, a u8 attribute, and a u16 that is a value or a size. */
enum { FORMAT_SIZED = 4 };
enum { ATTRIBUTE_FRAME = 0x11, ATTRIBUTE_STACK = 0x12, ATTRIBUTE_REGISTERS = 0x2f };

/* In a kernel's own .nv.info.SYMBOL: a u32, a u16 ordinal, a u16 offset, and a u32 with the size.
 * That is in the top 14 bits, or in the low 16 where the parameters come to over 4 KiB. */
enum { ATTRIBUTE_PARAMETER = 0x17, ATTRIBUTE_WIDE_PARAMETER = 0x45 };

/* Names and sections can be made to overlap, so that reading each would take quadratic time. A
 * real cubin's add up to less than its size, and each name is used a few times. */
#define MAX_PASSES 16

struct cubin_image {
    struct elf elf;
    struct slice section_names, symbols, symbol_names;
    struct cubin_kernel *kernels;
    size_t kernel_count;
    uint64_t budget; /* the bytes of names and records that may still be read */
};

static bool spend_budget(struct cubin_image *image, size_t size) {
    image->budget -= min_u64(size, image->budget);
    return image->budget;
}

static const char *name_in(struct cubin_image *image, struct slice names, uint32_t offset) {
    if (offset >= names.size || names.at[names.size - 1]) return "";
    const char *name = (const char *)names.at + offset;
    return spend_budget(image, strnlen(name, image->budget)) ? name : "";
}

/* NULL unless it is a kernel that this cubin defines. */
static const char *kernel_symbol(struct cubin_image *image, size_t index) {
    Elf64_Sym symbol;
    if (index >= image->symbols.size / sizeof symbol) return NULL;
    memcpy(&symbol, image->symbols.at + index * sizeof symbol, sizeof symbol);
    bool is_kernel = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
                     symbol.st_other == SYMBOL_IS_KERNEL && symbol.st_shndx != SHN_UNDEF;
    return is_kernel ? name_in(image, image->symbol_names, symbol.st_name) : NULL;
}

static int by_symbol(const void *a, const void *b) {
    return strcmp(((const struct cubin_kernel *)a)->symbol,
                  ((const struct cubin_kernel *)b)->symbol);
}

static struct cubin_kernel *kernel_named(const struct cubin_image *image, const char *symbol) {
    if (!symbol) return NULL;
    return bsearch(&(struct cubin_kernel){.symbol = symbol}, image->kernels, image->kernel_count,
                   sizeof *image->kernels, by_symbol);
}

/* The next record that has a size. */
static bool next_record(struct reader *in, uint32_t *ret_attribute, struct reader *ret_fields) {
    while (in->left && !in->bad) {
        uint32_t head = reader_u32(in);
        if ((head & 0xff) != FORMAT_SIZED) continue;
        *ret_attribute = head >> 8 & 0xff;
        *ret_fields = reader_of(reader_take(in, head >> 16));
        return true;
    }
    return false;
}

static void read_attributes(struct cubin_image *image, struct slice records) {
    if (!spend_budget(image, records.size)) return;
    uint32_t attribute;
    for (struct reader in = reader_of(records), fields; next_record(&in, &attribute, &fields);) {
        struct cubin_kernel *kernel =
            kernel_named(image, kernel_symbol(image, reader_u32(&fields)));
        uint32_t value = reader_u32(&fields);
        if (!kernel) continue;
        if (attribute == ATTRIBUTE_REGISTERS) kernel->registers = value;
        if ((attribute == ATTRIBUTE_FRAME || attribute == ATTRIBUTE_STACK) &&
            value > kernel->stack_bytes)
            kernel->stack_bytes = value;
    }
}

static uint64_t own_shared_bytes(const Elf64_Ehdr *header, uint64_t size) {
    unsigned sm = (header->e_flags >> (header->e_ident[EI_ABIVERSION] < 8 ? 0 : 8)) & 0xff;
    bool has_reserve = sm >= 90 && header->e_type == ET_EXEC;
    return has_reserve ? size - min_u64(size, RESERVED_SHARED_BYTES) : size;
}

static void read_resources(struct cubin_image *image) {
    const struct elf *elf = &image->elf;
    Elf64_Shdr section;
    for (size_t i = 0; i < elf->header.e_shnum && elf_section(elf, i, &section); i++) {
        const char *name = name_in(image, image->section_names, section.sh_name);
        struct cubin_kernel *kernel = kernel_named(image, text_after(name, ".nv.shared."));
        if (kernel) kernel->shared_bytes = own_shared_bytes(&elf->header, section.sh_size);
        if (text_equals(name, ".nv.info")) read_attributes(image, elf_section_bytes(elf, i));
    }
}

static struct cubin_image open_cubin(struct slice cubin) {
    struct cubin_image image = {.elf = elf_in_memory(cubin), .budget = MAX_PASSES * cubin.size};
    const struct elf *elf = &image.elf;
    image.section_names = elf_section_bytes(elf, elf->header.e_shstrndx);
    Elf64_Shdr section;
    for (size_t i = 0; i < elf->header.e_shnum && elf_section(elf, i, &section); i++) {
        if (section.sh_type != SHT_SYMTAB || image.symbols.size) continue;
        image.symbols = elf_section_bytes(elf, i);
        image.symbol_names = elf_section_bytes(elf, section.sh_link);
    }
    return image;
}

void cubin_list_kernels(struct slice cubin, struct buffer *kernels) {
    struct cubin_image image = open_cubin(cubin);
    for (size_t i = 0; i < image.symbols.size / sizeof(Elf64_Sym); i++) {
        struct cubin_kernel kernel = {.symbol = kernel_symbol(&image, i)};
        if (kernel.symbol && *kernel.symbol) buffer_append(kernels, &kernel, sizeof kernel);
    }
    image.kernels = (struct cubin_kernel *)kernels->at;
    image.kernel_count = kernels->size / sizeof *image.kernels;
    if (!image.kernel_count) return;
    qsort(image.kernels, image.kernel_count, sizeof *image.kernels, by_symbol);
    read_resources(&image);
}

static size_t read_parameters(struct slice records, uint32_t *ret_sizes, size_t capacity) {
    size_t count = 0;
    uint32_t attribute;
    memset(ret_sizes, 0, capacity * sizeof *ret_sizes);
    for (struct reader in = reader_of(records), fields; next_record(&in, &attribute, &fields);) {
        if (attribute != ATTRIBUTE_PARAMETER && attribute != ATTRIBUTE_WIDE_PARAMETER) continue;
        reader_u32(&fields);
        uint32_t ordinal = reader_u32(&fields) & 0xffff, bits = reader_u32(&fields);
        if (ordinal < capacity)
            ret_sizes[ordinal] = attribute == ATTRIBUTE_PARAMETER ? bits >> 18 : bits & 0xffff;
        if (ordinal >= count) count = ordinal + 1;
    }
    return count;
}

bool cubin_read_parameters(struct slice cubin, const char *symbol, uint32_t *ret_sizes,
                           size_t capacity, size_t *ret_count) {
    struct cubin_image image = open_cubin(cubin);
    Elf64_Shdr section;
    for (size_t i = 0; i < image.elf.header.e_shnum && elf_section(&image.elf, i, &section); i++) {
        const char *name = name_in(&image, image.section_names, section.sh_name);
        if (!(name = text_after(name, ".nv.info.")) || !text_equals(name, symbol)) continue;
        *ret_count = read_parameters(elf_section_bytes(&image.elf, i), ret_sizes, capacity);
        return true;
    }
    return false;
}
