/* Orders, changes and the choice of guesses, with no daemon. A letter stands for a kernel. */
#include <sys/stat.h>

#include "cache/change.h"
#include "daemon/ahead/forecast.h"
#include "daemon/ahead/known_files.h"
#include "tests/support/test.h"

enum { PROGRAM = 1, OTHER_PROGRAM };

static struct buffer orders = {.limit = GIB};
static struct forecast forecast;

static struct digest key_of_letter(char letter) {
    return (struct digest){{(uint8_t)letter}};
}

/* The kernels with capital letters share a PCH. Returns whether the file changed. */
static bool add_order(uint64_t program, const char *letters) {
    struct buffer steps = BUFFER_UP_TO(GIB), out = steps;
    for (; *letters; letters++) {
        struct digest key = key_of_letter(*letters);
        buffer_append(&steps, &key, sizeof key);
        buffer_u64(&steps, (uint64_t)*letters);
        buffer_u64(&steps, *letters < 'a');
    }
    bool has_changed = orders_add(buffer_slice(&orders), program, buffer_slice(&steps), &out);
    if (has_changed) {
        buffer_free(&orders);
        orders = out;
    }
    buffer_free(&steps);
    return has_changed;
}

static const char *orders_of(uint64_t program) {
    const char *text = "";
    struct slice steps;
    struct order_step step;
    for (struct reader file = reader_of(buffer_slice(&orders));
         orders_next(&file, program, &steps);) {
        for (struct reader in = reader_of(steps); order_step_next(&in, &step);)
            text = format("%s%c", text, (char)step.kernel);
        text = format("%s ", text);
    }
    return text;
}

TEST(an_order_replaces_only_those_whose_kernels_it_has) {
    add_order(PROGRAM, "abc");
    add_order(OTHER_PROGRAM, "ab");
    ck_assert(!add_order(PROGRAM, "abc") && !add_order(PROGRAM, "ab"));
    add_order(PROGRAM, "ba");
    ck_assert_str_eq(orders_of(PROGRAM), "ba abc ");
    add_order(PROGRAM, "cbad");
    ck_assert_str_eq(orders_of(PROGRAM), "cbad ");
    ck_assert_str_eq(orders_of(OTHER_PROGRAM), "ab ");
}

TEST(the_oldest_orders_go_when_there_are_too_many) {
    for (int letter = 'b'; letter <= 'j'; letter++) add_order(PROGRAM, format("a%c", letter));
    ck_assert_str_eq(orders_of(PROGRAM), "aj ai ah ag af ae ad ac ");
    for (uint64_t program = 10; program < 20; program++)
        add_order(program, repeat('x', ORDER_MAX_STEPS));
    ck_assert_uint_le(orders.size, MIB);
    ck_assert_str_eq(orders_of(PROGRAM), "");
}

static void load(const char *letters) {
    add_order(PROGRAM, letters);
    forecast_load(&forecast, buffer_slice(&orders), PROGRAM, &(struct order){0});
}

static struct step *follow(char letter, bool is_miss) {
    struct digest key = key_of_letter(letter);
    return forecast_follow(&forecast, &key, (uint64_t)letter, is_miss);
}

/* Begins guesses while it may, beside the caller's own compile. Each makes the entry of id zero. */
static const char *guess(const struct step *compiling, size_t workers) {
    struct buffer busy = BUFFER_UP_TO(KIB);
    const char *letters = "";
    if (compiling) buffer_u64(&busy, compiling->past.headers);
    for (struct step *step;
         (step = forecast_begin_guess(&forecast, buffer_slice(&busy), workers));) {
        buffer_u64(&busy, step->past.headers);
        letters = format("%s%c", letters, (char)step->past.kernel);
    }
    for (size_t i = 0; i < forecast.count; i++)
        if (forecast.steps[i].state == STEP_GUESSING)
            forecast_end_guess(&forecast, &forecast.steps[i], GUESS_COMPILED);
    buffer_free(&busy);
    return letters;
}

TEST(guessing_starts_at_a_miss_and_goes_further_as_guesses_are_used) {
    load("abcdefghij");
    follow('a', false);
    ck_assert_str_eq(guess(NULL, 2), "");
    ck_assert_str_eq(guess(follow('b', true), 2), "c");
    ck_assert_str_eq(guess(NULL, 2), "d");
    ck_assert_str_eq(guess(NULL, 2), "");
    ck_assert_int_eq(forecast_judge(&forecast, follow('c', false), &(struct digest){0}),
                     VERDICT_USED);
    ck_assert_str_eq(guess(NULL, 2), "ef");
    ck_assert_str_eq(guess(NULL, 2), "g");
    ck_assert_str_eq(guess(NULL, 2), "");
}

TEST(kernels_that_share_a_pch_wait_for_its_maker) {
    load("ABCdDe");
    ck_assert_str_eq(guess(follow('A', true), 16), "deB");
    ck_assert_str_eq(guess(NULL, 16), "CD");
}

TEST(two_unknown_kernels_in_a_row_stop_the_guesses_until_the_next_known_miss) {
    load("abcdef");
    follow('a', true);
    ck_assert(!follow('x', true) && forecast.is_active);
    ck_assert(!follow('y', true) && !forecast.is_active);
    ck_assert_str_eq(guess(follow('d', true), 4), "ef");
}

TEST(three_guesses_that_do_not_suit_their_kernels_end_the_guessing) {
    load("abcdefgh");
    follow('a', true);
    ck_assert_str_eq(guess(NULL, 3), "bcd");
    for (const char *letter = "bcd"; *letter; letter++)
        ck_assert_int_eq(forecast_judge(&forecast, follow(*letter, true), &(struct digest){{1}}),
                         VERDICT_WASTED);
    ck_assert_str_eq(guess(follow('e', true), 3), "");
}

TEST(guesses_keep_to_one_order) {
    add_order(PROGRAM, "xyz");
    load("ab");
    struct step *step = follow('a', true);
    ck_assert(forecast_expects(&forecast, step + 1) && !forecast_expects(&forecast, step + 2));
    ck_assert_str_eq(guess(step, 8), "b");
    ck_assert_str_eq(guess(follow('x', true), 8), "yz");
}

static struct text_list list_of(const char *words) {
    struct list_builder list = LIST_BUILDER_UP_TO(KIB);
    for (struct slice word; (word = text_next_item(&words, " ")).size;) list_add(&list, keep(word));
    struct text_list kept = {list.count,
                             {(const uint8_t *)keep(buffer_slice(&list.items)), list.items.size}};
    list_builder_free(&list);
    return kept;
}

/* The options that start with -T are the toolkit's. */
static struct compile_request request_with(const char *options) {
    struct compile_request request = {.compiler = {"", "", "", ""},
                                      .name = "",
                                      .cwd = "",
                                      .pwd = "",
                                      .source = "",
                                      .options = list_of(options)};
    for (const char *at = options; (at = strstr(at, "-T")); at++) request.toolkit_options++;
    return request;
}

static const struct {
    const char *before, *after, *later, *predicted;
} changes[] = {
    {"-a -sm80", "-a -sm90", "-sm80 -b -c", "-sm90 -b -c"},
    {"-a -compute80", "-a -compute90", "-a -sm80", "-a -sm80"},
    {"-a", "-a -g", "-a", "-a -g"},
    {"-a", "-a -g", "-a -b", "-a -b"},
    {"-a -T12", "-a -T13 -Tcccl", "-b -c -T12", "-b -c -T13 -Tcccl"},
    {"-a -T12", "-a -T13 -Tcccl", "-b", "-b"},
};

TEST_EACH(a_change_of_options_carries_over_where_it_can, COUNT_OF(changes)) {
    struct compile_request before = request_with(changes[_i].before),
                           after = request_with(changes[_i].after),
                           later = request_with(changes[_i].later),
                           expected = request_with(changes[_i].predicted), predicted;
    struct buffer out = BUFFER_UP_TO(KIB);
    change_apply(&before, &after, &later, &out);
    ck_assert(request_decode(buffer_slice(&out), &predicted));
    ck_assert(slice_equals(predicted.options.items, expected.options.items));
    ck_assert_uint_eq(predicted.toolkit_options, expected.toolkit_options);
    buffer_free(&out);
}

static struct frame question_about(enum opcode opcode, const char *paths) {
    static struct frame questions[8];
    static size_t count;
    struct list_builder list = LIST_BUILDER_UP_TO(KIB);
    list_add_all(&list, list_of(paths));
    return questions[count++] = (struct frame){opcode, 0, list_into_payload(&list)};
}

static bool tell(struct known_files *files, const struct frame *question, const char *content) {
    struct buffer answer = BUFFER_UP_TO(KIB);
    buffer_u32(&answer, 1);
    file_answer_encode(&answer, &(struct file_answer){.status = {.size = 1, .mode = S_IFREG},
                                                      .flags = FILE_STEADY,
                                                      .content = slice_of_text(content)});
    bool has_changed = known_files_add(files, question, buffer_slice(&answer));
    buffer_free(&answer);
    return has_changed;
}

/* A steady answer that came twice would let a status count as settled with no second read. */
TEST(a_known_file_is_never_called_steady_and_a_status_does_not_answer_a_read) {
    struct mem_quota quota = {0};
    struct known_files files = {.quota = &quota};
    struct list_builder answered = LIST_BUILDER_UP_TO(KIB);
    struct frame stat_a = question_about(OP_STAT, "a"), stat_both = question_about(OP_STAT, "a b"),
                 read_both = question_about(OP_READ, "a b");
    tell(&files, &stat_a, "");
    ck_assert(!known_files_answer(&files, &stat_both, &answered) &&
              !known_files_answer(&files, &read_both, &answered));
    ck_assert(!tell(&files, &read_both, "1") && tell(&files, &read_both, "2"));

    struct block *payload = known_files_answer(&files, &read_both, &answered);
    struct file_answers answers;
    struct file_answer answer;
    ck_assert(file_answers_decode(block_slice(payload), &answers) && answers.count == 1);
    ck_assert(file_answers_next(&answers, &answer) && slice_is(answer.content, "2"));
    ck_assert_uint_eq(answer.flags, 0);
    block_unref(payload);
    ck_assert(answered.count == 1 && !known_files_recheck(&files, list_built(&answered)));
    files.generation++;
    payload = known_files_recheck(&files, list_built(&answered));
    ck_assert(payload && slice_equals(block_slice(payload), block_slice(stat_a.payload)));
    block_unref(payload);
    list_builder_free(&answered);
    ck_assert_uint_gt(quota.used, 0);
    known_files_clear(&files);
    ck_assert_uint_eq(quota.used, 0);
}
