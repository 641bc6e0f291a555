#include "base/elf.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"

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

static bool read_at(int fd, void *out, size_t size, uint64_t offset) {
    return pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

static void append_section(int fd, const Elf64_Shdr *section, struct buffer *out) {
    uint8_t *room = buffer_reserve(out, section->sh_size);
    if (room && read_at(fd, room, section->sh_size, section->sh_offset))
        out->size += section->sh_size;
}

/* By sections, not segments: in NVIDIA's wheels up to 12.8 the note was moved, and PT_NOTE still
 * points to where it was. Returns whether it found a build id. */
static bool read_sections(int fd, const Elf64_Ehdr *header, struct build_id *ret_id,
                          struct buffer *symbol_names) {
    bool found = false;
    Elf64_Shdr section;
    for (size_t i = 0; i < header->e_shnum; i++) {
        if (!read_at(fd, &section, sizeof section, header->e_shoff + i * sizeof section)) break;
        if (symbol_names && section.sh_type == SHT_STRTAB && (section.sh_flags & SHF_ALLOC))
            append_section(fd, &section, symbol_names);
        uint8_t notes[1024];
        size_t size = min_u64(section.sh_size, sizeof notes);
        if (!found && section.sh_type == SHT_NOTE && read_at(fd, notes, size, section.sh_offset))
            found = find_build_id((struct slice){notes, size}, section.sh_addr, ret_id);
    }
    return found;
}

bool elf_identify(const char *path, struct build_id *ret_id, struct buffer *symbol_names,
                  struct error *err) {
    /* openat, because in a worker open belongs to NVRTC. */
    int fd = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) return fail_errno(err, ERROR_IO, "cannot read %s", path);
    Elf64_Ehdr header;
    const char *flaw = NULL;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        flaw = "is not a 64-bit shared library";
    else if (!read_sections(fd, &header, ret_id, symbol_names))
        flaw = "has no build id, or is cut short";
    fd_close(&fd);
    if (symbol_names && symbol_names->error == BUFFER_OUT_OF_MEMORY) return fail_memory(err);
    return !flaw || fail(err, ERROR_INVALID, "%s %s", path, flaw);
}
