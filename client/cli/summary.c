#include "client/cli/summary.h"

#include "client/cli/cli.h"
#include "client/cli/nvrtc_search.h"

#define MAX_BARS 5
#define BAR_WIDTH 16
#define NS_PER_MS 1000000

struct tool_counts {
    size_t hits, ahead;  /* `hits` includes `ahead` */
    size_t runs, direct; /* `runs` includes `direct` */
};

/* The compiles or links of one label that did not hit. */
struct cost {
    const char *label;
    uint64_t waited_ns;
    size_t count;
};

struct summary {
    struct tool_counts compiles, links;
    uint64_t saved_ms, waited_ns;
    struct cost *costs; /* the costliest first */
    size_t cost_count;
    struct nvrtc_sightings nvrtc; /* only if no compile came to Kiln */
};

static int by_label(const void *a, const void *b) {
    return strcmp(((const struct cost *)a)->label, ((const struct cost *)b)->label);
}

static int by_wait(const void *first, const void *second) {
    const struct cost *a = first, *b = second;
    return a->waited_ns == b->waited_ns ? by_label(a, b) : a->waited_ns < b->waited_ns ? 1 : -1;
}

static void rank_costs(struct summary *summary) {
    struct cost *costs = summary->costs;
    size_t count = 0;
    qsort(costs, summary->cost_count, sizeof *costs, by_label);
    for (size_t i = 0; i < summary->cost_count; i++) {
        if (!count || by_label(&costs[i], &costs[count - 1]) != 0) {
            costs[count++] = costs[i];
            continue;
        }
        costs[count - 1].waited_ns += costs[i].waited_ns;
        costs[count - 1].count++;
    }
    qsort(costs, count, sizeof *costs, by_wait);
    summary->cost_count = min_u64(count, MAX_BARS);
}

static void count_record(struct summary *summary, const struct run_record *record) {
    struct tool_counts *counts = record->tool == TOOL_NVRTC ? &summary->compiles : &summary->links;
    summary->waited_ns += (uint64_t)record->waited_ns;
    if (record_is_hit(record)) {
        counts->hits++;
        if (text_equals(record->reason, COMPILED_AHEAD)) counts->ahead++;
    } else if (record->kind == RECORD_SERVED || record->kind == RECORD_DIRECT) {
        counts->runs++;
        if (record->kind == RECORD_DIRECT) counts->direct++;
        summary->costs[summary->cost_count++] =
            (struct cost){record->label, (uint64_t)record->waited_ns, 1};
    }
}

static bool is_empty(const struct tool_counts *counts) {
    return !counts->hits && !counts->runs;
}

static struct summary summarize(const struct timeline *timeline) {
    int64_t saved_ns = timeline_saved_ns(timeline);
    struct summary summary = {.saved_ms = saved_ns > 0 ? (uint64_t)saved_ns / NS_PER_MS : 0,
                              .costs =
                                  must(calloc(timeline->record_count + 1, sizeof(struct cost)))};
    for (size_t i = 0; i < timeline->record_count; i++)
        count_record(&summary, &timeline->records[i]);
    rank_costs(&summary);
    if (is_empty(&summary.compiles)) summary.nvrtc = nvrtc_search(timeline);
    return summary;
}

static void print_json(const struct summary *summary) {
    cJSON *root = json_new_object();
    json_add_count(root, "hits", summary->compiles.hits);
    json_add_count(root, "compiled_ahead", summary->compiles.ahead);
    json_add_count(root, "compiles", summary->compiles.runs);
    json_add_count(root, "direct", summary->compiles.direct);
    json_add_count(root, "saved_ms", summary->saved_ms);
    json_add_count(root, "link_hits", summary->links.hits);
    json_add_count(root, "links", summary->links.runs);
    json_add_count(root, "direct_links", summary->links.direct);
    json_add_count(root, "wait_ms", summary->waited_ns / NS_PER_MS);
    json_add_text(root, "static_nvrtc", summary->nvrtc.linked_into);
    cJSON *costliest = json_add_array(root, "costliest");
    for (size_t i = 0; i < summary->cost_count; i++) {
        cJSON *item = json_append_object(costliest);
        json_add_text(item, "label", summary->costs[i].label);
        json_add_count(item, "count", summary->costs[i].count);
        json_add_count(item, "wait_ms", summary->costs[i].waited_ns / NS_PER_MS);
    }
    json_print(stderr, root);
}

static void print_bar(const struct cost *cost, const struct cost *highest) {
    char bar[BAR_WIDTH + 1] = "", times[32] = "";
    uint64_t length = cost->waited_ns / (highest->waited_ns / BAR_WIDTH + 1) + 1;
    memset(bar, '#', min_u64(length, BAR_WIDTH));
    if (cost->count > 1) text_format(times, sizeof times, " (%zu times)", cost->count);
    log_line("%7s %-*s %s%s", text_of_duration(cost->waited_ns / NS_PER_MS).text, BAR_WIDTH, bar,
             escaped(cost->label), times);
}

static void append_counts(struct buffer *line, const struct tool_counts *counts, const char *hit,
                          const char *run) {
    buffer_append_string(line, counted(counts->hits, hit));
    if (counts->ahead) text_append(line, " (%zu " COMPILED_AHEAD ")", counts->ahead);
    text_append(line, ", %s", counted(counts->runs, run));
    if (counts->direct)
        text_append(line, " (%zu without the cache: KILN_LOG=1 tells why)", counts->direct);
    buffer_append_string(line, ", ");
}

static void print_totals(const struct summary *summary) {
    struct buffer line = BUFFER_UP_TO(KIB);
    append_counts(&line, &summary->compiles, "hit", "compile");
    if (!is_empty(&summary->links)) append_counts(&line, &summary->links, "link hit", "link");
    log_line("%s%.2f s saved", buffer_string(&line), (double)summary->saved_ms / 1000);
    buffer_free(&line);
}

static void print_text(const struct summary *summary) {
    bool has_calls = !is_empty(&summary->compiles) || !is_empty(&summary->links);
    for (size_t i = 0; i < summary->cost_count; i++) print_bar(&summary->costs[i], summary->costs);
    if (summary->nvrtc.linked_into)
        log_line("NVRTC was never reached; static linking has put it inside %s, where Kiln cannot "
                 "see its compiles",
                 escaped(summary->nvrtc.linked_into));
    else if (summary->nvrtc.was_loaded && !has_calls)
        log_line("NVRTC was never reached by a compile, though it was loaded; the program may have "
                 "its kernels in a cache of its own");
    else if (!has_calls)
        log_line("NVRTC was never reached");
    if (has_calls) print_totals(summary);
}

void summary_print(const struct timeline *timeline, bool as_json) {
    struct summary summary = summarize(timeline);
    if (as_json)
        print_json(&summary);
    else
        print_text(&summary);
    free(summary.costs);
}
