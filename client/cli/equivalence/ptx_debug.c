/* NVRTC writes one unit of DWARF 2. What cannot be read as that is kept as bytes, so that no
 * difference is lost. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/equivalence/ptx.h"

enum { TAG_COMPILE_UNIT = 0x11, TAG_NAMESPACE = 0x39 };

enum form {
    FORM_ADDR = 0x01,
    FORM_BLOCK2 = 0x03,
    FORM_DATA2 = 0x05,
    FORM_DATA4 = 0x06,
    FORM_DATA8 = 0x07,
    FORM_STRING = 0x08,
    FORM_BLOCK1 = 0x0a,
    FORM_DATA1 = 0x0b,
    FORM_FLAG = 0x0c,
    FORM_SDATA = 0x0d,
    FORM_STRP = 0x0e,
    FORM_UDATA = 0x0f,
    FORM_REF4 = 0x13,
};

/* The version, the offset of the abbreviations and the size of an address, after the length. */
#define UNIT_HEADER_SIZE 7
#define MAX_NESTING 256

/* Starts the label that an entry gets in place of its offset. */
#define PTX_DEBUG_LABEL "$L__entry"

/* A label, or a value that only the assembler knows, such as "$L__tmp3" or ".debug_loc+8". */
struct debug_symbol {
    size_t offset;
    struct slice text;
};

struct debug_section {
    struct slice name;
    struct buffer bytes; /* zeros where a symbol's value goes */
    struct buffer symbols;
    size_t next_symbol; /* the first that has not been written */
};

static void section_free(struct debug_section *section) {
    buffer_free(&section->bytes);
    buffer_free(&section->symbols);
}

static void add_symbol(struct debug_section *section, const uint8_t *start, const char *end) {
    struct debug_symbol symbol = {section->bytes.size,
                                  {start, (size_t)((const uint8_t *)end - start)}};
    buffer_append(&section->symbols, &symbol, sizeof symbol);
}

static void read_values(struct debug_section *section, const char **ptx, size_t width) {
    for (;;) {
        struct slice first = ptx_peek(*ptx);
        const char *start = (const char *)first.at;
        *ptx = start + strcspn(start, ",}\n");
        char *end;
        uint64_t value = strtoull(start, &end, 0);
        if (end + strspn(end, " \t") != *ptx) {
            add_symbol(section, first.at, *ptx);
            value = 0;
        }
        value = htole64(value);
        buffer_append(&section->bytes, &value, width);
        if (**ptx != ',') return;
        (*ptx)++;
    }
}

static size_t width_of(struct slice directive) {
    static const char *const directives[] = {".b8", ".b16", ".b32", ".b64"};
    for (size_t i = 0; i < COUNT_OF(directives); i++)
        if (slice_is(directive, directives[i])) return (size_t)1 << i;
    return 0;
}

/* Reads from the section's name to its closing brace. */
static struct debug_section read_section(const char **ptx) {
    struct debug_section section = {ptx_next(ptx), BUFFER_UP_TO(SIZE_MAX), BUFFER_UP_TO(SIZE_MAX),
                                    0};
    ptx_next(ptx);
    for (struct slice token; (token = ptx_next(ptx)).size && !slice_is(token, "}");) {
        size_t width = width_of(token);
        if (width)
            read_values(&section, ptx, width);
        else
            add_symbol(&section, token.at, *ptx);
    }
    return section;
}

static void write_symbols(struct buffer *out, struct debug_section *section, size_t up_to) {
    const struct debug_symbol *symbols = (const struct debug_symbol *)section->symbols.at;
    size_t count = section->symbols.size / sizeof *symbols;
    for (; section->next_symbol < count; section->next_symbol++) {
        const struct debug_symbol *symbol = &symbols[section->next_symbol];
        if (symbol->offset > up_to) return;
        text_append(out, "\" %.*s \"", (int)symbol->text.size, symbol->text.at);
    }
}

/* Writes the bytes as strings, with the symbols between them. */
static void write_bytes(struct buffer *out, struct debug_section *section, size_t from, size_t to) {
    buffer_append_string(out, " \"");
    for (size_t i = from; i < to; i++) {
        write_symbols(out, section, i);
        uint8_t byte = section->bytes.at[i];
        if (ptx_is_word_letter(byte))
            buffer_append(out, &byte, 1);
        else
            text_append(out, "%%%02x.", byte);
    }
    if (to == section->bytes.size) write_symbols(out, section, to);
    buffer_append_string(out, "\"");
}

static void write_section(struct buffer *out, struct debug_section *section) {
    section->next_symbol = 0;
    text_append(out, "%.*s", (int)section->name.size, section->name.at);
    write_bytes(out, section, 0, section->bytes.size);
    buffer_append_string(out, ";\n");
}

static uint8_t read_byte(struct reader *in) {
    struct slice byte = reader_take(in, 1);
    return byte.at ? *byte.at : 0;
}

static uint64_t read_leb128(struct reader *in) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = read_byte(in);
        if (shift < 64) value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80)) return value;
    }
}

struct abbreviation {
    uint64_t tag;
    bool has_children;
    struct reader attributes; /* pairs of name and form, until a pair of zeros */
};

/* Returns an array in which code 1 comes first. It ends early if the codes are not in order. */
static struct buffer read_abbreviations(const struct debug_section *section) {
    struct buffer table = BUFFER_UP_TO(SIZE_MAX);
    struct reader in = reader_of(buffer_slice(&section->bytes));
    for (uint64_t code = 1; read_leb128(&in) == code; code++) {
        struct abbreviation abbreviation = {.tag = read_leb128(&in)};
        abbreviation.has_children = read_byte(&in);
        abbreviation.attributes = in;
        while (read_leb128(&in)) read_leb128(&in);
        read_leb128(&in);
        buffer_append(&table, &abbreviation, sizeof abbreviation);
    }
    return table;
}

static void skip_value(struct reader *in, uint64_t form) {
    switch (form) {
    case FORM_DATA1:
    case FORM_FLAG: reader_take(in, 1); break;
    case FORM_DATA2: reader_take(in, 2); break;
    case FORM_DATA4:
    case FORM_STRP: reader_take(in, 4); break;
    case FORM_ADDR:
    case FORM_DATA8: reader_take(in, 8); break;
    case FORM_SDATA:
    case FORM_UDATA: read_leb128(in); break;
    case FORM_BLOCK1: reader_take(in, read_byte(in)); break;
    case FORM_BLOCK2: {
        size_t low = read_byte(in);
        reader_take(in, low | (size_t)read_byte(in) << 8);
        break;
    }
    case FORM_STRING:
        while (read_byte(in)) continue;
        break;
    default: in->bad = true;
    }
}

static void write_attributes(struct buffer *out, struct debug_section *info, struct reader *in,
                             struct reader attributes) {
    for (uint64_t name; (name = read_leb128(&attributes));) {
        uint64_t form = read_leb128(&attributes);
        text_append(out, " %" PRIu64 " %" PRIu64, name, form);
        if (form == FORM_REF4) {
            text_append(out, " " PTX_DEBUG_LABEL "%" PRIu32, reader_u32(in));
            continue;
        }
        size_t from = info->bytes.size - in->left;
        skip_value(in, form);
        write_bytes(out, info, from, info->bytes.size - in->left);
    }
}

/* The members of the unit and of a namespace may come in any order, so each is a statement of its
 * own, which names its parent. All other children stay in order, between braces. */
static bool write_entries(struct buffer *out, struct debug_section *info,
                          const struct buffer *table) {
    const struct abbreviation *abbreviations = (const struct abbreviation *)table->at;
    size_t scopes[MAX_NESTING] = {0}, scope_count = 1, open_braces = 0;
    struct reader in = reader_of(buffer_slice(&info->bytes));
    size_t length = reader_u32(&in);
    if (!info->bytes.at || length != in.left) return false;
    reader_take(&in, UNIT_HEADER_SIZE);
    buffer_append_string(out, ".debug_info");
    write_bytes(out, info, sizeof(uint32_t), info->bytes.size - in.left);
    buffer_append_string(out, ";\n");

    while (in.left && !in.bad) {
        size_t offset = info->bytes.size - in.left;
        uint64_t code = read_leb128(&in);
        if (code > table->size / sizeof *abbreviations) return false;
        if (!code) {
            if (open_braces) {
                open_braces--;
                buffer_append_string(out, "}\n");
            } else if (scope_count > 1) {
                scope_count--;
            }
            continue;
        }
        const struct abbreviation *entry = &abbreviations[code - 1];
        text_append(out, PTX_DEBUG_LABEL "%zu: %" PRIu64, offset, entry->tag);
        if (!open_braces) text_append(out, " in " PTX_DEBUG_LABEL "%zu", scopes[scope_count - 1]);
        write_attributes(out, info, &in, entry->attributes);

        bool is_scope = entry->tag == TAG_COMPILE_UNIT || entry->tag == TAG_NAMESPACE;
        if (!entry->has_children) {
            buffer_append_string(out, ";\n");
        } else if (is_scope && !open_braces && scope_count < MAX_NESTING) {
            scopes[scope_count++] = offset;
            buffer_append_string(out, ";\n");
        } else {
            open_braces++;
            buffer_append_string(out, " {\n");
        }
    }
    return !in.bad && !open_braces;
}

static void write_unit(struct buffer *out, struct debug_section *abbrev,
                       struct debug_section *info) {
    size_t start = out->size;
    struct buffer table = read_abbreviations(abbrev);
    if (!write_entries(out, info, &table)) {
        out->size = start;
        write_section(out, abbrev);
        write_section(out, info);
    }
    buffer_free(&table);
}

void ptx_debug_decode(struct buffer *out, const char *ptx) {
    struct debug_section abbrev = {0}, info = {0};
    const char *copied_to = ptx;
    for (struct slice token; (token = ptx_next(&ptx)).size;) {
        if (!slice_is(token, ".section")) continue;
        buffer_append(out, copied_to, (size_t)((const char *)token.at - copied_to));
        struct debug_section section = read_section(&ptx);
        copied_to = ptx;
        if (section.bytes.error || section.symbols.error) out->error = BUFFER_OUT_OF_MEMORY;
        if (slice_is(section.name, ".debug_abbrev") && !abbrev.name.size) {
            abbrev = section;
        } else if (slice_is(section.name, ".debug_info") && !info.name.size) {
            info = section;
        } else {
            write_section(out, &section);
            section_free(&section);
        }
    }
    text_append(out, "%s\n", copied_to);
    if (abbrev.name.size || info.name.size) write_unit(out, &abbrev, &info);
    section_free(&abbrev);
    section_free(&info);
}
