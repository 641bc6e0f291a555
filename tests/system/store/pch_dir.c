/* The PCH directory, as the commands show and change it. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>

#include "proto/tools/compiler.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

#define DIR "cache/pch"
#define DAY (24 * 3600)

static void plant(const char *path, size_t size, int idle_seconds) {
    put_file(path, repeat('x', size));
    struct timespec times[2] = {{.tv_sec = time(NULL) - idle_seconds}, {.tv_nsec = UTIME_OMIT}};
    ck_assert_int_eq(utimensat(AT_FDCWD, path, times, 0), 0);
}

static long pch_field(const cJSON *answer, const char *name) {
    return json_number(json_member(answer, "pchs"), name);
}

#define files_in(dir) RUN("ls", dir).out

TEST(the_commands_count_collect_and_clear_the_files) {
    setenv("KILN_PCH_SIZE", "4K", 1);
    ck_assert_int_eq(pch_field(daemon_stats(), "count"), 0);
    ck_assert_int_ne(access(DIR, F_OK), 0);
    long store_bytes = daemon_count("bytes");
    plant(DIR "/a", 2048, 9 * DAY);
    plant(DIR "/b", 2048, 5 * DAY);
    plant(DIR "/c", 1024, DAY);
    plant(DIR "/probe-x", 0, DAY);
    ck_assert_int_eq(daemon_count("bytes"), store_bytes);
    assert_contains(RUN_KILN(0, "stats").out,
                    format("3, taking 5.0 KiB of 4.0 KiB, in %s/" DIR "\n", test_dir()));
    const char *metrics = RUN_KILN(0, "stats", "--prometheus").out;
    assert_contains(metrics, "\nkiln_pchs 3\n");
    assert_contains(metrics, "\nkiln_pch_bytes 5120\n");
    assert_contains(metrics, "\nkiln_pch_budget_bytes 4096\n");

    plant(DIR "/0123456789abcdef.part", 1024, 0);
    assert_contains(RUN_KILN(0, "gc", "-n").out, "would remove 2 precompiled headers, taking 3.0");
    assert_contains(RUN_KILN(0, "clear", "-n").out, "would remove 4 precompiled headers");
    ck_assert_int_eq(pch_field(KILN_JSON(0, "gc", "--max-size", "0"), "size"), 3072);
    ck_assert_str_eq(files_in(DIR), "b\nc\nprobe-x\n");
    ck_assert_int_eq(pch_field(KILN_JSON(0, "gc", "--older-than", "2d"), "kept"), 1);
    assert_contains(RUN_KILN(0, "clear").out, "removed 1 precompiled header, taking 1.0 KiB\n");
    ck_assert_str_eq(files_in(DIR), "");
}

TEST(a_start_and_a_reload_apply_the_budget) {
    const char *dir = format("served/users/%u/pch", geteuid());
    for (int i = 0; i < 3; i++) plant(format("%s/%d", dir, i), 1024, DAY * (3 - i));
    start_service("pch_size = 2K");
    ck_assert_int_eq(pch_field(daemon_stats(), "count"), 2);
    reload_service("pch_size = 1K");
    ck_assert_int_eq(pch_field(daemon_stats(), "budget"), 1024);
    ck_assert_str_eq(files_in(dir), "2\n");
    stop_service();
}

TEST(the_doctor_tells_the_probes_verdict) {
    struct compiler nvrtc;
    struct error err;
    ck_assert(compiler_identify_nvrtc(&nvrtc, getenv("KILN_NVRTC"), &err) &&
              compiler_identify_builtins(&nvrtc, &err));
    const char *probe = format(DIR "/probe-%016" PRIx64, text_tag(nvrtc.identity));
    put_file(format("%s-tried", probe), "");
    expect_finding("pch sharing", "note", "failed the probe");
    put_file(format("%s-passed", probe), "");
    expect_finding("pch sharing", "ok", "passed the probe");
}

TEST(the_doctor_tells_of_a_directory_that_cannot_be_used) {
    setenv("KILN_PCH_SHARE", "off", 1);
    put_file(DIR, "not a directory");
    const char *findings = RUN_KILN(0, "doctor").out;
    assert_contains(findings, format("so they are in %s/local/kiln-", test_dir()));
    assert_contains(findings, "it is off, so each worker makes its own");
}

/* Each call has a new body, so it reaches a worker. */
static kiln_pch compile_with(const char *header) {
    static int serial;
    put_file(header, format("constexpr int V = sizeof \"%s\";\n", header));
    struct test_job job = {
        .text = kernel_storing(format("#include \"%s\"", header), format("V + %d", serial++))};
    return kiln_result_pch(expect(&job, KILN_MISS));
}

TEST(a_pch_survives_rm_and_stays_out_of_bundles_and_goes_with_clear) {
    ck_assert_int_eq(compile_with("a.h"), KILN_PCH_MADE);
    ck_assert_int_eq(pch_field(daemon_stats(), "count"), 1);
    ck_assert_int_gt(pch_field(daemon_stats(), "bytes"), MIB);
    ck_assert_int_lt(json_number(KILN_JSON(0, "export", "-o", "all.kiln"), "bytes"), MIB);
    RUN_KILN(0, "rm", "*");
    RUN_KILN(0, "gc");
    restart_daemon();
    ck_assert_int_eq(compile_with("a.h"), KILN_PCH_USED);
    expect_finding("pch sharing", "ok", "passed the probe");
    ck_assert_int_eq(pch_field(KILN_JSON(0, "clear"), "kept"), 0);
    ck_assert_str_eq(files_in(DIR), "");
    ck_assert_int_eq(compile_with("a.h"), KILN_PCH_MADE);
}

TEST(without_sharing_a_pch_goes_with_its_worker) {
    setenv("KILN_PCH_SHARE", "off", 1);
    ck_assert_int_eq(compile_with("a.h"), KILN_PCH_MADE);
    ck_assert_int_eq(compile_with("a.h"), KILN_PCH_USED);
    restart_daemon();
    ck_assert_str_eq(files_in(DIR), "");
}

/* The smallest PCH takes 7 MB, so a quarter of this holds one. */
#define DISK_SIZE (48 * MIB)

/* Where mounts are not allowed, the setting stands in for the disk. */
TEST(pchs_take_at_most_a_quarter_of_a_small_disk) {
    ck_assert_int_eq(mkdir("cache", 0700), 0);
    bool is_mounted = may_mount_small_disk();
    if (is_mounted)
        ck_assert(mount_small_disk(DISK_SIZE));
    else
        setenv("KILN_PCH_SIZE", format("%" PRIu64, DISK_SIZE / 4), 1);
    ck_assert_int_eq(compile_with("a.h"), KILN_PCH_MADE);
    ck_assert_int_eq(compile_with("b.h"), KILN_PCH_MADE);
    ck_assert_int_eq(pch_field(daemon_stats(), "count"), 1);
    ck_assert_int_le(pch_field(daemon_stats(), "budget"), DISK_SIZE / 4);
    if (!is_mounted) return;
    expect_finding("pch", "warning", "CUB's takes");

    put_file("cache/other", repeat('x', DISK_SIZE / 2));
    ck_assert_int_eq(compile_with("c.h"), KILN_PCH_NONE);
    ck_assert_int_eq(pch_field(daemon_stats(), "bytes"), 0);
    ck_assert_str_eq(files_in(DIR), "");
    restart_daemon();
    ck_assert_int_eq(umount2("cache", MNT_DETACH), 0);
}

static const char *pch_of(uid_t user, const char *define) {
    put_file(format("%u/v.h", user), "constexpr int V = 1;\n");
    put_file(format("%u/v.cu", user), kernel_storing("#include \"v.h\"", define));
    struct run run = run_program(AS(user, "compile", "v.cu", "--arch", "sm_80", "--json"));
    return json_text(parse_json(run.out), "pch");
}

TEST_WITH_USERS(each_user_of_the_service_has_their_own_pchs) {
    set_up_users();
    start_service("");
    ck_assert_str_eq(pch_of(ALICE, "V + 1"), "made");
    ck_assert_int_eq(pch_field(parse_json(run_program(AS(BOB, "stats", "--json")).out), "count"),
                     0);
    ck_assert_str_eq(pch_of(BOB, "V + 2"), "made");
    ck_assert_int_eq(pch_field(KILN_JSON(0, "clear"), "count"), 0);
    ck_assert_int_eq(pch_field(KILN_JSON(0, "clear", "--user", format("%d", BOB)), "count"), 1);
    ck_assert_str_eq(pch_of(ALICE, "V + 3"), "used");
    ck_assert_str_eq(pch_of(BOB, "V + 4"), "made");
    stop_service();
}
