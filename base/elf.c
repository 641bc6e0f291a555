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

bool elf_note_build_id(struct slice notes, struct build_id *ret_id) {
    static const struct slice gnu = {(const uint8_t *)"GNU", 4};
    struct reader reader = reader_of(notes);
    while (reader.left && !reader.bad) {
        uint32_t owner_size = reader_u32(&reader);
        uint32_t id_size = reader_u32(&reader);
        uint32_t type = reader_u32(&reader);
        struct slice owner = take_padded(&reader, owner_size), id = take_padded(&reader, id_size);
        if (type != NT_GNU_BUILD_ID || !slice_equals(owner, gnu) || !id.size) continue;
        id.size = least(id.size, sizeof ret_id->hex / 2);
        text_hex(ret_id->hex, id);
        return true;
    }
    return false;
}

static bool read_at(int fd, void *out, size_t size, uint64_t offset) {
    return pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

static bool read_build_id(int fd, const Elf64_Ehdr *header, struct build_id *ret_id) {
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        uint8_t notes[1024];
        if (!read_at(fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment)) break;
        size_t size = least(segment.p_filesz, sizeof notes);
        if (segment.p_type == PT_NOTE && read_at(fd, notes, size, segment.p_offset) &&
            elf_note_build_id((struct slice){notes, size}, ret_id))
            return true;
    }
    return false;
}

static bool read_symbol_names(int fd, const Elf64_Ehdr *header, struct buffer *names) {
    Elf64_Shdr section;
    for (size_t i = 0; i < header->e_shnum; i++) {
        if (!read_at(fd, &section, sizeof section, header->e_shoff + i * sizeof section)) break;
        if (section.sh_type != SHT_STRTAB || !(section.sh_flags & SHF_ALLOC)) continue;
        uint8_t *room = buffer_room(names, section.sh_size);
        if (!room || !read_at(fd, room, section.sh_size, section.sh_offset)) break;
        names->size += section.sh_size;
        return true;
    }
    return false;
}

bool elf_identify(const char *path, struct build_id *ret_id, struct buffer *symbol_names,
                  struct error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) return fail_errno(err, ERROR_IO, "cannot read %s", path);
    Elf64_Ehdr header;
    const char *flaw = NULL;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64)
        flaw = "is not a 64-bit shared library";
    else if (!read_build_id(fd, &header, ret_id))
        flaw = "has no build id";
    else if (symbol_names && !read_symbol_names(fd, &header, symbol_names))
        flaw = "has no readable symbol table";
    fd_close(&fd);
    return !flaw || fail(err, ERROR_INVALID, "%s %s", path, flaw);
}
