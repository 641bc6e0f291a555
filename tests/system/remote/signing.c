/* `kiln keygen`, and the signatures on remote entries and bundles. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "cache/remote/remote_entry.h"
#include "tests/system/remote/nodes.h"

static bool load_keys(struct keyring *keyring, const char *signing, const char *trusted,
                      struct error *err) {
    struct buffer encoded = BUFFER_UP_TO(MIB);
    struct client_settings settings;
    use_keys(signing, trusted);
    client_settings_read(&encoded, 0, NULL, false);
    ck_assert(client_settings_decode(buffer_slice(&encoded), &settings));
    bool ok = keyring_load(keyring, &settings, err);
    buffer_free(&encoded);
    return ok;
}

static void make_keys(void) {
    RUN_KILN(0, "keygen", "ci.key");
    RUN_KILN(0, "keygen", "other.key");
    use_remote(dir_url());
}

TEST(keygen_makes_a_private_file_and_replaces_none) {
    const cJSON *made = KILN_JSON(0, "keygen");
    struct stat status;
    ck_assert(stat("kiln.key", &status) == 0 && (status.st_mode & 077) == 0);
    ck_assert_str_eq(get_file("kiln.key.pub"), format("%s\n", json_text(made, "public_key")));
    const char *secret = get_file("kiln.key");
    assert_contains(RUN_KILN(3, "keygen").err, "kiln.key exists");
    ck_assert_str_eq(get_file("kiln.key"), secret);

    put_file("taken.pub", "mine");
    RUN_KILN(3, "keygen", "taken");
    ck_assert(access("taken", F_OK) < 0 && text_equals(get_file("taken.pub"), "mine"));
    ck_assert_ptr_null(strstr(RUN_KILN(0, "keygen", "second").out, "kiln-secret-"));
    ck_assert_str_ne(get_file("second"), secret);
}

TEST(a_signed_entry_serves_those_who_trust_its_key_and_those_who_check_none) {
    make_keys();
    use_keys("ci.key", NULL);
    upload_storing(1);
    put_file("all.pub",
             format("# ours\n%s\n%s", get_file("other.key.pub"), get_file("ci.key.pub")));
    const char *const keys[][2] = {{NULL, NULL},
                                   {NULL, "other.key.pub:ci.key.pub"},
                                   {NULL, "all.pub"},
                                   {"ci.key", "other.key.pub"}};
    struct test_job job = job_storing(1);
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        use_keys(keys[i][0], keys[i][1]);
        expect_value(&job, KILN_REMOTE, 1);
        move_to_new_node();
    }
}

TEST_EACH(an_entry_without_a_trusted_signature_is_a_counted_miss, 2) {
    make_keys();
    use_keys(_i ? "other.key" : NULL, NULL);
    upload_storing(1);
    use_keys(NULL, "ci.key.pub");
    assert_contains(kiln_result_reason(expect_miss_for(1, "untrusted")),
                    _i ? "which is not in KILN_TRUSTED_KEYS" : "it is not signed");
    ck_assert_int_eq(daemon_count("remote_rejected"), 1);
    expect_finding("shared tier", "ok", "read-only, and its signatures are checked");

    /* A node that can sign puts its own beside it. */
    move_to_new_node();
    use_keys("ci.key", "ci.key.pub");
    upload_storing(1);
    use_keys(NULL, "ci.key.pub");
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_REMOTE, 1);
}

static struct block *read_block(const char *path) {
    struct buffer bytes = BUFFER_UP_TO(GIB);
    ck_assert(file_read(path, &bytes, &(struct error){0}));
    struct block *block = block_copy(buffer_slice(&bytes));
    buffer_free(&bytes);
    return block;
}

/* What somebody without the key can do: change a byte, and make the checksum fit. */
static void forge(const char *path, size_t offset) {
    struct block *file = read_block(path);
    size_t covered = file->size - SIGNATURE_SIZE - DIGEST_SIZE;
    file->bytes[offset] ^= 1;
    struct digest digest = digest_of((struct slice){file->bytes, covered});
    memcpy(file->bytes + covered, &digest, sizeof digest);
    ck_assert_int_eq(unlink(path), 0);
    put_bytes(path, block_slice(file));
    block_unref(file);
}

TEST(an_altered_entry_is_a_counted_miss) {
    make_keys();
    use_keys("ci.key", NULL);
    upload_storing(1);
    forge(only_object("shared"), 100);
    use_keys(NULL, "ci.key.pub");
    assert_contains(kiln_result_reason(expect_miss_for(1, "untrusted")), "it was altered");
    ck_assert_int_eq(daemon_count("remote_rejected"), 1);
}

TEST(no_changed_byte_and_no_truncation_passes_for_a_signed_entry) {
    make_keys();
    struct keyring keyring;
    ck_assert(load_keys(&keyring, "ci.key", "ci.key.pub", &(struct error){0}));
    use_keys("ci.key", NULL);
    upload_storing(1);
    struct block *object = read_block(only_object("shared"));
    struct slot slot;
    slot_open(&slot, object, &(struct remote_address){0}, &keyring);
    struct remote_address address = slot.remote_entry.address;
    block_unref(slot.body);
    for (size_t size = object->size, at = 0; at <= size; at++) {
        for (int cuts = 0; cuts < 2; cuts++) {
            struct block *copy = block_copy((struct slice){object->bytes, cuts ? at : size});
            if (!cuts && at < size) copy->bytes[at] ^= 0x10;
            slot_open(&slot, copy, &address, &keyring);
            ck_assert_int_eq(slot.kind == SLOT_VALID, at == size);
            block_unref(slot.body);
            block_unref(copy);
        }
    }
    block_unref(object);
}

TEST(keys_that_cannot_be_read_leave_nothing_trusted_and_stop_no_compile) {
    make_keys();
    upload_storing(1);
    put_file("empty.pub", "# nobody\n");
    const char *secret = format("%.76s", get_file("ci.key"));
    const char *const cases[][3] = {{NULL, "missing.pub", "No such file"},
                                    {NULL, "empty.pub", "holds no key"},
                                    {NULL, "ci.key", "ci.key:1 is not a public key"},
                                    {"ci.key.pub", NULL, "is not a secret key"},
                                    {secret, NULL, "where its file's path should be"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        use_keys(cases[i][0], cases[i][1]);
        expect_miss_for(1, "new");
        expect_finding("keys", "failure", cases[i][2]);
        ck_assert_ptr_null(strstr(RUN_KILN(3, "doctor").out, secret));
        ck_assert_ptr_null(strstr(RUN(KILN, "config").out, secret));
        move_to_new_node();
    }
}

static void export_storing(int value, const char *signing, const char *path) {
    use_keys(signing, NULL);
    struct test_job job = job_storing(value);
    expect(&job, KILN_MISS);
    ck_assert_int_eq(json_flag(KILN_JSON(0, "export", "-o", path), "signed"), signing != NULL);
    move_to_new_node();
}

TEST(bundles_have_the_same_signatures) {
    make_keys();
    unsetenv("KILN_REMOTE");
    export_storing(1, "ci.key", "signed.kiln");
    export_storing(2, NULL, "unsigned.kiln");
    export_storing(3, "other.key", "other.kiln");
    export_storing(4, "ci.key", "altered.kiln");
    forge("altered.kiln", size_of_file("altered.kiln") / 2);

    use_keys(NULL, "ci.key.pub");
    assert_contains(RUN_KILN(3, "import", "unsigned.kiln").err, "it is not signed");
    assert_contains(RUN_KILN(3, "import", "other.kiln").err, "not in KILN_TRUSTED_KEYS");
    assert_contains(RUN_KILN(3, "import", "altered.kiln").err, "it was altered");
    RUN_KILN(0, "import", "signed.kiln");
    ck_assert_int_eq(daemon_count("entries"), 1);

    move_to_new_node();
    setenv("KILN_BUNDLES", "unsigned.kiln:other.kiln:altered.kiln:signed.kiln", 1);
    for (int value = 1; value <= 4; value++) {
        struct test_job job = job_storing(value);
        expect_value(&job, value == 1 ? KILN_HIT : KILN_MISS, value);
    }
    expect_finding("bundle", "failure", "it is not signed");

    move_to_new_node();
    unsetenv("KILN_BUNDLES");
    use_keys(NULL, NULL);
    RUN_KILN(0, "import", "signed.kiln");
    ck_assert_int_eq(daemon_count("entries"), 1);
}

TEST(a_bundle_is_refused_for_the_right_reason_while_a_key_is_unusable) {
    make_keys();
    export_storing(1, "ci.key", "signed.kiln");
    const char *const keys[][2] = {{"missing.key", "ci.key.pub"}, {NULL, "ci.key.pub:missing.pub"}};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        use_keys(keys[i][0], keys[i][1]);
        assert_contains(RUN_KILN(3, "import", "signed.kiln").err, "the keys are unusable");
        move_to_new_node();
    }
}

TEST(a_key_that_is_named_twice_counts_once) {
    make_keys();
    const char *all = get_file("ci.key.pub");
    struct keyring keyring;
    struct error err;
    for (int count = 2; count <= MAX_TRUSTED_KEYS + 1; count++) {
        put_file("all.pub", all = format("%skiln-public-%064x\n", all, count));
        ck_assert_int_eq(load_keys(&keyring, "ci.key", "all.pub:all.pub", &err),
                         count <= MAX_TRUSTED_KEYS);
    }
    assert_contains(err.text, "more than 64");
}

TEST(a_signer_that_checks_nothing_is_warned) {
    make_keys();
    use_keys("ci.key", NULL);
    expect_finding("shared tier", "warning", "would sign whatever came from it");
    restart_daemon();
    use_keys("ci.key", "ci.key.pub");
    expect_finding("shared tier", "ok", "gets signed entries");
}
