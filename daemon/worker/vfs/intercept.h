/* The worker defines libc's file calls itself, so NVRTC's calls land here and not on the disk. */
#pragma once

#include "daemon/worker/vfs/snapshot.h"

/* Paths under here are NVRTC's own. No such directory exists. */
#define VIRTUAL_TEMP_DIR "/kiln-scratch"
#define PCH_PATH VIRTUAL_TEMP_DIR "/pch"

/* A prelude's header asks for these paths with __has_include, which tells the worker how far the
 * compile has got, and that a declaration uses a macro. The first takes the stage's number. */
#define STAGE_PATH VIRTUAL_TEMP_DIR "/stage-"
#define USES_MACRO_PATH VIRTUAL_TEMP_DIR "/uses-macro"

/* The file at PCH_PATH, and what NVRTC did on the way to it. */
struct pch_access {
    int fd;

    /* For making a PCH. A failed write is hidden from NVRTC, which would end the compile. */
    struct snapshot *files; /* is taken when the stage `end_stage` begins; NULL for using a PCH */
    uint32_t end_stage;
    uint64_t max_size;
    void (*on_written)(struct pch_access *pch); /* may be NULL */
    uint64_t size;
    int64_t writing_ns; /* the processor time from opening the file to closing it */
    bool is_incomplete, read_prelude, reached_end, uses_macro;
};

struct interception {
    struct vfs *vfs;
    struct pch_access *pch; /* NULL for a compile without a PCH */
    bool real_cwd;
};

/* Call it once, while files can still be opened. */
void intercept_prepare(void);

/* While there is no vfs, every file call fails. */
void intercept_set(struct interception interception);

/* Files that options such as --time tell NVRTC to write are kept in memory. This appends them in
 * the form of outputs.reports, and forgets them. */
void intercept_take_reports(struct buffer *out);
