#include "client/dropin/nvjitlink/link.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/dropin/ask_daemon.h"
#include "client/dropin/one_off_code.h"
#include "client/dropin/run_warning.h"
#include "client/dropin/variables.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/link_code.h"
#include "proto/limits.h"

/* Each request repeats all the inputs so far, so their sum grows as the square of their number. */
#define MAX_ASKED_SIZE (512 * MIB)

typedef int add_file_fn(void *handle, uint32_t type, const char *path);
typedef int complete_fn(void *handle);

static bool is_direct(const struct link *link) {
    return link->why_direct.code;
}

/* The log. */

static void count_wait(struct link *link, int64_t start_ns) {
    if (!link->call.start_ns) link->call.start_ns = start_ns;
    link->call.waited_ns += clock_monotonic_ns() - start_ns;
}

/* Returns `status`, which is that of the call. */
static int count_real_call(struct link *link, int64_t start_ns, int status) {
    link->call.tool_ns += clock_monotonic_ns() - start_ns;
    count_wait(link, start_ns);
    if (!link->first_failure) link->first_failure = status;
    return status;
}

static void reset_log(struct link *link) {
    link->call = (struct tool_call){.tool = TOOL_NVJITLINK, .name = link->first_input_name};
    link->first_failure = NVJITLINK_OK;
}

static void write_log(struct link *link) {
    if (is_direct(link)) {
        compile_log_direct(&link->call, link->first_failure, link->why_direct.text);
    } else if (link->result) {
        const char *note = settings_take_notice();
        /* The last result's time includes that of the earlier ones. */
        link->call.tool_ns += result_tool_ns(link->result);
        kiln_result shown = {.summary = link->result->summary, .outputs = link->result->outputs};
        if (link->first_miss && shown.summary.outcome != OUTCOME_MISS) {
            shown.summary.outcome = OUTCOME_MISS;
            shown.summary.reason = link->first_miss->summary.reason;
        }
        compile_log_served(&link->call, &shown, note ? note : connect_notice());
    }
    reset_log(link);
}

/* The real library. */

static void *real_function(const struct link *link, const char *name) {
    return tool_library_function(link->tool, &link->library, name);
}

static int complete_directly(complete_fn *real, struct link *link) {
    int64_t start_ns = clock_monotonic_ns();
    int status = count_real_call(link, start_ns, real(link->handle));
    write_log(link);
    return status;
}

static void add_withheld_inputs(struct link *link) {
    link_add_fn *real = (link_add_fn *)real_function(link, "nvJitLinkAddData");
    size_t given_size = link->inputs.size - link->withheld_size;
    struct reader withheld = reader_of(slice_from(buffer_slice(&link->inputs), given_size));
    for (struct link_input input; link_input_next(&withheld, &input);) {
        int64_t start_ns = clock_monotonic_ns();
        count_real_call(link, start_ns, link_input_add(real, link->handle, &input, &link->copies));
    }
}

void link_hand_over(struct link *link, const char *why) {
    if (is_direct(link)) return;
    error_set(&link->why_direct, ERROR_INVALID, "%s", why);
    kiln_result_free(link->result);
    link->result = NULL;
    add_withheld_inputs(link);
    buffer_free(&link->inputs);
    if (link->is_complete)
        complete_directly((complete_fn *)real_function(link, "nvJitLinkComplete"), link);
}

/* The daemon. */

static bool may_serve(struct binding binding, const struct link *link, struct error *err) {
    struct object library;
    if (link->is_complete) return fail(err, ERROR_INVALID, "it goes on after it was completed");
    return binding_can_be_served(binding, &link->library, &library, err) &&
           variables_are_unchanged(err);
}

/* What nvJitLink prints must come from the program's own process. */
static bool is_servable(const struct outputs *outputs, struct error *err) {
    if (outputs->status != 0) return fail(err, ERROR_LINK, "nvJitLink reports an error");
    if (strlen(outputs->log) == (size_t)outputs->error_log_length + outputs->info_log_length)
        return true;
    return fail(err, ERROR_LINK, "nvJitLink prints a message");
}

static kiln_result *get_result(struct link *link, struct error *err) {
    link->asked_size += link->inputs.size;
    if (link->asked_size > MAX_ASKED_SIZE) {
        error_set(err, ERROR_LIMIT, "it has too many inputs from its first PTX on");
        return NULL;
    }
    struct compiler linker;
    if (!is_within_limit(&link->inputs, err) ||
        !compiler_identify_library(&linker, link->library.path, err) ||
        !object_is_build(&link->library, &linker.library_id, err))
        return NULL;
    const struct link_request request = {&linker, list_built(&link->options),
                                         buffer_slice(&link->inputs), REQUEST_CAN_COMPILE};
    struct prepared_request prepared;
    kiln_result *result =
        link_request_prepare(&request, &prepared, err) ? ask_daemon(&prepared, err) : NULL;
    prepared_request_free(&prepared);
    if (!result || is_servable(&result->outputs, err)) return result;
    kiln_result_free(result);
    return NULL;
}

/* Asks about the link's inputs as they stand. */
static bool serve(struct link *link, struct error *err) {
    int64_t start_ns = clock_monotonic_ns();
    kiln_result *result = get_result(link, err);
    count_wait(link, start_ns);
    if (!result) {
        run_warn_if_cache_is_unusable(err);
        return false;
    }
    kiln_result_free(link->result);
    link->result = result;
    if (!link->first_miss && result->summary.outcome == OUTCOME_MISS)
        link->first_miss = result_ref(result);
    return true;
}

static void truncate_inputs(struct link *link, size_t size) {
    link->inputs.size = size;
    link->inputs.error = BUFFER_GOOD;
}

static bool serve_unfinished(struct link *link, struct error *err) {
    size_t size = link->inputs.size;
    link_inputs_mark_unfinished(&link->inputs);
    bool served = serve(link, err);
    truncate_inputs(link, size);
    return served;
}

/* A request can stand only for an input of a known type, which lies within the size that the caller
 * gave. */
static bool is_self_contained(const struct link_input *input, const struct link_code *code,
                              struct error *err) {
    /* Kiln does not recognize every form of LTO IR, so an input passed as LTO IR is accepted.
     * nvJitLink reads such an input by the size that the caller gave. */
    bool fits_kind = input->kind == code->kind || input->kind == LINK_INPUT_ANY ||
                     input->kind == LINK_INPUT_LTOIR;
    if (input->code.size && fits_kind && code->is_whole) return true;
    return fail(err, ERROR_INVALID, "an input is cut short, or is not of its stated type");
}

static bool record_input(struct link *link, const struct link_input *input,
                         const struct link_code *code, struct error *err) {
    if (!is_self_contained(input, code, err)) return false;
    if (is_one_off_code(input->code))
        return fail(err, ERROR_INVALID, "an input is tied to a temporary path that will not recur");
    link_input_encode(&link->inputs, input);
    return is_within_limit(&link->inputs, err);
}

/* Returns true if the daemon has accepted the input in the real library's place. */
static bool withhold(struct binding binding, struct link *link, const struct link_input *input) {
    if (is_direct(link)) return false;
    struct error why;
    struct link_code code = link_code_of(input->code);
    size_t size_before = link->inputs.size;
    bool is_recorded = may_serve(binding, link, &why) && record_input(link, input, &code, &why);
    bool is_cheap = !link->withheld_size && !code.may_hold_ptx;
    if (is_recorded && is_cheap) return false;
    if (is_recorded && serve_unfinished(link, &why)) {
        link->withheld_size += link->inputs.size - size_before;
        return true;
    }
    truncate_inputs(link, size_before);
    link_hand_over(link, why.text);
    return false;
}

/* The program's calls. */

static struct link_input input_of(struct link *link, uint32_t type, const char *name,
                                  struct slice code) {
    /* An input without a name is shown as kiln_link would show it. */
    text_format(link->numbered_name, sizeof link->numbered_name, "input %zu", link->input_count);
    struct link_input input = {type - 1, name ? name : link->numbered_name, code, !name};
    if (link->input_count++ == 0)
        text_format(link->first_input_name, sizeof link->first_input_name, "%s", input.name);
    return input;
}

static int finish_real_add(struct link *link, int64_t start_ns, int status) {
    if (status != NVJITLINK_OK) link_hand_over(link, "nvJitLink refuses an input");
    return count_real_call(link, start_ns, status);
}

int link_add_data(struct binding binding, struct link *link, uint32_t type, const void *data,
                  size_t size, const char *name) {
    struct link_input input = input_of(link, type, name, (struct slice){data, data ? size : 0});
    if (withhold(binding, link, &input)) return NVJITLINK_OK;
    link_add_fn *real = (link_add_fn *)binding.real;
    int64_t start_ns = clock_monotonic_ns();
    return finish_real_add(link, start_ns, real(link->handle, type, data, size, name));
}

/* What Kiln read from a pipe, the real library could not read again. */
static bool read_regular_file(const char *path, struct buffer *out, struct error *err) {
    struct stat status;
    if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        return file_read(path, out, err);
    return fail(err, ERROR_IO, "an input is not a regular file");
}

int link_add_file(struct binding binding, struct link *link, uint32_t type, const char *path) {
    struct buffer content = BUFFER_UP_TO(LIMIT_REQUEST);
    struct error why;
    if (!is_direct(link) && !read_regular_file(path, &content, &why))
        link_hand_over(link, why.text);
    struct link_input input = input_of(link, type, path, buffer_slice(&content));
    bool is_withheld = withhold(binding, link, &input);
    buffer_free(&content);
    if (is_withheld) return NVJITLINK_OK;
    add_file_fn *real = (add_file_fn *)binding.real;
    int64_t start_ns = clock_monotonic_ns();
    return finish_real_add(link, start_ns, real(link->handle, type, path));
}

int link_complete(struct binding binding, struct link *link) {
    struct error why;
    if (!link->inputs.size) link_hand_over(link, "it has no inputs");
    if (!is_direct(link) && !(may_serve(binding, link, &why) && serve(link, &why)))
        link_hand_over(link, why.text);
    if (is_direct(link)) return complete_directly((complete_fn *)binding.real, link);
    link->is_complete = true;
    write_log(link);
    return NVJITLINK_OK;
}

struct link *link_new(struct binding binding, void *handle, uint32_t option_count,
                      const char *const *options) {
    struct object library;
    struct link *link =
        tool_library_at(binding.tool, binding.real, &library) ? malloc(sizeof *link) : NULL;
    if (!link) return NULL;
    *link = (struct link){.handle = handle,
                          .tool = binding.tool,
                          .library = library,
                          .options = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                          .inputs = BUFFER_UP_TO(LIMIT_REQUEST)};
    reset_log(link);
    struct error why;
    if (setting_is_on(SETTING_DISABLE)) link_hand_over(link, "KILN_DISABLE is on");
    if (!import_texts(&link->options, options, option_count, "option", &why))
        link_hand_over(link, why.text);
    return link;
}

void link_free(struct link *link) {
    if (link->call.start_ns) write_log(link);
    kiln_result_free(link->result);
    kiln_result_free(link->first_miss);
    link_input_copies_free(link->copies);
    buffer_free(&link->inputs);
    list_builder_free(&link->options);
    free(link);
}
