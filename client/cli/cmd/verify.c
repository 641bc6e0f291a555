#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "client/cli/equivalence/equivalence.h"
#include "client/cli/parallel.h"
#include "client/cli/replay.h"
#include "client/lib/link.h"
#include "proto/limits.h"

enum { SKIPPED = LIKENESS_DIFFERENT + 1, ERROR, OUTCOME_KINDS };
static const char *const outcomes[OUTCOME_KINDS] = {"identical", "equivalent", "inconclusive",
                                                    "different", "skipped",    "error"};

struct audit {
    struct crew crew;
    bool repairs;
    uint64_t blobs, entries, programs, problems, repaired;
    uint64_t recompiled[OUTCOME_KINDS];
};

static void note_problem(struct audit *audit, const cJSON *problem, struct report *report) {
    bool repaired = json_flag(problem, "repaired");
    audit->problems++;
    audit->repaired += repaired;
    if (!report_item(report, problem)) return;
    if (*json_string(problem, "id")) {
        print_id(problem, "id");
        printf("  %s: ", clean_field(problem, "label"));
    }
    if (*json_string(problem, "bundle")) printf("%s: ", clean_field(problem, "bundle"));
    printf("%s%s%s%s\n", paint(RED), clean_field(problem, "problem"), paint(PLAIN),
           repaired ? " (removed)" : "");
}

static bool salvage(struct report *report) {
    cJSON *saved = ask_once(question_new("salvage"), report);
    if (!saved) return false;
    uint64_t entries = json_count(saved, "entries"), programs = json_count(saved, "programs");
    if (report_speaks(report))
        printf("saved %" PRIu64 " %s and %" PRIu64 " program%s from the damaged store\n", entries,
               entries_word(entries), programs, text_plural(programs));
    if (*json_string(saved, "kept") && report_speaks(report))
        printf("not all of it could be read, so %s stays until you delete it\n",
               clean_field(saved, "kept"));
    cJSON_AddItemToObject(report->root, "salvaged", saved);
    return true;
}

static bool check_stores(struct audit *audit, struct report *report) {
    uint64_t total = 0;
    cJSON *step = NULL;
    do {
        cJSON *question = question_new("verify");
        json_add_flag(question, "repair", audit->repairs);
        if (step)
            cJSON_AddItemToObject(question, "after",
                                  cJSON_DetachItemFromObjectCaseSensitive(step, "next"));
        cJSON_Delete(step);
        if (!(step = ask_once(question, report))) return false;
        JSON_EACH (problem, json_member(step, "problems")) note_problem(audit, problem, report);
        total += json_count(step, "total");
        audit->blobs += json_count(step, "blobs");
        audit->entries += json_count(step, "entries");
        audit->programs += json_count(step, "programs");
        progress_show(&report->progress, "checking", audit->blobs + audit->entries, total);
    } while (json_member(step, "next"));
    bool has_aside = *json_string(step, "damaged_store");
    cJSON_Delete(step);
    return !has_aside || !audit->repairs || salvage(report);
}

static bool find_compiler(const struct stored *stored, struct compiler *linker,
                          struct compiler_name *compiler) {
    if (!(stored->request.flags & REQUEST_LINK)) {
        const struct toolkit *toolkit = replay_find_toolkit(stored);
        if (toolkit) *compiler = compiler_name(&toolkit->nvrtc);
        return toolkit;
    }
    for (int turn = 0; turn < 2; turn++) {
        if (!linker_find(turn ? NULL : compiler->library, linker, &(struct error){0}) ||
            !text_equals(linker->identity, compiler->identity))
            continue;
        compiler->library = linker->library;
        return true;
    }
    return false;
}

/* Without precompiled headers, so that it checks them too. */
static void recompile(const struct crew *crew, const struct stored *stored, size_t variant,
                      cJSON *result) {
    (void)crew;
    (void)variant;
    struct compile_request request = stored->request;
    struct compiler linker;
    struct error err;
    if (!find_compiler(stored, &linker, &request.compiler)) {
        result_set(result, outcomes[SKIPPED], "its compiler is not here");
        return;
    }
    request.flags = (request.flags & ~(uint32_t)REQUEST_PCH) | REQUEST_NO_CACHE;
    kiln_result *fresh = replay(stored, &request, &err);
    const char *part = NULL;
    size_t kind = fresh ? equivalence_of(&stored->outputs, &fresh->outputs, &part) : ERROR;
    if (part) error_set(&err, ERROR_STORE, "compiling it again gives another %s", part);
    result_set(result, outcomes[kind], part || !fresh ? err.text : NULL);
    kiln_result_free(fresh);
}

static bool remove_entry(const char *id, struct report *report) {
    struct buffer words = word_encode(id);
    cJSON *question = question_new("remove");
    json_add_flag(question, "force", true);
    struct answer answer;
    bool removed =
        ask(question, buffer_slice(&words), &answer, report) &&
        !json_member(cJSON_GetArrayItem(json_member(answer.json, "entries"), 0), "skipped");
    answer_free(&answer);
    cJSON_Delete(question);
    buffer_free(&words);
    return removed;
}

static void take_result(struct crew *crew, const cJSON *result, struct report *report) {
    struct audit *audit = CONTAINER_OF(crew, struct audit, crew);
    size_t kind = 0;
    while (kind < ERROR && !text_equals(outcomes[kind], json_string(result, "outcome"))) kind++;
    audit->recompiled[kind]++;
    if (kind != LIKENESS_DIFFERENT && kind != ERROR) return;
    cJSON *problem = json_new_object();
    json_add_text(problem, "problem", json_string(result, "detail"));
    json_add_text(problem, "bundle", NULL);
    json_add_flag(problem, "repaired",
                  kind == LIKENESS_DIFFERENT && audit->repairs &&
                      remove_entry(json_string(result, "id"), report));
    json_add_text(problem, "id", json_string(result, "id"));
    json_add_text(problem, "label", json_string(result, "label"));
    note_problem(audit, problem, report);
    cJSON_Delete(problem);
}

static void sum_up(const struct audit *audit, bool recompiled, struct report *report) {
    json_add_count(report->root, "entries", audit->entries);
    json_add_count(report->root, "blobs", audit->blobs);
    json_add_count(report->root, "programs", audit->programs);
    cJSON *counts = recompiled ? json_add_object(report->root, "recompiled") : NULL;
    for (size_t kind = 0; counts && kind < OUTCOME_KINDS; kind++)
        json_add_count(counts, outcomes[kind], audit->recompiled[kind]);
    if (!report_speaks(report)) return;
    if (recompiled) printf("compiled again: %" PRIu64 " identical", audit->recompiled[0]);
    for (size_t kind = 1; kind < OUTCOME_KINDS; kind++)
        if (audit->recompiled[kind])
            printf(", %" PRIu64 " %s", audit->recompiled[kind], outcomes[kind]);
    printf("%schecked %" PRIu64 " %s, %" PRIu64 " blob%s and %" PRIu64 " program%s: ",
           recompiled ? "\n" : "", audit->entries, entries_word(audit->entries), audit->blobs,
           text_plural(audit->blobs), audit->programs, text_plural(audit->programs));
    if (audit->problems)
        printf("%" PRIu64 " problem%s, %" PRIu64 " repaired\n", audit->problems,
               text_plural(audit->problems), audit->repaired);
    else
        puts("no problems");
}

static bool verify(const struct arguments *arguments, struct report *report) {
    struct audit audit = {{"compiling", 1, recompile, take_result},
                          .repairs = HAS(arguments, REPAIR)};
    bool recompiles = HAS(arguments, RECOMPILE);
    if (!recompiles && (arguments->words.count || (arguments->given & TAKES_FILTERS)))
        return report_misuse(report, "patterns and filters choose what to --recompile");
    report_begin_list(report, "problems");
    if (!check_stores(&audit, report) ||
        (recompiles && !parallel_run(&audit.crew, arguments, report)))
        return false;
    sum_up(&audit, recompiles, report);
    return audit.problems == audit.repaired ||
           fail(&report->err, ERROR_STORE,
                audit.repairs
                    ? "some problems cannot be repaired from here"
                    : "there are problems; `kiln verify --repair` removes what is damaged");
}

const struct command verify_command = {
    .name = "verify",
    .summary = "check the store and the mounted bundles",
    .help =
        "Usage: kiln verify [--repair] [--recompile [ID or PATTERN]... [FILTERS]]\n"
        "\n"
        "Checks the database, every blob against its digest, and every entry against its key and\n"
        "checksum. --recompile uses the stored sources and headers, and no precompiled header.\n",
    .example = "  kiln verify --recompile --newer-than 1d\n",
    .report = verify,
    .flags = TAKES(REPAIR) | TAKES(RECOMPILE) | TAKES_FILTERS | TAKES(USER),
    .most_words = SIZE_MAX};
