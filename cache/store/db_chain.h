/* The databases that hold entries, in the order in which they are searched. */
#pragma once

#include "cache/store/db.h"

#define MAX_MOUNTS 64

struct db_chain {
    size_t count;
    struct db *at[2 + MAX_MOUNTS]; /* the store's file, its stand-in, and bundles */
};

#define SHELVES_EACH(db_, db_chain)                       \
    for (struct db *const *place_ = (db_chain)->at, *db_; \
         place_ < (db_chain)->at + (db_chain)->count && (db_ = *place_, true); place_++)
