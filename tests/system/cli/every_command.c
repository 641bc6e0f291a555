/* What holds for every command: help, JSON, colour, hostile text, and suggestions. */
#include "base/fs.h"
#include "cache/store/lock.h"
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

TEST(every_command_has_an_example_and_json) {
    const char *line = strstr(RUN_KILN(0, "--help").out, "Commands:\n");
    int count = 0;
    while ((line = strchr(line, '\n') + 1)[0] == ' ') {
        const char *command = format("%.*s", (int)strcspn(line + 2, " "), line + 2);
        const char *help = RUN_KILN(0, command, "--help").out;
        assert_contains(strstr(help, "\nExample:\n  "), format("kiln %s", command));
        assert_contains(help, "--json");
        ck_assert_str_eq(RUN_KILN(0, "help", command).out, help);
        count++;
        if (text_equals(command, "run") || text_equals(command, "env")) continue;
        const cJSON *refusal = KILN_JSON(2, command, "--no-such-flag");
        ck_assert(cJSON_IsFalse(json_member(refusal, "ok")));
        ck_assert_str_eq(json_text(refusal, "error_code"), "invalid");
    }
    ck_assert_int_ge(count, 22);
    ck_assert_int_eq(json_number(parse_json(RUN_KILN(0, "run", "--json", "true").err), "hits"), 0);
    ck_assert(json_flag(KILN_JSON(0, "stop"), "ok"));
}

#define HOSTILE "a\x1b[2J\n\"\\\xc2\x9b\x7f\xff"

static void assert_harmless(const char *text) {
    ck_assert_msg(!strpbrk(text, "\x1b\x7f\xff") && !strstr(text, "\xc2\x9b"), "raw: %s", text);
}

TEST(no_byte_of_a_name_log_or_header_comes_out_raw) {
    struct test_job job = {HOSTILE ".cu", "#include \"h.h\"\n#warning \x1b[31m\n" AXPY,
                           .options = {"-DX=\x1b"}, .expressions = {"axpy<int, 1> /* \x1b */"}};
    for (int round = 0; round < 2; round++) {
        put_file("h.h", round ? "// \x1b]0;title\x07\xff\n" : "");
        expect(&job, KILN_MISS);
    }
    const char *id = json_text(item_of(KILN_JSON(0, "ls"), "entries", 0), "id");
    const char *const commands[][4] = {{"ls"},
                                       {"show", id},
                                       {"show", "*"},
                                       {"why"},
                                       {"stats"},
                                       {"top"},
                                       {"rm", "*", "-n"},
                                       {"rm", HOSTILE "x"},
                                       {"warm", "--arch", "sm_1"},
                                       {"config", HOSTILE},
                                       {"import", HOSTILE}};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *const *words = commands[i];
        struct run plain = RUN(KILN, words[0], words[1], words[2]);
        struct run json = RUN(KILN, words[0], "--json", words[1], words[2]);
        assert_harmless(format("%s%s%s%s", plain.out, plain.err, json.out, json.err));
        ck_assert(cJSON_IsBool(json_member(parse_json(json.out), "ok")));
    }
    ck_assert_uint_eq(count_of_text(RUN_KILN(0, "ls", "--arch", "80").out, "\n"), 3);
    assert_contains(RUN_KILN(0, "ls").out, "a\\x1b[2J\\x0a\"\\\\xc2\\x9b\\x7f\xef\xbf\xbd.axpy");
    assert_contains(RUN_KILN(0, "stats", "--prometheus").out,
                    "{program=\"a\\\\x1b[2J\\\\x0a\\\"\\\\\\\\xc2");
    assert_harmless(run_on_terminal(ARGV(KILN, "show", id, "--emit", "source")).out);
}

TEST(colour_is_only_for_a_terminal_that_wants_it) {
    add_axpy("axpy<int, 1>", NULL);
    unsetenv("NO_COLOR");
    assert_contains(run_on_terminal(ARGV(KILN, "ls")).out, "\x1b[33m");
    assert_harmless(RUN_KILN(0, "ls").out);
    assert_harmless(run_on_terminal(ARGV(KILN, "ls", "--json")).out);
    assert_harmless(run_on_terminal(ARGV("env", "TERM=dumb", KILN, "ls")).out);
    assert_harmless(run_on_terminal(ARGV("env", "NO_COLOR=1", KILN, "ls")).out);
}

TEST(mistakes_are_refused_with_a_suggestion) {
    static const char *const cases[][5] = {
        {"did you mean stats?", "stast"},
        {"did you mean ls?", "list"},
        {"did you mean doctor?", "doc"},
        {"see `kiln --help`", "zzzzzz"},
        {"did you mean --dry-run?", "clear", "--dryrun"},
        {"did you mean --json?", "ls", "-json"},
        {"did you mean --kernel?", "compile", "k.cu", "--kernle", "k"},
        {"did you mean size?", "ls", "--sort", "sise"},
        {"did you mean max_size?", "config", "maxsize"},
        {"such as 500M or 5 GiB, not \"5 lumps\"", "gc", "--max-size", "5 lumps"},
        {"such as 30m, 12h or 7d, not \"7\"", "rm", "--older-than", "7"},
        {"--arch needs a value", "rm", "--arch", "--dry-run"},
        {"--arch is given twice", "ls", "--arch=80", "--arch=90"},
        {"--force takes no value", "rm", "k", "--force=no"},
        {"an argument is empty", "rm", ""},
        {"say which entries", "rm"},
        {"one argument too many", "clear", "axpy"},
        {"name the bundle", "export"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(RUN_KILN(2, cases[i][1], cases[i][2], cases[i][3], cases[i][4]).err,
                        cases[i][0]);
}

TEST(another_cache_is_never_used_in_place_of_the_named_one) {
    add_axpy("axpy<int, 1>", NULL);
    setenv("KILN_SERVER", "nobody.sock", 1);
    assert_contains(RUN_KILN(3, "clear").err, "cannot reach KILN_SERVER");
    setenv("KILN_SERVER", format("exec:%s --stdio", KILND), 1);
    ck_assert_str_eq(LABELS("ls"), "blas.axpy<int, 1>");

    /* A daemon that cannot see the store must not report it cleared or exported. */
    unsetenv("KILN_SERVER");
    restart_daemon();
    int lock = -1;
    ck_assert_int_eq(lock_take("cache/kiln.lock", "", &lock, &(struct error){0}), LOCK_TAKEN);
    setenv("KILN_SERVER", format("exec:%s --stdio --private", KILND), 1);
    assert_contains(RUN_KILN(3, "clear").err, "try again when it has gone");
    fd_close(&lock);
    unsetenv("KILN_SERVER");
    ck_assert_int_eq(daemon_count("entries"), 1);
}

TEST(a_daemon_that_warns_as_it_starts_is_used) {
    setenv("LD_PRELOAD", "no-such-library.so", 1);
    expect(&(struct test_job){.text = ""}, KILN_MISS);
    ck_assert_int_eq(daemon_count("requests"), 1);
}
