/* The last optional group of a tool's outputs: Tile IR, and the lengths of a link's logs. */
#include "proto/outputs.h"
#include "tests/support/test.h"

#define PLAIN .log = "error\ninfo\n", .advice = ""

static struct slice encoded(const struct outputs *outputs) {
    struct buffer out = BUFFER_UP_TO(KIB);
    outputs_encode(&out, outputs);
    struct slice bytes = {(const uint8_t *)keep(buffer_slice(&out)), out.size};
    buffer_free(&out);
    return bytes;
}

static const struct outputs samples[] = {
    {PLAIN, .code[CODE_TILEIR] = {(const uint8_t *)"tile", 4}},
    {PLAIN, .error_log_length = 6},
    {PLAIN, .info_log_length = 5},
    {PLAIN, .code[CODE_TILEIR] = {(const uint8_t *)"tile", 4}, .pch_reason = "off",
     .pch_why = "why", .error_log_length = 6, .info_log_length = 5},
};

TEST_EACH(each_field_of_the_last_group_survives_alone, COUNT_OF(samples)) {
    const struct outputs *sample = &samples[_i];
    struct outputs decoded;
    ck_assert(outputs_decode(encoded(sample), &decoded));
    ck_assert(slice_equals(decoded.code[CODE_TILEIR], sample->code[CODE_TILEIR]));
    ck_assert_uint_eq(decoded.error_log_length, sample->error_log_length);
    ck_assert_uint_eq(decoded.info_log_length, sample->info_log_length);
    ck_assert_str_eq(decoded.pch_reason, sample->pch_reason ? sample->pch_reason : "");
    ck_assert_str_eq(decoded.pch_why, sample->pch_why ? sample->pch_why : "");
}

/* Older releases stored the same bytes, up to the end of one group or the other. */
TEST(outputs_may_end_only_between_groups) {
    struct outputs outputs = samples[COUNT_OF(samples) - 1], decoded;
    struct slice whole = encoded(&outputs);
    size_t with_reason =
        encoded(&(struct outputs){PLAIN, .pch_reason = "off", .pch_why = "why"}).size;
    size_t plain = encoded(&(struct outputs){PLAIN}).size;
    for (size_t size = 0; size < whole.size; size++) {
        bool decodes = outputs_decode((struct slice){whole.at, size}, &decoded);
        ck_assert_msg(decodes == (size == plain || size == with_reason), "%zu bytes", size);
        if (!decodes) continue;
        ck_assert_uint_eq(decoded.code[CODE_TILEIR].size, 0);
        ck_assert_uint_eq(decoded.error_log_length + decoded.info_log_length, 0);
    }
}

TEST(the_parts_of_a_log_must_lie_inside_it) {
    static const uint32_t lengths[][2] = {{12, 0}, {6, 6}, {UINT32_MAX, 2}};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct outputs outputs = {PLAIN, .error_log_length = lengths[i][0],
                                  .info_log_length = lengths[i][1]};
        ck_assert(!outputs_decode(encoded(&outputs), &outputs));
    }
}
