/* The file check, fed answers by hand. */
#include "cache/file_check.h"

#include <errno.h>
#include <sys/stat.h>

#include "proto/message.h"
#include "tests/support/test.h"

enum { SCOPE = 7, FILE_COUNT = 3 };

static const char *const paths[FILE_COUNT] = {"a.h", "absent.h", "b.h"};
static struct file_answer files[FILE_COUNT];
static struct stat_cache stat_cache;
static struct file_check check;

static struct file_answer regular_file(uint64_t inode, const char *text) {
    return (struct file_answer){.status = {.inode = inode, .size = strlen(text), .mode = S_IFREG},
                                .flags = FILE_SETTLED,
                                .content = slice_of_text(text)};
}

/* Makes an entry of a compile that read a.h and b.h, and looked for absent.h in vain. */
static struct entry *compile_files(uint32_t count) {
    files[0] = regular_file(1, "aaa");
    files[1] = (struct file_answer){.status.error = ENOENT};
    files[2] = regular_file(2, "bbb");
    struct dep deps[FILE_COUNT];
    for (uint32_t i = 0; i < FILE_COUNT; i++) {
        struct digest digest = digest_of(files[i].content);
        deps[i] = dep_describe(paths[i], &files[i], &digest, false);
        deps[i].same_as = i;
    }
    struct buffer set = BUFFER_UP_TO(KIB), outputs = BUFFER_UP_TO(KIB);
    deps_encode(&set, &(struct dep_set){count, deps});
    outputs_encode(&outputs, &(struct outputs){.log = "", .advice = ""});
    static struct entry *entry;
    entry = entry_new(&(struct digest){0}, 0, 1, block_copy(buffer_slice(&set)),
                      block_copy(buffer_slice(&outputs)));
    buffer_free(&set);
    buffer_free(&outputs);
    ck_assert_ptr_nonnull(entry);
    return entry;
}

static const char *question(void) {
    struct reader in = reader_of(block_slice(check.question));
    const char *joined = "";
    for (struct text_list list = reader_list(&in); list.count;)
        joined = format("%s%s ", joined, list_next(&list));
    return joined;
}

/* `indexes` picks the files to answer with, such as "02". */
static enum file_check_step answer(const char *indexes) {
    struct buffer encoded = BUFFER_UP_TO(KIB);
    buffer_u32(&encoded, (uint32_t)strlen(indexes));
    for (; *indexes; indexes++) file_answer_encode(&encoded, &files[*indexes - '0']);
    struct block *block = block_copy(buffer_slice(&encoded));
    enum file_check_step step = file_check_feed(&check, block);
    block_unref(block);
    buffer_free(&encoded);
    if (step != FILE_CHECK_HASH) return step;
    file_check_hash(&check);
    return file_check_compare(&check, 0, 0);
}

static enum file_check_step begin_and_stat(struct entry *entry, uint64_t scope) {
    ck_assert_int_eq(file_check_begin(&check, entry, &stat_cache, scope), FILE_CHECK_STAT);
    ck_assert_str_eq(question(), "a.h absent.h b.h ");
    return answer("012");
}

static void assert_mismatch(enum file_check_step step, enum reason reason, const char *path) {
    ck_assert_int_eq(step, FILE_CHECK_MISMATCH);
    ck_assert_str_eq(reason_name(check.reason), reason_name(reason));
    ck_assert_str_eq(check.path, path);
}

TEST(an_entry_without_files_matches_at_once) {
    ck_assert_int_eq(file_check_begin(&check, compile_files(0), &stat_cache, SCOPE),
                     FILE_CHECK_MATCH);
}

TEST(files_are_read_once_and_then_known_by_their_status) {
    struct entry *entry = compile_files(FILE_COUNT);
    ck_assert_int_eq(begin_and_stat(entry, SCOPE), FILE_CHECK_READ);
    ck_assert_str_eq(question(), "a.h b.h ");
    ck_assert_int_eq(answer("02"), FILE_CHECK_MATCH);
    ck_assert_int_eq(begin_and_stat(entry, SCOPE), FILE_CHECK_MATCH);
    ck_assert_int_eq(begin_and_stat(entry, SCOPE + 1), FILE_CHECK_READ);
}

TEST(a_file_that_is_not_settled_is_read_every_time) {
    struct entry *entry = compile_files(FILE_COUNT);
    files[2].flags = 0;
    begin_and_stat(entry, SCOPE);
    ck_assert_int_eq(answer("02"), FILE_CHECK_MATCH);
    ck_assert_int_eq(begin_and_stat(entry, SCOPE), FILE_CHECK_READ);
    ck_assert_str_eq(question(), "b.h ");
}

TEST(a_partial_answer_is_followed_by_a_question_about_the_rest) {
    begin_and_stat(compile_files(FILE_COUNT), SCOPE);
    ck_assert_int_eq(answer("0"), FILE_CHECK_READ);
    ck_assert_str_eq(question(), "b.h ");
    ck_assert_int_eq(answer("2"), FILE_CHECK_MATCH);
}

TEST_EACH(a_status_that_differs_is_a_mismatch_with_no_read, 4) {
    struct entry *entry = compile_files(FILE_COUNT);
    const struct {
        int index;
        enum reason reason;
        struct file_answer now;
    } changes[] = {{0, REASON_FILE_CHANGED, regular_file(1, "longer")},
                   {1, REASON_FILE_APPEARED, regular_file(3, "")},
                   {2, REASON_FILE_VANISHED, {.status.error = ENOENT}},
                   {2, REASON_FILE_ALIASED, regular_file(1, "bbb")}};
    files[changes[_i].index] = changes[_i].now;
    assert_mismatch(begin_and_stat(entry, SCOPE), changes[_i].reason, paths[changes[_i].index]);
}

TEST(the_first_changed_file_is_the_reason_and_every_digest_is_kept) {
    struct entry *entry = compile_files(FILE_COUNT);
    files[0] = regular_file(1, "AAA");
    files[2] = regular_file(2, "BBB");
    ck_assert_int_eq(begin_and_stat(entry, SCOPE), FILE_CHECK_READ);
    assert_mismatch(answer("02"), REASON_FILE_CHANGED, "a.h");
    files[0] = regular_file(4, "aaa");
    assert_mismatch(begin_and_stat(entry, SCOPE), REASON_FILE_CHANGED, "b.h");
}

TEST(the_file_that_rules_out_one_entry_rules_out_those_with_other_versions_of_it) {
    static struct entry *old, *without_files;
    without_files = compile_files(0);
    old = compile_files(FILE_COUNT);
    files[0] = regular_file(1, "AAA");
    begin_and_stat(old, SCOPE);
    ck_assert(!file_check_rules_out(&check, old));
    assert_mismatch(answer("02"), REASON_FILE_CHANGED, "a.h");
    ck_assert(file_check_rules_out(&check, old) && !file_check_rules_out(&check, without_files));
    old->deps->set.deps[0].digest = digest_of(files[0].content);
    ck_assert(!file_check_rules_out(&check, old));
}

TEST(an_answer_with_the_wrong_count_is_malformed) {
    struct entry *entry = compile_files(FILE_COUNT);
    static const char *const wrong_stats[] = {"", "01", "0122"}, *const wrong_reads[] = {"", "022"};
    for (size_t i = 0; i < COUNT_OF(wrong_stats); i++) {
        file_check_begin(&check, entry, &stat_cache, SCOPE);
        ck_assert_int_eq(answer(wrong_stats[i]), FILE_CHECK_MALFORMED);
    }
    for (size_t i = 0; i < COUNT_OF(wrong_reads); i++) {
        begin_and_stat(entry, SCOPE);
        ck_assert_int_eq(answer(wrong_reads[i]), FILE_CHECK_MALFORMED);
    }
}
