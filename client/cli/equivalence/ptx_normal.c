#include <stdlib.h>

#include "base/hash_table.h"
#include "base/log.h"
#include "client/cli/equivalence/ptx.h"

#define HASH_DIGITS 8

/* A source with no ordinary external definition gets names such as
 *
 *     _ZN 42 _GLOBAL__N__ 00000000_ 4_a_cu_ e51bca4d_23095 1kEv
 *
 * without the spaces: a length, a mark, a hash, the file's name, then a checksum and a process id.
 * Only those last two change, and the length with them. */
static const char *after_mark(const char *text) {
    const char *rest = text_after(text, "_GLOBAL__N__");
    return rest ? rest : text_after(text, "_INTERNAL_");
}

/* These take and return NULL where the text has another form. */
static const char *after_hash(const char *text) {
    if (!text || strspn(text, HEX_DIGITS) != HASH_DIGITS) return NULL;
    return text_after(text + HASH_DIGITS, "_");
}

static const char *after_file_name(const char *text) {
    if (!text) return NULL;
    size_t length = strtoul(text, NULL, 10);
    const char *name = text_after(text + strspn(text, DIGITS), "_");
    if (!name || strnlen(name, length) < length) return NULL;
    return text_after(name + length, "_");
}

/* In a mangled name more digits may follow the process id, and only the length before the mark
 * tells where it ends. Removes that length from `out`, and returns the end. */
static const char *after_process_id(struct buffer *out, const char *mark, const char *id) {
    const char *last = id + strspn(id, DIGITS);
    for (const char *end = id + 1; end <= last; end++) {
        char length[24];
        text_format(length, sizeof length, "%td", end - mark);
        size_t size = strlen(length);
        if (out->size < size || memcmp(out->at + out->size - size, length, size) != 0) continue;
        out->size -= size;
        return end;
    }
    return last;
}

void internal_names_blank(struct buffer *out, const char *text) {
    while (*text) {
        const char *checksum = after_file_name(after_hash(after_mark(text)));
        const char *process_id = after_hash(checksum);
        if (!process_id || !strspn(process_id, DIGITS)) {
            size_t size = 1 + strcspn(text + 1, "_");
            buffer_append(out, text, size);
            text += size;
            continue;
        }
        const char *end = after_process_id(out, text, process_id);
        buffer_append(out, text, (size_t)(checksum - text));
        buffer_append_string(out, "PID_");
        text = end;
    }
}

/* A name whose number NVRTC takes from a counter, such as $L__BB0_2 or $str$1. */
struct ptx_name {
    struct slice text;
    size_t number; /* in order of first appearance, from 1; 0 until then */
    UT_hash_handle hh;
};

struct ptx_statement {
    const char *start, *end;
    char *normal; /* its tokens, with the numbers that its names had at the time */
};

struct ptx_module {
    struct ptx_statement *statements;
    size_t count;
    struct ptx_name *names;
    size_t names_numbered;
};

static struct slice without_number(struct slice word) {
    while (word.size && strchr("0123456789_$", word.at[word.size - 1])) word.size--;
    return word;
}

static bool is_counted_name(struct slice word, struct slice next) {
    struct slice stem = without_number(word);
    /* A program may use this name too, but not for a label. */
    if (slice_is(stem, "prototype")) return slice_is(next, ":");
    return slice_starts_with(word, "$L__", 4) || slice_is(stem, "$str") ||
           slice_is(stem, "__unnamed") || slice_is(stem, "__local_depot");
}

static struct ptx_name *find_name(const struct ptx_module *module, struct slice word) {
    struct ptx_name *name;
    HASH_FIND(hh, module->names, word.at, word.size, name);
    return name;
}

static void add_name(struct ptx_module *module, struct slice word) {
    if (find_name(module, word)) return;
    struct ptx_name *name = must(calloc(1, sizeof *name));
    name->text = word;
    HASH_ADD_KEYPTR(hh, module->names, word.at, word.size, name);
}

static bool ends_with_its_line(struct slice directive) {
    return slice_is(directive, ".version") || slice_is(directive, ".target") ||
           slice_is(directive, ".address_size") || slice_is(directive, ".file");
}

/* Returns the end of the top-level statement that starts at `text`, and notes its names. */
static const char *scan_statement(struct ptx_module *module, const char *text) {
    struct slice first = ptx_peek(text);
    if (ends_with_its_line(first)) return strchrnul((const char *)first.at, '\n');
    int depth = 0;
    for (struct slice token; (token = ptx_next(&text)).size;) {
        struct slice next = ptx_peek(text);
        if (is_counted_name(token, next)) add_name(module, token);
        if (slice_is(token, "{")) depth++;
        if (slice_is(token, "}")) depth--;
        bool may_end = depth == 0 && (slice_is(token, ";") || slice_is(token, "}"));
        if (may_end && !slice_is(next, ";") && !slice_is(next, "{")) break;
    }
    return text;
}

/* The token is empty at the statement's end. */
static struct slice next_in(const struct ptx_statement *statement, const char **text) {
    struct slice token = ptx_next(text);
    return *text <= statement->end ? token : (struct slice){0};
}

static void render(const struct ptx_module *module, struct ptx_statement *statement) {
    struct buffer normal = BUFFER_UP_TO(SIZE_MAX);
    const char *text = statement->start;
    for (struct slice token; (token = next_in(statement, &text)).size;) {
        const struct ptx_name *name = find_name(module, token);
        if (name) token = without_number(token);
        buffer_append(&normal, token.at, token.size);
        if (name) text_append(&normal, "#%zu", name->number);
        buffer_append_string(&normal, " ");
    }
    buffer_append(&normal, "", 1);
    free(statement->normal);
    must_fit(&normal);
    statement->normal = (char *)normal.at;
}

static int compare_statements(const void *first, const void *second) {
    const struct ptx_statement *a = first, *b = second;
    int order = strcmp(a->normal, b->normal);
    if (order) return order;
    return a->start < b->start ? -1 : 1;
}

static void sort(const struct ptx_module *module, struct ptx_statement *statements, size_t count) {
    for (size_t i = 0; i < count; i++) render(module, &statements[i]);
    if (count) qsort(statements, count, sizeof *statements, compare_statements);
}

static void number_names_in(struct ptx_module *module, const struct ptx_statement *statement) {
    const char *text = statement->start;
    for (struct slice token; (token = next_in(statement, &text)).size;) {
        struct ptx_name *name = find_name(module, token);
        if (name && !name->number) name->number = ++module->names_numbered;
    }
}

/* Of the first `count` statements, numbers the names in those that differ from all the others.
 * Moves the others to the front, and returns how many they are. */
static size_t number_distinct(struct ptx_module *module, size_t count) {
    struct ptx_statement *statements = module->statements;
    sort(module, statements, count);
    size_t tied = 0;
    bool equals_previous = false;
    for (size_t i = 0; i < count; i++) {
        struct ptx_statement statement = statements[i];
        bool equals_next = i + 1 < count && text_equals(statement.normal, statements[i + 1].normal);
        if (equals_previous || equals_next) {
            statements[i] = statements[tied];
            statements[tied++] = statement;
        } else {
            number_names_in(module, &statement);
        }
        equals_previous = equals_next;
    }
    return tied;
}

/* Names are numbered by first appearance in the sorted statements, so that the module's own order
 * does not count. Statements that differ only in their names, such as two equal strings, wait until
 * the statements that use them have told them apart. */
static void number_names(struct ptx_module *module) {
    size_t waiting = module->count, before;
    do {
        before = waiting;
        waiting = number_distinct(module, waiting);
    } while (waiting < before);
    for (size_t i = 0; i < waiting; i++) number_names_in(module, &module->statements[i]);
}

static void module_free(struct ptx_module *module) {
    HASH_FREE_ALL(module->names, free);
    for (size_t i = 0; i < module->count; i++) free(module->statements[i].normal);
    free(module->statements);
}

void ptx_normalize(struct buffer *out, const char *ptx) {
    struct buffer decoded = BUFFER_UP_TO(SIZE_MAX), blanked = BUFFER_UP_TO(SIZE_MAX);
    ptx_debug_decode(&decoded, ptx);
    internal_names_blank(&blanked, buffer_string(&decoded));

    struct ptx_module module = {0};
    struct buffer statements = BUFFER_UP_TO(SIZE_MAX);
    for (const char *text = buffer_string(&blanked); ptx_peek(text).size; module.count++) {
        struct ptx_statement statement = {.start = text, .end = scan_statement(&module, text)};
        buffer_append(&statements, &statement, sizeof statement);
        text = statement.end;
    }
    must_fit(&statements);
    module.statements = (struct ptx_statement *)statements.at;
    number_names(&module);
    sort(&module, module.statements, module.count);
    for (size_t i = 0; i < module.count; i++) text_append(out, "%s\n", module.statements[i].normal);

    if (decoded.error || blanked.error) out->error = BUFFER_OUT_OF_MEMORY;
    module_free(&module);
    buffer_free(&decoded);
    buffer_free(&blanked);
}
