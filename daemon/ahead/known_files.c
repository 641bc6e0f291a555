#include "daemon/ahead/known_files.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/hash_table.h"
#include "base/log.h"
#include "proto/limits.h"

/* An answer is kept short, since the client's own request may wait while it is sent. */
#define MAX_PATHS_TO_STAT 128
#define MAX_PATHS_TO_READ 32

/* Copying more than this would hold up the loop. The asker comes again for the rest. */
#define ANSWER_BUDGET MIB

struct known_file {
    struct file_answer answer;
    bool was_read;
    uint64_t generation; /* of its latest answer */
    size_t size;
    UT_hash_handle hh;
    char bytes[]; /* the path and its NUL, and then the content */
};

static struct text_list paths_of(const struct frame *question) {
    struct reader in = reader_of(block_slice(question->payload));
    return reader_list(&in);
}

static struct known_file *find(const struct known_files *files, const char *path) {
    struct known_file *file;
    HASH_FIND(hh, files->by_path, path, strlen(path), file);
    return file;
}

static void forget(struct known_files *files, struct known_file *file) {
    files->bytes -= file->size;
    files->quota->used -= file->size;
    HASH_DEL(files->by_path, file);
    free(file);
}

static void remember(struct known_files *files, const char *path, const struct file_answer *answer,
                     bool was_read) {
    size_t length = strlen(path);
    size_t size = sizeof(struct known_file) + length + 1 + answer->content.size;
    struct known_file *file = must(malloc(size));
    *file = (struct known_file){
        .answer = *answer, .was_read = was_read, .generation = files->generation, .size = size};
    uint8_t *content = mempcpy(file->bytes, path, length + 1);
    if (answer->content.size) memcpy(content, answer->content.at, answer->content.size);
    file->answer.content.at = content;
    /* This flag speaks of the time of the read, which for a repeated answer is long past. */
    file->answer.flags &= ~(uint32_t)FILE_STEADY;
    HASH_ADD_KEYPTR(hh, files->by_path, file->bytes, length, file);
    files->bytes += size;
    files->quota->used += size;
}

/* A header from a callback has a new content under the same status. */
static bool is_unchanged(const struct known_file *file, const struct file_answer *answer,
                         bool was_read) {
    if (!file_status_equals(&file->answer.status, &answer->status)) return false;
    return !was_read || !file->was_read || slice_equals(file->answer.content, answer->content);
}

bool known_files_add(struct known_files *files, const struct frame *question, struct slice answer) {
    struct text_list paths = paths_of(question);
    struct file_answers answers;
    bool was_read = question->opcode == OP_READ, has_changed = false;
    if (!file_answers_decode(answer, &answers)) return false;
    for (struct file_answer new; paths.count &&file_answers_next(&answers, &new);) {
        const char *path = list_next(&paths);
        struct known_file *old = find(files, path);
        bool is_same = old && is_unchanged(old, &new, was_read);
        if (is_same) old->generation = files->generation;
        if (is_same && !was_read) continue;
        /* A directory's status changes whenever any file in it comes or goes. */
        if (old && !is_same)
            has_changed |= S_ISREG(old->answer.status.mode) || S_ISREG(new.status.mode);
        if (old) forget(files, old);
        remember(files, path, &new, was_read);
    }
    return has_changed;
}

static const struct known_file *find_for(const struct known_files *files, uint32_t opcode,
                                         const char *path) {
    const struct known_file *file = find(files, path);
    return file && (file->was_read || opcode == OP_STAT) ? file : NULL;
}

struct block *known_files_answer(const struct known_files *files, const struct frame *question,
                                 struct list_builder *answered) {
    struct text_list paths = paths_of(question);
    struct buffer answers = BUFFER_UP_TO(LIMIT_REQUEST);
    bool is_read = question->opcode == OP_READ;
    uint32_t count = 0, needed = is_read ? 1 : paths.count;
    buffer_u32(&answers, 0);
    for (; paths.count && !(is_read && answers.size >= ANSWER_BUDGET); count++) {
        const struct known_file *file = find_for(files, question->opcode, list_next(&paths));
        if (!file) break;
        struct file_answer status_alone = {.status = file->answer.status};
        file_answer_encode(&answers, is_read ? &file->answer : &status_alone);
    }
    must_fit(&answers);
    store_u32(answers.at, count);
    struct block *payload = count < needed ? NULL : must(block_copy(buffer_slice(&answers)));
    buffer_free(&answers);
    for (paths = paths_of(question); payload && count; count--)
        list_add(answered, list_next(&paths));
    return payload;
}

struct block *known_files_question(const struct known_files *files, const struct frame *question) {
    struct list_builder unknown = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    uint32_t limit = question->opcode == OP_READ ? MAX_PATHS_TO_READ : MAX_PATHS_TO_STAT;
    for (struct text_list paths = paths_of(question); paths.count && unknown.count < limit;) {
        const char *path = list_next(&paths);
        if (!find_for(files, question->opcode, path)) list_add(&unknown, path);
    }
    return must(list_into_payload(&unknown));
}

struct block *known_files_recheck(const struct known_files *files, struct text_list paths) {
    struct list_builder old = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    while (paths.count && old.count < MAX_PATHS_TO_STAT) {
        const char *path = list_next(&paths);
        const struct known_file *file = find(files, path);
        if (!file || file->generation != files->generation) list_add(&old, path);
    }
    return old.count ? must(list_into_payload(&old)) : NULL;
}

void known_files_clear(struct known_files *files) {
    HASH_FREE_ALL(files->by_path, free);
    files->quota->used -= files->bytes;
    files->bytes = 0;
}
