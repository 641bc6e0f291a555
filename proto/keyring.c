#include "proto/keyring.h"

#include "base/text.h"
#include "proto/limits.h"

#define PUBLIC_MARK "kiln-public-"
#define SECRET_MARK "kiln-secret-"
#define KEY_SIZE crypto_sign_PUBLICKEYBYTES

static struct key_text text_of_key(const char *mark, const uint8_t key[KEY_SIZE]) {
    struct key_text text;
    text_hex(stpcpy(text.text, mark), (struct slice){key, KEY_SIZE});
    return text;
}

void keys_generate(struct key_text *ret_public, struct key_text *ret_secret) {
    uint8_t seed[crypto_sign_SEEDBYTES], public[KEY_SIZE], secret[crypto_sign_SECRETKEYBYTES];
    randombytes_buf(seed, sizeof seed);
    crypto_sign_seed_keypair(public, secret, seed);
    *ret_public = text_of_key(PUBLIC_MARK, public);
    *ret_secret = text_of_key(SECRET_MARK, seed);
}

static bool is_trusted(const struct keyring *keyring, const uint8_t key[KEY_SIZE]) {
    for (size_t i = 0; i < keyring->trusted_count; i++)
        if (memcmp(keyring->trusted[i], key, KEY_SIZE) == 0) return true;
    return false;
}

static bool trust(struct keyring *keyring, const uint8_t key[KEY_SIZE], struct error *err) {
    if (is_trusted(keyring, key)) return true;
    if (keyring->trusted_count == MAX_TRUSTED_KEYS)
        return fail(err, ERROR_LIMIT, "there are more than %d trusted keys", MAX_TRUSTED_KEYS);
    memcpy(keyring->trusted[keyring->trusted_count++], key, KEY_SIZE);
    return true;
}

static bool add_signing_key(struct keyring *keyring, const uint8_t seed[KEY_SIZE],
                            struct error *err) {
    uint8_t public[KEY_SIZE];
    crypto_sign_seed_keypair(public, keyring->secret, seed);
    keyring->can_sign = true;
    return trust(keyring, public, err);
}

/* No message quotes a line, which may be a secret in the wrong file. */
static bool parse_keys(struct keyring *keyring, const struct key_file *file, bool is_secret,
                       struct error *err) {
    if (*file->error) return fail(err, ERROR_INVALID, "%s", file->error);
    const char *mark = is_secret ? SECRET_MARK : PUBLIC_MARK;
    struct buffer text = BUFFER_UP_TO(2 * LIMIT_SETTINGS);
    buffer_append(&text, file->content.at, file->content.size);
    encoding_normalize(&text);
    if (text.at) buffer_string(&text);
    bool ok = true;
    if (text.error) ok = fail_memory(err);
    char *rest = (char *)text.at, *line;
    size_t count = 0;
    for (unsigned number = 1; ok && (line = strsep(&rest, "\n")); number++) {
        line += strspn(line, " \t");
        if (!*line || *line == '#') continue;
        line[strcspn(line, " \t")] = '\0';
        const char *hex = text_after(line, mark);
        uint8_t key[KEY_SIZE];
        if (!hex || text_parse_hex(hex, key, sizeof key) != 2 * sizeof key)
            ok = fail(err, ERROR_INVALID, "%s:%u is not a %s key; `kiln keygen` makes them",
                      file->path, number, is_secret ? "secret" : "public");
        else
            ok = (is_secret ? add_signing_key : trust)(keyring, key, err);
        count++;
    }
    client_settings_free(&text);
    if (ok && !count) return fail(err, ERROR_INVALID, "%s holds no key", file->path);
    return ok;
}

static bool parse_files(struct keyring *keyring, struct slice files, bool is_secret,
                        struct error *err) {
    struct reader in = reader_of(files);
    for (struct key_file file; key_file_next(&in, &file);)
        if (!parse_keys(keyring, &file, is_secret, err)) return false;
    return true;
}

bool keyring_load(struct keyring *ret_keyring, const struct client_settings *settings,
                  struct error *err) {
    *ret_keyring = (struct keyring){.needs_signatures = settings->values[SETTING_TRUSTED_KEYS]};
    bool ok = parse_files(ret_keyring, settings->signing_files, true, err) &&
              parse_files(ret_keyring, settings->trusted_files, false, err);
    ret_keyring->is_broken = !ok;
    return ok;
}

bool keyring_trusts_same(const struct keyring *a, const struct keyring *b) {
    return a->needs_signatures == b->needs_signatures && a->is_broken == b->is_broken &&
           a->trusted_count == b->trusted_count &&
           memcmp(a->trusted, b->trusted, a->trusted_count * KEY_SIZE) == 0;
}

bool provenance_equals(const struct provenance *a, const struct provenance *b) {
    return a->kind == b->kind &&
           (a->kind != PROVENANCE_SIGNED || memcmp(a->signer, b->signer, KEY_SIZE) == 0);
}

struct provenance keyring_own_provenance(const struct keyring *keyring) {
    struct provenance own = {.kind = PROVENANCE_SIGNED};
    crypto_sign_ed25519_sk_to_pk(own.signer, keyring->secret);
    return own;
}

bool keyring_trusts(const struct keyring *keyring, const struct provenance *provenance) {
    if (!keyring || !keyring->needs_signatures || provenance->kind == PROVENANCE_LOCAL) return true;
    return !keyring->is_broken && provenance->kind == PROVENANCE_SIGNED &&
           is_trusted(keyring, provenance->signer);
}

bool keyring_check_trust(const struct keyring *keyring, const struct provenance *provenance,
                         struct error *err) {
    if (keyring_trusts(keyring, provenance)) return true;
    if (keyring->is_broken)
        return fail(err, ERROR_INVALID, "the keys are unusable; `kiln doctor` says why");
    if (provenance->kind != PROVENANCE_SIGNED)
        return fail(err, ERROR_INVALID, "it is not signed, and KILN_TRUSTED_KEYS is set");
    return fail(err, ERROR_INVALID, "it is signed by %s, which is not in KILN_TRUSTED_KEYS",
                text_of_key(PUBLIC_MARK, provenance->signer).text);
}

struct signed_bytes {
    size_t size;
    uint8_t bytes[128];
};

static struct signed_bytes signed_bytes_of(const char *purpose, struct slice digest) {
    struct signed_bytes message = {.size = strlen(purpose) + 1 + digest.size};
    memcpy(stpcpy((char *)message.bytes, purpose) + 1, digest.at, digest.size);
    return message;
}

void keyring_sign(const struct keyring *keyring, const char *purpose, struct slice digest,
                  struct buffer *out) {
    if (!keyring || !keyring->can_sign) return;
    struct signed_bytes message = signed_bytes_of(purpose, digest);
    uint8_t signature[SIGNATURE_SIZE];
    crypto_sign_ed25519_sk_to_pk(signature, keyring->secret);
    crypto_sign_detached(signature + KEY_SIZE, NULL, message.bytes, message.size, keyring->secret);
    buffer_append(out, signature, sizeof signature);
}

static bool signature_is_valid(const char *purpose, struct slice digest, struct slice signature) {
    struct signed_bytes message = signed_bytes_of(purpose, digest);
    const uint8_t *key = signature.at, *ed25519 = signature.at + KEY_SIZE;
    return crypto_sign_verify_detached(ed25519, message.bytes, message.size, key) == 0;
}

/* The signature is checked for a keyring that needs none too, since the store may later offer the
 * same entry to a client that does. */
bool keyring_accepts(const struct keyring *keyring, const char *purpose, struct slice digest,
                     struct slice signature, struct provenance *ret_provenance, struct error *err) {
    struct provenance claimed = {.kind = PROVENANCE_UNSIGNED};
    *ret_provenance = claimed;
    if (signature.size == SIGNATURE_SIZE) {
        claimed.kind = PROVENANCE_SIGNED;
        memcpy(claimed.signer, signature.at, KEY_SIZE);
    }
    if (!keyring_check_trust(keyring, &claimed, err)) return false;
    if (claimed.kind == PROVENANCE_SIGNED && signature_is_valid(purpose, digest, signature))
        *ret_provenance = claimed;
    if (keyring_trusts(keyring, ret_provenance)) return true;
    return fail(err, ERROR_INVALID, "it was altered after it was signed");
}
