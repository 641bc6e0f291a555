#include "client/cli/equivalence/equivalence.h"
#include "client/cli/parallel.h"
#include "client/cli/replay.h"
#include "client/lib/compile.h"
#include "proto/tools/tool.h"

static const struct flag flag_repair = {
    "--repair",
    .help = "delete what is damaged, pinned or not, and save the rest\n"
            "If the database file itself is damaged, all that is sound moves to a new one. The "
            "same goes for a kiln.db.damaged that was set aside earlier, which stays if any of it "
            "could not be read."};
static const struct flag flag_recompile = {
    "--recompile",
    .help = "also compile stored requests, and compare\n"
            "The chosen entries are compiled from their stored sources and headers, with no "
            "precompiled header. A result is identical if it has the same bytes; equivalent if it "
            "differs only in what NVRTC does not repeat, such as the order of globals and the "
            "numbers of labels; inconclusive if it differs only in LTO or OptiX IR; and skipped if "
            "the source or that build of the compiler is not here. Anything else is a problem."};

enum { SKIPPED = EQUIVALENCE_DIFFERENT + 1, ERROR, OUTCOME_KINDS };
static const char *const outcomes[OUTCOME_KINDS] = {"identical", "equivalent", "inconclusive",
                                                    "different", "skipped",    "error"};

struct verify_state {
    struct parallel_runner runner;
    bool repairs;
    uint64_t blobs, entries, programs, problems, repaired;
    uint64_t recompiled[OUTCOME_KINDS];
};

static void note_problem(struct verify_state *state, const cJSON *problem, struct report *report) {
    bool repaired = json_flag(problem, "repaired");
    state->problems++;
    if (repaired) state->repaired++;
    if (!report_item(report, problem)) return;
    if (*json_string(problem, "id")) {
        print_id(problem, "id");
        printf("  %s: ", label_field(problem));
    }
    if (*json_string(problem, "bundle")) printf("%s: ", escaped_field(problem, "bundle"));
    printf("%s%s%s%s\n", ansi(RED), escaped_field(problem, "problem"), ansi(PLAIN),
           repaired ? " (removed)" : "");
}

static bool salvage(struct report *report) {
    cJSON *saved = query_send(query_new("salvage"), NULL, report);
    if (!saved) return false;
    report_printf(report, "saved %s and %s from the damaged store\n",
                  counted(json_count(saved, "entries"), "entry"),
                  counted(json_count(saved, "programs"), "program"));
    if (*json_string(saved, "kept"))
        report_printf(report, "not all of it could be read, so %s stays until you delete it\n",
                      escaped_field(saved, "kept"));
    cJSON_AddItemToObject(report->root, "salvaged", must(cJSON_Duplicate(saved, true)));
    return true;
}

static bool check_stores(struct verify_state *state, struct report *report) {
    uint64_t total = 0;
    cJSON *step = NULL;
    do {
        cJSON *query = query_new("verify");
        json_add_flag(query, "repair", state->repairs);
        if (step)
            cJSON_AddItemToObject(query, "after",
                                  cJSON_DetachItemFromObjectCaseSensitive(step, "next"));
        if (!(step = query_send(query, NULL, report))) return false;
        JSON_EACH (problem, json_member(step, "problems")) note_problem(state, problem, report);
        total += json_count(step, "total");
        state->blobs += json_count(step, "blobs");
        state->entries += json_count(step, "entries");
        state->programs += json_count(step, "programs");
        progress_show(&report->progress, "checking", state->blobs + state->entries, total);
    } while (json_member(step, "next"));
    if (!state->repairs || !*json_string(step, "damaged_store")) return true;
    return salvage(report);
}

static bool find_compiler(const struct stored_entry *stored, struct compiler *linker,
                          struct compiler_name *compiler) {
    if (tool_of(&stored->request)->is_toolkit_compiler) {
        const struct toolkit *toolkit = replay_find_toolkit(stored);
        if (toolkit) *compiler = compiler_name(&toolkit->nvrtc);
        return toolkit;
    }
    /* The library that made the entry is tried where it was, and then the usual nvJitLink. */
    struct error ignored;
    bool found = tool_of(&stored->request)->identify(linker, compiler->library, &ignored) &&
                 text_equals(linker->identity, compiler->identity);
    if (!found)
        found = linker_find(NULL, linker, &ignored) &&
                text_equals(linker->identity, compiler->identity);
    if (found) compiler->library = linker->library;
    return found;
}

/* Compiles without precompiled headers, so that an entry made with one is checked too. */
static void recompile(const struct parallel_runner *runner, const struct stored_entry *stored,
                      size_t variant, cJSON *result) {
    (void)runner;
    (void)variant;
    struct compile_request request = stored->request;
    struct compiler linker;
    struct error err;
    if (!find_compiler(stored, &linker, &request.compiler)) {
        set_outcome(result, outcomes[SKIPPED], "its compiler is not here");
        return;
    }
    request.flags = (request.flags & ~(uint32_t)REQUEST_PCH) | REQUEST_NO_CACHE;
    kiln_result *fresh = replay(stored, &request, &err);
    const char *part = NULL;
    size_t kind = fresh ? equivalence_of(&stored->outputs, &fresh->outputs, &part) : ERROR;
    if (part) error_set(&err, ERROR_STORE, "compiling it again gives another %s", part);
    set_outcome(result, outcomes[kind], part || !fresh ? err.text : NULL);
    kiln_result_free(fresh);
}

static bool remove_entry(const char *id, struct report *report) {
    cJSON *query = query_new("remove");
    json_add_flag(query, "force", true);
    cJSON *answer = query_send(query, (const char *[]){id, NULL}, report);
    return answer && !json_member(cJSON_GetArrayItem(json_member(answer, "entries"), 0), "skipped");
}

static void on_result(struct parallel_runner *runner, const cJSON *result, size_t kind,
                      struct report *report) {
    struct verify_state *state = CONTAINER_OF(runner, struct verify_state, runner);
    state->recompiled[kind]++;
    if (kind != EQUIVALENCE_DIFFERENT && kind != ERROR) return;
    cJSON *problem = json_new_object();
    json_add_text(problem, "problem", json_string(result, "detail"));
    json_add_text(problem, "bundle", NULL);
    json_add_flag(problem, "repaired",
                  kind == EQUIVALENCE_DIFFERENT && state->repairs &&
                      remove_entry(json_string(result, "id"), report));
    json_add_text(problem, "id", json_string(result, "id"));
    json_add_text(problem, "label", json_string(result, "label"));
    note_problem(state, problem, report);
    cJSON_Delete(problem);
}

static void report_totals(const struct verify_state *state, bool recompiled,
                          struct report *report) {
    json_add_count(report->root, "entries", state->entries);
    json_add_count(report->root, "blobs", state->blobs);
    json_add_count(report->root, "programs", state->programs);
    cJSON *counts = recompiled ? json_add_object(report->root, "recompiled") : NULL;
    for (size_t kind = 0; counts && kind < OUTCOME_KINDS; kind++)
        json_add_count(counts, outcomes[kind], state->recompiled[kind]);
    if (!report_begin_text(report)) return;
    if (recompiled) printf("compiled again: %" PRIu64 " identical", state->recompiled[0]);
    for (size_t kind = 1; kind < OUTCOME_KINDS; kind++)
        if (state->recompiled[kind])
            printf(", %" PRIu64 " %s", state->recompiled[kind], outcomes[kind]);
    printf("%schecked %s, %s and %s: ", recompiled ? "\n" : "", counted(state->entries, "entry"),
           counted(state->blobs, "blob"), counted(state->programs, "program"));
    if (state->problems)
        printf("%s, %" PRIu64 " repaired\n", counted(state->problems, "problem"), state->repaired);
    else
        puts("no problems");
}

static bool verify(const struct arguments *arguments, struct report *report) {
    struct verify_state state = {.runner = {.activity = "compiling",
                                            .variants = 1,
                                            .outcomes = outcomes,
                                            .task = recompile,
                                            .on_result = on_result},
                                 .repairs = has_flag(arguments, &flag_repair)};
    bool recompiles = has_flag(arguments, &flag_recompile);
    if (!recompiles && picks_entries(arguments))
        return usage_error(report, "patterns and filters choose what to --recompile");
    report_begin_list(report, "problems");
    if (!check_stores(&state, report) ||
        (recompiles && !parallel_run(&state.runner, arguments, report)))
        return false;
    report_totals(&state, recompiles, report);
    if (state.problems == state.repaired) return true;
    return fail(&report->err, ERROR_STORE,
                state.repairs
                    ? "some problems cannot be repaired from here"
                    : "there are problems; `kiln verify --repair` removes what is damaged");
}

const struct command verify_command = {
    .name = "verify",
    .summary = "check the store and the mounted bundles",
    .synopsis = "kiln verify [--repair] [--recompile [ID or PATTERN]... [FILTERS]]",
    .description =
        "Checks the store and the mounted bundles: SQLite's structures, every blob against its "
        "digest, and every entry against its key and checksum. It exits 3 if a problem remains.",
    .example = "kiln verify --recompile --newer-than 1d",
    .flags = FLAGS(&flag_repair, &flag_recompile, FILTERS, &flag_user, &flag_json),
    .report = verify,
    .max_operands = SIZE_MAX};
