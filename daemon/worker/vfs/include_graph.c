#include "daemon/worker/vfs/include_graph.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/hash_table.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/source/scan.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

static struct graph_header *add_header(struct graph_header **table, const char *key,
                                       struct slice content) {
    size_t length = strlen(key);
    struct graph_header *header = must(calloc(1, sizeof *header + length + 1));
    header->path = memcpy(header->key, key, length);
    header->content = content;
    header->includes = BUFFER_UP_TO(LIMIT_RESULT);
    HASH_ADD_KEYPTR(hh, *table, header->key, length, header);
    return header;
}

static void begin(struct include_graph *graph) {
    const struct compile_request *request = graph->vfs->request;
    graph->dirs = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    struct text_list options = request->options;
    for (struct tool_option option; option_next(&options, &option);)
        if (text_equals(option.name, "include-path")) list_add(&graph->dirs, option.value);
    for (struct text_list rest = request->headers; rest.count;) {
        const char *name = list_next(&rest);
        add_header(&graph->in_memory, name, slice_of_text(list_next(&rest)))->is_in_memory = true;
    }
}

static void add_path(struct list_builder *paths, struct slice dir, struct slice name) {
    char path[PATH_MAX];
    const char *slash = dir.size && dir.at[dir.size - 1] != '/' ? "/" : "";
    if (name.size < PATH_MAX && text_format(path, sizeof path, "%.*s%s%.*s", (int)dir.size, dir.at,
                                            slash, (int)name.size, name.at))
        list_add(paths, path);
}

/* Adds the paths at which the include could be, in the order of the search. */
static void list_places(const struct include_graph *graph, const struct graph_header *includer,
                        struct include_line line, struct list_builder *paths) {
    if (slice_starts_with(line.name, "/", 1)) {
        add_path(paths, slice_of_text(""), line.name);
        return;
    }
    struct slice own_dir = {(const uint8_t *)includer->path, path_dir_length(includer->path)};
    if (line.is_quoted) add_path(paths, own_dir, line.name);
    for (struct text_list dirs = list_built(&graph->dirs); dirs.count;)
        add_path(paths, slice_of_text(list_next(&dirs)), line.name);
}

static struct graph_header *find_in_memory(const struct include_graph *graph, struct slice name) {
    struct graph_header *header;
    HASH_FIND(hh, graph->in_memory, name.at, name.size, header);
    return header;
}

/* A file is known by its simplified path, or includes that go through ".." would never end. */
static struct graph_header *find_file(struct include_graph *graph, const char *path) {
    const struct vfs_node *node = vfs_peek(graph->vfs, path);
    if (!node || !node->was_read || !S_ISREG(node->answer.status.mode)) return NULL;
    char key[PATH_MAX];
    text_format(key, sizeof key, "%s", path);
    path_simplify(key);
    struct graph_header *header;
    HASH_FIND_STR(graph->files, key, header);
    if (header) return header;
    header = add_header(&graph->files, key, node->answer.content);
    header->path = node->path;
    return header;
}

#define EACH_POINTER(type, each, buffer)                             \
    for (type **each = (type **)(buffer)->at,                        \
              **each##_end = each + (buffer)->size / sizeof(type *); \
         each < each##_end; each++)

static void append_pointer(struct buffer *buffer, const void *pointer) {
    buffer_append(buffer, &pointer, sizeof pointer);
}

/* A new include is added to `fresh`. */
static struct graph_include *find_include(struct include_graph *graph,
                                          const struct graph_header *includer,
                                          struct include_line line, struct buffer *fresh) {
    char key[2 * PATH_MAX];
    size_t dir_length = line.is_quoted ? min_u64(path_dir_length(includer->path), PATH_MAX - 1) : 0;
    line.name.size = min_u64(line.name.size, PATH_MAX);
    memcpy(key, includer->path, dir_length);
    key[dir_length] = line.is_quoted ? '"' : '<';
    size_t length = dir_length + 1 + line.name.size;
    memcpy(key + dir_length + 1, line.name.at, line.name.size);
    struct graph_include *include;
    HASH_FIND(hh, graph->includes, key, length, include);
    if (include) return include;

    include = must(calloc(1, sizeof *include + length));
    memcpy(include->key, key, length);
    HASH_ADD_KEYPTR(hh, graph->includes, include->key, length, include);
    include->places = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    include->header = find_in_memory(graph, line.name);
    if (include->header) return include;
    list_places(graph, includer, line, &include->places);
    include->untried = list_built(&include->places);
    append_pointer(fresh, include);
    return include;
}

/* Looks for each include in one more place, in one batch, so that no place after an include's first
 * match is read. Fails if no include has a place left. */
static bool try_next_places(struct include_graph *graph, const struct buffer *includes) {
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    EACH_POINTER (struct graph_include, include, includes) {
        struct text_list untried = (*include)->untried;
        if (!(*include)->header && untried.count) list_add(&paths, list_next(&untried));
    }
    if (!graph->fetches_nothing) vfs_read_many(graph->vfs, list_built(&paths));
    EACH_POINTER (struct graph_include, include, includes)
        if (!(*include)->header && (*include)->untried.count)
            (*include)->header = find_file(graph, list_next(&(*include)->untried));
    bool has_tried = paths.count;
    list_builder_free(&paths);
    return has_tried;
}

static void expand_level(struct include_graph *graph, const struct buffer *level) {
    struct buffer fresh = BUFFER_UP_TO(LIMIT_RESULT);
    EACH_POINTER (struct graph_header, header, level) {
        struct slice rest = (*header)->is_expanded ? (struct slice){0} : (*header)->content;
        for (struct include_line line; include_line_next(&rest, &line);)
            append_pointer(&(*header)->includes, find_include(graph, *header, line, &fresh));
        (*header)->is_expanded = true;
    }
    while (try_next_places(graph, &fresh)) continue;
    EACH_POINTER (struct graph_include, include, &fresh) list_builder_free(&(*include)->places);
    buffer_free(&fresh);
}

static void append_pre_includes(struct buffer *text, struct text_list options) {
    for (struct tool_option option; option_next(&options, &option);)
        if (option.traits & OPTION_PRE_INCLUDE)
            text_append(text, "#include \"%s\"\n", option.value);
}

void include_graph_walk(struct include_graph *graph, const struct slice *text,
                        header_visitor *visit, void *context) {
    if (!graph->walk_count++) begin(graph);
    const struct compile_request *request = graph->vfs->request;
    struct buffer pre_includes = BUFFER_UP_TO(LIMIT_RESULT), level = BUFFER_UP_TO(LIMIT_RESULT);
    if (!text) append_pre_includes(&pre_includes, request->options);
    struct graph_header source = {.content = text ? *text : buffer_slice(&pre_includes),
                                  .path = text ? request->name : "",
                                  .includes = BUFFER_UP_TO(LIMIT_RESULT)};
    append_pointer(&level, &source);
    while (level.size) {
        struct buffer next = BUFFER_UP_TO(LIMIT_RESULT);
        expand_level(graph, &level);
        EACH_POINTER (struct graph_header, includer, &level) {
            EACH_POINTER (struct graph_include, include, &(*includer)->includes) {
                struct graph_header *header = (*include)->header;
                if (!header || header->last_walk == graph->walk_count) continue;
                header->last_walk = graph->walk_count;
                if (!visit || visit(context, header) == WALK_INTO) append_pointer(&next, header);
            }
        }
        buffer_free(&level);
        level = next;
    }
    buffer_free(&level);
    buffer_free(&source.includes);
    buffer_free(&pre_includes);
}

const struct digest *graph_header_digest(struct graph_header *header) {
    if (digest_equals(&header->digest, &(struct digest){0}))
        header->digest = digest_of(header->content);
    return &header->digest;
}

static void free_table(struct graph_header **table) {
    struct graph_header *header = *table;
    HASH_CLEAR(hh, *table);
    while (header) {
        struct graph_header *next = header->hh.next;
        buffer_free(&header->includes);
        free(header);
        header = next;
    }
}

void include_graph_free(struct include_graph *graph) {
    HASH_FREE_ALL(graph->includes, free);
    free_table(&graph->files);
    free_table(&graph->in_memory);
    list_builder_free(&graph->dirs);
}
