#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "client/cli/cli.h"

static double number(const cJSON *stats, const char *name) {
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(stats, name);
    return cJSON_IsNumber(item) && item->valuedouble > 0 ? item->valuedouble : 0;
}

static const char *text(const cJSON *stats, const char *name) {
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(stats, name));
    return value ? value : "";
}

static struct size_text size(const cJSON *stats, const char *name) {
    return text_of_size((uint64_t)number(stats, name));
}

static void print_cache(const cJSON *stats) {
    printf("cache       ");
    log_printable(stdout, *text(stats, "cache_path") ? text(stats, "cache_path") : "in memory");
    if (!text_equals(text(stats, "store"), "writable")) printf(" (new results stay in memory)");
    if (*text(stats, "store_note")) {
        printf("\n            ");
        log_printable(stdout, text(stats, "store_note"));
    }
    printf("\nentries     %.0f, taking %s", number(stats, "entries"), size(stats, "bytes").text);
    if (number(stats, "max_bytes") > 0) printf(" of %s", size(stats, "max_bytes").text);
    putchar('\n');
}

static void print_activity(const cJSON *stats) {
    printf("daemon      pid %.0f, with %d of %.0f workers; the counts are since it started\n",
           number(stats, "pid"),
           cJSON_GetArraySize(cJSON_GetObjectItemCaseSensitive(stats, "workers")),
           number(stats, "max_workers"));
    static const char *const counts[] = {"requests", "hits",     "joined", "misses",
                                         "bypasses", "compiles", "errors", "evictions"};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        printf("%-11s %.0f\n", counts[i], number(stats, counts[i]));
    printf("time saved  %.1f s\n", number(stats, "saved_ms") / 1000);

    const cJSON *reasons = cJSON_GetObjectItemCaseSensitive(stats, "reasons");
    if (!cJSON_IsObject(reasons) || !reasons->child) return;
    printf("\nwhy NVRTC ran\n");
    for (const cJSON *reason = reasons->child; reason; reason = reason->next) {
        printf("%7.0f  ", reason->valuedouble);
        log_printable(stdout, reason->string);
        putchar('\n');
    }
}

static enum exit_status run(int argc, char **argv) {
    bool as_json = cli_has_flag(argc, argv, "--json");
    if (argc > 1 + as_json) return cli_misuse(&stats_command, "stats takes only --json");
    char *json;
    kiln_error err;
    kiln_status status = kiln_stats(&json, &err);
    cli_warn_of_fallback();
    cJSON *stats = status == KILN_OK ? cJSON_Parse(json) : NULL;
    free(json);
    if (!stats) {
        log_line("%s", status ? err.text : "the daemon's figures are not JSON; run `kiln stop`");
        return EXIT_OTHER;
    }
    if (as_json) {
        json_print(stats);
        return EXIT_DONE;
    }
    print_cache(stats);
    print_activity(stats);
    cJSON_Delete(stats);
    return EXIT_DONE;
}

const struct command stats_command = {.name = "stats",
                                      .summary =
                                          "show the cache's size, its hits, and why it missed",
                                      .help = "Usage: kiln stats [--json]\n"
                                              "\n"
                                              "Shows the cache's size, and the daemon's counts "
                                              "since it started. Starts a daemon if none\n"
                                              "runs.\n"
                                              "\n"
                                              "Example:\n"
                                              "  kiln stats --json | jq .hits\n",
                                      .run = run};
