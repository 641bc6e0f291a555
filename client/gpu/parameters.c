#include "client/gpu/parameters.h"

#include <stdlib.h>

#include "base/cubin.h"
#include "base/elf.h"
#include "base/text.h"

#define BLANKS " \t\r\n"
#define PUNCTUATION "()[]{},;"

/* Takes a word, string or punctuation mark off the front of PTX. The token is empty at the end. */
static struct slice next_token(const char **ptx) {
    const char *at = *ptx;
    for (at += strspn(at, BLANKS); text_after(at, "//") || text_after(at, "/*");
         at += strspn(at, BLANKS)) {
        const char *terminator = at[1] == '/' ? "\n" : "*/", *end = strstr(at + 2, terminator);
        at = end ? end + strlen(terminator) : at + strlen(at);
    }
    size_t length = strcspn(at, BLANKS PUNCTUATION "/");
    if (*at == '"') {
        length = 1 + strcspn(at + 1, "\"\n");
        if (at[length]) length++;
    } else if (*at && !length) {
        length = 1;
    }
    *ptx = at + length;
    return (struct slice){(const uint8_t *)at, length};
}

/* Of a type such as ".u32" or ".b8"; 0 for any other word. */
static uint32_t type_size(struct slice token) {
    const char *text = (const char *)token.at;
    if (token.size < 3 || text[0] != '.' || !strchr("busf", text[1])) return 0;
    return (uint32_t)strtoul(text + 2, NULL, 10) / 8;
}

/* A parameter is such as ".param .u64 .ptr .align 1 NAME" or ".param .align 8 .b8 NAME[24]". */
static bool read_ptx_parameters(const char *ptx, struct parameter_sizes *out) {
    uint32_t ignored, *size = &ignored;
    out->count = 0;
    if (!slice_is(next_token(&ptx), "(")) return true;
    for (struct slice token; (token = next_token(&ptx)).size;) {
        if (slice_is(token, ")")) return true;
        if (slice_is(token, ".param")) {
            size = out->count < MAX_PARAMETERS ? &out->sizes[out->count] : &ignored;
            out->count++;
            *size = 0;
        } else if (type_size(token)) {
            *size = type_size(token);
        } else if (slice_is(token, "[") && out->count) {
            *size *= (uint32_t)strtoul(ptx, NULL, 0);
        }
    }
    return false;
}

static bool read_ptx(const char *ptx, const char *symbol, struct parameter_sizes *out) {
    for (struct slice token; (token = next_token(&ptx)).size;)
        if (slice_is(token, ".entry") && slice_is(next_token(&ptx), symbol))
            return read_ptx_parameters(ptx, out);
    return false;
}

/* The driver takes no length, and would read on. A cubin ends with these two tables. */
static bool is_whole(struct slice cubin) {
    const struct elf elf = elf_in_memory(cubin);
    return cubin.size >= sizeof elf.header &&
           elf_contains(&elf, elf.header.e_shoff, elf.header.e_shnum * sizeof(Elf64_Shdr)) &&
           elf_contains(&elf, elf.header.e_phoff, elf.header.e_phnum * sizeof(Elf64_Phdr));
}

bool parameter_sizes_read(struct slice code, const char *symbol, struct parameter_sizes *ret_sizes,
                          struct error *err) {
    bool is_cubin = slice_starts_with(code, ELFMAG, SELFMAG);
    if (is_cubin && !is_whole(code)) return fail(err, ERROR_INVALID, "the cubin is cut short");
    bool found = is_cubin ? cubin_read_parameters(code, symbol, ret_sizes->sizes, MAX_PARAMETERS,
                                                  &ret_sizes->count)
                          : read_ptx((const char *)code.at, symbol, ret_sizes);
    if (!found) return fail(err, ERROR_NOT_FOUND, "the code has no kernel %s", symbol);
    if (ret_sizes->count <= MAX_PARAMETERS) return true;
    return fail(err, ERROR_LIMIT, "%s has over %d parameters; put them in a struct", symbol,
                MAX_PARAMETERS);
}
