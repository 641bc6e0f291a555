#include "tests/fuzz/sample.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "cache/db/programs.h"
#include "cache/key.h"

static const char *const header_texts[SAMPLES] = {"#define V 1\n", "#define V 2\n", ""};

struct text_list sample_list(const char *const items[]) {
    static uint8_t space[64 * KIB];
    static size_t used;
    struct list_builder builder = LIST_BUILDER_UP_TO(sizeof space - used);
    while (*items) list_add(&builder, *items++);
    struct text_list list = list_built(&builder);
    if (!list.count) abort();
    const uint8_t *known = memmem(space, used, list.items.at, list.items.size);
    list.items.at = known ? known : memcpy(space + used, list.items.at, list.items.size);
    if (!known) used += list.items.size;
    list_builder_free(&builder);
    return list;
}

static struct slice sample_inputs(void) {
    static struct buffer inputs = {.limit = KIB};
    inputs.size = 0;
    link_input_encode(
        &inputs, &(struct link_input){LINK_INPUT_PTX, "a.ptx", .code = slice_of_text(".entry a")});
    link_input_encode(&inputs,
                      &(struct link_input){LINK_INPUT_LTOIR, "b", .code = slice_of_text("IR")});
    return buffer_slice(&inputs);
}

struct compile_request sample_request(int which) {
    struct compile_request requests[SAMPLES] = {
        {REQUEST_PCH, 1, .compiler = {"/l.so", "/b.so", "ab+cd", "13.0"}, .name = "src/op.cu",
         .cwd = "/w", .pwd = "/w",
         .options = LIST("-arch=sm_80", "-D", "N=1", "-lineinfo", "-Xptxas=-O3,-v", "-I/cuda"),
         .expressions = LIST("fill<int, 1>", "ns::sum"), .headers = LIST("m.h", "int m;\n"),
         .source = "/* c */\n#include \"v.h\" // d\n#pragma pack(push, 1)\nint v = V;\n",
         .std_headers_dir = "/std"},
        {0, 0, .compiler = {"/l.so", "/b.so", "ef+01", "12.9"},
         .name = "/t/0123456789abcdef0123456789abcdef.cu", .cwd = "/x", .pwd = "",
         .options = LIST("--gpu-architecture", "sm_90", "-DN=2", "-G", "--time=t.csv", "-what"),
         .headers = LIST("m.h", "long m;\n", "n.h", "__TIME__"),
         .source = "#define A \\\n 'a'\n#include <v.h>\nint w;\n", .std_headers_dir = ""},
        {.tool = TOOL_NVJITLINK,
         .compiler = {"/j.so", "", "23", "13.0"},
         .name = "linked",
         .cwd = "",
         .pwd = "",
         .options = LIST("-arch=sm_90", "-lto", "-Xptxas=-v"),
         .source = "",
         .std_headers_dir = "",
         .inputs = sample_inputs()},
    };
    return requests[which];
}

void sample_elf(struct buffer *out) {
    static const struct sample_cubin {
        Elf64_Ehdr header;
        Elf64_Shdr sections[5];
        Elf64_Sym symbols[2];
        uint32_t info[6], note[6];
        char names[48];
    } image = {
#define PLACE(part) .sh_offset = offsetof(struct sample_cubin, part), .sh_size = sizeof image.part
        {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
         .e_type = ET_EXEC,
         .e_flags = 90,
         .e_shoff = offsetof(struct sample_cubin, sections),
         .e_shnum = 5},
        {{.sh_type = SHT_STRTAB, .sh_flags = SHF_ALLOC, PLACE(names)},
         {.sh_type = SHT_SYMTAB, PLACE(symbols)},
         {.sh_name = 1, PLACE(info)},
         {.sh_name = 10, .sh_size = 2048},
         {.sh_type = SHT_NOTE, PLACE(note)}},
        {{21, STT_FUNC, 0x10, 1, 0, 0}, {26, STT_FUNC, 0x10, 1, 0, 0}},
        {0x082f04, 0, 32, 0x081204, 1, 64},
        {4, 8, NT_GNU_BUILD_ID, 'G' | 'N' << 8 | 'U' << 16, 1, 2},
        "\0.nv.info\0.nv.shared.fill\0_ZN4math5scaleEPf",
    };
    buffer_append(out, &image, sizeof image);
}

void sample_outputs(struct buffer *out, int which) {
    static const char ptx[] = ".visible .entry _Z3sumPi(\n.entry plain(";
    struct buffer cubin = BUFFER_UP_TO(MIB);
    if (which == 1) sample_elf(&cubin);
    struct outputs outputs = {.log = "warning\0more",
                              .log_excess = which ? 0 : 5,
                              .advice = "",
                              .pch_reason = which ? "" : "off",
                              .pch_why = "KILN_PCH is off",
                              .code = {buffer_slice(&cubin), {(const uint8_t *)ptx, sizeof ptx}}};
    if (!which) outputs.lowered = LIST("_Z4fillIiLi1EEvv", "_ZN2ns3sumEv");
    outputs_encode(out, &outputs);
    buffer_free(&cubin);
}

void sample_deps(struct buffer *out, int which) {
    struct slice text = slice_of_text(header_texts[which]);
    struct dep deps[] = {
        {"a", .kind = which ? DEP_PRESENT : DEP_ABSENT, .detail = which ? S_IFDIR : ENOENT},
        {"a/v.h", .kind = DEP_UNREADABLE, .detail = EACCES, .same_as = 1, .mtime_s = which},
        {"v.h", .kind = DEP_CONTENT, .same_as = 2, .size = text.size, .digest = digest_of(text)},
        {"w.h", .kind = DEP_PRESENT, .detail = S_IFREG, .same_as = which ? 2 : 3},
    };
    deps_encode(out, &(struct dep_set){which == 2 ? 0 : COUNT_OF(deps), deps});
}

void sample_files(struct buffer *out, int which) {
    struct slice text = slice_of_text(header_texts[which]);
    buffer_u32(out, 1);
    file_answer_encode(
        out,
        &(struct file_answer){{1, 2, text.size, 3, 4, S_IFREG, 0}, FILE_SETTLED, .content = text});
}

void sample_definition(struct buffer *out) {
    struct compile_request request = sample_request(0);
    registered_program_encode(out, &(struct registered_program){1, request.name, request.options,
                                                                request.headers, request.source});
}

int64_t sample_insert(struct db *db, const struct compile_request *request, struct slice outputs,
                      struct slice deps, struct slice files) {
    struct digest key = key_of(request);
    struct entry *entry = entry_new(&key, 0, 7, block_copy(deps), block_copy(outputs));
    struct entry_origin origin = {.request = request};
    struct outputs decoded;
    int64_t row = 0;
    if (entry && outputs_decode(outputs, &decoded) && file_answers_decode(files, &origin.files)) {
        label_make(request, &decoded, &origin.label);
        row = entry_table_insert(db, entry, &origin);
    }
    entry_unref(entry);
    return row;
}

void sample_fill(struct db *db) {
    struct buffer parts[3] = {BUFFER_UP_TO(MIB), BUFFER_UP_TO(MIB), BUFFER_UP_TO(MIB)};
    for (int which = 0; which < SAMPLES; which++) {
        struct compile_request request = sample_request(which);
        sample_outputs(&parts[0], which);
        sample_deps(&parts[1], which);
        sample_files(&parts[2], which);
        if (!sample_insert(db, &request, buffer_slice(&parts[0]), buffer_slice(&parts[1]),
                           buffer_slice(&parts[2])))
            abort();
        for (size_t i = 0; i < COUNT_OF(parts); i++) buffer_free(&parts[i]);
    }
    sample_definition(&parts[0]);
    programs_put(db, "op", buffer_slice(&parts[0]));
    buffer_free(&parts[0]);
    db_run(db, "UPDATE entries SET created_us = id, used_us = id");
    db_run(db, "UPDATE programs SET registered_us = 1");
}

void sample_bundle(struct buffer *out, void (*edit)(sqlite3 *db, struct slice how),
                   struct slice how) {
    /* In a file, because sqlite3_serialize is optional before SQLite 3.36. */
    char path[] = "/tmp/kiln-sample-XXXXXX";
    int fd = mkstemp(path);
    if (fd < 0) abort();
    struct db db;
    db_open(&db, path, DB_BUNDLE | DB_WRITE);
    unlink(path);
    sample_fill(&db);
    if (db.error) abort();
    if (edit) edit(db.sqlite, how);
    db_close(&db);
    if (!fd_read_all(fd, out)) abort();
    close(fd);
}

void sample_write_with_digest(const char *path, struct slice bytes) {
    struct digest digest = digest_of(bytes);
    remove(path); /* ext4 syncs a file that is emptied and written again */
    FILE *file = fopen(path, "we");
    if (!file) abort();
    fwrite(bytes.at, 1, bytes.size, file);
    fwrite(&digest, 1, sizeof digest, file);
    if (fclose(file) != 0) abort();
}
