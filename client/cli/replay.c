#include "client/cli/replay.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "client/cli/bundled_copy.h"
#include "client/lib/compile.h"
#include "client/lib/files/disk_files.h"
#include "proto/limits.h"

struct replay_state {
    const struct stored_entry *stored;
    const char *name; /* the program's name in the new request */
    int cwd;
    struct text_list new_dirs; /* as -I options: those of a toolkit that the entry never saw */
    bool has_new_bundled_headers;
    struct path_map bases; /* where this machine has the entry's placeholders */
    struct buffer path_buffer;
    struct file_status *on_disk; /* of each stored path, once that is needed */
};

const struct toolkit *replay_find_toolkit(const struct stored_entry *stored) {
    const struct compiler_name *compiler = &stored->request.compiler;
    for (int attempt = 0; attempt < 2; attempt++) {
        const struct toolkit *toolkit =
            toolkit_find(attempt ? NULL : compiler->library, &(struct error){0});
        if (toolkit && text_equals(toolkit->nvrtc.identity, compiler->identity)) return toolkit;
    }
    return NULL;
}

/* Gives the real path for a stored one. The result lasts until the next call. */
static const char *path_here(struct replay_state *state, const char *path) {
    return path_map_restore_text(&state->bases, path, &state->path_buffer);
}

static bool is_under_absent_dir(const struct stored_entry *stored, const char *path,
                                struct file_answer *ret_answer) {
    char dir[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        text_format(dir, sizeof dir, "%.*s", (int)(slash - path), path);
        const struct stored_file *file = stored_file_at(stored, dir);
        if (!file || file->answer.status.error != ENOENT) continue;
        *ret_answer =
            (struct file_answer){.status.error = ENOENT, .absent_length = (uint32_t)(slash - path)};
        return true;
    }
    return false;
}

/* A file under another name is the same file, to `#pragma once` and to the next lookup. */
static const struct stored_file *alias_on_disk(struct replay_state *state,
                                               const struct file_status *status) {
    const struct stored_entry *stored = state->stored;
    if (!state->on_disk) {
        state->on_disk = must(calloc(stored->file_count + 1, sizeof *state->on_disk));
        for (size_t i = 0; i < stored->file_count; i++)
            state->on_disk[i] =
                disk_plain_status(state->cwd, path_here(state, stored->files[i].path));
    }
    for (size_t i = 0; i < stored->file_count; i++) {
        const struct stored_file *file = &stored->files[i];
        if (file_status_equals(&state->on_disk[i], status) &&
            (stored_was_opened(file) || S_ISDIR(file->answer.status.mode)))
            return file;
    }
    return NULL;
}

/* A file that was only examined may have been read under another name. */
static const struct stored_file *with_content(const struct stored_entry *stored,
                                              const struct stored_file *file) {
    for (const struct stored_file *each = stored->files; each < stored->files + stored->file_count;
         each++)
        if (stored_was_opened(each) && each->answer.status.inode == file->answer.status.inode)
            return each;
    return NULL;
}

static bool is_dir_of(const char *dir, const char *path) {
    const char *rest = text_after(path, dir);
    return rest && (*rest == '/' || text_ends_with(dir, "/"));
}

/* Answers the compiler's lookup from the entry. Returns false to leave it to this disk. */
static bool recall(void *context, const char *path, struct file_answer *ret_answer) {
    struct replay_state *state = context;
    /* An upgrade may have put other headers at the same paths. */
    if (state->has_new_bundled_headers && text_after(path, BUNDLED_PLACEHOLDER)) return false;
    const char *here = path_here(state, path);
    for (struct text_list dirs = state->new_dirs; dirs.count;) {
        const char *dir = list_next(&dirs) + strlen("-I");
        if (text_equals(dir, here) || is_dir_of(dir, here)) return false;
    }
    const struct stored_entry *stored = state->stored;
    if (text_equals(path, state->name)) path = stored->request.name;
    const struct stored_file *file = stored_file_at(stored, path), *whole = file;
    if (file && S_ISREG(file->answer.status.mode) && !stored_was_opened(file))
        whole = with_content(stored, file);
    if (!file && *path && is_under_absent_dir(stored, path, ret_answer)) return true;

    struct file_status status =
        whole ? (struct file_status){0} : disk_plain_status(state->cwd, path_here(state, path));
    if (!whole && file && (status.error || file->answer.status.mtime_ns)) whole = file;
    if (!whole && !status.error) whole = alias_on_disk(state, &status);
    if (whole) {
        *ret_answer = whole->answer;
        return true;
    }
    /* A temporary directory is long gone, but the next request will have one. */
    *ret_answer = (struct file_answer){
        .status = {.inode = text_hash(TEXT_HASH_START, path), .mode = S_IFDIR}};
    return status.error == ENOENT && strstr(path, TEMP_DIR_MARK) &&
           is_dir_of(path, stored->request.name);
}

/* Leaves `*ret_dir` as it is for a request that has no placeholder for bundled headers. */
static bool find_bundled_headers(const struct compile_request *request, const char **ret_dir,
                                 struct error *err) {
    if (!slice_contains(request->options.items, BUNDLED_PLACEHOLDER)) return true;
    const struct toolkit *toolkit = toolkit_at(request->compiler.library, err);
    return toolkit && (*ret_dir = bundled_copy_of(&toolkit->nvrtc, err));
}

kiln_result *replay(const struct stored_entry *stored, const struct compile_request *request,
                    struct error *err) {
    const char *bundled_dir = "";
    if (!find_bundled_headers(request, &bundled_dir, err)) return NULL;
    struct replay_state state = {.stored = stored,
                                 .name = request->name,
                                 .cwd = open(request->cwd, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                 .bases = path_map_of_base_dirs(request),
                                 .path_buffer = BUFFER_UP_TO(LIMIT_REQUEST)};
    bool has_bases = text_after(request->name, BASE_PLACEHOLDER) ||
                     slice_contains(request->options.items, BASE_PLACEHOLDER);
    bool is_new = !text_equals(request->compiler.identity, stored->request.compiler.identity);
    const struct toolkit *toolkit =
        is_new || has_bases ? toolkit_at(request->compiler.library, err) : NULL;
    if (toolkit) path_map_add_toolkit(&state.bases, list_built(&toolkit->include_options));
    if (toolkit && is_new) state.new_dirs = list_built(&toolkit->include_options);
    path_map_add_bundled(&state.bases, bundled_dir);
    state.has_new_bundled_headers = is_new;
    struct prepared_request prepared = {
        .payload = BUFFER_UP_TO(LIMIT_REQUEST),
        .files = {.context = &state,
                  .cleans_text = request->flags & REQUEST_CLEAN_TEXT,
                  .cwd = state.cwd >= 0 ? request->cwd : NULL,
                  .path_map = has_bases ? &state.bases : NULL,
                  .override = recall}};
    if (state.cwd < 0) state.cwd = AT_FDCWD;
    struct compile_request sent = *request;
    sent.flags &= ~(uint32_t)(REQUEST_CAN_COMPILE | REQUEST_LIST_FILES | REQUEST_TEMPORARY_PATH);
    sent.flags |= REQUEST_PREFETCH | REQUEST_TRIAL;
    request_encode(&prepared.payload, &sent);
    struct block *reply = is_within_limit(&prepared.payload, err)
                              ? prepared_request_send(&prepared, CONNECT_NO_FALLBACK, err)
                              : NULL;
    prepared_request_free(&prepared);
    path_map_free(&state.bases);
    buffer_free(&state.path_buffer);
    free(state.on_disk);
    fd_close(&state.cwd);
    return reply ? result_new(reply, err) : NULL;
}
