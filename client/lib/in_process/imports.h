/* The libc calls by which a tool reaches files and stderr. In a tool's private copy they are
 * replaced, so that the tool sees what a worker's would: the caller's callback, Kiln's standard
 * headers, and the request's working directory. The tool's calls that start threads and register
 * destructors are replaced too. */
#pragma once

#include "base/object.h"
#include "client/lib/files/file_server.h"
#include "proto/message.h"

/* The files of one run of NVRTC. Set the first four fields, and zero the rest. */
struct served_files {
    const struct file_source *source;
    const struct compile_request *request;
    bool real_cwd;
    struct list_builder opened;

    /* A header is opened to test for it or to include it, and read only to include it. */
    enum { STD_UNOPENED, STD_JUST_OPENED, STD_TESTED_FOR, STD_INCLUDED } first_std_header;
    bool met_unreadable; /* something was in a header's place, but could not be read */
    bool is_out_of_memory;
};

bool imports_replace(const struct object *tool);

/* Serves `files` to the tools on this thread. With NULL they see the disk. Returns what was served
 * before. */
struct served_files *imports_serve(struct served_files *files);

/* Collects what the tools print to stderr on this thread. */
void imports_begin_capture(void);
void imports_end_capture(struct buffer *printed);
