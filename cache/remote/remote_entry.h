/* An entry as the remote cache holds it. docs/internals/formats.md has the layout.
 *
 * A key has a few numbered slots there. A reader goes through them until it finds an entry that
 * suits its files, or an empty one, which is where a writer will put the next. So the cache needs
 * no index and no listing. */
#pragma once

#include "cache/entry.h"
#include "cache/remote/remote.h"

#define SLOTS_PER_KEY 8

/* The service's users have a scope each, and all other daemons share one. */
struct remote_address {
    struct digest key;
    uint32_t scope;
};

#define SCOPE_COMMON UINT32_MAX

struct object_name {
    char text[sizeof(struct digest_text) + 16];
};

struct object_name slot_name(const struct remote_address *address, uint32_t slot);
struct object_name lease_name(const struct remote_address *address);

struct remote_entry {
    struct remote_address address;
    uint32_t pch_flags, compile_ms;
    int64_t created_us;
    struct slice deps, outputs;
    struct slice request, files; /* as on the wire; both are empty unless source is uploaded */
};

/* A failure shows as the error of `out`. */
void remote_entry_pack(const struct remote_entry *remote_entry, const struct keyring *keyring,
                       struct buffer *out);

/* What a slot was found to hold. The kinds are in the order in which they are best overwritten. */
struct slot {
    enum slot_kind { SLOT_DAMAGED, SLOT_EMPTY, SLOT_UNTRUSTED, SLOT_NEWER, SLOT_VALID } kind;
    struct digest fingerprint; /* changes when the slot is written again */
    struct error problem;      /* a clause */
    struct remote_entry remote_entry;
    struct provenance provenance; /* if it is valid */
    struct block *body;           /* that `remote_entry` points into; the caller unrefs it */
};

/* Checks the object's checksum, signature and address. `object` is NULL for an empty slot. */
void slot_open(struct slot *ret_slot, const struct block *object,
               const struct remote_address *address, const struct keyring *keyring);
struct digest slot_fingerprint(const struct block *object);

bool slot_fetch(struct slot *ret_slot, struct remote *remote, const struct remote_address *address,
                uint32_t number, const struct keyring *keyring, struct error *err);

/* A position in a key's slots. Starts zeroed. */
struct slot_search {
    uint32_t next;
    bool has_ended;

    /* Where a new entry should go. */
    uint32_t target;
    enum slot_kind target_kind;
    int64_t target_created_us;
    struct digest target_fingerprint;
};

/* `slot` is what was found at `search->next`. */
void slot_search_advance(struct slot_search *search, const struct slot *slot);
