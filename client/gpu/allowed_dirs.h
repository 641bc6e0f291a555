/* The directories that kernels may use, and opening files inside them alone. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct allowed_dirs {
    struct buffer list; /* of struct allowed_dir */
    char *cwd;          /* where relative paths start; NULL if that is gone */
};

void allowed_dirs_init(struct allowed_dirs *dirs);
bool allowed_dirs_add(struct allowed_dirs *dirs, const char *path, bool is_writable,
                      struct error *err);
void allowed_dirs_free(struct allowed_dirs *dirs);

/* A regular file's descriptor, or minus an errno. `flags` are open's. */
int allowed_dirs_open(const struct allowed_dirs *dirs, const char *path, int flags);
