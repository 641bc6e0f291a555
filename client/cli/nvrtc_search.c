#include "client/cli/nvrtc_search.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"

/* Every release has this message. The names of NVRTC's functions and errors would not do, since
 * its callers have those too. */
#define MESSAGE_OF_NVRTC "nvrtc: error: invalid value for --gpu-architecture"

static bool section_has_message(int fd, const Elf64_Shdr *section) {
    static uint8_t chunk[MIB];
    for (uint64_t at = 0; at < section->sh_size; at += sizeof chunk - sizeof MESSAGE_OF_NVRTC) {
        ssize_t got = pread(fd, chunk, min_u64(sizeof chunk, section->sh_size - at),
                            (off_t)(section->sh_offset + at));
        if (got <= 0) return false;
        if (slice_contains((struct slice){chunk, (size_t)got}, MESSAGE_OF_NVRTC)) return true;
    }
    return false;
}

/* Most of a CUDA library is device code, which is in other sections and is not read. */
static bool contains_nvrtc(const char *path) {
    struct elf elf = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    Elf64_Shdr names, section;
    bool found = false;
    bool is_readable = pread(elf.fd, &elf.header, sizeof elf.header, 0) == sizeof elf.header &&
                       elf_section(&elf, elf.header.e_shstrndx, &names);
    for (size_t i = 0; is_readable && !found && i < elf.header.e_shnum; i++) {
        char name[sizeof ".rodata"] = "";
        found = elf_section(&elf, i, &section) &&
                pread(elf.fd, name, sizeof name, (off_t)(names.sh_offset + section.sh_name)) > 0 &&
                memcmp(name, ".rodata", sizeof name) == 0 && section_has_message(elf.fd, &section);
    }
    fd_close(&elf.fd);
    return found;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct nvrtc_sightings nvrtc_search(const struct timeline *timeline) {
    const char **paths = must(calloc(timeline->record_count + 1, sizeof *paths));
    size_t count = 0;
    struct nvrtc_sightings sightings = {0};
    for (size_t i = 0; i < timeline->record_count; i++) {
        const struct run_record *record = &timeline->records[i];
        if (record->kind != RECORD_LIBRARY) continue;
        if (text_after(record->id, "libnvrtc"))
            sightings.was_loaded = true;
        else
            paths[count++] = record->label;
    }
    qsort(paths, count, sizeof *paths, by_text);
    for (size_t i = 0; i < count && !sightings.linked_into; i++) {
        if (i && text_equals(paths[i], paths[i - 1])) continue;
        if (contains_nvrtc(paths[i])) sightings.linked_into = paths[i];
    }
    free(paths);
    return sightings;
}
