/* Programs by name. */
#include <sqlite3.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define TEMPLATE "template <int N> __global__ void fill(int *p) { *p = N; }\n"

static kiln_error err;

static kiln_status register_job(const char *name, struct test_job job) {
    kiln_source source = source_of(&job);
    return kiln_register(name, &source, &err);
}

static void keep_value(const char *name, const char *value) {
    struct test_job job = {.text = kernel_storing(TEMPLATE, value)};
    ck_assert_msg(register_job(name, job) == KILN_OK, "%s", err.text);
}

static long value_of(kiln_program *program) {
    kiln_result *result;
    kiln_status status = kiln_program_kernel(program, "fill", ARGV("1"), 1, &result, &err);
    ck_assert_msg(status == KILN_OK, "%s", err.text);
    long value = stored_value(result);
    kiln_result_free(result);
    return value;
}

static long value_by_name(const char *name, const kiln_source *additions) {
    kiln_program *program;
    ck_assert_msg(kiln_program_open(name, additions, &program, &err) == KILN_OK, "%s", err.text);
    long value = value_of(program);
    kiln_program_free(program);
    return value;
}

TEST(another_process_instantiates_by_name_alone_after_a_restart) {
    keep_value("it's \"mine\" é", "1");
    restart_daemon();
    const char *const *command =
        ARGV(KILN, "compile", "--program", "it's \"mine\" é", "--kernel", "fill<7>", "--json");
    const cJSON *json = parse_json(run_program(command).out);
    ck_assert_str_eq(json_text(cJSON_GetObjectItem(json, "lowered"), "fill<7>"),
                     "_Z4fillILi7EEvPi");
    ck_assert_str_eq(json_text(json, "arch"), "sm_80");
    ck_assert_str_eq(json_text(parse_json(run_program(command).out), "cache"), "hit");
}
END_TEST

TEST(only_registering_replaces_a_program) {
    keep_value("k.cu", "1");
    kiln_program *before;
    ck_assert_int_eq(kiln_program_open("k.cu", NULL, &before, &err), KILN_OK);
    expect_value(&(struct test_job){.text = kernel_storing(TEMPLATE, "2")}, KILN_MISS, 2);
    ck_assert_int_eq(value_by_name("k.cu", NULL), 1);
    keep_value("k.cu", "3");
    ck_assert_int_eq(value_by_name("k.cu", NULL), 3);
    ck_assert_int_eq(value_of(before), 1);
    kiln_program_free(before);
}
END_TEST

TEST(headers_on_disk_are_found_from_anywhere_and_stay_fresh) {
    put_file("src/k.cu",
             kernel_storing("#include \"beside.h\"\n#include <far.h>\n" TEMPLATE, "A + B + C"));
    put_file("src/beside.h", "#define A 1\n");
    put_file("inc/far.h", "#define B 10\n");
    put_file("first.h", "#define C 100\n");
    ck_assert_int_eq(
        RUN(KILN, "register", "p", "src/k.cu", "-I", "inc", "--", "-include", "first.h").status, 0);
    unlink("src/k.cu");
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(value_by_name("p", NULL), 111);
    put_file(format("%s/inc/far.h", test_dir()), "#define B 20\n");
    ck_assert_int_eq(value_by_name("p", NULL), 121);
}
END_TEST

TEST(an_opener_adds_options_and_replaces_headers_and_the_architecture) {
    struct test_job job = {.text = kernel_storing("#include <a.h>\n#include <b.h>\n" TEMPLATE,
                                                  "__CUDA_ARCH__ + A + B + C"),
                           .options = {"-DC=0"},
                           .headers = {{"a.h", "#define A 1"}, {"b.h", "#define B 2"}}};
    ck_assert_int_eq(register_job("p", job), KILN_OK);
    ck_assert_int_eq(value_by_name("p", NULL), 803);
    job = (struct test_job){.arch = "9.0", .options = {"-w"}, .headers = {{"b.h", "#define B 20"}}};
    kiln_source additions = source_of(&job);
    ck_assert_int_eq(value_by_name("p", &additions), 921);
}
END_TEST

TEST(a_program_outlasts_eviction_and_counts_against_the_cap) {
    setenv("KILN_MAX_SIZE", "100K", 1);
    keep_value("p", "1");
    for (int i = 0; !daemon_count("evictions"); i++)
        expect(&(struct test_job){.text = kernel_storing("", format("%d", i))}, KILN_MISS);
    ck_assert_int_eq(register_job("p", (struct test_job){.text = repeat(' ', 200 * KIB)}),
                     KILN_ESTORE);
    assert_contains(err.text, "KILN_MAX_SIZE");
    ck_assert_int_eq(value_by_name("p", NULL), 1);
}
END_TEST

TEST(a_damaged_program_is_refused_until_it_is_registered_again) {
    keep_value("p", "1");
    restart_daemon();
    sqlite3 *db;
    ck_assert_int_eq(sqlite3_open("cache/kiln.db", &db), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(db, "UPDATE programs SET definition = x'00'", NULL, NULL, NULL),
                     SQLITE_OK);
    sqlite3_close(db);
    kiln_program *program;
    ck_assert_int_eq(kiln_program_open("p", NULL, &program, &err), KILN_ESTORE);
    assert_contains(err.text, "register it again");
    keep_value("p", "1");
    ck_assert_int_eq(value_by_name("p", NULL), 1);
}
END_TEST

TEST(without_a_store_registering_fails_and_says_why) {
    unsetenv("KILN_CACHE_PATH");
    unsetenv("HOME");
    ck_assert_int_eq(register_job("p", (struct test_job){.text = ""}), KILN_ESTORE);
    assert_contains(err.text, "set HOME or KILN_CACHE_PATH");
}
END_TEST

static int pass(void *context, const char *name, const char **text, size_t *size) {
    (void)context, (void)name, (void)text, (void)size;
    return 0;
}

TEST(wrong_calls_about_names_get_a_code_and_a_sentence) {
    kiln_program *program;
    kiln_result *result;
    struct test_job empty = {.text = ""};
    ck_assert_int_eq(kiln_program_open("nobody", NULL, &program, &err), KILN_ENOTFOUND);
    assert_contains(err.text, "\"nobody\"");
    ck_assert_ptr_null(program);
    ck_assert_int_eq(kiln_unregister("nobody", &err), KILN_ENOTFOUND);
    ck_assert_int_eq(kiln_unregister(NULL, NULL), KILN_EINVAL);
    ck_assert_int_eq(kiln_program_open(NULL, NULL, &program, NULL), KILN_EINVAL);
    ck_assert_int_eq(kiln_program_open("p", NULL, NULL, NULL), KILN_EINVAL);
    ck_assert_int_eq(kiln_register("p", NULL, NULL), KILN_EINVAL);
    ck_assert_int_eq(register_job(NULL, empty), KILN_EINVAL);
    ck_assert_int_eq(register_job("", empty), KILN_EINVAL);
    ck_assert_int_eq(register_job(repeat('n', 256), empty), KILN_EINVAL);
    ck_assert_int_eq(register_job(repeat('n', 255), empty), KILN_OK);
    ck_assert_int_eq(register_job("p", (struct test_job){.text = "", .find_header = pass}),
                     KILN_EINVAL);

    keep_value("p", "1");
    kiln_source with_text = source_of(&empty);
    ck_assert_int_eq(kiln_program_open("p", &with_text, &program, &err), KILN_EINVAL);
    ck_assert_int_eq(kiln_program_open("p", NULL, &program, &err), KILN_OK);
    ck_assert_int_eq(kiln_program_kernel(program, "fill", ARGV("float"), 1, &result, &err),
                     KILN_ECOMPILE);
    assert_contains(err.text, "error");
    kiln_result_free(result);
    kiln_program_free(program);

    ck_assert_int_eq(RUN(KILN, "register", "p").status, 2);
    ck_assert_int_eq(RUN(KILN, "register", "p", "absent.cu").status, 3);
    ck_assert_int_eq(RUN(KILN, "register", "--remove", "p").status, 0);
    struct run run = RUN(KILN, "compile", "--program", "p", "--json");
    ck_assert_int_eq(run.status, 3);
    ck_assert_str_eq(json_text(parse_json(run.out), "error_code"), "not_found");
}
END_TEST
