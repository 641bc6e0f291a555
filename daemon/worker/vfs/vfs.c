#include "daemon/worker/vfs/vfs.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/key.h"
#include "cache/preamble.h"
#include "proto/limits.h"
#include "proto/options.h"

void view_begin(struct view *view, const struct stream *daemon,
                const struct compile_request *request) {
    *view = (struct view){
        .daemon = daemon, .request = request, .option_traits = options_traits(request->options)};
}

struct sighting *sighting_copy(const struct sighting *sighting) {
    size_t size = sizeof *sighting + strlen(sighting->path) + 1;
    struct sighting *copy = memcpy(must(malloc(size)), sighting, size);
    block_hold(copy->payload);
    return copy;
}

void sighting_free(struct sighting *sighting) {
    block_drop(sighting->payload);
    free(sighting);
}

void view_end(struct view *view) {
    struct sighting *sighting = view->sightings;
    HASH_CLEAR(hh, view->sightings);
    while (sighting) {
        struct sighting *next = sighting->hh.next;
        sighting_free(sighting);
        sighting = next;
    }
}

void view_rewind(struct view *view) {
    for (struct sighting *each = view->sightings; each; each = each->hh.next)
        each->use = each->kept_use;
    view->opened_any = false;
    view->opened_bytes = 0;
}

void view_keep_uses(struct view *view) {
    for (struct sighting *each = view->sightings; each; each = each->hh.next)
        each->kept_use = each->use;
}

void view_forbid_caching(struct view *view, enum reason reason, const char *subject) {
    if (!view->bypass.reason) explain(&view->bypass, reason, subject);
}

static struct sighting *find(const struct view *view, const char *path, size_t length) {
    struct sighting *sighting;
    HASH_FIND(hh, view->sightings, path, length, sighting);
    return sighting;
}

static struct sighting *add(struct view *view, const char *path, size_t length, uint32_t error) {
    struct sighting *sighting = must(calloc(1, sizeof *sighting + length + 1));
    memcpy(sighting->path, path, length);
    sighting->answer.status.error = error;
    HASH_ADD_KEYPTR(hh, view->sightings, sighting->path, length, sighting);
    if (HASH_COUNT(view->sightings) > LIMIT_PATHS)
        error_set(&view->failure, ERROR_LIMIT,
                  "the compile looks at more than %d paths; use fewer include folders",
                  LIMIT_PATHS);
    return sighting;
}

static struct sighting *find_or_add(struct view *view, const char *path) {
    struct sighting *sighting = find(view, path, strlen(path));
    return sighting ? sighting : add(view, path, strlen(path), 0);
}

static struct sighting *find_hiding_folder(const struct view *view, const char *path) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct sighting *folder = find(view, path, (size_t)(slash - path));
        if (folder && folder->hides_children) return folder;
    }
    return NULL;
}

/* Without its daemon a worker has no purpose, and this is deep inside NVRTC. */
static struct block *exchange(const struct view *view, enum opcode opcode, struct slice question) {
    struct frame reply;
    struct error err;
    if (!stream_send(view->daemon, opcode, 0, question, &err) ||
        stream_receive(view->daemon, LIMIT_REQUEST, &reply, &err) != STREAM_FRAME)
        _exit(EXIT_FAILURE);
    return reply.payload;
}

static struct block *ask(struct view *view, enum opcode opcode, struct text_list paths,
                         struct file_answers *ret_answers) {
    struct buffer question = BUFFER_UP_TO(LIMIT_RESULT);
    buffer_list(&question, paths);
    must(question.fault ? NULL : &question);
    struct block *reply = exchange(view, opcode, buffer_slice(&question));
    buffer_free(&question);
    if (!file_answers_decode(block_slice(reply), ret_answers) ||
        ret_answers->count < (opcode == OP_READ ? 1 : paths.count) ||
        ret_answers->count > paths.count) {
        error_set(&view->failure, ERROR_PROTOCOL, "the client's answer about files is malformed");
        ret_answers->count = 0;
    }
    return reply;
}

void view_stat_many(struct view *view, struct text_list paths) {
    struct file_answers answers;
    struct block *payload = ask(view, OP_STAT, paths, &answers);
    for (struct file_answer answer; file_answers_next(&answers, &answer);) {
        const char *path = list_next(&paths);
        if (!find(view, path, strlen(path)))
            add(view, path, strlen(path), 0)->answer.status = answer.status;
    }
    block_drop(payload);
}

static void note_absent_folder(struct view *view, struct sighting *sighting) {
    size_t length = sighting->answer.absent_length;
    if (sighting->answer.status.error != ENOENT || length == 0 ||
        length >= strlen(sighting->path) || sighting->path[length] != '/')
        return;
    struct sighting *folder = find(view, sighting->path, length);
    if (!folder) folder = add(view, sighting->path, length, ENOENT);
    if (folder->answer.status.error == ENOENT) folder->hides_children = sighting->implied = true;
}

static void record(struct view *view, struct sighting *sighting, struct block *payload,
                   const struct file_answer *answer, bool was_read) {
    block_drop(sighting->payload);
    sighting->payload = block_hold(payload);
    sighting->answer = *answer;
    sighting->was_read = was_read;
    sighting->digest = digest_of(answer->content);
    note_absent_folder(view, sighting);
}

static void ask_about(struct view *view, struct sighting *sighting, bool with_content) {
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    struct file_answers answers;
    struct file_answer answer = {.status.error = EIO};
    list_add(&paths, sighting->path);
    struct block *payload =
        ask(view, with_content ? OP_READ : OP_STAT, list_built(&paths), &answers);
    file_answers_next(&answers, &answer);
    record(view, sighting, payload, &answer, with_content);
    block_drop(payload);
    list_builder_free(&paths);
}

void view_read_many(struct view *view, struct text_list paths) {
    for (size_t bytes = 0; paths.count && bytes < LIMIT_HEADER && !view->failure.code;) {
        struct file_answers answers;
        struct block *payload = ask(view, OP_READ, paths, &answers);
        for (struct file_answer answer; file_answers_next(&answers, &answer);)
            record(view, find_or_add(view, list_next(&paths)), payload, &answer, true);
        bytes += payload->size;
        block_drop(payload);
    }
}

void view_list_reads(const struct view *view, struct list_builder *paths) {
    for (const struct sighting *each = view->sightings; each; each = each->hh.next)
        if (each->was_read && each->use > USE_PROBED) list_add(paths, each->path);
}

struct sighting *view_observe(struct view *view, const char *path, bool with_content) {
    struct sighting *sighting = find(view, path, strlen(path));
    if (!sighting && find_hiding_folder(view, path)) {
        sighting = add(view, path, strlen(path), ENOENT);
        sighting->implied = true;
    } else if (!sighting) {
        sighting = add(view, path, strlen(path), EIO);
        if (!view->failure.code) ask_about(view, sighting, with_content);
    } else if (with_content && !sighting->was_read && S_ISREG(sighting->answer.status.mode)) {
        struct file_status before = sighting->answer.status;
        ask_about(view, sighting, true);
        if (sighting->use && !file_status_equals(&before, &sighting->answer.status))
            view_forbid_caching(view, REASON_FILE_ERROR, path);
    }
    return sighting;
}

static void note_use(struct view *view, struct sighting *sighting, enum use use) {
    if (sighting->use < use) sighting->use = use;
    struct sighting *folder = sighting->implied ? find_hiding_folder(view, sighting->path) : NULL;
    if (folder && folder->use < use) folder->use = use;
    if (file_error_is_passing(sighting->answer.status.error))
        view_forbid_caching(view, REASON_FILE_ERROR, sighting->path);
}

/* Every compile stats these, and only line information takes anything from them. */
static bool is_routine_probe(const struct view *view, const char *path) {
    const char *name = path + path_folder_length(path);
    return !(view->option_traits & OPTION_EMBEDS_TIMES) &&
           (text_equals(name, "__nv_nvrtc_builtin_header.h") || text_equals(name, "__nv_name_map"));
}

const struct file_answer *view_stat(struct view *view, const char *path) {
    static const struct file_answer absent = {.status.error = ENOENT};
    if (is_routine_probe(view, path)) return &absent;
    /* An open nearly always follows a stat, so one trip fetches both. */
    struct sighting *sighting = view_observe(view, path, !text_equals(path, view->request->name));
    note_use(view, sighting, view->opened_any ? USE_LOOKED : USE_PROBED);
    return &sighting->answer;
}

const struct file_answer *view_open(struct view *view, const char *path) {
    struct sighting *sighting = view_observe(view, path, true);
    const struct file_answer *answer = &sighting->answer;
    if (sighting->use < USE_OPENED) {
        if (mentions_clock(answer->content)) view_forbid_caching(view, REASON_CLOCK, path);
        view->unfit_for_pch |= is_unfit_for_pch(answer->content);
        view->opened_bytes += answer->content.size;
    }
    if (view->opened_bytes > LIMIT_HEADERS)
        error_set(&view->failure, ERROR_LIMIT, "the headers come to more than %s; include fewer",
                  text_of_size(LIMIT_HEADERS).text);
    if (answer->read_error == EFBIG)
        error_set(&view->failure, ERROR_LIMIT, "%s is over the limit of %s for a header; split it",
                  path, text_of_size(LIMIT_HEADER).text);
    if (file_error_is_passing(answer->read_error))
        view_forbid_caching(view, REASON_FILE_ERROR, path);
    note_use(view, sighting, USE_OPENED);
    view->opened_any = true;
    return answer;
}

static bool is_dependency(const struct view *view, const struct sighting *sighting) {
    if (sighting->use == USE_NONE || sighting->implied) return false;
    if (view->option_traits & OPTION_EMBEDS_TIMES) return true;
    if (sighting->use == USE_PROBED && text_equals(sighting->path, view->request->name))
        return false;
    /* Other stats tell which folders are the same, which only decides how a header's path is
     * spelled, or how the working directory is. */
    return view->opened_any || (view->option_traits & OPTION_EMBEDS_PATHS);
}

static int by_path(const void *a, const void *b) {
    return strcmp((*(struct sighting *const *)a)->path, (*(struct sighting *const *)b)->path);
}

/* Asking costs a round trip, which is the price of sending this much. */
#define CONTENTS_WORTH_ASKING (64 * KIB)

static bool store_has_headers(const struct view *view, struct slice deps) {
    struct digest digest = digest_of(deps);
    struct block *reply = exchange(view, OP_HAS_HEADERS, digest_slice(&digest));
    bool has = reply->size;
    block_drop(reply);
    return has;
}

struct dep_set view_dependencies(const struct view *view) {
    size_t room = HASH_COUNT(view->sightings) + 1;
    struct sighting **chosen = must(calloc(room, sizeof(struct sighting *)));
    struct file_status *statuses = must(calloc(room, sizeof *statuses));
    struct dep_set set = {.deps = must(calloc(room, sizeof *set.deps))};
    for (struct sighting *each = view->sightings; each; each = each->hh.next)
        if (is_dependency(view, each)) chosen[set.count++] = each;
    /* In a fixed order, equal sets are equal bytes, which the store keeps once. */
    qsort(chosen, set.count, sizeof(struct sighting *), by_path);

    for (uint32_t i = 0; i < set.count; i++) statuses[i] = chosen[i]->answer.status;
    uint32_t *same_as = must(deps_find_aliases(statuses, set.count));
    for (uint32_t i = 0; i < set.count; i++) {
        const struct sighting *each = chosen[i];
        set.deps[i] =
            dep_describe(each->path, &each->answer, each->use == USE_OPENED ? &each->digest : NULL,
                         view->option_traits & OPTION_EMBEDS_TIMES);
        set.deps[i].same_as = same_as[i];
    }
    free(same_as);
    free(statuses);
    free(chosen);
    return set;
}

bool view_encode(struct view *view, bool will_be_stored, struct buffer *deps,
                 struct buffer *files) {
    struct dep_set set = view_dependencies(view);
    const struct dep *end = set.deps + set.count;
    deps_encode(deps, &set);

    uint32_t file_count = 0;
    size_t bytes = 0;
    for (const struct dep *dep = set.deps; dep < end; dep++) {
        if (dep->kind != DEP_CONTENT) continue;
        bytes += dep->size;
        file_count++;
    }
    bool omits = !will_be_stored ||
                 (bytes > CONTENTS_WORTH_ASKING && store_has_headers(view, buffer_slice(deps)));
    buffer_u32(files, file_count);
    for (const struct dep *dep = set.deps; dep < end; dep++) {
        if (dep->kind != DEP_CONTENT) continue;
        struct file_answer answer = find(view, dep->path, strlen(dep->path))->answer;
        if (omits) answer.content = (struct slice){0};
        file_answer_encode(files, &answer);
    }
    free(set.deps);
    return omits;
}
