/* What `kiln run` tells about a run: its trace, its summary and its warning. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/host_programs.h"
#include "tests/support/link_files.h"
#include "tests/system/cache_helpers.h"

static bool is_slice(const cJSON *event) {
    return text_equals(json_text(event, "ph"), "X");
}

/* Perfetto drops a slice that overlaps another of its thread without lying inside it. */
static const cJSON *events_in(const char *text) {
    const cJSON *events = cJSON_GetObjectItem(parse_json(text), "traceEvents");
    JSON_EACH (a, events) {
        JSON_EACH (b, events) {
            if (!is_slice(a) || !is_slice(b) || json_number(a, "tid") != json_number(b, "tid"))
                continue;
            long start = json_number(b, "ts"), end = json_number(a, "ts") + json_number(a, "dur");
            if (start > json_number(a, "ts") && start < end && start + json_number(b, "dur") > end)
                ck_abort_msg("slices overlap in %.1500s", text);
        }
    }
    return events;
}

/* "NAME DETAIL" for each slice of the category, in the order of time, joined by " | ". */
static const char *slices_of(const cJSON *events, const char *category, const char *detail) {
    const char *list = "";
    for (long after = -1;;) {
        const cJSON *next = NULL;
        JSON_EACH (event, events)
            if (text_equals(json_string(event, "cat"), category) &&
                json_number(event, "ts") > after &&
                (!next || json_number(event, "ts") < json_number(next, "ts")))
                next = event;
        if (!next) return list;
        after = json_number(next, "ts");
        list = format("%s%s%s %s", list, *list ? " | " : "", json_text(next, "name"),
                      json_string(json_member(next, "args"), detail));
    }
}

TEST(the_trace_has_each_process_and_compile) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    put_file("job.sh", "./user 'a\"b.cu' \"$1\"; { sh -c 'kill -KILL $$'; } 2>/dev/null\n"
                       "\"$2\" run --trace inner.json ./user 'a\"b.cu' \"$1\"\n"
                       "KILN_DISABLE=1 exec ./user dir/c.cu 'not code'");
    struct run run =
        RUN_KILN(0, "run", "--trace", "t.json", "sh", "job.sh", kernel_storing("", "1"), KILN);
    ck_assert_str_eq(run.err, "");
    const cJSON *events = events_in(get_file("t.json"));
    ck_assert_str_eq(slices_of(events, "compile", "outcome"),
                     "a\"b.k miss | a\"b.k hit | c.cu direct");
    assert_contains(slices_of(events, "compile", "reason"), "c.cu KILN_DISABLE is on");
    ck_assert_str_eq(slices_of(events, "process", "end"),
                     "sh job.sh exec | user exit | sh not seen | kiln run not seen | user exit | "
                     "user exit");
    ck_assert_str_eq(slices_of(events_in(get_file("inner.json")), "compile", "outcome"),
                     "a\"b.k hit");
}
END_TEST

TEST(a_hit_saves_its_entrys_compile_time_less_its_wait) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    run_under_kiln(ARGV("./user", "k.cu", ""));
    const cJSON *totals = parse_json(RUN_KILN(0, "run", "--json", "./user", "k.cu", "").err);
    long compile_ms = json_number(item_of(KILN_JSON(0, "ls"), "entries", 0), "compile_ms");
    long most = compile_ms - json_number(totals, "wait_ms");
    ck_assert_int_gt(compile_ms, 0);
    ck_assert_int_le(json_number(totals, "saved_ms"), most > 0 ? most : 0);
    ck_assert_int_ge(json_number(totals, "saved_ms"), most - 1);
}
END_TEST

TEST(threads_and_forks_have_tracks_of_their_own) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    expect_outcomes(run_under_kiln(USER("k.cu", kernel_storing("", "1"))).err, "miss");
    setenv("USER_THREADS", "1", 1);
    RUN_KILN(0, "run", "--trace=t.json", "./user", "k.cu", kernel_storing("", "1"), "-arch=sm_80");
    long threads = 0, named_threads = 0, processes = 0, compiles = 0, last_thread = 0;
    JSON_EACH (event, events_in(get_file("t.json"))) {
        named_threads += text_equals(json_text(event, "name"), "thread_name");
        processes += text_equals(json_text(event, "name"), "process_name");
        if (!text_equals(json_string(event, "cat"), "compile")) continue;
        compiles++;
        threads += json_number(event, "tid") != last_thread;
        last_thread = json_number(event, "tid");
        ck_assert(cJSON_GetNumberValue(json_member(json_member(event, "args"), "wait_ms")) > 0);
    }
    ck_assert_int_eq(compiles, 81);
    ck_assert_int_eq(threads, 9);
    ck_assert_int_eq(named_threads, 9);
    ck_assert_int_eq(processes, 5);
}
END_TEST

TEST(a_command_that_fails_still_has_a_trace) {
    RUN_KILN(128 + SIGKILL, "run", "--trace", "t.json", "sh", "-c", "kill -KILL $$");
    ck_assert_str_eq(slices_of(events_in(get_file("t.json")), "process", "end"), "sh signal");
    RUN_KILN(127, "run", "--trace", "t.json", "./absent");
    ck_assert_str_eq(slices_of(events_in(get_file("t.json")), "process", "end"), "absent exit");
    assert_contains(get_file("t.json"), "\"status\":127");
    struct run run = RUN_KILN(1, "run", "--trace", "-", "false");
    ck_assert_str_eq(slices_of(events_in(run.out), "process", "end"), "false exit");
}
END_TEST

TEST(a_trace_that_cannot_be_written_is_reported) {
    struct run run = RUN_KILN(3, "run", "--trace", "absent/t.json", "echo", "ran");
    assert_contains(run.err, "cannot write absent/t.json: No such file");
    ck_assert_str_eq(run.out, "");
    assert_contains(RUN_KILN(3, "run", "--trace", ".", "true").err, "Is a directory");
    assert_contains(RUN_KILN(2, "run", "--trace").err, "--trace");
    RUN_KILN(2, "run", "--trace=", "true");

    dir_make("gone", &(struct error){0});
    run = RUN_KILN(0, "run", "--trace", "gone/t.json", "rmdir", "gone");
    assert_contains(run.err, "no trace: cannot write gone/t.json");
}
END_TEST

TEST(links_are_counted_and_go_by_their_kernels) {
    put_link_inputs("k", "template <int N> __global__ void fill(int *p) { *p = N; }\n"
                         "template __global__ void fill<1>(int *);");
    build_host("user", "link_caller", "");
    const char *script = "for i in 1 2; do ./user \"$0\" -arch=sm_80 -lto 3:k.ltoir; done";
    struct run run =
        RUN_KILN(0, "run", "--summary", "--trace=t.json", "sh", "-c", script, nvjitlink_library());
    assert_contains(run.err, "################ link.fill<...>\n"
                             "kiln: 0 hits, 0 compiles, 1 link hit, 1 link, ");
    ck_assert_str_eq(slices_of(events_in(get_file("t.json")), "link", "outcome"),
                     "link.fill<...> miss | link.fill<...> hit");
    ck_assert_str_eq(column_of(KILN_JSON(0, "ls", "link"), "entries", "command"), "user");

    const cJSON *totals =
        parse_json(RUN_KILN(0, "run", "--json", "sh", "-c", script, nvjitlink_library()).err);
    ck_assert_int_eq(json_number(totals, "link_hits"), 2);
    ck_assert_int_eq(json_number(totals, "links") + json_number(totals, "hits"), 0);
    ck_assert_int_eq(count_of(totals, "costliest"), 0);
}
END_TEST

TEST(one_label_is_in_the_log_the_bars_and_the_listing) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *name = repeat('n', 150), *shown = format("%.108s...", name);
    const char *source = format("__global__ void %s() {}", name);
    setenv("KILN_LOG", "1", 1);
    setenv("KILN_BASE_DIRS", test_dir(), 1); /* the client then rewrites the reply */
    struct run run = RUN_KILN(0, "run", "--summary", "./user", "default_program", source, "-dlto",
                              format("-I%s", test_dir()), "-DKEY=secret");
    assert_contains(run.err, format("]: %s: miss in ", shown));
    assert_contains(run.err, format("# %s\n", shown));
    assert_contains(RUN_KILN(0, "ls").out, format(" user                   %s\n", shown));
    ck_assert_str_eq(LABELS("ls", "default_program"), name);
    assert_contains(RUN_KILN(0, "show", name).out, "asked by    user\n");

    /* The command is outside the key, and a bundle keeps it and the label without the source. */
    ck_assert_int_eq(rename("user", "other"), 0);
    run = RUN_KILN(0, "run", "./other", "default_program", source, "-dlto",
                   format("-I%s", test_dir()), "-DKEY=secret");
    assert_contains(run.err, format("]: %s: hit in ", shown));
    RUN_KILN(0, "export", "--no-source", "-o", "b.kiln");
    use_cache("second");
    RUN_KILN(0, "import", "b.kiln");
    ck_assert_str_eq(json_text(KILN_JSON(0, "show", name), "command"), "user");
    RUN_KILN(0, "verify");
}
END_TEST

static const char *summary_after_loading(const char *library) {
    return RUN_KILN(0, "run", "--summary", "./loader", library).err;
}

/* No package that the tests can fetch has the static library. NVRTC under another soname is the
 * same to Kiln: a file that contains NVRTC and is not called so. */
TEST(static_linking_is_blamed_only_if_a_loaded_file_contains_nvrtc) {
    static const char soname[] = "libnvrtc.so.12";
    const char *library = nvrtc_library(NVRTC_12_0), *bytes = get_file(library);
    size_t size = size_of_file(library);
    memcpy(memmem(bytes, size, soname, sizeof soname), "libother.so.12", sizeof soname);
    put_bytes("libother.so", (struct slice){(const uint8_t *)bytes, size});
    build_host("loader", "library_loader", "");
    assert_contains(summary_after_loading("./libother.so"),
                    format("static linking has put it inside %s/libother.so", test_dir()));
    assert_contains(summary_after_loading(library), "though it was loaded");
    ck_assert_str_eq(summary_after_loading(nvjitlink_library()), "kiln: NVRTC was never reached\n");
}
END_TEST

TEST(a_run_that_cannot_cache_says_so_once) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("TMPDIR", test_dir(), 1);
    const char *script = "./user k.cu ''; ./user k.cu ''; \"$0\" run ./user k.cu ''";
    ck_assert_str_eq(RUN_KILN(0, "run", "./user", "k.cu", "", "--unknown-option").err, "");
    restart_daemon();
    setenv("KILN_WORKERS", "many", 1);
    for (int round = 0; round < 2; round++) {
        const char *said = RUN_KILN(0, "run", "sh", "-c", script, KILN).err;
        ck_assert_msg(count_of_text(said, "\n") == 1, "%s", said);
        assert_contains(said, "kiln: warning: running without the cache: cannot reach a daemon");
        assert_contains(said, "KILN_WORKERS");
    }
    /* For a name like CuPy's, a lookup is the first to meet the failure. */
    const char *hashed = format("%s/tmp/%s.cu", test_dir(), repeat('a', 40));
    assert_contains(RUN_KILN(0, "run", "./user", hashed, "").err, "KILN_WORKERS");
    glob_t left;
    ck_assert_int_eq(glob("kiln-warned-*", 0, NULL, &left), 0);
    ck_assert_uint_eq(left.gl_pathc, 1);
    globfree(&left);

    ck_assert_str_eq(RUN_KILN(0, "run", "true").err, "");
    setenv("KILN_DISABLE", "1", 1);
    ck_assert_str_eq(RUN_KILN(0, "run", "./user", "k.cu", "").err, "");
    unsetenv("KILN_WORKERS");
}
END_TEST
