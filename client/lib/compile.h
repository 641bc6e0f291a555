/* From a source or a linkage to the request on the wire, and from the answer to a result. */
#pragma once

#include "client/lib/conn/connect.h"
#include "client/lib/pathmap/request_map.h"
#include "client/lib/source.h"
#include "client/lib/toolkit/toolkit.h"

/* A compile or link, ready to be sent. */
struct prepared_request {
    struct buffer payload;
    struct file_source files;
    struct request_map map;
    const struct own_settings *own; /* may be NULL */
    struct error why_in_process;    /* has no code while the request is for a daemon */
};

void prepared_request_free(struct prepared_request *prepared);

/* The request_flags that the settings ask for now. */
uint32_t request_flags_from_settings(void);

/* Free `ret_prepared` even on failure. It points into itself, so it must not be moved. */
bool compile_prepare(const struct source *source, const struct toolkit *toolkit,
                     struct text_list expressions, struct prepared_request *ret_prepared,
                     struct error *err);
bool link_prepare(const kiln_linkage *given, struct prepared_request *ret_prepared,
                  struct error *err);

/* A link whose options and inputs are as nvJitLink is to get them. */
struct link_request {
    const struct compiler *linker;
    struct text_list options;
    struct slice inputs;
    uint32_t flags; /* request_flags, besides those of the settings */
};

bool link_request_prepare(const struct link_request *link, struct prepared_request *ret_prepared,
                          struct error *err);

/* `named` overrides KILN_NVJITLINK, and may be NULL. */
bool linker_find(const char *named, struct compiler *ret_linker, struct error *err);

/* Takes the payload of an OP_RESULT. As kiln_compile: there may be a result even on failure. */
bool prepared_request_decode_reply(const struct prepared_request *prepared, struct block *reply,
                                   kiln_result **ret_result, struct error *err);

/* The text_tag of the compiler that the request needs. */
uint64_t prepared_request_compiler(const struct prepared_request *prepared);

/* Puts the real paths in `*reply`, an OP_RESULT's payload, or in `err` if that is NULL. Returns
 * false, and drops the reply, if the request is to be sent again. Its payload may have changed. */
bool prepared_request_take_reply(struct prepared_request *prepared, struct block **reply,
                                 struct error *err);

/* Returns the payload of the daemon's OP_RESULT, with real paths in it, or NULL. */
struct block *prepared_request_send(struct prepared_request *prepared, enum connect_mode mode,
                                    struct error *err);

/* Whether the request is to run in this process, and not in a daemon. `failure` is why the daemons
 * have given no reply, or NULL if none has been asked. */
bool prepared_request_choose_in_process(struct prepared_request *prepared,
                                        const struct error *failure);

/* For a request that prepared_request_choose_in_process has chosen. Returns as
 * prepared_request_send does. */
struct block *prepared_request_run_in_process(const struct prepared_request *prepared,
                                              struct error *err);

/* Gets a reply from any daemon or else from this process, and decodes it. */
bool prepared_request_run(struct prepared_request *prepared, kiln_result **ret_result,
                          struct error *err);

/* As kiln_compile, for a source that has been imported. */
bool compile_source(const struct source *source, struct text_list expressions,
                    kiln_result **ret_result, struct error *err);
