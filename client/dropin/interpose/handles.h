/* The records that the drop-in keeps beside a tool's handles. A record's first member is its
 * handle. Any thread may call these. */
#pragma once

#include <stdbool.h>

struct handle_table {
    void *tree;
};

/* False if there is no memory. The table must have no record of that handle. */
bool handle_table_add(struct handle_table *table, void *record);
void *handle_table_find(struct handle_table *table, void *handle);
void handle_table_remove(struct handle_table *table, void *record);
