#include "client/cli/service.h"

static const struct flag flag_zero = {"--zero", .help = "set the counts to zero first",
                                      .short_name = "-z"};
static const struct flag flag_prometheus = {
    "--prometheus",
    .help = "print Prometheus's text format, as for node_exporter's textfile collector"};

static void print_remote(const cJSON *remote) {
    if (!*json_string(remote, "url")) return;
    print_heading("shared");
    printf("%s is %s%s", escaped_field(remote, "url"), escaped_field(remote, "state"),
           json_flag(remote, "read_only") ? ", read-only" : "");
    if (*json_string(remote, "error"))
        printf(": %s", escaped_field(remote, "error"));
    else if (*json_string(remote, "write_error"))
        printf(", but takes no writes: %s", escaped_field(remote, "write_error"));
    else if (*json_string(remote, "lease_error"))
        printf(", but gives no leases: %s", escaped_field(remote, "lease_error"));
    if (json_count(remote, "unsent"))
        printf("; %s to upload", counted(json_count(remote, "unsent"), "entry"));
    putchar('\n');
}

static void print_pchs(const cJSON *pchs) {
    if (!*json_string(pchs, "path")) return;
    print_field("PCHs", "%" PRIu64 ", taking %s of %s, in %s", json_count(pchs, "count"),
                size_field(pchs, "bytes").text, size_field(pchs, "budget").text,
                escaped_field(pchs, "path"));
}

static void print_cache(const cJSON *stats) {
    bool is_writable = text_equals(json_string(stats, "store"), "writable");
    const char *path = escaped_field(stats, "cache_path");
    print_field("cache", "%s%s", *path ? path : "in memory",
                is_writable ? "" : " (new results stay in memory)");
    if (*json_string(stats, "store_moved"))
        print_field("store", "%s, since %s", escaped_field(stats, "store_path"),
                    escaped_field(stats, "store_moved"));
    if (*json_string(stats, "store_note"))
        print_field("", "%s", escaped_field(stats, "store_note"));
    print_heading("entries");
    printf("%" PRIu64 ", taking %s", json_count(stats, "entries"), size_field(stats, "bytes").text);
    if (json_count(stats, "max_bytes")) printf(" of %s", size_field(stats, "max_bytes").text);
    if (json_count(stats, "pinned")) printf("; %" PRIu64 " pinned", json_count(stats, "pinned"));
    printf("; %" PRIu64 " in memory, taking %s\n", json_count(stats, "memory_entries"),
           size_field(stats, "memory_bytes").text);
    print_pchs(json_member(stats, "pchs"));
    JSON_EACH (bundle, json_member(stats, "bundles")) {
        if (*json_string(bundle, "error"))
            print_field("bundle", "%s is not mounted: %s", escaped_field(bundle, "path"),
                        escaped_field(bundle, "error"));
        else
            print_field("bundle", "%s, with %s", escaped_field(bundle, "path"),
                        counted(json_count(bundle, "entries"), "entry"));
    }
    print_remote(json_member(stats, "remote"));
    print_field(json_flag(stats, "service") ? "service" : "daemon",
                "pid %" PRIu64 ", with %d resident and at most %" PRIu64 " busy workers",
                json_count(stats, "pid"), cJSON_GetArraySize(json_member(stats, "workers")),
                json_count(stats, "max_workers"));
}

static struct size_text hit_rate(const cJSON *counts) {
    uint64_t spared = json_count(counts, "hits") + json_count(counts, "joined") +
                      json_count(counts, "remote_hits");
    uint64_t answers = spared + json_count(counts, "misses") + json_count(counts, "bypasses");
    struct size_text rate = {"-"};
    if (answers)
        text_format(rate.text, sizeof rate.text, "%.1f%%",
                    100.0 * (double)spared / (double)answers);
    return rate;
}

static void print_counts(const char *name, const char *indent, const cJSON *total,
                         const cJSON *daemon) {
    printf("%s%-*s %10" PRIu64 " %12" PRIu64 "\n", indent, *indent ? 16 : 18, escaped(name),
           json_count(total, name), json_count(daemon, name));
}

static void print_activity(const cJSON *stats) {
    static const char *const counts[] = {"requests", "hits",     "joined",     "misses",
                                         "bypasses", "compiles", "ahead_used", "ahead_wasted",
                                         "errors",   "evictions"};
    const cJSON *total = json_member(stats, "total");
    printf("\n%s%-18s %10s %12s%s", ansi(BOLD), "", "IN ALL", "THIS DAEMON", ansi(PLAIN));
    if (json_count(total, "since_ms"))
        printf("  (first count %s)", age_field(total, "since_ms").text);
    printf("\n%-18s %10s %12s\n", "hit rate", hit_rate(total).text, hit_rate(stats).text);
    printf("%-18s %10s %12s\n", "time saved", duration_field(total, "saved_ms").text,
           duration_field(stats, "saved_ms").text);
    for (size_t i = 0; i < COUNT_OF(counts); i++) print_counts(counts[i], "", total, stats);
    JSON_EACH (count, total)
        if (text_after(count->string, "remote_") &&
            *json_string(json_member(stats, "remote"), "url"))
            print_counts(count->string, "", total, stats);
    const cJSON *reasons = json_member(total, "reasons");
    if (cJSON_GetArraySize(reasons))
        printf("\n%sWHY REQUESTS DID NOT HIT%s\n", ansi(BOLD), ansi(PLAIN));
    JSON_EACH (reason, reasons)
        if (reason->string)
            print_counts(reason->string, "  ", reasons, json_member(stats, "reasons"));
}

static void print_costliest(const cJSON *programs) {
    if (cJSON_GetArraySize(programs))
        printf("\n%s%9s %8s %8s %10s  COSTLIEST PROGRAMS%s\n", ansi(BOLD), "TIME", "ENTRIES",
               "HITS", "SIZE", ansi(PLAIN));
    JSON_EACH (program, programs)
        printf("%9s %8" PRIu64 " %8" PRIu64 " %10s  %s\n",
               duration_field(program, "compile_ms").text, json_count(program, "entries"),
               json_count(program, "hits"), size_field(program, "size").text,
               escaped_field(program, "program"));
}

static void print_users(const cJSON *users) {
    if (cJSON_GetArraySize(users))
        printf("\n%s%10s %8s %8s %11s %9s %7s  USER%s\n", ansi(BOLD), "SIZE", "HITS", "COMPILES",
               "CONNECTIONS", "IN FLIGHT", "WORKERS", ansi(PLAIN));
    JSON_EACH (user, users)
        printf("%10s %8" PRIu64 " %8" PRIu64 " %11" PRIu64 " %9" PRIu64 " %7" PRIu64 "  %s\n",
               size_field(user, "bytes").text, json_count(user, "hits"),
               json_count(user, "compiles"), json_count(user, "connections"),
               json_count(user, "in_flight"), json_count(user, "busy_workers"), user_field(user));
}

static void prometheus_declare(const char *name, const char *help) {
    printf("# HELP kiln_%s %s\n# TYPE kiln_%s %s\n", name, help, name,
           text_ends_with(name, "_total") ? "counter" : "gauge");
}

/* `label` may be NULL. A field in milliseconds comes out in seconds. */
static void prometheus_sample(const char *name, const char *label, const char *value,
                              const cJSON *object, const char *field) {
    uint64_t count = json_count(object, field);
    printf("kiln_%s", name);
    if (label) {
        printf("{%s=\"", label);
        for (value = escaped(value); *value; value++)
            printf("%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
        printf("\"}");
    }
    if (text_ends_with(field, "_ms"))
        printf(" %" PRIu64 ".%03u\n", count / 1000, (unsigned)(count % 1000));
    else
        printf(" %" PRIu64 "\n", count);
}

static void prometheus_print_unlabelled(const cJSON *stats, const cJSON *total) {
    static const struct {
        const char *name, *field, *help;
    } metrics[] = {
        {"requests_total", "requests", "Compile requests received."},
        {"errors_total", "errors", "Requests that got no result."},
        {"compiles_total", "compiles", "Requests that ran a compiler."},
        {"ahead_used_total", "ahead_used", "Compiles ahead that their program then asked for."},
        {"ahead_wasted_total", "ahead_wasted",
         "Compiles ahead that their program did not ask for."},
        {"crashes_total", "crashes", "Workers that died in a compile."},
        {"evictions_total", "evictions", "Entries evicted from the store."},
        {"saved_seconds_total", "saved_ms", "Compile time that hits were spared."},
        {"remote_uploads_total", "remote_uploads", "Entries sent to the remote cache."},
        {"remote_unsent_total", "remote_unsent", "Entries whose first upload failed."},
        {"remote_rejected_total", "remote_rejected", "Damaged or untrusted entries from it."},
        {"remote_waits_total", "remote_waits", "Waits for another node's compile."},
        {"entries", "entries", "Entries in the store."},
        {"pinned_entries", "pinned", "Entries that are never evicted."},
        {"store_bytes", "bytes", "The size of the store."},
        {"store_max_bytes", "max_bytes", "Its cap, or 0 for none."},
        {"memory_bytes", "memory_bytes", "The size of the memory cache."},
        {"pchs", "count", "Precompiled headers on disk."},
        {"pch_bytes", "bytes", "Their size."},
        {"pch_budget_bytes", "budget", "What KILN_PCH_SIZE and the free space allow them."},
        {"requests_in_flight", "in_flight", "Requests not yet answered."},
        {"max_workers", "max_workers", "The most compiles at once."},
    };
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        prometheus_declare(metrics[i].name, metrics[i].help);
        const cJSON *gauges =
            text_after(metrics[i].name, "pch") ? json_member(stats, "pchs") : stats;
        prometheus_sample(metrics[i].name, NULL, NULL,
                          text_ends_with(metrics[i].name, "_total") ? total : gauges,
                          metrics[i].field);
    }
    prometheus_declare("store_writable", "Whether new results reach the disk.");
    printf("kiln_store_writable %d\n", text_equals(json_string(stats, "store"), "writable"));
    const char *state = json_string(json_member(stats, "remote"), "state");
    prometheus_declare("remote_failing", "Whether the remote cache is down or unusable.");
    printf("kiln_remote_failing %d\n",
           text_equals(state, "down") || text_equals(state, "unusable"));
}

static void prometheus_print(const cJSON *stats) {
    static const char *const outcomes[][2] = {{"hit", "hits"},
                                              {"joined", "joined"},
                                              {"miss", "misses"},
                                              {"bypass", "bypasses"},
                                              {"remote", "remote_hits"}};
    const cJSON *total = json_member(stats, "total"), *reasons = json_member(total, "reasons");
    prometheus_print_unlabelled(stats, total);
    prometheus_declare("results_total", "Results, by how they were got.");
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        prometheus_sample("results_total", "outcome", outcomes[i][0], total, outcomes[i][1]);
    prometheus_declare("reasons_total", "Misses and bypasses, by reason.");
    JSON_EACH (reason, reasons)
        if (reason->string)
            prometheus_sample("reasons_total", "reason", reason->string, reasons, reason->string);
    prometheus_declare("bundle_entries", "Entries in a bundle; 0 if it is refused.");
    JSON_EACH (bundle, json_member(stats, "bundles"))
        prometheus_sample("bundle_entries", "path", json_string(bundle, "path"), bundle, "entries");
    prometheus_declare("program_compile_seconds",
                       "Compile time of the costliest programs' entries.");
    JSON_EACH (program, json_member(stats, "costliest"))
        prometheus_sample("program_compile_seconds", "program", json_string(program, "program"),
                          program, "compile_ms");
}

static bool show_stats(const struct arguments *arguments, struct report *report) {
    if (has_flag(arguments, &flag_prometheus) && report->as_json)
        return usage_error(report, "give --json or --prometheus, not both");
    if (!query_stats(has_flag(arguments, &flag_zero), &report->answer, &report->err)) return false;
    report_merge(report, report->answer.json);
    if (has_flag(arguments, &flag_prometheus)) {
        prometheus_print(report->root);
    } else if (report_begin_text(report)) {
        print_cache(report->root);
        print_activity(report->root);
        print_costliest(json_member(report->root, "costliest"));
        print_users(json_member(report->root, "users"));
    }
    return true;
}

const struct command stats_command = {
    .name = "stats",
    .summary = "show the cache's size, its hits, and why it missed",
    .synopsis = "kiln stats [OPTIONS]",
    .description =
        "Shows sizes, the hit rate, the time saved, the reasons for misses, and the programs that "
        "took longest to compile. The store keeps the counts from one daemon to the next.",
    .example = "kiln stats --json | jq .total.hits",
    .flags = FLAGS(&flag_zero, &flag_prometheus, &flag_user, &flag_json),
    .report = show_stats,
    .covers_all_users = true};
