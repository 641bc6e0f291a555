#include "daemon/request/check.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/request/lookup.h"
#include "daemon/server.h"
#include "proto/limits.h"

static void forget_answer(struct check *check) {
    block_unref(check->answer);
    free(check->digests);
    check->answer = NULL;
    check->digests = NULL;
}

void check_reset(struct check *check) {
    forget_answer(check);
    entry_unref(check->entry);
    free(check->doubtful);
    *check = (struct check){0};
}

void check_begin(struct request *request, struct entry *entry) {
    entry_ref(entry);
    check_reset(&request->check);
    request->check.entry = entry;
    if (!entry->deps->set.count)
        lookup_checked(request, REASON_NONE, NULL);
    else if (request_charge_for_entries(request))
        request_ask(request, OP_STAT, entry->deps->stat_request);
}

static const struct dep *doubtful_dep(const struct check *check, uint32_t position) {
    return &check->entry->deps->set.deps[check->doubtful[position]];
}

static void read_the_rest(struct request *request) {
    const struct check *check = &request->check;
    if (check->confirmed == check->doubtful_count) {
        lookup_checked(request, REASON_NONE, NULL);
        return;
    }
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = check->confirmed; i < check->doubtful_count; i++)
        list_add(&paths, doubtful_dep(check, i)->path);
    struct block *question = must(list_into_payload(&paths));
    request_ask(request, OP_READ, question);
    block_unref(question);
}

static enum reason compare_statuses(struct request *request, const struct file_status *statuses,
                                    const char **ret_path) {
    struct check *check = &request->check;
    const struct dep_set *set = &check->entry->deps->set;
    for (uint32_t i = 0; i < set->count; i++) {
        const struct dep *dep = &set->deps[i];
        *ret_path = dep->path;
        enum reason reason = dep_compare_status(dep, &statuses[i]);
        if (reason) return reason;
        if (!dep_needs_reading(dep)) continue;
        const struct digest *known =
            dep->kind == DEP_CONTENT ? stat_cache_get(&request->tenant->stat_cache, request->scope,
                                                      dep->path_hash, &statuses[i])
                                     : NULL;
        if (!known)
            check->doubtful[check->doubtful_count++] = i;
        else if (!digest_equals(known, &dep->digest))
            return REASON_FILE_CHANGED;
    }
    uint32_t *same_as = must(deps_find_aliases(statuses, set->count)), i = 0;
    while (i < set->count && same_as[i] == set->deps[i].same_as) i++;
    free(same_as);
    if (i == set->count) return REASON_NONE;
    *ret_path = set->deps[i].path;
    return REASON_FILE_ALIASED;
}

static void take_statuses(struct request *request, struct file_answers answers) {
    struct file_status *statuses = must(malloc(answers.count * sizeof *statuses));
    request->check.doubtful = must(malloc(answers.count * sizeof(uint32_t)));
    struct file_answer answer;
    for (size_t i = 0; file_answers_next(&answers, &answer); i++) statuses[i] = answer.status;
    const char *path = NULL;
    enum reason reason = compare_statuses(request, statuses, &path);
    free(statuses);
    if (reason)
        lookup_checked(request, reason, path);
    else
        read_the_rest(request);
}

static void hash_contents(uv_work_t *work) {
    struct check *check = CONTAINER_OF(work, struct check, hashing);
    struct file_answers files = check->files;
    struct file_answer file;
    for (size_t i = 0; file_answers_next(&files, &file); i++)
        check->digests[i] = digest_of(file.content);
}

struct stat_cache_read check_reads_of(const struct request *request) {
    return (struct stat_cache_read){request->scope, request->began_ns / 1000000,
                                    clock_monotonic_ms()};
}

/* Every digest is learnt, even after a mismatch, because the next entry will need the same. */
static void compare_contents(struct request *request) {
    struct check *check = &request->check;
    enum reason reason = REASON_NONE;
    const char *path = NULL;
    struct stat_cache_read read = check_reads_of(request);
    struct file_answer file;
    for (size_t i = 0; file_answers_next(&check->files, &file); i++) {
        const struct dep *dep = doubtful_dep(check, check->confirmed++);
        stat_cache_put(&request->tenant->stat_cache, &read, dep->path_hash, &file,
                       &check->digests[i]);
        if (!reason && (reason = dep_compare_read(dep, &file, &check->digests[i])))
            path = dep->path;
    }
    forget_answer(check);
    if (reason)
        lookup_checked(request, reason, path);
    else
        read_the_rest(request);
}

static void on_hashed(uv_work_t *work, int status) {
    (void)status;
    struct request *request = CONTAINER_OF(work, struct request, check.hashing);
    if (request->state != REQUEST_DONE) compare_contents(request);
    request_unref(request);
}

static void take_contents(struct request *request, struct block *answer,
                          struct file_answers files) {
    struct check *check = &request->check;
    check->answer = block_ref(answer);
    check->files = files;
    check->digests = must(malloc(files.count * sizeof *check->digests));
    if (answer->size > HASH_ON_LOOP_LIMIT) {
        request_ref(request);
        uv_queue_work(&request->tenant->server->loop, &check->hashing, hash_contents, on_hashed);
        return;
    }
    hash_contents(&check->hashing);
    compare_contents(request);
}

void check_take_answer(struct request *request, struct block *answer) {
    const struct check *check = &request->check;
    struct file_answers answers;
    bool decoded = file_answers_decode(block_slice(answer), &answers) && answers.count > 0;
    if (decoded && !check->doubtful && answers.count == check->entry->deps->set.count) {
        take_statuses(request, answers);
    } else if (decoded && answers.count <= check->doubtful_count - check->confirmed) {
        take_contents(request, answer, answers);
    } else {
        struct error err;
        error_set(&err, ERROR_PROTOCOL, "the client's answer about files is malformed");
        request_fail(request, &err);
    }
}
