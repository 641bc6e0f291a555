/* The folders that kernels may use, and opening files inside them alone. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct folders {
    struct buffer list; /* of struct folder */
    char *cwd;          /* where relative paths start; NULL if that is gone */
};

void folders_init(struct folders *folders);
bool folders_add(struct folders *folders, const char *path, bool is_writable, struct error *err);
void folders_free(struct folders *folders);

/* A regular file's descriptor, or minus an errno. `flags` are open's. */
int folders_open(const struct folders *folders, const char *path, int flags);
