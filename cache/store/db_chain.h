/* The databases that hold entries, in the order in which they are searched. */
#pragma once

#include "cache/store/db.h"

#define MOST_MOUNTS 64

struct shelves {
    size_t count;
    struct db *at[2 + MOST_MOUNTS]; /* the store's file, its stand-in, and bundles */
};

#define SHELVES_EACH(db_, shelves)                       \
    for (struct db *const *place_ = (shelves)->at, *db_; \
         place_ < (shelves)->at + (shelves)->count && (db_ = *place_, true); place_++)
