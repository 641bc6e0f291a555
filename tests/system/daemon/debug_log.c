/* The debug level of the daemon's log, which follows each request through its states. */
#include "tests/support/service.h"

static const struct test_job job = {.text = "#include \"h.h\"\n__global__ void k() {}"};

/* What the log says after "request NUMBER: ", for each of that request's lines. */
static const char *lines_of_request(int number) {
    const char *prefix = format("request %d: ", number), *lines = "";
    for (const char *at = get_file(SERVICE_LOG); (at = strstr(at, prefix));) {
        at += strlen(prefix);
        lines = format("%s%.*s | ", lines, (int)strcspn(at, "\n"), at);
    }
    return lines;
}

TEST(the_debug_log_follows_a_miss_and_a_hit) {
    put_file("h.h", "\n");
    start_service("log_level = debug");
    expect(&job, KILN_MISS);
    expect(&job, KILN_HIT);
    stop_service();
    const char *miss = lines_of_request(1), *hit = lines_of_request(2);
    assert_contains(miss, "preparing -> searching | searching -> loading | loading -> searching");
    assert_contains(miss, "searching -> waiting | waiting -> serving | serving -> waiting");
    assert_contains(miss, "serving -> waiting | replied miss, new after");
    assert_contains(miss, "waiting -> done");
    assert_contains(hit, "preparing -> searching | searching -> checking");
    assert_contains(hit, "replied hit after");
    const char *key = strstr(miss, "wants key ");
    ck_assert_ptr_nonnull(key);
    assert_contains(get_file(SERVICE_LOG), format("job for key %.12s: compiling -> publishing",
                                                  key + strlen("wants key ")));
}

TEST(a_reload_turns_the_debug_log_on_and_refuses_an_unknown_level) {
    put_file("h.h", "\n");
    start_service("");
    expect(&job, KILN_MISS);
    reload_service("log_level = debug");
    expect(&job, KILN_HIT);
    reload_service("log_level = chatty");
    expect(&job, KILN_HIT);
    stop_service();
    ck_assert_str_eq(lines_of_request(1), "");
    assert_contains(lines_of_request(2), "replied hit");
    assert_contains(lines_of_request(3), "replied hit");
    assert_contains(get_file(SERVICE_LOG), "must be error, warning, info or debug");
}
