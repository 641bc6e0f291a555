#include "tests/system/remote/nodes.h"

#include <glob.h>

#include "base/clock.h"

void use_remote(const char *url) {
    setenv("KILN_REMOTE", url, 1);
    /* A busy machine must not look like a dead server. */
    setenv("KILN_REMOTE_TIMEOUT", "60", 0);
}

void use_keys(const char *signing, const char *trusted) {
    const char *const variables[] = {"KILN_SIGNING_KEY", "KILN_TRUSTED_KEYS"};
    const char *const values[] = {signing, trusted};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (values[i])
            setenv(variables[i], values[i], 1);
        else
            unsetenv(variables[i]);
}

void use_node(int number) {
    kiln_disconnect();
    setenv("KILN_CACHE_PATH", format("%s/node%d", test_dir(), number), 1);
}

void move_to_new_node(void) {
    static int moves;
    use_cache(format("new%d", ++moves));
}

const char *remote_text(const char *name) {
    return json_string(json_member(daemon_stats(), "remote"), name);
}

void await_remote_state(const char *state) {
    while (!text_equals(remote_text("state"), state)) clock_sleep_ms(20);
}

static size_t find_objects(const char *dir, const char **ret_first) {
    glob_t found;
    size_t count = glob(format("%s/*/*.[0-7]", dir), 0, NULL, &found) ? 0 : found.gl_pathc;
    *ret_first = count ? format("%s", found.gl_pathv[0]) : NULL;
    globfree(&found);
    return count;
}

size_t count_objects(const char *dir) {
    return find_objects(dir, &(const char *){0});
}

const char *only_object(const char *dir) {
    const char *path;
    ck_assert_uint_eq(find_objects(dir, &path), 1);
    return path;
}

struct test_job job_storing(int value) {
    return (struct test_job){.text = kernel_storing("", format("%d", value))};
}

void upload_storing(int value) {
    struct test_job job = job_storing(value);
    expect_value(&job, KILN_MISS, value);
    move_to_new_node();
}

const kiln_result *expect_miss_for(int value, const char *reason) {
    struct test_job job = job_storing(value);
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_int_eq(stored_value(result), value);
    ck_assert_str_eq(json_text(json_member(KILN_JSON(0, "why"), "miss"), "reason"), reason);
    return result;
}

void expect_finding(const char *check, const char *verdict, const char *detail) {
    const cJSON *report = KILN_JSON(text_equals(verdict, "failure") ? 3 : 0, "doctor");
    JSON_EACH (item, json_member(report, "checks")) {
        if (!text_equals(json_text(item, "check"), check)) continue;
        ck_assert_str_eq(json_text(item, "verdict"), verdict);
        assert_contains(json_text(item, "detail"), detail);
        ck_assert(text_equals(verdict, "ok") || text_equals(verdict, "note") ||
                  *json_text(item, "fix"));
        return;
    }
    ck_abort_msg("there is no check of %s", check);
}

void preload(const char *library) {
    setenv("LD_PRELOAD", format(TEST_BUILD "/tests/fakes/%s", library), 1);
    setenv("ASAN_OPTIONS", format("%s:verify_asan_link_order=0", getenv("ASAN_OPTIONS")), 1);
}
