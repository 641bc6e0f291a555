/* Ed25519 keys, and the signatures that they put on remote entries and bundles. For the daemon and
 * the command; the library does not link this.
 *
 * A key's file has a line that starts with its text. A signature is the public key, then the
 * Ed25519 signature of a purpose, a NUL and a digest. */
#pragma once

#include <sodium.h>

#include "proto/client_settings.h"

#define SIGNATURE_SIZE (crypto_sign_PUBLICKEYBYTES + crypto_sign_BYTES)
#define MAX_TRUSTED_KEYS 64

struct key_text {
    char text[16 + 2 * crypto_sign_SEEDBYTES];
};

void keys_generate(struct key_text *ret_public, struct key_text *ret_secret);

/* A keyring never changes once it is loaded, and threads may share it. A zeroed keyring signs
 * nothing and accepts anything. */
struct keyring {
    bool can_sign, needs_signatures;
    bool is_broken; /* a key file is unusable: if signatures are needed, nothing is accepted */
    uint8_t secret[crypto_sign_SECRETKEYBYTES];
    size_t trusted_count; /* its own key is among them */
    uint8_t trusted[MAX_TRUSTED_KEYS][crypto_sign_PUBLICKEYBYTES];
};

/* If the settings name trusted keys, the keyring needs signatures even when loading fails. */
bool keyring_load(struct keyring *ret_keyring, const struct client_settings *settings,
                  struct error *err);

/* Whether the two keyrings accept and refuse the same things. */
bool keyring_trusts_same(const struct keyring *a, const struct keyring *b);

/* Where an entry or a registered program came from. Clients with different keys share a store, so
 * this is kept with the entry, and checked for each client. */
struct provenance {
    enum {
        PROVENANCE_LOCAL,    /* this daemon compiled it, or a client registered it */
        PROVENANCE_UNSIGNED, /* from a remote cache or a bundle, with no valid signature */
        PROVENANCE_SIGNED,
    } kind;
    uint8_t signer[crypto_sign_PUBLICKEYBYTES];
};

bool provenance_equals(const struct provenance *a, const struct provenance *b);

/* The provenance of what the keyring signs. It must be able to sign. */
struct provenance keyring_own_provenance(const struct keyring *keyring);

/* `keyring` may be NULL, which trusts anything. */
bool keyring_trusts(const struct keyring *keyring, const struct provenance *provenance);

/* As keyring_trusts, with an error that is a clause, such as "it is not signed". */
bool keyring_check_trust(const struct keyring *keyring, const struct provenance *provenance,
                         struct error *err);

/* Appends nothing unless the keyring can sign. */
void keyring_sign(const struct keyring *keyring, const char *purpose, struct slice digest,
                  struct buffer *out);

/* Checks the signature, which may be empty, on something from elsewhere. `keyring` may be NULL. The
 * error is a clause. */
bool keyring_accepts(const struct keyring *keyring, const char *purpose, struct slice digest,
                     struct slice signature, struct provenance *ret_provenance, struct error *err);
