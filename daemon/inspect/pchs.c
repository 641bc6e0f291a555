/* What the commands see of a tenant's PCH directory, and remove from it. */
#include "base/clock.h"
#include "base/text.h"
#include "cache/pch_dir.h"
#include "daemon/inspect/inspect.h"
#include "daemon/os/store_location.h"

#define TAG_DIGITS 16

static bool locate(const struct inspection *inspection, char out[PATH_MAX]) {
    const struct tenant *tenant = inspection->query.tenant;
    return store_location_of_pchs(tenant->config, tenant->dir, out);
}

static bool has_probe_image(const struct pch_file *files, size_t count, const char *tag) {
    char prefix[PCH_NAME_SIZE];
    text_format(prefix, sizeof prefix, PCH_PROBE_PREFIX "%s-image-", tag);
    while (count && !text_after(files[count - 1].name, prefix)) count--;
    return count;
}

/* A worker publishes probe-TAG-tried before it probes a build, and probe-TAG-passed afterwards. The
 * probe is not over while it has an image. */
static void describe_probes(cJSON *probes, const struct pch_dir *dir) {
    struct buffer found = BUFFER_UP_TO(MIB);
    pch_dir_list(dir, PCH_PROBE_PREFIX, &found);
    const struct pch_file *files = (const struct pch_file *)found.at;
    for (size_t i = 0; i < found.size / sizeof *files; i++) {
        const char *rest = text_after(files[i].name, PCH_PROBE_PREFIX);
        if (strspn(rest, HEX_DIGITS) != TAG_DIGITS) continue;
        char tag[TAG_DIGITS + 1];
        text_format(tag, sizeof tag, "%.*s", TAG_DIGITS, rest);
        if (text_equals(rest + TAG_DIGITS, "-passed")) {
            cJSON_DeleteItemFromObjectCaseSensitive(probes, tag);
            json_add_text(probes, tag, "passed");
        } else if (text_equals(rest + TAG_DIGITS, "-tried") && !json_member(probes, tag) &&
                   !has_probe_image(files, found.size / sizeof *files, tag)) {
            json_add_text(probes, tag, "failed");
        }
    }
    buffer_free(&found);
}

void describe_pchs(struct inspection *inspection) {
    struct pch_dir dir = PCH_DIR_EMPTY;
    bool is_in_store = locate(inspection, dir.path);
    struct pch_usage usage = pch_dir_trim(dir.path, &(struct pch_trim){.is_dry = true});
    cJSON *pchs = json_add_object(inspection->answer, "pchs");
    json_add_text(pchs, "path", *dir.path ? dir.path : NULL);
    json_add_flag(pchs, "moved", !is_in_store);
    json_add_count(pchs, "count", usage.count + usage.removed_count);
    json_add_count(pchs, "bytes", usage.bytes + usage.removed_bytes);
    json_add_count(pchs, "max_bytes", inspection->pch_size);
    json_add_count(pchs, "budget",
                   *dir.path ? min_u64(inspection->pch_size, usage.space_limit) : 0);
    describe_probes(json_add_object(pchs, "probes"), &dir);
}

void tidy_pchs(struct inspection *inspection) {
    const cJSON *asked = inspection->asked;
    struct pch_trim trim = {.budget = inspection->pch_size,
                            .clears = json_flag(asked, "clear"),
                            .is_dry = json_flag(asked, "dry_run")};
    if (!trim.clears && !json_flag(asked, "collect")) return;
    if (json_member(asked, "older_ms")) {
        uint64_t now_ms = (uint64_t)clock_wall_us() / 1000;
        uint64_t age_ms = min_u64(json_count(asked, "older_ms"), now_ms);
        trim.used_before_ns = (int64_t)(now_ms + 1 - age_ms) * (NS_PER_SECOND / 1000);
    }
    char path[PATH_MAX];
    locate(inspection, path);
    struct pch_usage usage = pch_dir_trim(path, &trim);
    cJSON *pchs = json_add_object(inspection->answer, "pchs");
    json_add_count(pchs, "count", usage.removed_count);
    json_add_count(pchs, "size", usage.removed_bytes);
    json_add_count(pchs, "kept", usage.count);
    json_add_count(pchs, "bytes", usage.bytes);
}
