#include "cache/file_check.h"

#include <stdlib.h>

#include "base/log.h"
#include "proto/limits.h"

static void free_answer(struct file_check *check) {
    block_unref(check->answer);
    free(check->digests);
    check->answer = NULL;
    check->digests = NULL;
}

void file_check_end(struct file_check *check) {
    free_answer(check);
    block_unref(check->question);
    entry_unref(check->entry);
    free(check->to_read);
    *check = (struct file_check){0};
}

/* `digest` may be NULL. */
static enum file_check_step mismatch(struct file_check *check, enum reason reason,
                                     const struct dep *dep, const struct file_status *status,
                                     const struct digest *digest) {
    check->reason = reason;
    check->path = dep->path;
    check->seen = (struct seen_file){.status = *status, .has_digest = digest != NULL};
    if (digest) check->seen.digest = *digest;
    return FILE_CHECK_MISMATCH;
}

/* `digest` is that of the file's content, or NULL if that is not known. */
static enum reason compare_dep(const struct dep *dep, const struct file_status *status,
                               const struct digest *digest) {
    enum reason reason = dep_compare_status(dep, status);
    if (reason || !digest || dep->kind != DEP_CONTENT) return reason;
    return digest_equals(digest, &dep->digest) ? REASON_NONE : REASON_FILE_CHANGED;
}

bool file_check_rules_out(const struct file_check *check, const struct entry *entry) {
    if (!check->reason) return false;
    const struct seen_file *seen = &check->seen;
    const struct dep *dep = deps_find(&entry->deps->set, check->path, strlen(check->path));
    return dep && compare_dep(dep, &seen->status, seen->has_digest ? &seen->digest : NULL);
}

enum file_check_step file_check_begin(struct file_check *check, struct entry *entry,
                                      struct stat_cache *stat_cache, uint64_t scope) {
    entry_ref(entry);
    file_check_end(check);
    *check = (struct file_check){.entry = entry, .stat_cache = stat_cache, .scope = scope};
    if (!entry->deps->set.count) return FILE_CHECK_MATCH;
    check->question = block_ref(entry->deps->stat_request);
    return FILE_CHECK_STAT;
}

static const struct dep *dep_to_read(const struct file_check *check, uint32_t position) {
    return &check->entry->deps->set.deps[check->to_read[position]];
}

/* A client may answer OP_READ for only the first few paths, so this can take several rounds. */
static enum file_check_step read_the_rest(struct file_check *check) {
    if (check->read_count == check->to_read_count) return FILE_CHECK_MATCH;
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = check->read_count; i < check->to_read_count; i++)
        list_add(&paths, dep_to_read(check, i)->path);
    block_unref(check->question);
    check->question = must(list_into_payload(&paths));
    return FILE_CHECK_READ;
}

static enum file_check_step compare_statuses(struct file_check *check,
                                             const struct file_status *statuses) {
    const struct dep_set *set = &check->entry->deps->set;
    for (uint32_t i = 0; i < set->count; i++) {
        const struct dep *dep = &set->deps[i];
        const struct digest *known = NULL;
        if (dep->kind == DEP_CONTENT)
            known = stat_cache_get(check->stat_cache, check->scope, dep->path_hash, &statuses[i]);
        enum reason reason = compare_dep(dep, &statuses[i], known);
        if (reason) return mismatch(check, reason, dep, &statuses[i], known);
        if (!known && dep_needs_reading(dep)) check->to_read[check->to_read_count++] = i;
    }
    uint32_t *same_as = must(deps_find_aliases(statuses, set->count)), i = 0;
    while (i < set->count && same_as[i] == set->deps[i].same_as) i++;
    free(same_as);
    if (i < set->count)
        return mismatch(check, REASON_FILE_ALIASED, &set->deps[i], &statuses[i], NULL);
    return read_the_rest(check);
}

static enum file_check_step take_statuses(struct file_check *check, struct file_answers answers) {
    if (answers.count != check->entry->deps->set.count) return FILE_CHECK_MALFORMED;
    struct file_status *statuses = must(malloc(answers.count * sizeof *statuses));
    check->to_read = must(malloc(answers.count * sizeof *check->to_read));
    struct file_answer answer;
    for (size_t i = 0; file_answers_next(&answers, &answer); i++) statuses[i] = answer.status;
    enum file_check_step step = compare_statuses(check, statuses);
    free(statuses);
    return step;
}

enum file_check_step file_check_feed(struct file_check *check, struct block *answer) {
    struct file_answers answers;
    if (!file_answers_decode(block_slice(answer), &answers) || !answers.count)
        return FILE_CHECK_MALFORMED;
    if (!check->to_read) return take_statuses(check, answers);
    if (answers.count > check->to_read_count - check->read_count) return FILE_CHECK_MALFORMED;
    check->answer = block_ref(answer);
    check->files = answers;
    check->digests = must(malloc(answers.count * sizeof *check->digests));
    return FILE_CHECK_HASH;
}

void file_check_hash(struct file_check *check) {
    struct file_answers files = check->files;
    struct file_answer file;
    for (size_t i = 0; file_answers_next(&files, &file); i++)
        check->digests[i] = digest_of(file.content);
}

/* Every digest goes into the stat cache, even after a mismatch: the next entry will need them. */
enum file_check_step file_check_compare(struct file_check *check, int64_t asked_ms,
                                        int64_t answered_ms) {
    struct stat_cache_read read = {check->scope, asked_ms, answered_ms};
    struct file_answer file;
    for (size_t i = 0; file_answers_next(&check->files, &file); i++) {
        const struct dep *dep = dep_to_read(check, check->read_count++);
        stat_cache_put(check->stat_cache, &read, dep->path_hash, &file, &check->digests[i]);
        enum reason reason = dep_compare_read(dep, &file, &check->digests[i]);
        if (reason && !check->reason)
            mismatch(check, reason, dep, &file.status, file.read_error ? NULL : &check->digests[i]);
    }
    free_answer(check);
    return check->reason ? FILE_CHECK_MISMATCH : read_the_rest(check);
}
