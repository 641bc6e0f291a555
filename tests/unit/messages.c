/* Every decoder gives back what was encoded, refuses every truncation, and survives any bit. */
#include "cache/deps.h"
#include "proto/message.h"
#include "tests/support/test.h"

static const struct text_list two = {2, {(const uint8_t *)"\1\0\0\0a\0\2\0\0\0bc", 13}};

static void sample_hello(struct buffer *out) {
    hello_encode(out, &(struct hello){1, "1.0", "host"});
}

static bool recode_hello(struct slice in, struct buffer *out) {
    struct hello hello;
    if (!hello_decode(in, &hello)) return false;
    hello_encode(out, &hello);
    return true;
}

static void sample_request(struct buffer *out) {
    struct buffer inputs = BUFFER_UP_TO(KIB);
    link_input_encode(&inputs,
                      &(struct link_input){LINK_INPUT_LTOIR, "op", .code = slice_of_text("code")});
    request_encode(out, &(struct compile_request){.flags = 3,
                                                  .toolkit_options = 1,
                                                  .compiler = {"lib", "builtins", "id", "13.0"},
                                                  .name = "k.cu",
                                                  .cwd = "/cwd",
                                                  .pwd = "/pwd",
                                                  .options = two,
                                                  .expressions = two,
                                                  .headers = two,
                                                  .source = "source",
                                                  .std_headers_dir = "/folder",
                                                  .inputs = buffer_slice(&inputs),
                                                  .environment = two,
                                                  .command = "make"});
    buffer_free(&inputs);
}

static void sample_definition(struct buffer *out) {
    registered_program_encode(out, &(struct registered_program){5, "k.cu", two, two, "source"});
}

static bool recode_definition(struct slice in, struct buffer *out) {
    struct registered_program definition;
    if (!registered_program_decode(in, &definition)) return false;
    registered_program_encode(out, &definition);
    return true;
}

static bool recode_request(struct slice in, struct buffer *out) {
    struct compile_request request;
    if (!request_decode(in, &request)) return false;
    request_encode(out, &request);
    return true;
}

static void sample_outputs(struct buffer *out) {
    struct slice ptx = {(const uint8_t *)"ptx", 4}, elf = slice_of_text("elf");
    outputs_encode(out, &(struct outputs){6,
                                          "log\0",
                                          1,
                                          "advice",
                                          two,
                                          {elf, ptx, [CODE_TILEIR] = elf},
                                          ptx,
                                          "off",
                                          "why",
                                          1,
                                          2});
}

/* Each text has a length and a NUL. */
#define SAMPLE_PCH_REASON_SIZE (2 * sizeof(uint32_t) + sizeof "off" + sizeof "why")
#define SAMPLE_LAST_GROUP_SIZE (3 * sizeof(uint32_t) + strlen("elf"))

static bool recode_outputs(struct slice in, struct buffer *out) {
    struct outputs outputs;
    if (!outputs_decode(in, &outputs)) return false;
    outputs_encode(out, &outputs);
    return true;
}

static void encode_result(struct buffer *out, const struct compile_result *result) {
    result_encode_head(out, result);
    buffer_append(out, result->outputs.at, result->outputs.size);
    if (result->flags & RESULT_HAS_LABEL) buffer_text(out, result->label);
}

static void sample_result(struct buffer *out) {
    encode_result(out,
                  &(struct compile_result){OUTCOME_JOINED, RESULT_PCH_USED | RESULT_HAS_LABEL, 99,
                                           "id", "why", .outputs = two.items, .label = "k"});
}

static bool recode_result(struct slice in, struct buffer *out) {
    struct compile_result result;
    if (!result_decode(in, &result)) return false;
    encode_result(out, &result);
    return true;
}

static void sample_files(struct buffer *out) {
    buffer_u32(out, 2);
    file_answer_encode(out, &(struct file_answer){{1, 2, 3, -4, 5, 6, 7}, 8, 9, 10, two.items});
    file_answer_encode(out, &(struct file_answer){.status.error = 2});
}

static bool recode_files(struct slice in, struct buffer *out) {
    struct file_answers answers;
    if (!file_answers_decode(in, &answers)) return false;
    buffer_u32(out, answers.count);
    for (struct file_answer each; file_answers_next(&answers, &each);)
        file_answer_encode(out, &each);
    return true;
}

static void sample_deps(struct buffer *out) {
    struct dep deps[] = {{"a.h", 0, DEP_CONTENT, 0, 0, 5, DEP_UNTIMED, digest_of(two.items)},
                         {"b.h", 0, DEP_PRESENT, 4, 0, 6, 77, {{0}}}};
    deps_encode(out, &(struct dep_set){2, deps});
}

static bool recode_deps(struct slice in, struct buffer *out) {
    struct dep_set set;
    if (!deps_decode(in, &set)) return false;
    deps_encode(out, &set);
    free(set.deps);
    return true;
}

static const struct {
    void (*sample)(struct buffer *out);
    bool (*recode)(struct slice in, struct buffer *out);
} codecs[] = {
    {sample_hello, recode_hello},     {sample_definition, recode_definition},
    {sample_request, recode_request}, {sample_outputs, recode_outputs},
    {sample_result, recode_result},   {sample_files, recode_files},
    {sample_deps, recode_deps},
};

/* From an exact copy, so that a sanitizer sees any read past the end. */
static bool recodes_to(int codec, struct slice in, struct slice wanted) {
    struct block *exact = block_copy(in);
    struct buffer out = BUFFER_UP_TO(MIB);
    bool same =
        codecs[codec].recode(block_slice(exact), &out) && slice_equals(buffer_slice(&out), wanted);
    buffer_free(&out);
    block_unref(exact);
    return same;
}

TEST_EACH(decoders_are_exact_and_safe, COUNT_OF(codecs)) {
    struct buffer sample = BUFFER_UP_TO(MIB), ignored = BUFFER_UP_TO(MIB);
    codecs[_i].sample(&sample);
    struct slice whole = {(const uint8_t *)keep(buffer_slice(&sample)), sample.size};
    ck_assert(recodes_to(_i, whole, whole));

    for (size_t size = 0; size < whole.size; size++) {
        struct block *cut = block_copy((struct slice){whole.at, size});
        /* A request without its command, or also its environment, is whole too, and so are outputs
         * without their optional groups. */
        size_t command_size = sizeof(uint32_t) + sizeof "make";
        bool is_whole = codecs[_i].sample == sample_request &&
                        (whole.size - size == command_size ||
                         whole.size - size == command_size + 2 * sizeof(uint32_t) + two.items.size);
        is_whole |= codecs[_i].sample == sample_outputs &&
                    (whole.size - size == SAMPLE_LAST_GROUP_SIZE ||
                     whole.size - size == SAMPLE_LAST_GROUP_SIZE + SAMPLE_PCH_REASON_SIZE);
        ck_assert_msg(codecs[_i].recode(block_slice(cut), &ignored) == is_whole, "cut at %zu",
                      size);
        block_unref(cut);
    }
    for (size_t bit = 0; bit < 8 * whole.size; bit++) {
        sample.at[bit / 8] ^= (uint8_t)(1U << bit % 8);
        if (recodes_to(_i, buffer_slice(&sample), whole)) ck_abort_msg("bit %zu is ignored", bit);
        sample.at[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    buffer_text(&sample, "a field from the future");
    ck_assert(recodes_to(_i, buffer_slice(&sample), whole));
    buffer_free(&sample);
    buffer_free(&ignored);
}

/* Stores, bundles and remote caches hold outputs of both lengths. */
TEST(outputs_end_with_a_pch_reason_only_if_they_have_one) {
    struct buffer with = BUFFER_UP_TO(KIB), without = with;
    struct outputs outputs;
    sample_outputs(&with);
    ck_assert(outputs_decode(buffer_slice(&with), &outputs));
    ck_assert_str_eq(outputs.pch_reason, "off");
    ck_assert_str_eq(outputs.pch_why, "why");

    outputs.pch_reason = NULL;
    outputs.code[CODE_TILEIR].size = outputs.error_log_length = outputs.info_log_length = 0;
    outputs_encode(&without, &outputs);
    ck_assert(slice_equals(
        buffer_slice(&without),
        (struct slice){with.at, with.size - SAMPLE_PCH_REASON_SIZE - SAMPLE_LAST_GROUP_SIZE}));
    ck_assert(outputs_decode(buffer_slice(&without), &outputs));
    ck_assert_str_eq(outputs.pch_reason, "");
    ck_assert_str_eq(outputs.pch_why, "");
    buffer_free(&without);
    buffer_free(&with);
}

/* Released clients send these bytes for ever. */
TEST(the_hello_has_a_fixed_layout) {
    static const char wanted[] = "KILN\1\0\0\0\3\0\0\0001.0\0\4\0\0\0host";
    struct buffer out = BUFFER_UP_TO(KIB);
    sample_hello(&out);
    ck_assert(
        slice_equals(buffer_slice(&out), (struct slice){(const uint8_t *)wanted, sizeof wanted}));
    buffer_free(&out);
}

TEST(an_older_daemons_hello_is_a_welcome_that_offers_nothing) {
    struct buffer out = BUFFER_UP_TO(KIB);
    struct hello_reply hello_reply = {.flags = 7, .dir_tag = 7};
    sample_hello(&out);
    ck_assert(hello_reply_decode(buffer_slice(&out), &hello_reply));
    ck_assert(!hello_reply.flags && !hello_reply.dir_tag && !hello_reply.compiler_tags.size);
    ck_assert_str_eq(hello_reply.hello.release, "1.0");
    buffer_free(&out);
}

TEST(an_error_message_is_always_an_error) {
    struct buffer out = BUFFER_UP_TO(4 * KIB);
    struct error err = {ERROR_NONE, "from a confused peer"};
    error_encode(&out, &err);
    error_decode(buffer_slice(&out), &err);
    ck_assert_int_eq(err.code, ERROR_PROTOCOL);
    error_decode((struct slice){out.at, 5}, &err);
    assert_contains(err.text, "malformed");
    buffer_free(&out);
}
