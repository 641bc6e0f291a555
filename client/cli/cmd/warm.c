#include "client/cli/arch.h"
#include "client/cli/equivalence/equivalence.h"
#include "client/cli/parallel.h"
#include "client/cli/replay.h"
#include "client/lib/pathmap/path_map.h"
#include "proto/limits.h"
#include "proto/tools/tool.h"

static const struct flag flag_targets = {
    "--arch", "ARCH,...", .help = "compile for these architectures; here it is not a filter",
    .repeats = true};
static const struct flag flag_nvrtc = {"--nvrtc", "LIB",
                                       .help = "compile with this libnvrtc.so or toolkit"};

enum { COMPILED, PRESENT, SKIPPED, FAILED, ERROR, OUTCOME_KINDS };
static const char *const outcomes[OUTCOME_KINDS] = {"compiled", "present", "skipped", "failed",
                                                    "error"};

struct warm_state {
    struct parallel_runner runner;
    const char **archs;                          /* a NULL item keeps each entry's own */
    const struct toolkit *toolkit;               /* NULL keeps each entry's own */
    _Atomic(const struct toolkit *) *refused_by; /* for each architecture */
    uint64_t counts[OUTCOME_KINDS];
};

/* Keeps the spelling that the program uses. A program that requested PTX alone will do so on any
 * GPU. */
static void add_arch(struct list_builder *options, const struct tool_option *old,
                     const char *arch) {
    struct buffer text = BUFFER_UP_TO(LIMIT_REQUEST);
    if (old->separate)
        list_add(options, old->text);
    else
        buffer_append(&text, old->text, (size_t)(old->value - old->text));
    const char *number = text_after(arch, "sm_"), *old_number = strchr(old->value, '_');
    if (number && old_number)
        buffer_append(&text, old->value, (size_t)(old_number + 1 - old->value));
    buffer_append_string(&text, number && old_number ? number : arch);
    list_add(options, buffer_string(&text));
    buffer_free(&text);
}

static void retarget_options(struct text_list given, const char *arch,
                             struct list_builder *options) {
    for (struct tool_option option; option_next(&given, &option);) {
        if (arch && (option.traits & OPTION_ARCH))
            add_arch(options, &option, arch);
        else
            list_add_option(options, &option);
    }
}

/* What a changed request points to. */
struct request_storage {
    struct list_builder options;
    char name[PATH_MAX];
};

static void retarget_request(struct compile_request *request, const char *arch,
                             const struct toolkit *toolkit, struct request_storage *storage) {
    struct text_list dirs = {0};
    if (request->flags & REQUEST_TOOLKIT_HEADERS) dirs = list_built(&toolkit->include_options);
    storage->options = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    retarget_options(request_own_options(request), arch, &storage->options);
    if (slice_contains(request->options.items, "-I" TOOLKIT_PLACEHOLDER))
        add_toolkit_placeholders(&storage->options, dirs.count);
    else
        list_add_all(&storage->options, dirs);
    bool is_new = !slice_equals(list_built(&storage->options).items, request->options.items) ||
                  !text_equals(toolkit->nvrtc.identity, request->compiler.identity);
    if (is_new && strstr(request->name, TEMP_DIR_MARK) &&
        text_format(storage->name, sizeof storage->name, "%s", request->name)) {
        name_blank_hash(storage->name);
        request->name = storage->name;
    }
    request->options = list_built(&storage->options);
    request->toolkit_options = dirs.count;
    request->compiler = compiler_name(&toolkit->nvrtc);
    if (!setting_is_on(SETTING_PCH)) request->flags &= ~(uint32_t)REQUEST_PCH;
}

static bool have_equivalent_code(const kiln_result *a, const kiln_result *b) {
    struct outputs pair[2] = {a->outputs, b->outputs};
    pair[0].log = pair[1].log = "";
    return !code_holds_blank_hash(&pair[0]) &&
           equivalence_of(&pair[0], &pair[1], &(const char *){0}) <= EQUIVALENCE_EQUIVALENT;
}

/* An entry with a blank hash is served for any hash, so nothing is stored until two hashes have
 * given the same code. */
static kiln_result *replay_with_blank_hash(const struct stored_entry *stored,
                                           struct compile_request request, struct error *err) {
    struct compile_request trial = request;
    trial.flags |= REQUEST_LOOKUP_ONLY;
    kiln_result *blank = replay(stored, &trial, err);
    if (blank) return blank;

    char name[PATH_MAX];
    text_format(name, sizeof name, "%s", request.name);
    char *hash = basename(name);
    for (size_t i = 0; i < name_hash_length(request.name); i++) hash[i] = "f1e2d3c4b5a6978"[i % 15];
    trial.flags = request.flags | REQUEST_NO_CACHE;
    blank = replay(stored, &trial, err);
    trial.name = name;
    kiln_result *other = blank ? replay(stored, &trial, err) : NULL;
    bool suits = other && have_equivalent_code(blank, other);
    if (other && !suits)
        error_set(err, ERROR_CANCELLED, "its code holds its name, which depends on the target");
    kiln_result_free(blank);
    kiln_result_free(other);
    return suits ? replay(stored, &request, err) : NULL;
}

static void record_outcome(const kiln_result *compiled, const struct stored_entry *stored,
                           const struct compile_request *request, cJSON *result) {
    struct error err;
    json_add_text(result, "new_id", *compiled->summary.id ? compiled->summary.id : NULL);
    /* Some programs compile in order to fail, and read the log. */
    if (compiled->outputs.status != stored->outputs.status &&
        !result_succeeded(compiled, request, &err))
        set_outcome(result, outcomes[FAILED], err.text);
    else if (compiled->summary.outcome == OUTCOME_BYPASS)
        set_outcome(result, outcomes[ERROR], compiled->summary.reason);
    else
        set_outcome(result,
                    outcomes[compiled->summary.outcome == OUTCOME_MISS ? COMPILED : PRESENT], NULL);
}

static void warm_entry(const struct parallel_runner *runner, const struct stored_entry *stored,
                       size_t variant, cJSON *result) {
    const struct warm_state *state = CONTAINER_OF(runner, struct warm_state, runner);
    struct compile_request request = stored->request;
    if (!tool_of(&request)->is_toolkit_compiler) {
        set_outcome(result, outcomes[SKIPPED],
                    "it is a link, whose inputs are for their own target");
        return;
    }
    const struct toolkit *toolkit = state->toolkit ? state->toolkit : replay_find_toolkit(stored);
    if (!toolkit) {
        set_outcome(result, outcomes[SKIPPED], "its NVRTC is not here; name one with --nvrtc");
        return;
    }
    /* Without this check, one mistyped architecture would leave a failed entry beside every good
     * one. */
    const struct toolkit *refuser = state->refused_by[variant];
    if (refuser && text_equals(refuser->nvrtc.identity, toolkit->nvrtc.identity)) {
        json_add_text(result, "arch", state->archs[variant]);
        set_outcome(result, outcomes[FAILED], "its NVRTC does not know that architecture");
        return;
    }
    struct request_storage storage;
    retarget_request(&request, state->archs[variant], toolkit, &storage);
    json_add_text(result, "arch", options_arch(request.options, ""));
    struct error err;
    bool is_blank = name_hash_length(request.name) && request.name == storage.name;
    kiln_result *compiled =
        is_blank ? replay_with_blank_hash(stored, request, &err) : replay(stored, &request, &err);
    if (compiled && state->archs[variant] && stored->outputs.status == NVRTC_OK &&
        compiled->outputs.status == NVRTC_BAD_OPTION &&
        strstr(compiled->outputs.log, "gpu-architecture"))
        state->refused_by[variant] = toolkit;
    if (compiled)
        record_outcome(compiled, stored, &request, result);
    else
        set_outcome(result, outcomes[err.code == ERROR_CANCELLED ? SKIPPED : ERROR], err.text);
    kiln_result_free(compiled);
    list_builder_free(&storage.options);
}

static void on_result(struct parallel_runner *runner, const cJSON *result, size_t kind,
                      struct report *report) {
    static const enum style styles[OUTCOME_KINDS] = {GREEN, FAINT, YELLOW, RED, RED};
    CONTAINER_OF(runner, struct warm_state, runner)->counts[kind]++;
    if (!report_item(report, result) || kind == PRESENT) return;
    print_id(result, kind == COMPILED ? "new_id" : "id");
    printf("  %s%-8s%s %-10s %s%s%s\n", ansi(styles[kind]), outcomes[kind], ansi(PLAIN),
           escaped_field(result, "arch"), label_field(result), kind == COMPILED ? "" : ": ",
           escaped_field(result, "detail"));
}

static bool conclude(const uint64_t counts[OUTCOME_KINDS], struct report *report) {
    report_printf(report,
                  "%" PRIu64 " compiled, %" PRIu64 " already there, %" PRIu64 " skipped, %" PRIu64
                  " failed\n",
                  counts[COMPILED], counts[PRESENT], counts[SKIPPED],
                  counts[FAILED] + counts[ERROR]);
    if (counts[ERROR]) return fail(&report->err, ERROR_STORE, "some entries got no result to keep");
    if (!counts[COMPILED] && !counts[PRESENT] && !counts[FAILED])
        return fail(&report->err, ERROR_NOT_FOUND, "there is nothing that can be compiled");
    if (!counts[FAILED]) return true;
    report->status = EXIT_SOURCE;
    return fail(&report->err, ERROR_COMPILE, "some entries do not compile for that target");
}

static bool warm_for(struct text_list archs, const struct arguments *arguments,
                     struct report *report) {
    struct warm_state state = {.runner = {.activity = "compiling",
                                          .variants = archs.count ? archs.count : 1,
                                          .outcomes = outcomes,
                                          .task = warm_entry,
                                          .on_result = on_result}};
    const char *nvrtc = flag_text(arguments, &flag_nvrtc);
    bool for_here = !archs.count && !nvrtc;
    if ((for_here || nvrtc) && !(state.toolkit = toolkit_find(nvrtc, &report->err))) return false;
    struct local_gpu gpu = for_here ? gpu_find() : (struct local_gpu){0};
    if (gpu.state == GPU_DRIVER_BROKEN)
        log_line(
            "the NVIDIA driver does not work: %s; to compile for the GPU too, name it with --arch",
            gpu.cause);
    if (for_here)
        log_line("no target given: using NVRTC %s, for each entry's architecture%s%s",
                 state.toolkit->nvrtc.version, *gpu.arch ? " and " : "", gpu.arch);
    /* A program may request one architecture whatever the GPU, so each entry's own is made too. */
    const char *here[] = {NULL, gpu.arch}, **named = must(list_to_array(archs));
    state.archs = for_here ? here : named;
    if (*gpu.arch) state.runner.variants++;
    state.refused_by = must(calloc(state.runner.variants, sizeof *state.refused_by));
    report_begin_list(report, "results");
    bool ok = parallel_run(&state.runner, arguments, report);
    free(named);
    free(state.refused_by);
    cJSON *counts = json_add_object(report->root, "counts");
    for (size_t kind = 0; kind < OUTCOME_KINDS; kind++)
        json_add_count(counts, outcomes[kind], state.counts[kind]);
    return ok && conclude(state.counts, report);
}

static bool warm(const struct arguments *arguments, struct report *report) {
    struct list_builder archs = LIST_BUILDER_UP_TO(MIB);
    bool ok = true;
    for (size_t i = 0; ok && i < arguments->use_count; i++)
        if (arguments->uses[i].flag == &flag_targets)
            ok = arch_add_all(&archs, arguments->uses[i].text, &report->err);
    if (ok)
        ok = warm_for(list_built(&archs), arguments, report);
    else
        report->status = EXIT_USAGE;
    list_builder_free(&archs);
    return ok;
}

const struct command warm_command = {
    .name = "warm",
    .summary = "compile stored requests for another GPU or compiler",
    .synopsis = "kiln warm [--arch ARCH,...] [--nvrtc LIB] [ID or PATTERN]... [OPTIONS]",
    .description =
        "Compiles the entries' requests again in parallel, from their stored sources and headers, "
        "so that the same requests for another target hit. With neither flag, the target is this "
        "machine's NVRTC, for each entry's architecture and for the GPU's. Links are skipped, "
        "and compiles that programs wait for go first.",
    .example = "kiln warm --arch sm_90,sm_100 --newer-than 7d",
    .flags = FLAGS(&flag_targets, &flag_nvrtc, &flag_from, FILTERS_BUT_ARCH, &flag_json),
    .report = warm,
    .max_operands = SIZE_MAX};
