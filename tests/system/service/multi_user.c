/* The service between real user ids. */
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "proto/endpoint.h"
#include "tests/support/service.h"
#include "tests/system/cache_helpers.h"

#define COMPILE "compile", "k.cu", "--arch", "sm_80"
#define RUN_KILN_AS(status, ...) run_kiln_at(status, AS(__VA_ARGS__), __FILE__, __LINE__)
#define KILN_JSON_AS(...) parse_json(RUN_KILN_AS(0, __VA_ARGS__, "--json").out)
#define outcome_for(user) json_text(KILN_JSON_AS(user, COMPILE), "cache")

static pid_t start_for_users(const char *lines) {
    set_up_users();
    return start_service(lines);
}

static void finish(void) {
    for (uid_t user = ALICE; user <= BOB; user++) {
        RUN_KILN_AS(0, user, "stop");
        RUN_KILN_AS(0, user, "verify");
    }
    stop_service();
}

static long stat_of(uid_t user, const char *name) {
    JSON_EACH (each, json_member(daemon_stats(), "users"))
        if (json_count(each, "user") == user) return json_number(each, name);
    return 0;
}

static void await_stat(uid_t user, const char *name, long value) {
    while (stat_of(user, name) != value) clock_sleep_ms(10);
}

TEST_WITH_USERS(each_user_has_their_own_entries_workers_and_history) {
    pid_t service = start_for_users("");
    const char *id = json_text(KILN_JSON_AS(ALICE, COMPILE, "-o", "k.ptx"), "id");
    assert_contains(get_file("61001/k.ptx"), " stored = 17;");
    RUN_KILN_AS(0, ALICE, "register", "secret", "k.cu");
    ck_assert_str_eq(outcome_for(ALICE), "hit");

    const cJSON *stats = KILN_JSON_AS(BOB, "stats");
    ck_assert_int_eq(json_number(stats, "pid"), service);
    ck_assert(json_number(stats, "entries") == 0 && json_number(stats, "requests") == 0);
    ck_assert(count_of(stats, "workers") == 0 && count_of(stats, "users") == 0);
    ck_assert_int_eq(count_of(KILN_JSON_AS(BOB, "ls"), "entries"), 0);
    ck_assert_int_eq(count_of(KILN_JSON_AS(BOB, "ls", "--programs"), "programs"), 0);
    ck_assert_int_eq(count_of(KILN_JSON_AS(BOB, "top"), "recent"), 0);
    assert_contains(RUN_KILN_AS(0, BOB, "why").out, "No request has missed");
    RUN_KILN_AS(3, BOB, "show", id);
    RUN_KILN_AS(3, BOB, "rm", id);
    RUN_KILN_AS(3, BOB, "compile", "--program", "secret", "--arch", "sm_80");
    assert_contains(RUN_KILN_AS(3, BOB, "ls", "--user", "61001").err, "only root");
    RUN_KILN_AS(0, BOB, "clear", "--all");

    /* The same request, and so the same id, but another entry from another worker. */
    const cJSON *same = KILN_JSON_AS(BOB, COMPILE);
    ck_assert_str_eq(json_text(same, "id"), id);
    ck_assert_str_eq(json_text(same, "cache"), "miss");
    ck_assert_str_eq(json_text(same, "pch"), "made");
    ck_assert_int_ne(json_number(item_of(KILN_JSON_AS(ALICE, "stats"), "workers", 0), "pid"),
                     json_number(item_of(KILN_JSON_AS(BOB, "stats"), "workers", 0), "pid"));
    RUN_KILN_AS(0, BOB, "rm", id);
    ck_assert_str_eq(outcome_for(ALICE), "hit");
    ck_assert_int_ne(run_program(as_user(BOB, ARGV("ls", "../served/users"))).status, 0);
    finish();
}

TEST_WITH_USERS(files_are_read_with_the_callers_rights) {
    start_for_users("");
    put_file("61002/k.cu", kernel_storing(format("#include \"%s/61001/v.h\"", test_dir()), "V"));
    assert_contains(RUN_KILN_AS(1, BOB, COMPILE).err, "cannot open source file");
    outcome_for(ALICE);
    put_file("61002/k.cu", "#include \"../served/users/61001/kiln.lock\"\n");
    assert_contains(RUN_KILN_AS(1, BOB, COMPILE).err, "cannot open source file");
    finish();
}

TEST_WITH_USERS(a_users_daemon_serves_nobody_else) {
    set_up_users();
    use_service();
    const char *socket_path = json_text(KILN_JSON_AS(ALICE, "stats"), "socket");
    struct stream intruder = connect_to(socket_path);
    expect_error(&intruder, ERROR_DAEMON, "serves only user 61001");
    expect_end(&intruder);

    /* Nor does a client take it for its own, though the socket is where its own would be. */
    const char *own = json_text(KILN_JSON_AS(BOB, "stats"), "socket");
    RUN_KILN_AS(0, BOB, "stop");
    ck_assert(chmod(socket_path, 0666) == 0 && link(socket_path, own) == 0);
    ck_assert_str_eq(outcome_for(BOB), "miss");
    ck_assert_int_eq(json_number(KILN_JSON_AS(ALICE, "stats"), "requests"), 0);
    RUN_KILN_AS(0, ALICE, "stop");
    RUN_KILN_AS(0, BOB, "stop");
}

TEST_WITH_USERS(a_socket_or_dir_that_someone_else_made_is_refused) {
    struct error err;
    char path[SOCKET_PATH_MAX];
    start_for_users("");
    ck_assert_int_eq(endpoint_connect_own(SERVICE_PATH, &err), -1);
    assert_contains(err.text, "belongs to another user");
    ck_assert(mkdir("kiln", 0700) == 0 && chown("kiln", BOB, BOB) == 0);
    ck_assert(!endpoint_socket_path("/a", ANY_CONTEXT, path, &err) ||
              !text_after(path, test_dir()));
    rmdir("kiln");

    ck_assert_int_eq(chmod("run", 01777), 0);
    assert_contains(RUN_KILN_AS(0, ALICE, COMPILE).err, "another user could have made");
    RUN_KILN_AS(0, ALICE, "stop");
    chmod("run", 0755);
    ck_assert_int_eq(stat_of(ALICE, "requests"), 0);
    stop_service();

    ck_assert_int_eq(RUN("chown", "-R", "61002", "61001/.cache/kiln").status, 0);
    ck_assert_int_eq(RUN("chmod", "-R", "a+rwX", "61001/.cache/kiln").status, 0);
    ck_assert_str_eq(outcome_for(ALICE), "miss");
    assert_contains(json_text(KILN_JSON_AS(ALICE, "stats"), "store_note"),
                    "belongs to another user");
    put_file("61001/empty.h", "");
    put_file("61001/lto.cu", "#include \"empty.h\"\n__global__ void k() {}");
    RUN_KILN_AS(0, ALICE, "compile", "lto.cu", "--arch", "sm_80", "--emit", "ltoir");
    ck_assert_int_lt(access("61001/.cache/kiln/hints", F_OK), 0);
    RUN_KILN_AS(0, ALICE, "stop");
}

TEST_WITH_USERS(root_sees_all_and_hits_only_its_own) {
    start_for_users("");
    put_file("61002/v.h", "#define V 18\n");
    outcome_for(ALICE);
    const char *bobs = json_text(KILN_JSON_AS(BOB, COMPILE), "id");
    stop_service();
    start_service("");

    const cJSON *all = KILN_JSON(0, "ls");
    ck_assert_int_eq(count_of(all, "entries"), 2);
    ck_assert_int_eq(json_number(item_of(all, "entries", 1), "user"), BOB);
    assert_contains(RUN_KILN(0, "ls").out, format("\n61002      %.8s", bobs));
    assert_contains(RUN_KILN(0, "show", bobs, "--header", "v.h").out, "V 18");
    assert_contains(RUN_KILN(0, "why", bobs).out, "missed");
    assert_contains(RUN_KILN(0, "stats").out, "  61002\n");
    ck_assert_int_eq(json_number(KILN_JSON(0, "stats", "--user", "61001"), "entries"), 1);
    assert_contains(RUN_KILN(3, "ls", "--user", "61009").err, "has not used the service");
    RUN_KILN(2, "ls", "--user", "no such person");

    ck_assert_int_eq(chdir("61001"), 0);
    ck_assert_str_eq(json_text(KILN_JSON(0, COMPILE), "cache"), "miss");
    ck_assert_int_eq(chdir(".."), 0);
    assert_contains(RUN_KILN(0, "clear").err, "only root's own entries");
    RUN_KILN(0, "rm", bobs, "--user", "61002");
    ck_assert_str_eq(outcome_for(ALICE), "hit");
    ck_assert_str_eq(outcome_for(BOB), "miss");

    setenv("KILN_SERVER", format("%s/" SERVICE_PATH, test_dir()), 1);
    assert_contains(RUN_KILN_AS(3, BOB, "stop").err, "only root may stop the service");
    unsetenv("KILN_SERVER");
    finish();
}

TEST_WITH_USERS(a_bundle_that_the_administrator_mounts_serves_everyone) {
    start_for_users("");
    outcome_for(ALICE);
    RUN_KILN(0, "export", "--user", "61001", "-o", "all.kiln");
    reload_service("bundles = all.kiln");
    ck_assert_str_eq(outcome_for(BOB), "hit");
    put_file("61002/v.h", "#define V 18\n");
    ck_assert_str_eq(outcome_for(BOB), "miss");
    finish();
}

TEST_WITH_USERS(nobody_waits_on_another_users_compile) {
    start_for_users("");
    RUN_KILN_AS(0, ALICE, COMPILE, "-DFIRST");
    pid_t worker = daemon_worker();
    kill(worker, SIGSTOP);
    pid_t stuck = start_program(AS(ALICE, COMPILE), "out");
    await_stat(ALICE, "busy_workers", 1);
    ck_assert_str_eq(outcome_for(BOB), "miss");
    ck_assert_int_eq(count_of(KILN_JSON_AS(BOB, "top"), "workers"), 1);
    assert_contains(RUN_KILN(0, "top").out, "(for 61001)");
    kill(worker, SIGCONT);
    ck_assert_int_eq(finish_program(stuck), 0);
    finish();
}

static void send_many(const struct stream *stream, uint32_t count, const char *text) {
    for (uint32_t id = 1; id <= count; id++) send_source(stream, id, format("%s // %u", text, id));
}

/* The fake asks about no file, so what has been compiled does not depend on what has been read. */
static void start_with_fake(const char *lines) {
    set_up_users();
    copy_file(FAKE_NVRTC, "opt/lib/fake.so");
    copy_file(TEST_BUILD "/tests/fakes/libnvrtc-builtins.so.13.0",
              "opt/lib/libnvrtc-builtins.so.13.0");
    setenv("KILN_NVRTC", format("%s/opt/lib/fake.so", test_dir()), 1);
    start_service(lines);
}

TEST_WITH_USERS(users_take_turns) {
    start_with_fake("workers = 1");
    struct stream alice = greet_service_as(ALICE), bob = greet_service_as(BOB);
    send_many(&alice, 3, "hang");
    await_stat(ALICE, "in_flight", 3);
    await_stat(ALICE, "busy_workers", 1);
    send_many(&bob, 2, "quick");
    while (json_number(KILN_JSON(0, "top"), "queued") != 4) clock_sleep_ms(10);

    /* Each time that Alice's compile ends, Bob gets one in, though hers came first. */
    for (uint32_t turn = 1; turn <= 2; turn++) {
        stream_send(&alice, OP_CANCEL, turn, (struct slice){0}, &(struct error){0});
        receive_result(&bob, NULL);
        await_stat(ALICE, "compiles", turn + 1);
        ck_assert_int_eq(stat_of(BOB, "compiles"), turn);
    }
    stream_close(&alice);
    stream_close(&bob);
    finish();
}

TEST_WITH_USERS(a_user_who_has_every_worker_gives_one_up) {
    start_with_fake("");
    struct stream alice = greet_service_as(ALICE), bob = greet_service_as(BOB);
    send_many(&alice, 4, "hang");
    await_stat(ALICE, "busy_workers", 2);
    send_many(&bob, 1, "quick");
    ck_assert_int_eq(receive_result(&bob, NULL).outcome, OUTCOME_MISS);
    await_stat(ALICE, "busy_workers", 2);
    ck_assert_int_eq(stat_of(ALICE, "in_flight"), 4);
    stream_close(&alice);
    stream_close(&bob);
    finish();
}

/* Alice is at a cap. Her programs still get their results, and Bob still has the service. */
static void assert_only_alice_is_turned_away(const char *notice) {
    assert_contains(RUN_KILN_AS(0, ALICE, COMPILE).err, notice);
    ck_assert_str_eq(RUN_KILN_AS(0, BOB, COMPILE).err, "");
    ck_assert(stat_of(ALICE, "misses") == 0 && stat_of(BOB, "misses") == 1);
}

TEST_WITH_USERS(a_user_has_a_cap_on_connections) {
    start_for_users("user_connections = 2");
    struct stream first = greet_service_as(ALICE), second = greet_service_as(ALICE);
    struct stream third = connect_as(ALICE, SERVICE_PATH);
    expect_error(&third, ERROR_LIMIT, "only 2 connections");
    expect_end(&third);
    assert_only_alice_is_turned_away("the system service is not in use: a user may have only 2");
    assert_contains(RUN_KILN_AS(3, ALICE, "register", "p", "k.cu").err, "only 2 connections");
    stream_close(&first);
    stream_close(&second);
    await_stat(ALICE, "connections", 0);
    finish();
}

TEST_WITH_USERS(a_user_has_a_cap_on_their_queue) {
    start_with_fake("user_queue = 3");
    struct stream first = greet_service_as(ALICE), second = greet_service_as(ALICE);
    send_many(&first, 3, "hang");
    await_stat(ALICE, "in_flight", 3);
    send_many(&second, 1, "quick");
    expect_error(&second, ERROR_LIMIT, "only 3 requests in flight");
    assert_only_alice_is_turned_away("only 3 requests in flight");
    stream_close(&first);
    stream_close(&second);
    await_stat(ALICE, "in_flight", 0);
    finish();
}

TEST_WITH_USERS(a_user_has_a_cap_on_bytes) {
    start_for_users("user_bytes = 1M");
    struct stream first = greet_service_as(ALICE), second = greet_service_as(ALICE);
    send_header(&first, OP_COMPILE, MIB);
    await_stat(ALICE, "in_flight_bytes", MIB);
    send_header(&second, OP_COMPILE, MIB / 2);
    expect_error(&second, ERROR_LIMIT, "only 1.0 MiB in flight");
    expect_end(&second);
    assert_only_alice_is_turned_away("only 1M in flight");
    stream_close(&first);
    await_stat(ALICE, "in_flight_bytes", 0);
    await_stat(BOB, "in_flight_bytes", 0);
    finish();
}

TEST_WITH_USERS(a_users_store_evicts_only_their_own) {
    start_for_users("max_size = 400K");
    outcome_for(BOB);
    for (int i = 0; i < 6; i++) {
        put_file("61001/k.cu", bulky_job(i).text);
        outcome_for(ALICE);
    }
    ck_assert(stat_of(ALICE, "evictions") > 0 && stat_of(ALICE, "bytes") <= 400 * (long)KIB);
    stop_service();
    start_service("max_size = 400K");
    ck_assert_str_eq(outcome_for(BOB), "hit");
    put_file("61001/big.kiln", format("SQLite format 3%s", repeat('x', MIB)));
    assert_contains(RUN_KILN_AS(3, ALICE, "import", "big.kiln").err, "that a user may store");
    finish();
}

TEST_WITH_USERS(small_unread_answers_count_for_the_memory_that_they_take) {
    start_for_users("user_bytes = 1M");
    struct stream alice = greet_service_as(ALICE);
    uint8_t pings[1024][FRAME_HEADER_SIZE];
    for (size_t i = 0; i < COUNT_OF(pings); i++) frame_header_encode(pings[i], OP_PING, 0, 0);
    size_t sent = 0;
    while (poll(&(struct pollfd){alice.out, POLLOUT, 0}, 1, 1000) > 0 && sent < 8 * MIB)
        sent += (size_t)write(alice.out, pings, sizeof pings);
    ck_assert_uint_lt(sent, MIB);
    ck_assert_int_lt(stat_of(ALICE, "in_flight_bytes"), 2 * (long)MIB);
    ck_assert_str_eq(outcome_for(BOB), "miss");
    stream_close(&alice);
    await_stat(ALICE, "in_flight_bytes", 0);
    finish();
}

TEST_WITH_USERS(many_ranks_on_one_entry_are_charged_for_it_once) {
    start_for_users("user_bytes = 20M");
    struct list_builder options = LIST_BUILDER_UP_TO(KIB);
    list_add(&options, "-arch=sm_80");
    struct compile_request big = {.source = "__device__ long long big[1000000] = {1};\n",
                                  .options = list_built(&options)};
    struct stream ranks[8];
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        ranks[i] = greet_service_as(ALICE);
        send_request(&ranks[i], 1, big);
        if (!i) receive_result(&ranks[i], NULL);
    }
    await_stat(ALICE, "hits", COUNT_OF(ranks) - 1);
    for (size_t i = 0; i < COUNT_OF(ranks); i++) stream_close(&ranks[i]);
    await_stat(ALICE, "in_flight_bytes", 0);
    list_builder_free(&options);
    finish();
}

TEST_WITH_USERS(a_prefetch_gets_its_users_turn_and_their_worker_stays) {
    start_with_fake("");
    struct stream alice = greet_service_as(ALICE), bob = greet_service_as(BOB);
    send_many(&alice, 6, "hang");
    await_stat(ALICE, "busy_workers", 2);
    send_request(&bob, 1, (struct compile_request){REQUEST_PREFETCH, .source = "quick"});
    receive_result(&bob, NULL);
    send_source(&bob, 2, "also quick");
    receive_result(&bob, NULL);
    await_stat(ALICE, "busy_workers", 2);
    ck_assert_int_gt(count_of(KILN_JSON_AS(BOB, "stats"), "workers"), 0);
    stream_close(&alice);
    stream_close(&bob);
    finish();
}
