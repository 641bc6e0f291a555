/* What comes over a connection. A message that decodes must encode to the bytes that it came from,
 * less any after its last field. */
#include "cache/key.h"
#include "daemon/worker/protocol.h"
#include "proto/client_settings.h"
#include "proto/frame.h"
#include "proto/json.h"
#include "tests/fuzz/fuzz.h"

static bool is_prefix_of(const struct buffer *again, struct slice input) {
    return slice_starts_with(input, (const char *)again->at, again->size);
}

/* The body of a target for a message whose codec has the usual shape. */
#define ROUND_TRIP(type, name)                 \
    type value;                                \
    struct buffer *again = temp_buffer();      \
    if (!name##_decode(input, &value)) return; \
    name##_encode(again, &value);              \
    REQUIRE(is_prefix_of(again, input))

#define FRAME_LIMIT (4 * KIB)

static void append_frame(struct buffer *out, uint32_t opcode, uint32_t id, struct slice payload) {
    uint8_t header[FRAME_HEADER_SIZE];
    frame_header_encode(header, opcode, id, payload.size);
    buffer_append(out, header, sizeof header);
    buffer_append(out, payload.at, payload.size);
}

/* The input starts with the sizes of the pieces in which the rest arrives. */
#define PIECE_SIZES 4

static void frames_seeds(void) {
    struct buffer *out = seed();
    buffer_append(out, "\0\4\13\377", PIECE_SIZES);
    append_frame(out, OP_PING, 1, (struct slice){0});
    append_frame(out, OP_COMPILE, 2, slice_of_text("a payload"));
}

FUZZ(frames, 30000) {
    struct reader in = reader_of(input);
    struct slice pieces = reader_take(&in, PIECE_SIZES), stream = {in.at, in.left};
    struct frame_parser parser = {.limit = FRAME_LIMIT};
    struct buffer *again = temp_buffer();
    enum frame_step step = FRAME_PARTIAL;
    if (in.bad) return;
    for (size_t turn = 0; in.left && step != FRAME_REFUSED; turn++) {
        size_t size;
        struct frame frame;
        uint8_t *space = frame_parser_reserve(&parser, &size);
        REQUIRE(size > 0);
        size = min_u64(min_u64(size, in.left), pieces.at[turn % PIECE_SIZES] + 1U);
        memcpy(space, in.at, size);
        reader_take(&in, size);
        step = frame_parser_advance(&parser, size, &frame, &(struct error){0});
        if (step != FRAME_WHOLE) continue;
        REQUIRE(frame.payload->size <= FRAME_LIMIT);
        append_frame(again, frame.opcode, frame.id, block_slice(frame.payload));
        block_unref(frame.payload);
    }
    struct reader rest = reader_of(stream);
    REQUIRE(slice_equals(reader_take(&rest, again->size), buffer_slice(again)));
    size_t left = rest.left, claimed = reader_u32(&rest);
    REQUIRE((step == FRAME_REFUSED) == (left >= FRAME_HEADER_SIZE && claimed > FRAME_LIMIT));
    if (step != FRAME_REFUSED)
        REQUIRE(left < FRAME_HEADER_SIZE + claimed && frame_parser_is_inside(&parser) == !!left);
    frame_parser_reset(&parser);
}

static void hello_seeds(void) {
    hello_encode(seed(), &(struct hello){.version = 1, .release = "0.1.0", .host = "host"});
}

FUZZ(hello, 20000) {
    ROUND_TRIP(struct hello, hello);
}

static void hello_reply_seeds(void) {
    struct hello_reply hello_reply = {{.version = 1, .release = "0.1.0", .host = "host"},
                                      HELLO_SERVICE,
                                      7,
                                      slice_of_text("tag one.tag two."),
                                      9,
                                      slice_of_text("tags")};
    hello_reply_encode(seed(), &hello_reply);
    hello_encode(seed(), &hello_reply.hello);
}

/* An older daemon's is shorter, so it is the second encoding that must stay the same. */
FUZZ(hello_reply, 20000) {
    struct hello_reply hello_reply;
    struct buffer *once = temp_buffer(), *twice = temp_buffer();
    if (!hello_reply_decode(input, &hello_reply)) return;
    hello_reply_encode(once, &hello_reply);
    REQUIRE(hello_reply_decode(buffer_slice(once), &hello_reply));
    hello_reply_encode(twice, &hello_reply);
    REQUIRE(slice_equals(buffer_slice(once), buffer_slice(twice)));
}

static void client_settings_seeds(void) {
    struct client_settings settings = {.flags = SETTINGS_INHERIT};
    struct buffer files = BUFFER_UP_TO(KIB);
    struct list_builder variables = LIST_BUILDER_UP_TO(KIB);
    buffer_text(&files, "ci.key.pub");
    buffer_text(&files, "");
    buffer_bytes(&files, slice_of_text("# nobody\n"));
    list_add(&variables, "AWS_REGION=eu-west-1");
    settings.values[SETTING_REMOTE] = "s3://bucket";
    settings.values[SETTING_TRUSTED_KEYS] = "ci.key.pub";
    settings.variables = list_built(&variables);
    settings.trusted_files = buffer_slice(&files);
    client_settings_encode(seed(), &settings);
    buffer_free(&files);
    list_builder_free(&variables);
}

/* Unknown and repeated names are dropped, so it is the second encoding that must stay the same. */
FUZZ(client_settings, 20000) {
    struct client_settings settings;
    struct buffer *once = temp_buffer(), *twice = temp_buffer();
    if (!client_settings_decode(input, &settings)) return;
    client_settings_encode(once, &settings);
    REQUIRE(client_settings_decode(buffer_slice(once), &settings));
    client_settings_encode(twice, &settings);
    REQUIRE(slice_equals(buffer_slice(once), buffer_slice(twice)));
}

static void error_seeds(void) {
    error_encode(seed(), &(struct error){ERROR_LIMIT, "it is too large"});
}

FUZZ(error, 20000) {
    struct error first, second;
    struct buffer *again = temp_buffer();
    error_decode(input, &first);
    REQUIRE(first.code >= ERROR_INVALID && *error_name(first.code));
    error_encode(again, &first);
    error_decode(buffer_slice(again), &second);
    REQUIRE(first.code == second.code && text_equals(first.text, second.text));
}

static void request_seeds(void) {
    for (int which = 0; which < SAMPLES; which++) {
        struct compile_request request = sample_request(which);
        request_encode(seed(), &request);
    }
}

FUZZ(request, 40000) {
    ROUND_TRIP(struct compile_request, request);
    struct text_list own = request_own_options(&value);
    REQUIRE(own.count + value.toolkit_options == value.options.count);
    while (own.count) list_next(&own);
    REQUIRE(!own.items.size);

    struct explanation why = {0};
    struct label label;
    REQUIRE(key_bypass(&value, &why) == (why.reason != REASON_NONE));
    key_of_includes(&value, &(struct digest){0});
    label_make(&value, NULL, &label);
    REQUIRE(label_describes(label.text, label.program, label.arch, &value, NULL));

    /* No byte may move from one field to the next unnoticed. */
    struct digest key = key_of(&value);
    if (!*value.source) return;
    struct buffer *name = temp_buffer();
    text_append(name, "%s%c", value.name, *value.source++);
    value.name = buffer_string(name);
    struct digest moved = key_of(&value);
    REQUIRE(!digest_equals(&key, &moved));
}

static void definition_seeds(void) {
    sample_definition(seed());
}

FUZZ(definition, 30000) {
    ROUND_TRIP(struct registered_program, registered_program);
}

static void outputs_seeds(void) {
    for (int which = 0; which < SAMPLES; which++) sample_outputs(seed(), which);
}

FUZZ(outputs, 40000) {
    ROUND_TRIP(struct outputs, outputs);
    struct label label;
    label_make(&(struct compile_request){.name = "k.cu", .source = ""}, &value, &label);
    REQUIRE(label_matches(label.text, label.program, "k"));
    code_holds_blank_hash(&value);
}

static void result_encode(struct buffer *out, const struct compile_result *result) {
    result_encode_head(out, result);
    buffer_append(out, result->outputs.at, result->outputs.size);
    if (result->flags & RESULT_LISTS_FILES) buffer_list(out, result->files);
    if (result->flags & RESULT_HAS_LABEL) buffer_text(out, result->label);
}

static void result_seeds(void) {
    result_encode(seed(), &(struct compile_result){
                              OUTCOME_MISS, RESULT_LISTS_FILES | RESULT_HAS_LABEL, 9, "ab", "new",
                              slice_of_text("outputs"), LIST("a.h", "b.h"), "k.k"});
}

FUZZ(result, 30000) {
    ROUND_TRIP(struct compile_result, result);
}

static void work_done_seeds(void) {
    struct digest key = {{1}};
    work_done_encode(seed(), &(struct work_done){REASON_CLOCK, "why", 1, 9, digest_slice(&key),
                                                 slice_of_text("outputs"), slice_of_text("deps"),
                                                 slice_of_text("files"), true});
}

FUZZ(work_done, 30000) {
    ROUND_TRIP(struct work_done, work_done);
    REQUIRE(reason_name(value.bypass));
}

static void file_answers_encode(struct buffer *out, struct file_answers *answers) {
    buffer_u32(out, answers->count);
    for (struct file_answer each; file_answers_next(answers, &each);)
        file_answer_encode(out, &each);
}

static void file_answers_seeds(void) {
    sample_files(seed(), 0);
}

FUZZ(file_answers, 30000) {
    ROUND_TRIP(struct file_answers, file_answers);
    REQUIRE(!value.count && !value.records.bad);
}

static void list_seeds(void) {
    buffer_list(seed(), LIST("one", "", "three"));
}

FUZZ(list, 30000) {
    struct reader in = reader_of(input);
    struct text_list list = reader_list(&in);
    struct list_builder builder = LIST_BUILDER_UP_TO(GIB);
    const char **items = list_to_array(list);
    for (const char **item = items; *item; item++) list_add(&builder, *item);
    free(items);
    struct block *again = list_into_payload(&builder);
    REQUIRE(in.bad
                ? !list.count
                : slice_equals(block_slice(again), (struct slice){input.at, input.size - in.left}));
    block_unref(again);
}

static void json_seeds(void) {
    cJSON *object = json_new_object();
    json_add_text(object, "action", "list \"\xc3\xa9\"\n");
    json_add_count(object, "limit", 2000);
    json_add_flag(json_append_object(json_add_array(object, "after")), "pinned", true);
    json_message_encode(seed(), object, slice_of_text("bytes"));
    cJSON_Delete(object);
}

FUZZ(json, 40000) {
    struct slice bytes, bytes_again;
    struct buffer *again = temp_buffer();
    cJSON *object = json_message_decode(input, &bytes), *copy = json_new_object();
    JSON_EACH (member, object) {
        REQUIRE(json_count(object, member->string) <= UINT64_C(1) << 53);
        json_add_text(copy, member->string, json_string(object, member->string));
    }
    json_message_encode(again, copy, bytes);
    cJSON *decoded = json_message_decode(buffer_slice(again), &bytes_again);
    REQUIRE(cJSON_Compare(copy, decoded, true) && slice_equals(bytes, bytes_again));
    cJSON_Delete(decoded);
    cJSON_Delete(copy);
    cJSON_Delete(object);
}

static void deps_seeds(void) {
    for (int which = 0; which < SAMPLES; which++) sample_deps(seed(), which);
}

/* A digest of the wrong size reads as zero, so it is the second trip that must change nothing. */
FUZZ(deps, 30000) {
    struct dep_set first, second;
    struct buffer *once = temp_buffer(), *twice = temp_buffer();
    if (!deps_decode(input, &first)) return;
    for (uint32_t i = 0; i < first.count; i++)
        REQUIRE(*dep_state(&first.deps[i]) && first.deps[i].same_as < first.count);
    deps_encode(once, &first);
    REQUIRE(deps_decode(buffer_slice(once), &second));
    deps_encode(twice, &second);
    REQUIRE(slice_equals(buffer_slice(once), buffer_slice(twice)));
    free(first.deps);
    free(second.deps);
}
