#include "base/diff.h"
#include "client/cli/service.h"

#define DIFF_LINES_SHOWN 40

static const struct flag flag_full = {"--full", .help = "do not shorten long diffs"};

struct reason_text {
    const char *reason, *text;
};

static const struct reason_text subjects[] = {{"new_kernel", "kernels"},
                                              {"compiler_changed", "compiler"},
                                              {"source_changed", "source"},
                                              {"header_changed", "header"},
                                              {"input_changed", "input"},
                                              {"option_changed", "option"},
                                              {"environment_changed", "variable"},
                                              {"folder_changed", "folder"},
                                              {"name_changed", "name"},
                                              {"file_changed", "changed"},
                                              {"file_appeared", "appeared"},
                                              {"file_vanished", "vanished"},
                                              {"file_aliased", "aliased"},
                                              {NULL, "differs"}};

static const struct reason_text advice[] = {
    {"temporary_path", "use the same path each time, or leave out line information"},
    {"replaced", "its path has come twice now, so the new entry stays"},
    {"made_with_pch",
     "with KILN_PCH off, only entries made without precompiled headers are served"},
    {"damaged", "`kiln verify` checks the rest of the store"},
    {"evicted", "`kiln pin` keeps an entry, and KILN_MAX_SIZE sets the store's size"},
    {"not_stored", "`kiln doctor` checks the store"},
    {"remote_damaged", "this compile replaces it, unless the remote cache is read-only"},
    {"untrusted",
     "its maker needs KILN_SIGNING_KEY, with the public key in KILN_TRUSTED_KEYS here"},
    {"disabled", "`kiln config disable` shows where KILN_DISABLE is set"},
    {"clock", "pass the time in at run time, or as a macro of your own"},
    {"report", "leave that option out, except to profile"},
    {"unknown_option", "the result may depend on more than Kiln can see; leave it out if you can"},
    {"file_error", "check that file system; the result is cached once the error has passed"},
    {NULL, NULL}};

static const char *wording_for(const struct reason_text *table, const char *reason) {
    while (table->reason && !text_equals(table->reason, reason)) table++;
    return table->text;
}

/* The texts come as bytes, a pair for each difference that has them. */
static void add_diffs(cJSON *differences, struct slice texts) {
    struct reader in = reader_of(texts);
    JSON_EACH (difference, differences) {
        struct buffer diff = BUFFER_UP_TO(GIB);
        bool has_texts = json_flag(difference, "has_texts");
        struct slice old = has_texts ? reader_bytes(&in) : (struct slice){0};
        if (has_texts) diff_append(&diff, old, reader_bytes(&in));
        cJSON_DeleteItemFromObjectCaseSensitive(difference, "has_texts");
        json_add_text(difference, "diff", has_texts ? buffer_string(&diff) : NULL);
        buffer_free(&diff);
    }
}

static enum style diff_style(char mark) {
    if (mark == '@') return CYAN;
    if (mark == '-') return RED;
    return mark == '+' ? GREEN : PLAIN;
}

static void print_diff(const char *diff, bool full) {
    size_t lines = 0;
    for (size_t length; *diff; diff += diff[length] ? length + 1 : length) {
        length = strcspn(diff, "\n");
        if (++lines > DIFF_LINES_SHOWN && !full) continue;
        struct buffer line = BUFFER_UP_TO(GIB);
        text_append_escaped(&line, (struct slice){(const uint8_t *)diff, length}, false);
        printf("    %s%s%s\n", ansi(diff_style(*diff)), buffer_string(&line), ansi(PLAIN));
        buffer_free(&line);
    }
    if (lines > DIFF_LINES_SHOWN && !full)
        printf("    ... and %zu more, which --full shows\n", lines - DIFF_LINES_SHOWN);
}

static void print_difference(const cJSON *difference, bool full) {
    const char *subject = escaped_field(difference, "subject");
    const char *before = escaped_field(difference, "before");
    const char *after = escaped_field(difference, "after");
    const char *diff = json_string(difference, "diff");
    const char *reason = json_string(difference, "reason");
    bool diff_shows_it = *diff && *before && *after;
    printf("  %s%s%s", ansi(BOLD), wording_for(subjects, reason), ansi(PLAIN));
    if (*subject) printf(" %s", subject);
    if (*before && *after && !diff_shows_it)
        printf(": %s (was %s)", after, before);
    else if (*before && !diff_shows_it && !text_after(reason, "file_"))
        printf(": %s is gone", before);
    else if (*after && !diff_shows_it)
        printf(": %s", after);
    putchar('\n');
    print_diff(diff, full);
}

static void print_name(const cJSON *object) {
    printf("%s%s%s", ansi(BOLD), escaped_field(object, "label"), ansi(PLAIN));
    if (*json_string(object, "arch")) printf(" for %s", escaped_field(object, "arch"));
}

static void print_miss(const cJSON *miss) {
    const char *outcome = json_string(miss, "outcome"), *verb = "got no result";
    if (text_equals(outcome, "miss")) verb = "missed";
    if (text_equals(outcome, "bypass")) verb = "could not be cached";
    print_name(miss);
    printf(" %s %s", verb, age_field(miss, "when_ms").text);
    if (*json_string(miss, "id")) {
        printf(", and became ");
        print_id(miss, "id");
    }
    printf("\n  %s\n", escaped_field(miss, "why"));
    const char *hint = wording_for(advice, json_string(miss, "reason"));
    if (hint) printf("  %s%s%s\n", ansi(FAINT), hint, ansi(PLAIN));
}

static void print_comparison(const cJSON *root, bool full) {
    const cJSON *nearest = json_member(root, "nearest"), *miss = json_member(root, "miss");
    if (*json_string(miss, "id") && !cJSON_IsObject(json_member(root, "entry")))
        puts("\nThat entry is not in the store, so there is nothing to compare.");
    if (!*json_string(root, "nearest_id")) return;
    printf("\nAgainst the nearest earlier entry, ");
    print_id(root, "nearest_id");
    if (!cJSON_IsObject(nearest)) {
        puts(", there is no more to show: it is gone.");
        return;
    }
    const cJSON *differences = json_member(root, "differences");
    printf(", made %s%s\n", age_field(nearest, "created_ms").text,
           cJSON_GetArraySize(differences) ? ":" : ", nothing else differs.");
    JSON_EACH (difference, differences) print_difference(difference, full);
    if (json_flag(root, "more")) puts("  ... and more");
}

static void print_explanation(const cJSON *root, const struct arguments *arguments) {
    const cJSON *latest = json_member(root, "latest"), *miss = json_member(root, "miss");
    bool has_miss = cJSON_IsObject(miss);
    if (!arguments->operand_count && cJSON_IsObject(latest) && !*json_string(latest, "reason")) {
        printf("The latest request, ");
        print_name(latest);
        printf(", was a hit.%s\n", has_miss ? " The latest that was not:\n" : "");
    } else if (!has_miss) {
        puts("No request has missed.");
    }
    if (!has_miss) return;
    print_miss(miss);
    print_comparison(root, has_flag(arguments, &flag_full));
}

static bool why(const struct arguments *arguments, struct report *report) {
    service_select_owner(arguments);
    cJSON *answer = query_send(query_new("why"), arguments->operands, report);
    if (!answer) return false;
    add_diffs(json_member(answer, "differences"), report->answer.bytes);
    report_merge(report, answer);
    if (report_begin_text(report)) print_explanation(report->root, arguments);
    return true;
}

const struct command why_command = {
    .name = "why",
    .summary = "explain a miss",
    .synopsis = "kiln why [ID or PATTERN] [OPTIONS]",
    .description =
        "Tells why the latest request that was not a hit, or the latest that matches, had to be "
        "compiled. It shows up to 100 differences from the nearest earlier entry: a header, the "
        "source, an option, the compiler. That needs both entries to be there still, with their "
        "source.\n"
        "The store remembers up to 1,000 such requests, and each entry its own reason. A compile "
        "that `kiln run` left to the program without asking the daemon shows only in KILN_LOG.",
    .example = "kiln why 'axpy<float, 4>'",
    .flags = FLAGS(&flag_full, &flag_user, &flag_json),
    .report = why,
    .max_operands = 1,
    .covers_all_users = true};
