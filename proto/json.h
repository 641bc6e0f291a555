/* The bodies of inspection messages: a JSON object, and beside it the bytes of any source or code.
 * For the daemon and the command; the library does not link this. */
#pragma once

#include <cjson/cJSON.h>

#include "proto/message.h"

cJSON *json_new_object(void);

/* Any bytes may be given: what is not UTF-8 is replaced. NULL text is JSON's null. */
cJSON *json_new_text(const char *text);
void json_add_text(cJSON *object, const char *name, const char *text);
void json_add_count(cJSON *object, const char *name, uint64_t count);
void json_add_flag(cJSON *object, const char *name, bool flag);

/* Adds `pch_reason` and `pch_why`, which are null if there is no reason. `outputs` may be NULL. */
void json_add_pch_reason(cJSON *object, const struct outputs *outputs);

/* These return the new, empty member or item. */
cJSON *json_add_object(cJSON *object, const char *name);
cJSON *json_add_array(cJSON *object, const char *name);
cJSON *json_append_object(cJSON *array);

/* A member that is missing or of another type reads as NULL, "", 0 or false. */
cJSON *json_member(const cJSON *object, const char *name);
const char *json_string(const cJSON *object, const char *name);
uint64_t json_count(const cJSON *object, const char *name);
bool json_flag(const cJSON *object, const char *name);

#define JSON_EACH(item, container) \
    for (cJSON *item = cJSON_GetArrayItem(container, 0); item; item = item->next)

void json_message_encode(struct buffer *out, const cJSON *object, struct slice bytes);

/* NULL if it is malformed. The bytes are in the payload. */
cJSON *json_message_decode(struct slice payload, struct slice *ret_bytes);
