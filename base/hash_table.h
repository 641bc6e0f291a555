/* uthash, with the one operation that it lacks. */
#pragma once

#include <uthash.h>

/* Empties the table, and calls `free_item` on each item. The items' handle must be named `hh`. */
#define HASH_FREE_ALL(head, free_item)                   \
    do {                                                 \
        __typeof__(head) freed_item = (head), next_item; \
        HASH_CLEAR(hh, head);                            \
        for (; freed_item; freed_item = next_item) {     \
            next_item = freed_item->hh.next;             \
            free_item(freed_item);                       \
        }                                                \
    } while (0)
