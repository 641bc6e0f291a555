#include "cache/remote/remote_entry.h"

#include <stdlib.h>
#include <zstd.h>

#include "base/text.h"
#include "proto/limits.h"
#include "proto/message.h"

#define MAGIC 0x504e4c4bU /* "KLNP" */
#define FORMAT 1
#define PURPOSE "kiln entry"

/* An entry is compressed once, in the background, and fetched by every node. */
#define COMPRESSION_LEVEL 3

static struct object_name name_of(const struct remote_address *address, const char *suffix) {
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_u32(&hasher, address->scope);
    hasher_bytes(&hasher, digest_slice(&address->key));
    struct digest digest = hasher_finish(&hasher);
    struct digest_text hex = digest_hex(&digest);
    struct object_name name;
    text_format(name.text, sizeof name.text, "%.2s/%s.%s", hex.text, hex.text, suffix);
    return name;
}

struct object_name slot_name(const struct remote_address *address, uint32_t slot) {
    return name_of(address, (char[]){(char)('0' + slot), '\0'});
}

struct object_name lease_name(const struct remote_address *address) {
    return name_of(address, "lease");
}

static void append_compressed(struct buffer *out, struct slice body) {
    size_t capacity = ZSTD_compressBound(body.size);
    uint8_t *packed = buffer_reserve(out, sizeof(uint32_t) + capacity);
    if (!packed) return;
    size_t size =
        ZSTD_compress(packed + sizeof(uint32_t), capacity, body.at, body.size, COMPRESSION_LEVEL);
    if (ZSTD_isError(size)) {
        out->error = BUFFER_OUT_OF_MEMORY;
        return;
    }
    store_u32(packed, (uint32_t)size);
    out->size += sizeof(uint32_t) + size;
}

void remote_entry_pack(const struct remote_entry *entry, const struct keyring *keyring,
                       struct buffer *out) {
    struct buffer body = BUFFER_UP_TO(LIMIT_RESULT);
    buffer_bytes(&body, digest_slice(&entry->address.key));
    buffer_u32(&body, entry->address.scope);
    buffer_u32(&body, entry->pch_flags);
    buffer_u32(&body, entry->compile_ms);
    buffer_u64(&body, (uint64_t)entry->created_us);
    buffer_bytes(&body, entry->deps);
    buffer_bytes(&body, entry->outputs);
    buffer_bytes(&body, entry->request);
    buffer_bytes(&body, entry->files);

    buffer_u32(out, MAGIC);
    buffer_u32(out, FORMAT);
    buffer_u32(out, (uint32_t)body.size);
    if (body.error) out->error = body.error;
    append_compressed(out, buffer_slice(&body));
    buffer_free(&body);
    struct digest digest = digest_of(buffer_slice(out));
    buffer_append(out, &digest, sizeof digest);
    keyring_sign(keyring, PURPOSE, digest_slice(&digest), out);
}

static bool decode_body(struct slice body, struct remote_entry *ret) {
    struct reader in = reader_of(body);
    ret->address.key = digest_from(reader_bytes(&in));
    ret->address.scope = reader_u32(&in);
    ret->pch_flags = reader_u32(&in);
    ret->compile_ms = reader_u32(&in);
    ret->created_us = (int64_t)reader_u64(&in);
    ret->deps = reader_bytes(&in);
    ret->outputs = reader_bytes(&in);
    ret->request = reader_bytes(&in);
    ret->files = reader_bytes(&in);
    return !in.bad &&
           !(ret->pch_flags & ~(uint32_t)(RESULT_PCH_USED | RESULT_PCH_MADE | RESULT_PCH_NOT_KEPT));
}

/* A valid object ends with its digest, and perhaps a signature of that. */
struct digest slot_fingerprint(const struct block *object) {
    if (!object) return (struct digest){0};
    size_t size = min_u64(object->size, DIGEST_SIZE + SIGNATURE_SIZE);
    return digest_of((struct slice){object->bytes + object->size - size, size});
}

static enum slot_kind reject(struct slot *slot, enum slot_kind kind, const char *problem) {
    error_set(&slot->problem, ERROR_INVALID, "%s", problem);
    return kind;
}

/* The headers will be stored under the digests in the dependency set, so they must match those. */
static bool has_valid_parts(const struct remote_entry *entry) {
    struct dep_set set;
    struct file_answers files = {0};
    struct outputs outputs;
    bool is_valid = deps_decode(entry->deps, &set) && outputs_decode(entry->outputs, &outputs) &&
                    !outputs.reports.size &&
                    (!entry->files.size || file_answers_decode(entry->files, &files));
    for (uint32_t i = 0; is_valid && entry->files.size && i < set.count; i++) {
        if (set.deps[i].kind != DEP_CONTENT) continue;
        struct file_answer file = {0};
        is_valid = file_answers_next(&files, &file);
        struct digest digest = digest_of(file.content);
        is_valid = is_valid && digest_equals(&digest, &set.deps[i].digest);
    }
    free(set.deps);
    return is_valid;
}

static enum slot_kind unpack(struct slot *slot, struct slice packed, size_t size,
                             const struct remote_address *address) {
    struct remote_entry *entry = &slot->remote_entry;
    if (size <= LIMIT_RESULT) slot->body = block_new(size);
    if (!slot->body || ZSTD_decompress(slot->body->bytes, size, packed.at, packed.size) != size ||
        !decode_body(block_slice(slot->body), entry) || !has_valid_parts(entry))
        return reject(slot, SLOT_DAMAGED, "it is malformed");
    if (!digest_equals(&entry->address.key, &address->key) ||
        entry->address.scope != address->scope)
        return reject(slot, SLOT_DAMAGED, "it is another request's");
    return SLOT_VALID;
}

/* Nothing is unpacked until its signature has been checked. */
static enum slot_kind examine(struct slot *slot, struct slice object,
                              const struct remote_address *address, const struct keyring *keyring) {
    struct reader in = reader_of(object);
    uint32_t magic = reader_u32(&in), format = reader_u32(&in), size = reader_u32(&in);
    if (magic != MAGIC) return reject(slot, SLOT_DAMAGED, "it is not one of Kiln's");
    struct slice packed = reader_bytes(&in);
    struct digest digest = digest_of((struct slice){object.at, object.size - in.left});
    if (!slice_equals(reader_take(&in, DIGEST_SIZE), digest_slice(&digest)))
        return reject(slot, SLOT_DAMAGED, "it does not match its checksum");
    if (format != FORMAT) return reject(slot, SLOT_NEWER, "a newer Kiln wrote it");
    if (!keyring_accepts(keyring, PURPOSE, digest_slice(&digest), reader_take(&in, in.left),
                         &slot->provenance, &slot->problem))
        return SLOT_UNTRUSTED;
    return unpack(slot, packed, size, address);
}

void slot_open(struct slot *ret_slot, const struct block *object,
               const struct remote_address *address, const struct keyring *keyring) {
    *ret_slot = (struct slot){.kind = SLOT_EMPTY, .fingerprint = slot_fingerprint(object)};
    if (object) ret_slot->kind = examine(ret_slot, block_slice(object), address, keyring);
}

bool slot_fetch(struct slot *ret_slot, struct remote *remote, const struct remote_address *address,
                uint32_t number, const struct keyring *keyring, struct error *err) {
    struct block *object = NULL;
    bool ok = remote_get(remote, slot_name(address, number).text, &object, err);
    slot_open(ret_slot, object, address, keyring);
    block_unref(object);
    return ok;
}

/* Every node comes to the same target, so each can tell when another has filled it. */
void slot_search_advance(struct slot_search *search, const struct slot *slot) {
    int64_t created_us = slot->kind == SLOT_VALID ? slot->remote_entry.created_us : 0;
    if (!search->next || slot->kind < search->target_kind ||
        (slot->kind == search->target_kind && created_us < search->target_created_us)) {
        search->target = search->next;
        search->target_kind = slot->kind;
        search->target_created_us = created_us;
        search->target_fingerprint = slot->fingerprint;
    }
    search->next++;
    search->has_ended = search->next == SLOTS_PER_KEY || slot->kind == SLOT_EMPTY;
}
