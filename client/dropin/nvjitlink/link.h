/* Runs a link for the program: through the daemon where that is safe, and else directly, which
 * means by the program's own library in its own process.
 *
 * The caller's handle is the real library's, so any call can be passed on. Kiln serves only calls
 * that succeed. So every error comes from the real library, at the call where it would have come.
 *
 *   a cubin or LTO IR     is cheap to add, so the real library takes it and gives the status.
 *   PTX                   is compiled as it is added. So it is withheld from the real library, and
 *                         the daemon is asked whether the inputs so far are accepted. Inputs must
 *                         keep their order, so all later ones are withheld too.
 *   nvJitLinkComplete     asks the daemon for the whole link.
 *
 * If the daemon's answer is anything but a success, the real library gets the withheld inputs, and
 * then the call. As in nvJitLink itself, a link is used by one thread at a time. */
#pragma once

#include "client/dropin/compile_log.h"
#include "client/dropin/interpose/interpose.h"

struct link {
    void *handle;
    struct interposed_tool *tool;
    struct object library;
    struct list_builder options;
    struct buffer inputs; /* encoded as in a request */
    size_t input_count;
    char numbered_name[32];         /* for the latest input, if it has no name */
    size_t withheld_size;           /* of the last inputs, which the real library lacks */
    size_t asked_size;              /* of the inputs of all its requests together */
    kiln_result *result;            /* of its last request; NULL once the link is direct */
    bool is_complete;               /* in the daemon, though not in the real library */
    struct error why_direct;        /* its code is 0 until the real library takes the link over */
    struct link_input_copy *copies; /* the withheld inputs, once the real library has them */

    /* A link has one line in the log, for all its calls. */
    char first_input_name[256];
    struct tool_call call;   /* `start_ns` is 0 while there is nothing to log */
    kiln_result *first_miss; /* of its requests; the link is no hit if there is one */
    int first_failure;       /* a status, or 0 */
};

/* For a handle that the real function of `binding` has just made from these options. NULL if
 * that function is not nvJitLink's own, or there is no memory. */
struct link *link_new(struct binding binding, void *handle, uint32_t option_count,
                      const char *const *options);
void link_free(struct link *link);

/* These stand in for the function of `binding`, and return its status. */
int link_add_data(struct binding binding, struct link *link, uint32_t type, const void *data,
                  size_t size, const char *name);
int link_add_file(struct binding binding, struct link *link, uint32_t type, const char *path);
int link_complete(struct binding binding, struct link *link);

/* Has the real library repeat what Kiln served, and leaves the link to it from then on. */
void link_hand_over(struct link *link, const char *why);
