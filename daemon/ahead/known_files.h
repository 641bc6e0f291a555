/* What one process has answered about its files. A process answers only while it waits for Kiln, so
 * its guesses take their files from here, and can go on while it does other work.
 *
 * An answer here may be out of date. That can waste a guess, but not give a wrong result: an entry
 * records what its compile was given, and is checked against the real files before each use. */
#pragma once

#include "daemon/os/conn.h"
#include "proto/files.h"

/* Set `quota`, and zero the rest. */
struct known_files {
    struct mem_quota *quota;
    struct known_file *by_path;
    uint64_t bytes;      /* which count against the quota */
    uint64_t generation; /* the owner adds one whenever the process may go on to change its files */
};

/* Takes a client's answer to an OP_STAT or OP_READ. Returns whether a known file has changed. */
bool known_files_add(struct known_files *files, const struct frame *question, struct slice answer);

/* The OP_FILES payload that answers the question, or NULL if too little is known. Appends the paths
 * that it answers for. */
struct block *known_files_answer(const struct known_files *files, const struct frame *question,
                                 struct list_builder *answered);

/* A question of the same kind, about the first few of the paths that are not known. */
struct block *known_files_question(const struct known_files *files, const struct frame *question);

/* An OP_STAT about the first few of `paths` that the process has not answered for in this
 * generation. NULL if there are none. */
struct block *known_files_recheck(const struct known_files *files, struct text_list paths);

void known_files_clear(struct known_files *files);
