/* The device's side of host calls, compiled as C and run by threads, against the library's side. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/gpu/helpers.h"
#include "tests/gpu/kernels/lane.h"

static kiln_host *host;
static kiln_port port;

/* Kernels may read in/ and write out/. The test driver gives the port addresses that we can use. */
static void serve(kiln_offer offer) {
    put_file("in/text", "hello, kernel");
    put_file("secret", "mine");
    mkdir("out", 0700);
    offer.size = sizeof offer;
    offer.readable = ARGV("in");
    offer.writable = ARGV(format("%s/out/", test_dir()));
    offer.readable_count = offer.writable_count = 1;
    OK(kiln_host_create(&offer, &host, &err));
    kiln_buffer shown = buffer_of(sizeof port, 1, NULL);
    kiln_shape shape = {sizeof shape, .grid = {1}, .block = {1}};
    OK(kiln_launch(kernel_in_file(CALLERS, "show_port"), &shape,
                   ARGUMENTS(KILN_HOST(host), KILN_BUFFER(shown, KILN_WRITE)), &err));
    port = *(kiln_port *)on_host(shown, KILN_READ);
}

static const char *read_text(int file, size_t size) {
    char *text = (char *)repeat('?', size);
    long long got = kiln_read(port, file, text, size);
    ck_assert_int_ge(got, 0);
    ck_assert(strspn(text + got, "?") == size - (size_t)got);
    return format("%.*s", (int)got, text);
}

TEST(a_read_gives_the_bytes_really_read) {
    serve((kiln_offer){0});
    int file = kiln_open(port, "in/text", "r");
    ck_assert_str_eq(read_text(file, 7), "hello, ");
    ck_assert_int_eq(kiln_eof(port, file), 0);
    ck_assert_str_eq(read_text(file, 100), "kernel");
    ck_assert_int_eq(kiln_eof(port, file), 1);
    ck_assert_str_eq(read_text(file, 100), "");
    char letter = 0;
    ck_assert(kiln_read_at(port, file, &letter, 1, 1) == 1 && letter == 'e');
    ck_assert(kiln_eof(port, file) == 0 && kiln_file_error(port, file) == 0);
    ck_assert_int_eq(kiln_read_at(port, file, &letter, 1, -1), -EINVAL);
    ck_assert_int_eq(kiln_close(port, file), 0);
    ck_assert_int_eq(kiln_read(port, file, &letter, 1), -EBADF);
    ck_assert_int_eq(kiln_close(port, file), -EBADF);
    ck_assert_int_eq(kiln_eof(port, -1), -EBADF);
}
END_TEST

TEST(transfers_of_any_size_are_whole) {
    serve((kiln_offer){0});
    static const size_t sizes[] = {0, 1, 7, 8, 9, 4095, 4096, 4097, 8192, 20001};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *text = (char *)repeat('x', sizes[i]);
        for (size_t at = 0; at < sizes[i]; at++) text[at] = (char)(128 + at % 127);
        int out = kiln_open(port, "out/file", "w"), in = kiln_open(port, "out/file", "r");
        ck_assert_int_eq(kiln_write(port, out, text, sizes[i]), (long long)sizes[i]);
        ck_assert(text_equals(get_file("out/file"), text));
        ck_assert(text_equals(read_text(in, sizes[i] + 5), text));
        ck_assert_int_eq(kiln_eof(port, in), 1);
    }
}
END_TEST

TEST(modes_are_fopens) {
    serve((kiln_offer){0});
    ck_assert_int_eq(kiln_open(port, "out/log", "r+"), -ENOENT);
    ck_assert_int_eq(kiln_write(port, kiln_open(port, "out/log", "a"), "one", 3), 3);
    ck_assert_int_eq(kiln_write(port, kiln_open(port, "out/log", "ab"), " two", 4), 4);
    ck_assert_int_eq(kiln_write_at(port, kiln_open(port, "out/log", "r+b"), "T", 1, 4), 1);
    ck_assert_str_eq(get_file("out/log"), "one Two");
    ck_assert_str_eq(read_text(kiln_open(port, "out/log", "w+"), 9), "");
    ck_assert_int_eq(kiln_open(port, "out/log", "x"), -EINVAL);
    ck_assert_int_eq(kiln_open(port, "out/log", "rw"), -EINVAL);
}
END_TEST

TEST(a_failure_is_not_the_end_of_a_file) {
    serve((kiln_offer){0});
    int in = kiln_open(port, "in/text", "r"), out = kiln_open(port, "out/file", "w");
    ck_assert_int_eq(kiln_write(port, in, "x", 1), -EBADF);
    ck_assert(kiln_file_error(port, in) == -EBADF && kiln_eof(port, in) == 0);

    /* Check reports through a file, so nothing is asserted meanwhile. */
    const char *text = repeat('x', 200000);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100001, usual.rlim_max});
    long long written = kiln_write(port, out, text, 200000);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert_int_eq(written, 100001);
    ck_assert_int_eq(kiln_file_error(port, out), -EFBIG);
}
END_TEST

TEST(files_are_limited_to_the_dirs_offered) {
    serve((kiln_offer){0});
    put_file("in/deep/er", "text");
    put_file("inner/text", "mine");
    put_link("in/to-file", "../secret");
    put_link("in/to-folder", "..");
    put_link("out/dangling", "../made");
    ck_assert(!mkfifo("in/pipe", 0600));
    const char *allowed[] = {"in/deep/er", "./in//./text", format("%s/in/text", test_dir())};
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        ck_assert_int_gt(kiln_open(port, allowed[i], "r"), 2);
    static const char *const refused[][2] = {{"secret", "r"},
                                             {"in/../secret", "r"},
                                             {"inner/text", "r"},
                                             {"in/to-file", "r"},
                                             {"in/to-folder/secret", "r"},
                                             {"in/pipe", "r"},
                                             {"in/deep", "r"},
                                             {"in", "r"},
                                             {"in/text", "w"},
                                             {"in/text", "r+"},
                                             {"in/new", "a"},
                                             {"out/../secret", "w"},
                                             {"out/dangling", "w"},
                                             {"absent", "r"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        ck_assert_msg(kiln_open(port, refused[i][0], refused[i][1]) == -EACCES, "%s",
                      refused[i][0]);
    ck_assert_str_eq(get_file("secret"), "mine");
    ck_assert(access("made", F_OK) && access("in/new", F_OK));
    ck_assert_int_eq(kiln_open(port, "in/absent", "r"), -ENOENT);
    ck_assert_int_eq(kiln_open(port, format("in/%s", repeat('x', 300)), "r"), -ENAMETOOLONG);
    ck_assert_int_eq(kiln_open(port, repeat('x', 5000), "r"), -EMSGSIZE);
}
END_TEST

static size_t open_descriptors(void) {
    size_t count = 0;
    for (int fd = 0; fd < 1024; fd++) count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

TEST(open_files_are_capped_and_closed_with_their_host) {
    serve((kiln_offer){0});
    size_t before = open_descriptors();
    for (int file = 3; file < 256; file++) ck_assert_int_eq(kiln_open(port, "in/text", "r"), file);
    ck_assert_int_eq(kiln_open(port, "in/text", "r"), -EMFILE);
    kiln_host_free(host);
    ck_assert_uint_eq(open_descriptors(), before - 2); /* the two directories */
}
END_TEST

static void *echo_line(void *context) {
    char line[64];
    long long size = kiln_read(port, KILN_STDIN, line, sizeof line);
    kiln_write(port, KILN_STDERR, line, (unsigned long long)size);
    return context;
}

TEST(a_lane_that_waits_for_stdin_holds_up_no_other) {
    serve((kiln_offer){0});
    int in[2], out[2], saved_stderr = dup(STDERR_FILENO);
    ck_assert(!pipe(in) && !pipe(out));
    dup2(in[0], STDIN_FILENO);
    dup2(in[1], STDOUT_FILENO);
    close(in[1]);
    dup2(out[1], STDERR_FILENO);
    pthread_t reader;
    ck_assert_int_eq(pthread_create(&reader, NULL, echo_line, NULL), 0);
    for (bool has_asked = false; !has_asked;)
        for (size_t i = 0; i < port.count; i++)
            has_asked |= kiln_acquire_(&port.mailboxes[i].asked);
    ck_assert_int_eq(kiln_write(port, KILN_STDOUT, "round", 6), 6);
    pthread_join(reader, NULL);
    dup2(saved_stderr, STDERR_FILENO);
    char heard[64];
    ck_assert_int_eq(read(out[0], heard, sizeof heard), 6);
    ck_assert_str_eq(heard, "round");

    ck_assert_int_eq(kiln_eof(port, KILN_STDIN), 0);
    dup2(out[1], STDOUT_FILENO);
    ck_assert_str_eq(read_text(KILN_STDIN, 8), "");
    ck_assert_int_eq(kiln_eof(port, KILN_STDIN), 1);

    /* A closed pipe raises no signal, and closing a stream leaves it to the program. */
    close(out[0]);
    ck_assert_int_eq(kiln_write(port, KILN_STDOUT, "x", 1), -EPIPE);
    ck_assert_int_eq(kiln_close(port, KILN_STDOUT), 0);
    ck_assert_int_ge(fcntl(STDOUT_FILENO, F_GETFD), 0);
}
END_TEST

TEST(the_heap_is_shared_out_and_taken_back) {
    serve((kiln_offer){.heap_bytes = 64});
    char *first = kiln_alloc(port, 1), *second = kiln_alloc(port, 17), *third = kiln_alloc(port, 0);
    ck_assert(first && (uintptr_t)first % 16 == 0 && second == first + 16 && third == first + 48);
    ck_assert(!kiln_alloc(port, 1) && !kiln_alloc(port, UINT64_MAX));
    ck_assert_int_eq(kiln_free(port, second + 1), -EINVAL);
    ck_assert(!kiln_free(port, second) && !kiln_free(port, first) && !kiln_free(port, NULL));
    ck_assert_int_eq(kiln_free(port, first), -EINVAL);
    ck_assert_ptr_eq(kiln_alloc(port, 48), first);
}
END_TEST

static int64_t reverse(void *calls, void *data, size_t size) {
    for (char *left = data, *right = left + size; right - left > 1; left++) {
        char letter = *left;
        *left = *--right;
        *right = letter;
    }
    return ++*(int64_t *)calls;
}

static int64_t use_cuda(void *context, void *data, size_t size) {
    (void)context, (void)data, (void)size;
    return kiln_stream_wait(NULL, NULL);
}

static int64_t calls;
static const kiln_function functions[] = {{"reverse", reverse, &calls},
                                          {"use_cuda", use_cuda, NULL}};

TEST(a_function_gets_the_data_and_may_change_it) {
    serve((kiln_offer){.functions = functions, .function_count = 2});
    char text[KILN_PAYLOAD_BYTES] = "stressed!";
    ck_assert_int_eq(kiln_call(port, "reverse", text, 8), 1);
    ck_assert_str_eq(text, "desserts!");
    ck_assert_int_eq(kiln_call(port, "reverse", NULL, 0), 2);
    ck_assert_int_eq(kiln_call(port, "reverse", text, sizeof text - 8), 3);
    ck_assert_int_eq(kiln_call(port, "reverse", text, sizeof text - 7), -EMSGSIZE);
    ck_assert_int_eq(kiln_call(port, "rev", text, 1), -ENOENT);
    ck_assert_int_eq(kiln_call(port, "use_cuda", NULL, 0), KILN_EINVAL);
}
END_TEST

enum { LANES = 16, ROUNDS = 150 };

/* Each lane checks that it gets its own answers, and that nobody else has its memory. */
static void *run_lane(void *name) {
    int file = kiln_open(port, name, "w+");
    for (int round = 0; round < ROUNDS; round++) {
        char *mine = kiln_alloc(port, 32), wanted[32], got[32];
        text_format(wanted, sizeof wanted, "%.8s:%08d", (char *)name, round);
        size_t size = strlen(wanted);
        if (!mine) return "no memory";
        memcpy(mine, wanted, size + 1);
        for (int i = 0; i < 2; i++) kiln_call(port, "reverse", mine, size);
        kiln_write_at(port, file, mine, size, 0);
        if (kiln_read_at(port, file, got, sizeof got, 0) != (long long)size ||
            memcmp(got, wanted, size) != 0 || kiln_free(port, mine))
            return "a wrong answer";
    }
    return NULL;
}

TEST_EACH(many_lanes_share_few_mailboxes, 3) {
    serve((kiln_offer){
        .functions = functions, .function_count = 1, .mailbox_count = (size_t[]){1, 3, 64}[_i]});
    pthread_t lanes[LANES];
    for (size_t i = 0; i < LANES; i++)
        ck_assert_int_eq(pthread_create(&lanes[i], NULL, run_lane, (void *)format("out/%zu", i)),
                         0);
    for (size_t i = 0; i < LANES; i++) {
        void *complaint;
        pthread_join(lanes[i], &complaint);
        ck_assert_pstr_eq(complaint, NULL);
    }
    kiln_host_free(host);
    ck_assert_int_eq(calls, 2 * LANES * ROUNDS);
}
END_TEST

static long long ask_raw(unsigned opcode, unsigned data_size, unsigned name_size) {
    struct kiln_mailbox *box = port.mailboxes;
    unsigned ticket = box->asked + 1;
    box->question = (struct kiln_question){opcode, data_size, name_size, .file = 256};
    memset(box->payload, 'x', sizeof box->payload);
    kiln_release_(&box->asked, ticket);
    while (kiln_acquire_(&box->answered) != ticket) sched_yield();
    return box->answer.result;
}

TEST(a_faulty_kernel_gets_errors) {
    serve((kiln_offer){0});
    ck_assert_int_eq(ask_raw(99, 0, 0), -ENOSYS);
    ck_assert_int_eq(ask_raw(KILN_OP_WRITE, 4097, 0), -EMSGSIZE);
    ck_assert_int_eq(ask_raw(KILN_OP_CALL, UINT32_MAX, 2), -EMSGSIZE);
    ck_assert_int_eq(ask_raw(KILN_OP_OPEN, 0, 4096), -EINVAL);
    ck_assert_int_eq(ask_raw(KILN_OP_CALL, 4096, 0), -EINVAL);
    ck_assert_int_eq(ask_raw(KILN_OP_CLOSE, 0, 0), -EBADF);
    ck_assert_str_eq(read_text(kiln_open(port, "in/text", "r"), 5), "hello");
}
END_TEST

TEST(a_wrong_offer_is_refused) {
    kiln_offer offer = {sizeof offer, .writable = ARGV("absent"), .writable_count = 1};
    FAILS(kiln_host_create(&offer, &host, &err), KILN_EIO, "cannot offer the directory absent");
    offer = (kiln_offer){sizeof offer, .mailbox_count = 4097};
    FAILS(kiln_host_create(&offer, &host, &err), KILN_ELIMIT, "at most 4096");
    kiln_function twins[] = {functions[0], functions[0]};
    offer = (kiln_offer){sizeof offer, .functions = twins, .function_count = 2};
    FAILS(kiln_host_create(&offer, &host, &err), KILN_EINVAL, "two functions are named reverse");

    serve((kiln_offer){0});
    OK(kiln_device_select(1, &err));
    kiln_buffer files = words(2);
    FAILS(kiln_launch(kernel_in_file(CALLERS, "open_pair"), row_of(1, NULL),
                      ARGUMENTS(KILN_HOST(host), KILN_BUFFER(files, KILN_WRITE)), &err),
          KILN_EINVAL, "its host serves device 0, not 1");
}
END_TEST
