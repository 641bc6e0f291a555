#include "base/object.h"

#include <string.h>

#include "base/text.h"

#define VERSION_NUMBER_MASK 0x7fff

#if defined(__x86_64__)
#define POINTER_RELOCATION R_X86_64_64
#else
#define POINTER_RELOCATION R_AARCH64_ABS64
#endif

struct object object_of(const struct dl_phdr_info *info) {
    return (struct object){.path = info->dlpi_name,
                           .base = info->dlpi_addr,
                           .segments = info->dlpi_phdr,
                           .segment_count = info->dlpi_phnum,
                           .generation = info->dlpi_adds + info->dlpi_subs};
}

bool object_contains(const struct object *object, uintptr_t address, size_t size) {
    for (size_t i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        uintptr_t offset = address - object->base - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz &&
            size <= segment->p_memsz - offset)
            return true;
    }
    return false;
}

static const Elf64_Dyn *nth_entry(const struct object *object, int64_t tag, size_t n) {
    for (size_t i = 0; i < object->segment_count; i++) {
        if (object->segments[i].p_type != PT_DYNAMIC) continue;
        const Elf64_Dyn *entry = pointer_to(object->base + object->segments[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag && n-- == 0) return entry;
    }
    return NULL;
}

/* glibc adds the base to some of these addresses in place, and not to others. */
static const void *table(const struct object *object, int64_t tag) {
    const Elf64_Dyn *entry = nth_entry(object, tag, 0);
    if (!entry) return NULL;
    uintptr_t address = entry->d_un.d_ptr;
    return pointer_to(object_contains(object, address, 1) ? address : object->base + address);
}

static const char *nth_name(const struct object *object, int64_t tag, size_t n) {
    const Elf64_Dyn *entry = nth_entry(object, tag, n);
    return entry ? (const char *)table(object, DT_STRTAB) + entry->d_un.d_val : NULL;
}

const char *object_needed(const struct object *object, size_t n) {
    return nth_name(object, DT_NEEDED, n);
}

const char *object_soname(const struct object *object) {
    const char *soname = nth_name(object, DT_SONAME, 0);
    return soname ? soname : "";
}

bool object_is_build(const struct object *object, const struct build_id *id, struct error *err) {
    char mapped[sizeof id->hex] = "";
    struct slice bytes = {pointer_to(object->base + id->address), strlen(id->hex) / 2};
    bool is_there = object_contains(object, (uintptr_t)bytes.at, bytes.size);
    if (is_there) text_hex(mapped, bytes);
    if (is_there && text_equals(mapped, id->hex)) return true;
    return fail(err, ERROR_NO_COMPILER, "the loaded %s is not the build that is on disk",
                object->path);
}

/* Only the hash tables tell how many symbols there are: GNU's by the end of its last chain. */
static size_t symbol_count(const struct object *object) {
    const uint32_t *words = table(object, DT_HASH);
    if (words) return words[1];
    if (!(words = table(object, DT_GNU_HASH))) return 0;
    uint32_t bucket_count = words[0], first_hashed = words[1], last = 0;
    const uint32_t *buckets = words + 4 + 2 * (size_t)words[2], *chains = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++)
        if (buckets[i] > last) last = buckets[i];
    if (last < first_hashed) return first_hashed;
    while (!(chains[last - first_hashed] & 1)) last++;
    return (size_t)last + 1;
}

static bool is_defined_function(const Elf64_Sym *symbol) {
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

static const Elf64_Sym *find_function(const struct object *object, const char *name,
                                      size_t length) {
    const Elf64_Sym *symbols = table(object, DT_SYMTAB);
    const char *names = table(object, DT_STRTAB);
    for (size_t i = 1, count = symbol_count(object); i < count; i++)
        if (is_defined_function(&symbols[i]) &&
            strncmp(names + symbols[i].st_name, name, length) == 0)
            return &symbols[i];
    return NULL;
}

void *object_function(const struct object *object, const char *name) {
    const Elf64_Sym *symbol = find_function(object, name, strlen(name) + 1);
    return symbol ? pointer_to(object->base + symbol->st_value) : NULL;
}

const char *object_function_name(const struct object *object, const void *address) {
    const Elf64_Sym *symbols = table(object, DT_SYMTAB);
    for (size_t i = 1, count = symbol_count(object); i < count; i++)
        if (is_defined_function(&symbols[i]) &&
            object->base + symbols[i].st_value == (uintptr_t)address)
            return (const char *)table(object, DT_STRTAB) + symbols[i].st_name;
    return NULL;
}

bool object_exports(const struct object *object, const char *prefix) {
    return find_function(object, prefix, strlen(prefix));
}

static const void *skip(const void *record, uint32_t bytes) {
    return bytes ? (const char *)record + bytes : NULL;
}

bool object_provides(const struct object *object, const char *version) {
    const char *names = table(object, DT_STRTAB);
    for (const Elf64_Verdef *each = table(object, DT_VERDEF); each;
         each = skip(each, each->vd_next)) {
        const Elf64_Verdaux *name = skip(each, each->vd_aux);
        if (name && text_equals(names + name->vda_name, version)) return true;
    }
    return false;
}

/* The needed version that has this name or, if that is NULL, this number. */
static const char *needed_version(const struct object *object, const char *name, unsigned number) {
    const char *names = table(object, DT_STRTAB);
    for (const Elf64_Verneed *file = table(object, DT_VERNEED); file;
         file = skip(file, file->vn_next))
        for (const Elf64_Vernaux *each = skip(file, file->vn_aux); each;
             each = skip(each, each->vna_next))
            if (name ? text_equals(names + each->vna_name, name) : each->vna_other == number)
                return names + each->vna_name;
    return NULL;
}

bool object_needs(const struct object *object, const char *version) {
    return needed_version(object, version, 0);
}

static const char *version_of_import(const struct object *object, const Elf64_Versym *versions,
                                     size_t symbol) {
    return versions ? needed_version(object, NULL, versions[symbol] & VERSION_NUMBER_MASK) : NULL;
}

const char *object_import(const struct object *object, const char *prefix,
                          bool (*test)(const char *name, const char *version, const void *context),
                          const void *context) {
    const Elf64_Sym *symbols = table(object, DT_SYMTAB);
    const Elf64_Versym *versions = table(object, DT_VERSYM);
    const char *names = table(object, DT_STRTAB);
    for (size_t i = 1, count = symbol_count(object); i < count; i++) {
        const char *name = names + symbols[i].st_name;
        if (symbols[i].st_shndx != SHN_UNDEF || !text_after(name, prefix)) continue;
        if (test(name, version_of_import(object, versions, i), context)) return name;
    }
    return NULL;
}

void object_run_deferred_constructors(const struct object *object) {
    void (*first)(void);
    const void *address = table(object, DT_DEFERRED(DT_INIT));
    memcpy(&first, &address, sizeof first);
    if (first) first();
    void (*const *constructors)(void) = table(object, DT_DEFERRED(DT_INIT_ARRAY));
    const Elf64_Dyn *size = nth_entry(object, DT_INIT_ARRAYSZ, 0);
    for (size_t i = 0; constructors && size && i < size->d_un.d_val / sizeof *constructors; i++)
        constructors[i]();
}

static bool find_among(const struct object *object, int64_t table_tag, int64_t size_tag,
                       bool (*test)(const struct import_slot *, void *), void *context,
                       struct import_slot *ret_slot) {
    const Elf64_Sym *symbols = table(object, DT_SYMTAB);
    const Elf64_Versym *versions = table(object, DT_VERSYM);
    const char *names = table(object, DT_STRTAB);
    const Elf64_Rela *each = table(object, table_tag);
    const Elf64_Dyn *size = nth_entry(object, size_tag, 0);
    for (size_t left = each && size ? size->d_un.d_val / sizeof *each : 0; left; left--, each++) {
        size_t i = ELF64_R_SYM(each->r_info);
        if (!i || symbols[i].st_shndx != SHN_UNDEF || each->r_addend) continue;
        *ret_slot =
            (struct import_slot){names + symbols[i].st_name, version_of_import(object, versions, i),
                                 pointer_to(object->base + each->r_offset),
                                 ELF64_R_TYPE(each->r_info) == POINTER_RELOCATION};
        if (test(ret_slot, context)) return true;
    }
    return false;
}

bool object_find_import_slot(const struct object *object,
                             bool (*test)(const struct import_slot *slot, void *context),
                             void *context, struct import_slot *ret_slot) {
    return find_among(object, DT_JMPREL, DT_PLTRELSZ, test, context, ret_slot) ||
           find_among(object, DT_RELA, DT_RELASZ, test, context, ret_slot);
}

static bool is_slot_for(const struct import_slot *slot, void *name) {
    return text_equals(slot->name, name);
}

void *object_import_target(const struct object *object, const char *name) {
    struct import_slot slot;
    return object_find_import_slot(object, is_slot_for, (void *)name, &slot) ? *slot.address : NULL;
}
