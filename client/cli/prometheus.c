#include "client/cli/prometheus.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/cli/terminal.h"

static void declare(const char *name, const char *help) {
    printf("# HELP kiln_%s %s\n# TYPE kiln_%s %s\n", name, help, name,
           text_ends_with(name, "_total") ? "counter" : "gauge");
}

/* `label` may be NULL. A field in milliseconds comes out in seconds. */
static void sample(const char *name, const char *label, const char *value, const cJSON *object,
                   const char *field) {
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

static void print_plain(const cJSON *stats, const cJSON *total) {
    static const struct {
        const char *name, *field, *help;
    } metrics[] = {
        {"requests_total", "requests", "Compile requests received."},
        {"errors_total", "errors", "Requests that got no result."},
        {"compiles_total", "compiles", "Requests that ran a compiler."},
        {"crashes_total", "crashes", "Workers that died in a compile."},
        {"evictions_total", "evictions", "Entries evicted from the store."},
        {"saved_seconds_total", "saved_ms", "Compile time that hits were spared."},
        {"remote_uploads_total", "remote_uploads", "Entries sent to the remote cache."},
        {"remote_unsent_total", "remote_unsent", "Entries that could not be sent to it."},
        {"remote_rejected_total", "remote_rejected", "Damaged or untrusted entries from it."},
        {"remote_waits_total", "remote_waits", "Waits for another node's compile."},
        {"entries", "entries", "Entries in the store."},
        {"pinned_entries", "pinned", "Entries that are never evicted."},
        {"store_bytes", "bytes", "The size of the store."},
        {"store_max_bytes", "max_bytes", "Its cap, or 0 for none."},
        {"memory_bytes", "memory_bytes", "The size of the memory cache."},
        {"requests_in_flight", "in_flight", "Requests not yet answered."},
        {"max_workers", "max_workers", "The most compiles at once."},
    };
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        declare(metrics[i].name, metrics[i].help);
        sample(metrics[i].name, NULL, NULL,
               text_ends_with(metrics[i].name, "_total") ? total : stats, metrics[i].field);
    }
    declare("store_writable", "Whether new results reach the disk.");
    printf("kiln_store_writable %d\n", text_equals(json_string(stats, "store"), "writable"));
    const char *state = json_string(json_member(stats, "remote"), "state");
    declare("remote_failing", "Whether the remote cache is down or unusable.");
    printf("kiln_remote_failing %d\n",
           text_equals(state, "down") || text_equals(state, "unusable"));
}

void prometheus_print(const cJSON *stats) {
    static const char *const outcomes[][2] = {{"hit", "hits"},
                                              {"joined", "joined"},
                                              {"miss", "misses"},
                                              {"bypass", "bypasses"},
                                              {"remote", "remote_hits"}};
    const cJSON *total = json_member(stats, "total"), *reasons = json_member(total, "reasons");
    print_plain(stats, total);
    declare("results_total", "Results, by how they were got.");
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        sample("results_total", "outcome", outcomes[i][0], total, outcomes[i][1]);
    declare("reasons_total", "Misses and bypasses, by reason.");
    JSON_EACH (reason, reasons)
        if (reason->string)
            sample("reasons_total", "reason", reason->string, reasons, reason->string);
    declare("bundle_entries", "Entries in a bundle; 0 if it is refused.");
    JSON_EACH (bundle, json_member(stats, "bundles"))
        sample("bundle_entries", "path", json_string(bundle, "path"), bundle, "entries");
    declare("program_compile_seconds", "Compile time of the costliest programs' entries.");
    JSON_EACH (program, json_member(stats, "costliest"))
        sample("program_compile_seconds", "program", json_string(program, "program"), program,
               "compile_ms");
}
