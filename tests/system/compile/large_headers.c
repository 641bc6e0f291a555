/* Requests with large in-memory headers, which are looked up in short first. */
#include <unistd.h>

#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

#define SOURCE kernel_storing("#include <memory.h>\n#include \"disk.h\"\n", "IN_MEMORY + ON_DISK")

/* `comment` stands in the middle of 400 KB. */
static const char *large_header(int value, const char *comment) {
    const char *padding = repeat(' ', 200000);
    return format("#define IN_MEMORY %d\n%s/* %s */%s", value, padding, comment, padding);
}

static struct test_job job_with(int value, const char *comment) {
    return (struct test_job){.text = SOURCE,
                             .headers = {{"memory.h", large_header(value, comment)}}};
}

/* How the daemon's requests came: `s` for one in short, and `w` for a whole one. */
static const char *forms_of_requests(void) {
    const char *forms = "";
    for (const char *at = get_file(SERVICE_LOG); (at = strstr(at, "wants key ")); at++)
        forms = format("%s%c", forms, strchr(at, '\n')[-1] == 't' ? 's' : 'w');
    return forms;
}

TEST(a_hit_does_not_send_the_headers_even_to_a_new_daemon) {
    put_file("disk.h", "#define ON_DISK 10\n");
    struct test_job job = job_with(1, "a");
    start_service("log_level = debug");
    expect_value(&job, KILN_MISS, 11);
    expect_value(&job, KILN_HIT, 11);
    ck_assert_int_eq(daemon_count("requests"), 2);
    stop_service();
    ck_assert_str_eq(forms_of_requests(), "sws");
    unlink(SERVICE_LOG);
    start_service("log_level = debug");
    expect_value(&job, KILN_HIT, 11);
    stop_service();
    ck_assert_str_eq(forms_of_requests(), "s");
}
END_TEST

TEST(a_short_request_is_never_stale) {
    put_file("disk.h", "#define ON_DISK 10\n");
    struct test_job job = job_with(1, "a"), edited = job_with(2, "a"), commented = job_with(1, "b");
    expect_value(&job, KILN_MISS, 11);
    expect_value(&edited, KILN_MISS, 12);
    assert_contains(kiln_result_reason(expect(&commented, KILN_MISS)), "memory.h");
    put_file("disk.h", "#define ON_DISK 20\n");
    assert_contains(kiln_result_reason(expect(&job, KILN_MISS)), "disk.h");
    expect_value(&job, KILN_HIT, 21);
    job.options[0] = "-DUNUSED";
    expect_value(&job, KILN_MISS, 21);
    RUN_KILN(0, "clear");
    expect_value(&job, KILN_MISS, 21);
}
END_TEST

TEST(a_compile_error_hits_in_short_too) {
    struct test_job job = job_with(1, "a");
    assert_contains(kiln_result_log(expect(&job, KILN_MISS)), "disk.h");
    assert_contains(kiln_result_log(expect(&job, KILN_HIT)), "disk.h");
    ck_assert_int_eq(daemon_count("requests"), 2);
}
END_TEST

TEST(a_header_that_reads_the_clock_is_never_cached) {
    put_file("disk.h", "#define ON_DISK 10\n");
    struct test_job job = job_with(1, "__TIME__");
    expect_value(&job, KILN_BYPASS, 11);
    expect_value(&job, KILN_BYPASS, 11);
}
END_TEST

/* The two slots get each other's keys, which only their checksums can tell. */
TEST(damage_to_the_hints_costs_no_hit) {
    enum { SLOT_SIZE = 96, KEY_AT = 32, KEY_SIZE = 32 };
    put_file("disk.h", "#define ON_DISK 10\n");
    struct test_job jobs[] = {job_with(1, "a"), job_with(2, "a")};
    expect_value(&jobs[0], KILN_MISS, 11);
    expect_value(&jobs[1], KILN_MISS, 12);

    static const char zeros[SLOT_SIZE];
    struct slice file = {(const uint8_t *)get_file("cache/hints"), size_of_file("cache/hints")};
    uint8_t *keys[2], first_key[KEY_SIZE];
    size_t count = 0;
    for (size_t at = 0; at < file.size; at += SLOT_SIZE) {
        if (memcmp(file.at + at, zeros, SLOT_SIZE) == 0) continue;
        ck_assert_uint_lt(count, COUNT_OF(keys));
        keys[count++] = (uint8_t *)file.at + at + KEY_AT;
    }
    ck_assert_uint_eq(count, COUNT_OF(keys));
    memcpy(first_key, keys[0], KEY_SIZE);
    memcpy(keys[0], keys[1], KEY_SIZE);
    memcpy(keys[1], first_key, KEY_SIZE);
    put_bytes("cache/hints", file);
    expect_value(&jobs[0], KILN_HIT, 11);
    expect_value(&jobs[1], KILN_HIT, 12);
}
END_TEST

TEST(an_entry_from_a_remote_cache_is_stored_with_its_whole_request) {
    put_file("disk.h", "#define ON_DISK 10\n");
    setenv("KILN_REMOTE_SOURCE", "1", 1);
    use_remote(dir_url());
    struct test_job job = job_with(1, "a");
    expect_value(&job, KILN_MISS, 11);
    move_to_new_node();
    for (int round = 0; round < 2; round++) {
        const char *id = kiln_result_id(expect(&job, KILN_REMOTE));
        ck_assert_str_eq(RUN_KILN(0, "show", id, "--header", "memory.h").out, job.headers[0].text);
        RUN_KILN(0, "clear");
    }
}
END_TEST

TEST(the_dropin_hits_in_short_from_a_new_temporary_directory) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("USER_HEADER", "large.h", 1);
    setenv("TMPDIR", test_dir(), 1);
    start_service("log_level = debug");
    static const char *const expected[] = {"miss", "hit", "miss"};
    for (int i = 0; i < 3; i++) {
        put_file("large.h", large_header(i / 2, "a"));
        put_file(format("tmp%d/disk.h", i), "#define ON_DISK 10\n");
        const char *name = format("%s/tmp%d/k.cu", test_dir(), i);
        expect_outcomes(run_with_and_without_kiln(USER(name, SOURCE)), expected[i]);
    }
    stop_service();
    ck_assert_str_eq(forms_of_requests(), "swssw");
}
END_TEST
