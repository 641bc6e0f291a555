#include "proto/list.h"

#include <stdlib.h>
#include <string.h>

void list_add(struct list_builder *builder, const char *text) {
    buffer_text(&builder->items, text);
    builder->count++;
}

void list_add_new(struct list_builder *builder, const char *text) {
    for (struct text_list rest = list_built(builder); rest.count;)
        if (strcmp(list_next(&rest), text) == 0) return;
    list_add(builder, text);
}

void list_add_all(struct list_builder *builder, struct text_list more) {
    buffer_append(&builder->items, more.items.at, more.items.size);
    builder->count += more.count;
}

void list_reserve(struct list_builder *builder, size_t count, size_t length) {
    if (count) buffer_reserve(&builder->items, count * (sizeof(uint32_t) + 1) + length);
}

struct text_list list_built(const struct list_builder *builder) {
    if (builder->items.error) return (struct text_list){0};
    return (struct text_list){builder->count, buffer_slice(&builder->items)};
}

void list_builder_free(struct list_builder *builder) {
    buffer_free(&builder->items);
    builder->count = 0;
}

void buffer_list(struct buffer *buffer, struct text_list list) {
    buffer_u32(buffer, list.count);
    buffer_bytes(buffer, list.items);
}

struct block *list_into_payload(struct list_builder *builder) {
    struct buffer payload = BUFFER_UP_TO(builder->items.limit);
    buffer_list(&payload, list_built(builder));
    struct block *block =
        builder->items.error || payload.error ? NULL : block_copy(buffer_slice(&payload));
    buffer_free(&payload);
    list_builder_free(builder);
    return block;
}

struct text_list reader_list(struct reader *reader) {
    struct text_list list;
    list.count = reader_u32(reader);
    list.items = reader_bytes(reader);
    struct reader items = reader_of(list.items);
    for (uint32_t i = 0; i < list.count && !items.bad; i++) reader_text(&items);
    if (items.bad || items.left) reader->bad = true;
    return reader->bad ? (struct text_list){0} : list;
}

const char *list_next(struct text_list *list) {
    if (list->count == 0) return NULL;
    struct reader items = reader_of(list->items);
    size_t length = reader_u32(&items);
    const char *text = (const char *)reader_take(&items, length + 1).at;
    *list = (struct text_list){list->count - 1, {items.at, items.left}};
    return text;
}

const char **list_to_array(struct text_list list) {
    const char **array = calloc((size_t)list.count + 1, sizeof *array);
    for (size_t i = 0; array && list.count; i++) array[i] = list_next(&list);
    return array;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void buffer_sorted_set(struct buffer *buffer, const struct list_builder *builder) {
    struct list_builder sorted = LIST_BUILDER_UP_TO(buffer->limit);
    const char **texts = builder->items.error ? NULL : list_to_array(list_built(builder));
    if (texts) qsort(texts, builder->count, sizeof *texts, by_text);
    for (uint32_t i = 0; texts && i < builder->count; i++)
        if (!i || strcmp(texts[i], texts[i - 1]) != 0) list_add(&sorted, texts[i]);
    buffer_list(buffer, list_built(&sorted));
    if (!texts || sorted.items.error) buffer->error = BUFFER_OUT_OF_MEMORY;
    free(texts);
    list_builder_free(&sorted);
}
