#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/settings.h"
#include "tests/support/test.h"

TEST(an_error_gains_prefixes_and_never_overflows) {
    struct error err;
    errno = ENOENT;
    ck_assert(!fail_errno(&err, ERROR_IO, "cannot read %s", "x"));
    error_prefix(&err, "step %d", 2);
    ck_assert_str_eq(err.text, "step 2: cannot read x: No such file or directory");
    error_prefix(&err, "%s", repeat('y', 5000));
    ck_assert_uint_eq(strlen(err.text), sizeof err.text - 1);
    ck_assert_int_eq(err.code, ERROR_IO);
    for (int code = 0; code < ERROR_CODE_COUNT; code++) ck_assert_ptr_nonnull(error_name(code));
}

TEST(a_buffer_stops_at_its_limit_and_stays_stopped) {
    struct buffer buffer = BUFFER_UP_TO(8);
    buffer_append(&buffer, "12345678", 8);
    ck_assert_str_eq(buffer_string(&buffer), "12345678");
    buffer_append(&buffer, "9", 1);
    ck_assert_int_eq(buffer.error, BUFFER_OVER_LIMIT);
    ck_assert_ptr_null(buffer_reserve(&buffer, 0));
    buffer_free(&buffer);
    ck_assert_ptr_null(buffer_reserve(&buffer, SIZE_MAX));
}

TEST(a_reader_is_little_endian_and_refuses_bad_text) {
    struct reader reader = reader_of((struct slice){(const uint8_t *)"\1\2\3\4\5", 5});
    ck_assert_uint_eq(reader_u32(&reader), 0x04030201);
    ck_assert_uint_eq(reader_u32(&reader), 0);
    ck_assert(reader.bad && !reader_take(&reader, 1).at);

    static const char *const texts[] = {"\2\0\0\0a\0\0", "\2\0\0\0abc", "\377\377\377\377ab\0"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        reader = reader_of((struct slice){(const uint8_t *)texts[i], 7});
        ck_assert_str_eq(reader_text(&reader), "");
        ck_assert(reader.bad);
    }
}

TEST(sizes_read_as_people_write_them) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"0", 0},           {"4096", 4096},  {"12 B", 12},          {"500M", 500 * MIB},
                {"5 GiB", 5 * GIB}, {"5g", 5 * GIB}, {" 1.5kb \r\n", 1536}, {"2T", 2048 * GIB}};
    static const char *const bad[] = {"",        "G",     "-1",  "1,5G",
                                      "5 GiB x", "1.2.3", "1e9", "99999999999T"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        ck_assert_msg(text_parse_size(good[i].text, &bytes) && bytes == good[i].bytes, "%s",
                      good[i].text);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!text_parse_size(bad[i], &bytes), "%s", bad[i]);
    ck_assert_str_eq(text_of_size(1023).text, "1023 B");
    ck_assert_str_eq(text_of_size(5 * GIB).text, "5.0 GiB");
}

TEST(outside_text_is_made_safe) {
    const char *text = "é\t\033[1m\xc2\x9b\xff\xed\xa0\x80\xc0\x80\r\n\xe2\x82";
    struct buffer out = BUFFER_UP_TO(KIB);
    text_append_escaped(&out, slice_of_text(text), false);
    ck_assert_str_eq(buffer_string(&out),
                     "é\t\\x1b[1m\\xc2\\x9b\\xff\\xed\\xa0\\x80\\xc0\\x80\n\\xe2\\x82");
    buffer_free(&out);
    text_append_utf8(&out, "a\xff😀\xe2\x82");
    ck_assert_str_eq(buffer_string(&out), "a\uFFFD😀\uFFFD\uFFFD");
    buffer_free(&out);
}

TEST(words_split_as_in_a_shell_without_expansion) {
    char line[] = " ssh  'big host' a\\ b \"q\\\"\"x '' $HOME;* ", *words[8];
    static const char *const wanted[] = {"ssh", "big host", "a b", "q\"x", "", "$HOME;*", NULL};
    ck_assert(text_split_words(line, words, COUNT_OF(words)));
    for (size_t i = 0; i < COUNT_OF(wanted); i++) ck_assert_pstr_eq(words[i], wanted[i]);
    ck_assert(!text_split_words((char[]){"open 'quote"}, words, COUNT_OF(words)));
    ck_assert(!text_split_words((char[]){"a b"}, words, 2));
}

TEST(switches_and_numbers_come_from_the_environment) {
    static const char *const off[] = {"", "0", "false", "NO", "Off"}, *const on[] = {"1", "yes",
                                                                                     "00"};
    unsetenv("KILN_PCH");
    ck_assert(setting_is_on(SETTING_PCH));
    for (size_t i = 0; i < COUNT_OF(off); i++) {
        setenv("KILN_PCH", off[i], 1);
        ck_assert(!setting_is_on(SETTING_PCH));
    }
    for (size_t i = 0; i < COUNT_OF(on); i++) ck_assert(env_switch_is_on(on[i]));

    uint64_t value;
    struct error err;
    unsetenv("KILN_MAX_SIZE");
    ck_assert(setting_number(SETTING_MAX_SIZE, &value, &err) && value == 5 * GIB);
    setenv("KILN_TIMEOUT", "0.25", 1);
    ck_assert(setting_number(SETTING_TIMEOUT, &value, &err) && value == 250);
    setenv("KILN_WORKERS", "1.5", 1);
    ck_assert(!setting_number(SETTING_WORKERS, &value, &err));
    assert_contains(err.text, "KILN_WORKERS is \"1.5\"");
}

TEST(replacing_a_file_keeps_its_link_and_leaves_nothing_else) {
    struct error err;
    put_file("out/real", "old");
    put_link("out/link", "real");
    chmod("out/real", 0640);
    ck_assert(file_replace("out/link", slice_of_text("new"), &err));
    struct stat status;
    ck_assert(stat("out/real", &status) == 0 && (status.st_mode & 0777) == 0640);
    put_file("log", "earlier ");
    ck_assert(
        file_replace(format("/dev/fd/%d", open("log", O_WRONLY)), slice_of_text("later"), &err));
    ck_assert_str_eq(get_file("log"), "earlier later");
    ck_assert_str_eq(get_file("out/real"), "new");
    ck_assert(!file_replace("/dev/full", slice_of_text("x"), &err));
    assert_contains(err.text, "No space left");
    ck_assert(unlink("out/link") == 0 && unlink("out/real") == 0 && rmdir("out") == 0);
}

#define SHELL(script) ((const char *[]){"sh", "-c", script, NULL})

TEST(a_child_gives_its_output_and_status) {
    struct process_output output;
    struct error err;
    ck_assert(process_run(SHELL("head -c 200000 /dev/zero >&2; echo out; exit 3"), 60000,
                          CAPTURE_ALL, &output, &err));
    ck_assert_str_eq(buffer_string(&output.out), "out\n");
    ck_assert_uint_eq(output.err.size, 200000);
    ck_assert_int_eq(output.status, 3);
    process_output_free(&output);

    ck_assert(process_run(SHELL("head -c 17000000 /dev/zero; kill $$"), 60000, CAPTURE_ALL, &output,
                          &err));
    ck_assert_uint_eq(output.out.size, PROCESS_OUTPUT_LIMIT);
    ck_assert_int_eq(output.status, 128 + SIGTERM);
    process_output_free(&output);

    ck_assert(!process_run((const char *[]){"./absent", NULL}, 1000, CAPTURE_ALL, &output, &err));
    assert_contains(err.text, "cannot run ./absent: No such file");
}

TEST_EACH(a_child_that_outlasts_its_limit_is_killed, 2) {
    struct process_output output;
    struct error err;
    ck_assert(!process_run(SHELL(_i ? "exec sleep 1000 >&- 2>&-" : "exec sleep 1000"), 50,
                           CAPTURE_ALL, &output, &err));
    ck_assert_int_eq(err.code, ERROR_TIMEOUT);
    ck_assert_int_eq(output.status, 128 + SIGKILL);
    process_output_free(&output);
}

/* The limit is beyond the test's own, so waiting for the pipe's end would fail it. */
TEST(a_line_is_enough_when_another_process_keeps_the_pipe) {
    struct process_output output;
    struct error err;
    ck_assert(process_run(SHELL("sleep 1000 & echo $!"), 1000000, CAPTURE_LINE, &output, &err));
    ck_assert_int_eq(kill((pid_t)strtol(buffer_string(&output.out), NULL, 10), SIGKILL), 0);
    process_output_free(&output);
}
