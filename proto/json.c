#include "proto/json.h"

#include "base/log.h"
#include "base/text.h"

/* JSON's numbers are exact up to here. */
#define LARGEST_COUNT 0x1p53

cJSON *json_new_object(void) {
    return must(cJSON_CreateObject());
}

/* cJSON passes on bytes that are not UTF-8, which paths may hold. */
cJSON *json_new_text(const char *text) {
    struct buffer valid = BUFFER_UP_TO(4 * GIB);
    if (text) text_append_utf8(&valid, text);
    cJSON *value = text ? cJSON_CreateString(buffer_string(&valid)) : cJSON_CreateNull();
    buffer_free(&valid);
    return must(value);
}

void json_add_text(cJSON *object, const char *name, const char *text) {
    cJSON *valid_name = json_new_text(name);
    cJSON_DeleteItemFromObjectCaseSensitive(object, valid_name->valuestring);
    cJSON_AddItemToObject(object, valid_name->valuestring, json_new_text(text));
    cJSON_Delete(valid_name);
}

void json_add_count(cJSON *object, const char *name, uint64_t count) {
    must(cJSON_AddNumberToObject(object, name, (double)count));
}

void json_add_flag(cJSON *object, const char *name, bool flag) {
    must(cJSON_AddBoolToObject(object, name, flag));
}

void json_add_pch_reason(cJSON *object, const struct outputs *outputs) {
    bool has_reason = outputs && *outputs->pch_reason;
    json_add_text(object, "pch_reason", has_reason ? outputs->pch_reason : NULL);
    json_add_text(object, "pch_why", has_reason && *outputs->pch_why ? outputs->pch_why : NULL);
}

cJSON *json_add_object(cJSON *object, const char *name) {
    return must(cJSON_AddObjectToObject(object, name));
}

cJSON *json_add_array(cJSON *object, const char *name) {
    return must(cJSON_AddArrayToObject(object, name));
}

cJSON *json_append_object(cJSON *array) {
    cJSON *item = json_new_object();
    cJSON_AddItemToArray(array, item);
    return item;
}

cJSON *json_member(const cJSON *object, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

const char *json_string(const cJSON *object, const char *name) {
    const char *text = cJSON_GetStringValue(json_member(object, name));
    return text ? text : "";
}

uint64_t json_count(const cJSON *object, const char *name) {
    const cJSON *item = json_member(object, name);
    if (!cJSON_IsNumber(item) || !(item->valuedouble > 0)) return 0;
    return (uint64_t)(item->valuedouble < LARGEST_COUNT ? item->valuedouble : LARGEST_COUNT);
}

bool json_flag(const cJSON *object, const char *name) {
    return cJSON_IsTrue(json_member(object, name));
}

void json_message_encode(struct buffer *out, const cJSON *object, struct slice bytes) {
    char *text = must(cJSON_PrintUnformatted(object));
    buffer_text(out, text);
    buffer_bytes(out, bytes);
    cJSON_free(text);
}

cJSON *json_message_decode(struct slice payload, struct slice *ret_bytes) {
    struct reader in = reader_of(payload);
    const char *text = reader_text(&in);
    *ret_bytes = reader_bytes(&in);
    cJSON *object = in.bad ? NULL : cJSON_ParseWithOpts(text, NULL, true);
    if (cJSON_IsObject(object)) return object;
    cJSON_Delete(object);
    return NULL;
}
