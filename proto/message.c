#include "proto/message.h"

#include <string.h>

#include "base/text.h"
#include "proto/environment.h"
#include "proto/frame.h"
#include "proto/limits.h"

void hello_encode(struct buffer *out, const struct hello *hello) {
    buffer_u32(out, PROTOCOL_MAGIC);
    buffer_u32(out, hello->version);
    buffer_text(out, hello->release);
    buffer_text(out, hello->host);
}

static bool read_hello(struct reader *in, struct hello *ret) {
    uint32_t magic = reader_u32(in);
    ret->version = reader_u32(in);
    ret->release = reader_text(in);
    ret->host = reader_text(in);
    return !in->bad && magic == PROTOCOL_MAGIC && ret->version > 0;
}

bool hello_decode(struct slice payload, struct hello *ret) {
    struct reader in = reader_of(payload);
    return read_hello(&in, ret);
}

void hello_reply_encode(struct buffer *out, const struct hello_reply *hello_reply) {
    hello_encode(out, &hello_reply->hello);
    buffer_u32(out, hello_reply->flags);
    buffer_u64(out, hello_reply->dir_tag);
    buffer_bytes(out, hello_reply->compiler_tags);
    buffer_u64(out, hello_reply->mounts_tag);
    buffer_bytes(out, hello_reply->setting_tags);
}

bool hello_reply_decode(struct slice payload, struct hello_reply *ret) {
    struct reader in = reader_of(payload);
    bool ok = read_hello(&in, &ret->hello);
    ret->flags = reader_u32(&in);
    ret->dir_tag = reader_u64(&in);
    ret->compiler_tags = reader_bytes(&in);
    ret->mounts_tag = reader_u64(&in);
    ret->setting_tags = reader_bytes(&in);
    return ok;
}

void error_encode(struct buffer *out, const struct error *err) {
    buffer_u32(out, err->code);
    buffer_text(out, err->text);
}

void error_decode(struct slice payload, struct error *ret) {
    struct reader in = reader_of(payload);
    uint32_t code = reader_u32(&in);
    const char *text = reader_text(&in);
    /* A failed compile is a result, never an error message. */
    if (in.bad) text = "the peer sent a malformed error";
    bool is_known = !in.bad && code >= ERROR_INVALID && code < ERROR_CODE_COUNT;
    error_set(ret, is_known ? (enum error_code)code : ERROR_PROTOCOL, "%s", text);
}

/* A request's tool travels in its flags. */
static const uint32_t tool_flags[TOOL_COUNT] = {[TOOL_NVJITLINK] = REQUEST_TOOL_NVJITLINK};

static enum tool_id tool_in_flags(uint32_t flags) {
    for (enum tool_id tool = 0; tool < TOOL_COUNT; tool++)
        if (flags & tool_flags[tool]) return tool;
    return TOOL_NVRTC;
}

void request_encode(struct buffer *out, const struct compile_request *request) {
    buffer_u32(out, request->flags | tool_flags[request->tool]);
    buffer_text(out, request->compiler.library);
    buffer_text(out, request->compiler.builtins);
    buffer_text(out, request->compiler.identity);
    buffer_text(out, request->compiler.version);
    buffer_text(out, request->name);
    buffer_text(out, request->cwd);
    buffer_text(out, request->pwd);
    buffer_list(out, request->options);
    buffer_list(out, request->expressions);
    buffer_list(out, request->headers);
    buffer_text(out, request->source);
    buffer_text(out, request->std_headers_dir ? request->std_headers_dir : "");
    buffer_bytes(out, request->inputs);
    buffer_u32(out, request->toolkit_options);
    bool has_command = request->command && *request->command;
    if (request->environment.count || has_command) buffer_list(out, request->environment);
    if (has_command) buffer_text(out, request->command);
}

static struct compiler_name read_compiler(struct reader *in) {
    struct compiler_name compiler;
    compiler.library = reader_text(in);
    compiler.builtins = reader_text(in);
    compiler.identity = reader_text(in);
    compiler.version = reader_text(in);
    return compiler;
}

uint32_t request_peek_flags(struct slice payload) {
    struct reader in = reader_of(payload);
    return reader_u32(&in);
}

struct compiler_name request_peek_compiler(struct slice payload) {
    struct reader in = reader_of(payload);
    reader_u32(&in);
    return read_compiler(&in);
}

bool request_decode(struct slice payload, struct compile_request *ret) {
    struct reader in = reader_of(payload);
    ret->flags = reader_u32(&in);
    ret->tool = tool_in_flags(ret->flags);
    ret->compiler = read_compiler(&in);
    ret->name = reader_text(&in);
    ret->cwd = reader_text(&in);
    ret->pwd = reader_text(&in);
    ret->options = reader_list(&in);
    ret->expressions = reader_list(&in);
    ret->headers = reader_list(&in);
    ret->source = reader_text(&in);
    ret->std_headers_dir = reader_text(&in);
    ret->inputs = reader_bytes(&in);
    ret->toolkit_options = reader_u32(&in);
    ret->environment = in.left ? reader_list(&in) : (struct text_list){0};
    ret->command = in.left ? reader_text(&in) : "";
    struct reader inputs = reader_of(ret->inputs);
    while (link_input_next(&inputs, &(struct link_input){0})) continue;
    return !in.bad && !inputs.bad && ret->headers.count % 2 == 0 &&
           ret->toolkit_options <= ret->options.count;
}

uint32_t message_version(uint32_t opcode, struct slice payload) {
    struct compile_request request;
    if (opcode == OP_SETTINGS) return VERSION_WITH_SETTINGS;
    if (opcode != OP_COMPILE || !request_decode(payload, &request)) return 1;
    if (request.environment.count) return VERSION_WITH_ENVIRONMENT;
    return link_inputs_fit_version_1(request.inputs) ? 1 : VERSION_WITH_ANY_INPUT;
}

static bool fits(size_t size, uint64_t limit, const char *what, struct error *err) {
    if (size <= limit) return true;
    return fail(err, ERROR_LIMIT, "%.200s is over the limit of %s; make it smaller", what,
                text_of_size(limit).text);
}

/* Returns the item's length. On each hit, strlen would go through megabytes. */
static size_t skip_item(struct text_list *list) {
    size_t before = list->items.size;
    list_next(list);
    return before - list->items.size - sizeof(uint32_t) - 1;
}

bool request_is_within_limits(const struct compile_request *request, struct error *err) {
    if (request->headers.count / 2 > LIMIT_MEMORY_HEADERS)
        return fail(err, ERROR_LIMIT, "there are more than %d in-memory headers; pass fewer",
                    LIMIT_MEMORY_HEADERS);
    bool ok =
        fits(strlen(request->source), LIMIT_SOURCE, "the source", err) &&
        fits(strlen(request->name), LIMIT_NAME, "the program's name", err) &&
        (!request->command || fits(strlen(request->command), LIMIT_NAME, "the command", err)) &&
        environment_is_valid(request->environment, err);
    for (struct text_list rest = request->expressions; ok && rest.count;)
        ok = fits(skip_item(&rest), LIMIT_NAME, "a name expression", err);
    for (struct text_list rest = request->headers; ok && rest.count;) {
        const char *name = list_next(&rest);
        ok = fits(skip_item(&rest), LIMIT_HEADER, name, err);
    }
    return ok;
}

struct text_list request_toolkit_options(const struct compile_request *request) {
    struct text_list options = request->options;
    while (options.count > request->toolkit_options) list_next(&options);
    return options;
}

struct text_list request_own_options(const struct compile_request *request) {
    struct text_list own = request->options, rest = request_toolkit_options(request);
    own.count -= rest.count;
    own.items.size -= rest.items.size;
    return own;
}

void registered_program_encode(struct buffer *out, const struct registered_program *definition) {
    buffer_u32(out, definition->flags);
    buffer_text(out, definition->name);
    buffer_list(out, definition->options);
    buffer_list(out, definition->headers);
    buffer_text(out, definition->source);
}

bool registered_program_decode(struct slice bytes, struct registered_program *ret) {
    struct reader in = reader_of(bytes);
    ret->flags = reader_u32(&in);
    ret->name = reader_text(&in);
    ret->options = reader_list(&in);
    ret->headers = reader_list(&in);
    ret->source = reader_text(&in);
    return !in.bad && ret->headers.count % 2 == 0;
}

#define SHORTEST_BLANK "00000000000000000000000000000000"

size_t name_hash_length(const char *name) {
    size_t length = strspn(basename(name), HEX_DIGITS);
    return length >= strlen(SHORTEST_BLANK) ? length : 0;
}

void name_blank_hash(char *name) {
    memset(basename(name), '0', name_hash_length(name));
}

bool code_holds_blank_hash(const struct outputs *outputs) {
    /* IR is compressed, and could hold anything. */
    return slice_contains(outputs->code[CODE_PTX], SHORTEST_BLANK) ||
           slice_contains(outputs->code[CODE_CUBIN], SHORTEST_BLANK) ||
           outputs->code[CODE_LTOIR].size || outputs->code[CODE_OPTIXIR].size ||
           outputs->code[CODE_TILEIR].size;
}

const char *outcome_name(enum outcome outcome) {
    static const char *const names[OUTCOME_COUNT] = {"hit", "miss", "joined", "bypass", "remote"};
    return (unsigned)outcome < OUTCOME_COUNT ? names[outcome] : "unknown";
}

const char *pch_use_name(uint32_t flags) {
    if (flags & RESULT_PCH_USED) return "used";
    return flags & RESULT_PCH_MADE ? "made" : "none";
}

void result_encode_head(struct buffer *out, const struct compile_result *result) {
    buffer_u32(out, result->outcome);
    buffer_u32(out, result->flags);
    buffer_u32(out, result->compile_ms);
    buffer_text(out, result->id);
    buffer_text(out, result->reason);
    buffer_u32(out, (uint32_t)result->outputs.size);
}

bool result_decode(struct slice payload, struct compile_result *ret) {
    struct reader in = reader_of(payload);
    ret->outcome = reader_u32(&in);
    ret->flags = reader_u32(&in);
    ret->compile_ms = reader_u32(&in);
    ret->id = reader_text(&in);
    ret->reason = reader_text(&in);
    ret->outputs = reader_bytes(&in);
    ret->files = ret->flags & RESULT_LISTS_FILES ? reader_list(&in) : (struct text_list){0};
    ret->label = ret->flags & RESULT_HAS_LABEL ? reader_text(&in) : "";
    return !in.bad && ret->outcome < OUTCOME_COUNT;
}
