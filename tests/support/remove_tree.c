#include "tests/support/remove_tree.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

static int make_writable(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)kind, (void)place;
    if (S_ISDIR(status->st_mode)) chmod(path, 0700);
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void remove_tree(const char *path) {
    nftw(path, make_writable, 16, FTW_PHYS);
    nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}
