#include "client/lib/link_code.h"

#include <ar.h>
#include <stdlib.h>

#include "base/elf.h"

#define LTOIR_MAGIC "\xed\x43\x4e\x7f"
#define THIN_ARCHIVE_MAGIC "!<thin>\n"

/* A fatbin is a header and a run of entries. An entry is a header and code. The headers start:
 *
 *   fatbin   u32 magic, u16 version, u16 header size, u64 size of the entries
 *   entry    u16 kind,  u16 version, u32 header size, u64 size of the code */
#define FATBIN_MAGIC "\x50\xed\x55\xba"
enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2, ENTRY_LTOIR = 8 };

static bool has_magic(struct slice bytes, const char *magic) {
    return slice_starts_with(bytes, magic, strlen(magic));
}

/* Takes the rest of a header, of which 16 bytes have been read, and returns the body. */
static struct slice take_body(struct reader *in, uint32_t header_size, uint64_t body_size) {
    enum { READ = 16 };
    if (header_size < READ) in->bad = true;
    reader_take(in, header_size - READ);
    return reader_take(in, body_size);
}

/* False if the fatbin is not whole. */
static bool read_fatbin(struct slice bytes, struct link_code *code) {
    struct reader in = reader_of(bytes);
    reader_take(&in, strlen(FATBIN_MAGIC));
    uint32_t header_size = reader_u32(&in) >> 16;
    struct reader entries = reader_of(take_body(&in, header_size, reader_u64(&in)));
    bool has_ptx = false, has_cubin = false, has_ltoir = false;
    while (entries.left && !entries.bad) {
        uint32_t kind = reader_u32(&entries) & 0xffff;
        header_size = reader_u32(&entries);
        take_body(&entries, header_size, reader_u64(&entries));
        has_ptx |= kind == ENTRY_PTX;
        has_cubin |= kind == ENTRY_CUBIN;
        has_ltoir |= kind == ENTRY_LTOIR;
    }
    if (in.bad || entries.bad) return false;
    code->may_hold_ptx |= has_ptx;
    code->needs_lto |= has_ltoir && !has_ptx && !has_cubin;
    return true;
}

/* Host objects, and so archives, hold their fatbins uncompressed. */
static void read_embedded_fatbins(struct slice bytes, struct link_code *code) {
    for (const uint8_t *at;
         (at = memmem(bytes.at, bytes.size, FATBIN_MAGIC, strlen(FATBIN_MAGIC)));) {
        bytes = slice_from(bytes, (size_t)(at - bytes.at));
        read_fatbin(bytes, code);
        bytes = slice_from(bytes, strlen(FATBIN_MAGIC));
    }
}

static bool elf_is_whole(const struct elf *elf) {
    if (elf->bytes.size < sizeof elf->header) return false;
    const Elf64_Ehdr *header = &elf->header;
    if (!elf_contains(elf, header->e_phoff, (size_t)header->e_phnum * header->e_phentsize))
        return false;
    for (size_t i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section;
        if (!elf_section(elf, i, &section)) return false;
        /* Some of a cubin's own types of section have a size and no bytes. */
        bool has_bytes = section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC;
        if (has_bytes && !elf_contains(elf, section.sh_offset, section.sh_size)) return false;
    }
    return true;
}

static bool archive_is_whole(struct slice bytes) {
    struct reader in = reader_of(slice_from(bytes, SARMAG));
    while (in.left && !in.bad) {
        const struct ar_hdr *header = (const void *)reader_take(&in, sizeof *header).at;
        char digits[sizeof header->ar_size + 1] = "";
        if (header) memcpy(digits, header->ar_size, sizeof header->ar_size);
        size_t size = strtoull(digits, NULL, 10);
        reader_take(&in, size);
        if (in.left) reader_take(&in, size % 2);
    }
    return !in.bad;
}

struct link_code link_code_of(struct slice bytes) {
    struct link_code code = {.is_whole = true};
    if (has_magic(bytes, ELFMAG)) {
        const struct elf elf = elf_in_memory(bytes);
        bool is_object = elf.header.e_machine && elf.header.e_machine != EM_CUDA;
        code.kind = is_object ? LINK_INPUT_OBJECT : LINK_INPUT_CUBIN;
        code.is_whole = elf_is_whole(&elf);
        if (is_object) read_embedded_fatbins(bytes, &code);
    } else if (has_magic(bytes, LTOIR_MAGIC)) {
        code.kind = LINK_INPUT_LTOIR;
        code.needs_lto = true;
    } else if (has_magic(bytes, FATBIN_MAGIC)) {
        code.kind = LINK_INPUT_FATBIN;
        code.is_whole = read_fatbin(bytes, &code);
    } else if (has_magic(bytes, ARMAG)) {
        code.kind = LINK_INPUT_ARCHIVE;
        code.is_whole = archive_is_whole(bytes);
        read_embedded_fatbins(bytes, &code);
    } else {
        /* A thin archive has only the names of its members, which nvJitLink opens as files. */
        code.kind = has_magic(bytes, THIN_ARCHIVE_MAGIC) ? LINK_INPUT_ARCHIVE : LINK_INPUT_PTX;
        code.may_hold_ptx = true;
    }
    return code;
}
