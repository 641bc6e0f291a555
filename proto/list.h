/* A list of texts in its wire form: a u32 count, then the texts as one run of bytes. It can be
 * hashed, compared and sent on as it stands. */
#pragma once

#include "base/bytes.h"

struct text_list {
    uint32_t count;
    struct slice items;
};

struct list_builder {
    uint32_t count;
    struct buffer items;
};

#define LIST_BUILDER_UP_TO(bytes) ((struct list_builder){.items = BUFFER_UP_TO(bytes)})

void list_add(struct list_builder *builder, const char *text);
void list_add_new(struct list_builder *builder, const char *text); /* unless it is there */
void list_add_all(struct list_builder *builder, struct text_list more);

/* Makes room for `count` texts of `length` in all, so that a large list is allocated once. */
void list_reserve(struct list_builder *builder, size_t count, size_t length);

struct text_list list_built(const struct list_builder *builder);
void list_builder_free(struct list_builder *builder);

void buffer_list(struct buffer *buffer, struct text_list list);

/* As buffer_list, but in order and with each text once. Passes on the builder's error. */
void buffer_sorted_set(struct buffer *buffer, const struct list_builder *builder);

/* A payload that holds just the list. Frees the builder. NULL on any error. */
struct block *list_into_payload(struct list_builder *builder);

/* Checks every item, so that list_next cannot fail. */
struct text_list reader_list(struct reader *reader);

/* Removes and returns the first item; NULL when there is none. */
const char *list_next(struct text_list *list);

/* A NULL-ended array of pointers into the list, for the caller to free. NULL if out of memory. */
const char **list_to_array(struct text_list list);
