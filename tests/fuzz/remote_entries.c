/* What the remote cache gives back, and the files of keys. */
#include <zstd.h>

#include "base/fs.h"
#include "cache/remote/remote_entry.h"
#include "tests/fuzz/fuzz.h"

#define HEAD_SIZE 16 /* up to the compressed body */

static const struct remote_address address = {.scope = SCOPE_COMMON};

static void pack_sample(struct buffer *out, int which) {
    struct buffer *deps = temp_buffer(), *outputs = temp_buffer(), *files = temp_buffer();
    sample_deps(deps, which);
    sample_outputs(outputs, which);
    if (which) sample_files(files, which);
    remote_entry_pack(&(struct remote_entry){address, .deps = buffer_slice(deps),
                                             .outputs = buffer_slice(outputs),
                                             .files = buffer_slice(files)},
                      NULL, out);
}

/* Whatever is found sound must make an entry. */
static void open_object(struct slice bytes) {
    struct block *object = block_copy(bytes);
    struct slot slot;
    slot_open(&slot, object, &address, NULL);
    if (slot.kind == SLOT_VALID) {
        struct entry *entry =
            entry_new(&address.key, slot.remote_entry.pch_flags, 0,
                      block_copy(slot.remote_entry.deps), block_copy(slot.remote_entry.outputs));
        REQUIRE(entry);
        entry_unref(entry);
    }
    block_unref(slot.body);
    block_unref(object);
}

static void remote_entry_seeds(void) {
    for (int which = 0; which < SAMPLES; which++) pack_sample(seed(), which);
}

FUZZ(remote_entry, 20000) {
    open_object(input);
}

static void remote_entry_body_seeds(void) {
    for (int which = 0; which < SAMPLES; which++) {
        struct buffer *object = temp_buffer(), *body = seed();
        pack_sample(object, which);
        body->size =
            ZSTD_decompress(buffer_reserve(body, 64 * KIB), 64 * KIB, object->at + HEAD_SIZE,
                            object->size - HEAD_SIZE - DIGEST_SIZE);
    }
}

/* With a right checksum, as a forger's would be. */
FUZZ(remote_entry_body, 10000) {
    static uint8_t packed[64 * KIB];
    struct buffer *object = temp_buffer();
    buffer_append_string(object, "KLNP");
    buffer_u32(object, 1);
    buffer_u32(object, (uint32_t)input.size);
    buffer_bytes(object, (struct slice){packed, ZSTD_compress(packed, sizeof packed, input.at,
                                                              input.size, 1)});
    struct digest digest = digest_of(buffer_slice(object));
    buffer_append(object, &digest, sizeof digest);
    open_object(buffer_slice(object));
}

static void keys_seeds(void) {
    text_append(seed(), "# ours\r\nkiln-public-%064x ci\n\nkiln-public-%064x\n", 1, 2);
    text_append(seed(), "kiln-secret-%064x\n", 3);
}

static bool load_keys(struct keyring *keyring, bool as_secret) {
    struct buffer files = BUFFER_UP_TO(4 * MIB);
    struct client_settings settings = {0};
    key_files_read(&files, temp_path(), "");
    *(as_secret ? &settings.signing_files : &settings.trusted_files) = buffer_slice(&files);
    settings.values[as_secret ? SETTING_SIGNING_KEY : SETTING_TRUSTED_KEYS] = temp_path();
    bool ok = keyring_load(keyring, &settings, &(struct error){0});
    buffer_free(&files);
    return ok;
}

FUZZ(keys, 5000) {
    static struct keyring keyring;
    struct error err;
    REQUIRE(file_replace(temp_path(), input, &err));
    if (load_keys(&keyring, false)) REQUIRE(keyring.trusted_count);
    REQUIRE(keyring.needs_signatures && !keyring.can_sign);
    if (load_keys(&keyring, true)) REQUIRE(keyring.can_sign);
}
