#include "base/elf.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"

bool elf_contains(const struct elf *elf, uint64_t offset, uint64_t size) {
    return offset <= elf->bytes.size && size <= elf->bytes.size - offset;
}

/* A library is read and not mapped, so that one that shrinks meanwhile raises no SIGBUS. */
static bool read_at(const struct elf *elf, void *out, size_t size, uint64_t offset) {
    if (elf->fd >= 0) return pread(elf->fd, out, size, (off_t)offset) == (ssize_t)size;
    return elf_contains(elf, offset, size) && memcpy(out, elf->bytes.at + offset, size);
}

static bool read_header(struct elf *elf) {
    Elf64_Ehdr header;
    if (!read_at(elf, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    elf->header = header;
    return true;
}

struct elf elf_in_memory(struct slice bytes) {
    struct elf elf = {.fd = -1, .bytes = bytes};
    read_header(&elf);
    return elf;
}

bool elf_section(const struct elf *elf, size_t index, Elf64_Shdr *ret) {
    return read_at(elf, ret, sizeof *ret, elf->header.e_shoff + index * sizeof *ret);
}

struct slice elf_section_bytes(const struct elf *elf, size_t index) {
    Elf64_Shdr section;
    if (!elf_section(elf, index, &section) ||
        !elf_contains(elf, section.sh_offset, section.sh_size))
        return (struct slice){0};
    return (struct slice){elf->bytes.at + section.sh_offset, section.sh_size};
}

static struct slice take_padded(struct reader *reader, size_t size) {
    struct slice taken = reader_take(reader, size);
    reader_take(reader, -size % 4);
    return taken;
}

static bool find_build_id(struct slice notes, uint64_t address, struct build_id *ret_id) {
    static const struct slice gnu = {(const uint8_t *)"GNU", 4};
    struct reader reader = reader_of(notes);
    while (reader.left && !reader.bad) {
        uint32_t owner_size = reader_u32(&reader);
        uint32_t id_size = reader_u32(&reader);
        uint32_t type = reader_u32(&reader);
        struct slice owner = take_padded(&reader, owner_size), id = take_padded(&reader, id_size);
        if (type != NT_GNU_BUILD_ID || !slice_equals(owner, gnu) || !id.size) continue;
        id.size = min_u64(id.size, sizeof ret_id->hex / 2);
        text_hex(ret_id->hex, id);
        ret_id->address = address + (uint64_t)(id.at - notes.at);
        return true;
    }
    return false;
}

static void append_section(const struct elf *elf, const Elf64_Shdr *section, struct buffer *out) {
    uint8_t *bytes = buffer_reserve(out, section->sh_size);
    if (bytes && read_at(elf, bytes, section->sh_size, section->sh_offset))
        out->size += section->sh_size;
}

/* By sections, not segments: in NVIDIA's wheels up to 12.8 the note was moved, and PT_NOTE still
 * points to where it was. Returns whether it found a build id. */
static bool read_sections(const struct elf *elf, struct build_id *ret_id,
                          struct buffer *symbol_names) {
    bool found = false;
    Elf64_Shdr section;
    for (size_t i = 0; i < elf->header.e_shnum && elf_section(elf, i, &section); i++) {
        if (symbol_names && section.sh_type == SHT_STRTAB && (section.sh_flags & SHF_ALLOC))
            append_section(elf, &section, symbol_names);
        uint8_t notes[1024];
        size_t size = min_u64(section.sh_size, sizeof notes);
        if (!found && section.sh_type == SHT_NOTE && read_at(elf, notes, size, section.sh_offset))
            found = find_build_id((struct slice){notes, size}, section.sh_addr, ret_id);
    }
    return found;
}

bool elf_identify(const char *path, struct build_id *ret_id, struct buffer *symbol_names,
                  struct error *err) {
    /* openat, because in a worker open belongs to NVRTC. */
    struct elf elf = {.fd = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    if (elf.fd < 0) return fail_errno(err, ERROR_IO, "cannot read %s", path);
    const char *flaw = NULL;
    if (!read_header(&elf) || elf.header.e_ident[EI_CLASS] != ELFCLASS64)
        flaw = "is not a 64-bit shared library";
    else if (!read_sections(&elf, ret_id, symbol_names))
        flaw = "has no build id, or is cut short";
    fd_close(&elf.fd);
    if (symbol_names && symbol_names->error == BUFFER_OUT_OF_MEMORY) return fail_memory(err);
    if (!flaw) return true;
    return fail(err, ERROR_INVALID, "%s %s", path, flaw);
}

static bool replace_tags(const struct elf *elf, const Elf64_Phdr *dynamic) {
    Elf64_Dyn entry;
    for (uint64_t at = dynamic->p_offset; read_at(elf, &entry, sizeof entry, at);
         at += sizeof entry) {
        if (entry.d_tag == DT_NULL) return true;
        if (entry.d_tag == DT_SONAME) entry.d_tag = DT_SYMBOLIC;
        if (entry.d_tag == DT_INIT || entry.d_tag == DT_INIT_ARRAY)
            entry.d_tag = DT_DEFERRED(entry.d_tag);
        if (pwrite(elf->fd, &entry, sizeof entry, (off_t)at) != sizeof entry) break;
    }
    return false;
}

bool elf_make_private(int fd) {
    struct elf elf = {.fd = fd};
    Elf64_Phdr segment;
    read_header(&elf);
    for (size_t i = 0; i < elf.header.e_phnum; i++) {
        if (!read_at(&elf, &segment, sizeof segment, elf.header.e_phoff + i * sizeof segment))
            break;
        if (segment.p_type == PT_DYNAMIC) return replace_tags(&elf, &segment);
    }
    return false;
}
