/* A guess at the headers that a text will bring in, made before the compile. It follows every
 * #include of a literal name, whatever the conditions around it. The files are fetched a level at a
 * time, which also saves the compile a round trip for each. A wrong guess must cost only time. */
#pragma once

#include "daemon/worker/vfs/vfs.h"

struct graph_header {
    struct slice content;
    struct digest digest; /* zero until graph_header_digest is called */
    const char *path;

    bool has_mentions; /* these two are for the graph's user */
    uint64_t mentions;

    bool is_in_memory, is_expanded;
    struct buffer includes; /* pointers to graph_include */
    unsigned last_walk;
    UT_hash_handle hh;
    char key[];
};

/* Where an #include leads. Many headers have the same ones. */
struct graph_include {
    struct graph_header *header; /* NULL if it is not found */
    struct list_builder places;  /* to look in, until they have been read */
    struct text_list untried;    /* the rest of `places` */
    UT_hash_handle hh;
    char key[];
};

/* Set `vfs`, and zero the rest. */
struct include_graph {
    struct vfs *vfs;
    bool fetches_nothing; /* it has only the files that the vfs has read already */
    struct list_builder dirs;
    struct graph_header *files, *in_memory;
    struct graph_include *includes;
    unsigned walk_count;
};

enum walk_step { WALK_INTO, WALK_PAST };
typedef enum walk_step header_visitor(void *context, struct graph_header *header);

/* Visits once each header that the request's `text` leads to. Without `text`, it starts from the
 * pre-includes. `visit` may be NULL. */
void include_graph_walk(struct include_graph *graph, const struct slice *text,
                        header_visitor *visit, void *context);
const struct digest *graph_header_digest(struct graph_header *header);
void include_graph_free(struct include_graph *graph);
