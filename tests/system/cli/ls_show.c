/* `kiln ls` and `kiln show`. */
#include "base/cubin.h"
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

TEST(patterns_filters_and_orders) {
    const char *id = add_axpy("axpy<float, 4>", "sm_80");
    add_axpy("axpy<double, 2>", "sm_90");
    struct test_job plain = {"dir/plain.cu", .text = "namespace n { __global__ void b(int *) {} }\n"
                                                     "extern \"C\" __global__ void a() {}"};
    expect(&plain, KILN_MISS);
    expect(&plain, KILN_HIT);
    use_nvrtc(NVRTC_12_0);
    expect(&(struct test_job){"bad.cu", .text = "oops"}, KILN_MISS);

#define FLOAT "blas.axpy<float, 4>"
#define DOUBLE "blas.axpy<double, 2>"
    static const char *const cases[][4] = {
        {"bad | " DOUBLE " | " FLOAT " | plain.b;a", "*"},
        {DOUBLE " | " FLOAT, "blas"},
        {DOUBLE " | " FLOAT, "axpy"},
        {DOUBLE " | " FLOAT, "blas.axpy"},
        {FLOAT, "axpy<float,4>"},
        {FLOAT, "*<fl?at*"},
        {"bad | plain.b;a", "plain.a", "bad"},
        {"", "axp"},
        {DOUBLE, "--arch", "9.0"},
        {"bad", "--compiler=12.0"},
        {"bad", "--failed"},
        {DOUBLE " | " FLOAT, "blas", "--larger-than", "1K"},
        {"", "bad", "--larger-than", "1K"},
        {"", "--older-than", "1h"},
        {"bad", "bad", "--newer-than", "1 hour"},
        {"plain.b;a", "--sort=hits", "--limit", "1"},
        {"bad | plain.b;a | " DOUBLE " | " FLOAT, "--sort", "used"},
        {FLOAT " | " DOUBLE " | plain.b;a | bad", "-r", "-s", "created"},
        {"bad", "-r", "-ssize", "--limit=1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *const *row = cases[i];
        struct run run =
            run_kiln_at(0, ARGV(KILN, "ls", "--json", row[1], row[2], row[3]), __FILE__, (int)i);
        ck_assert_str_eq(column_of(parse_json(run.out), "entries", "label"), row[0]);
    }
    ck_assert_str_eq(LABELS("ls", format("%.5s", id)), FLOAT);
    ck_assert_str_eq(LABELS("ls", format("%.3s", id)), "");
    assert_contains(RUN_KILN(0, "ls").out, format("\n%.12s  sm_80 ", id));
    assert_contains(RUN_KILN(0, "ls").out, " bad (fails)\n");
}

/* Copies of one row, which are enough to list. */
static void multiply(int count) {
    add_axpy("axpy<int, 1>", NULL);
    restart_daemon();
    run_sql(
        format("WITH RECURSIVE n(i) AS (SELECT 2 UNION SELECT i + 1 FROM n WHERE i < %d)"
               " INSERT INTO entries SELECT NULL, CAST(printf('%%032d', i) AS BLOB), key, checksum,"
               " pch, status, 'p.k' || (i * 7919 %% 50), 'p', arch, compiler, i * 7919 %% 300, 1,"
               " created_us, used_us, 0, 0, reason, why, nearest, signer FROM n, entries",
               count));
}

TEST(pages_give_every_entry_once_and_in_order) {
    multiply(4500);
    for (int round = 0; round < 4; round++) {
        bool by_size = round & 1, ascends = by_size == !!(round & 2);
        const cJSON *listing =
            parse_json(RUN_KILN(0, "ls", "--json", "--sort", by_size ? "size" : "name",
                                round & 2 ? "-r" : NULL)
                           .out);
        ck_assert_int_eq(count_of(listing, "entries"), 4500);
        JSON_EACH (entry, json_member(listing, "entries")) {
            if (!entry->next) break;
            long order =
                by_size ? json_number(entry, "size") - json_number(entry->next, "size")
                        : strcmp(json_string(entry, "label"), json_string(entry->next, "label"));
            if (!order) order = strcmp(json_string(entry, "id"), json_string(entry->next, "id"));
            if (ascends ? order >= 0 : order <= 0) ck_abort_msg("round %d is out of order", round);
        }
    }
    ck_assert_int_eq(count_of(KILN_JSON(0, "ls", "--limit", "2001"), "entries"), 2001);
    ck_assert_int_eq(json_number(KILN_JSON(0, "rm", "p"), "count"), 4499);
    ck_assert_str_eq(LABELS("ls"), "blas.axpy<int, 1>");
}

TEST(an_id_that_is_too_short_is_refused) {
    multiply(3);
    assert_contains(RUN_KILN(3, "show", "30303").err, "fits several entries");
    assert_contains(RUN_KILN(3, "rm", "30303").err, "give more of an id");
    ck_assert_int_eq(count_of(KILN_JSON(0, "ls", "30303"), "entries"), 2);
}

TEST(show_tells_all_and_writes_out_each_part) {
    put_file("inc/n.h", "#define M 3\n");
    struct test_job job = {"blas.cu", "#include <n.h>\n#include \"m.h\"\n#warning mind\n" AXPY,
                           .options = {"-Inowhere", "-Iinc"}, .expressions = {"axpy<float, M>"},
                           .headers = {{"m.h", "// in memory\n"}}};
    const kiln_result *result = expect(&job, KILN_MISS);
    const char *id = format("%.8s", kiln_result_id(result)), *text = RUN_KILN(0, "show", id).out;
    const char *parts[] = {kiln_result_id(result),
                           "-Iinc\n",
                           "inc/n.h, 12 B\n",
                           "m.h, 13 B\n",
                           format("axpy<float, M> = %s\n", kiln_result_lowered(result, 0)),
                           "REGISTERS",
                           kiln_result_log(result)};
    for (size_t i = 0; i < COUNT_OF(parts); i++) assert_contains(text, parts[i]);
    assert_contains(RUN_KILN(0, "show", id, "--deps").out, "nowhere, absent\n");
    ck_assert_str_eq(json_text(KILN_JSON(0, "show", "blas"), "log"), kiln_result_log(result));

    ck_assert_str_eq(RUN_KILN(0, "show", id, "--emit", "source").out, job.text);
    ck_assert_str_eq(RUN_KILN(0, "show", id, "--emit", "ptx").out,
                     kiln_result_code(result, KILN_PTX, NULL));
    ck_assert_str_eq(RUN_KILN(0, "show", id, "--header", "m.h").out, "// in memory\n");
    put_file("inc/n.h", "edited since");
    ck_assert_str_eq(RUN_KILN(0, "show", id, "--header", "inc/n.h").out, "#define M 3\n");
    RUN_KILN(0, "show", id, "-o", "out.cubin");
    struct slice cubin;
    cubin.at = kiln_result_code(result, KILN_CUBIN, &cubin.size);
    ck_assert(slice_equals(
        cubin, (struct slice){(const uint8_t *)get_file("out.cubin"), size_of_file("out.cubin")}));

    assert_contains(RUN_KILN(3, "show", id, "--emit", "ltoir").err, "has no ltoir");
    assert_contains(RUN_KILN(3, "show", id, "--header", "other.h").err, "no header at other.h");
    assert_contains(RUN_KILN(2, "show", id, "-o", "out.txt").err, "say with --emit");
    assert_contains(run_on_terminal(ARGV(KILN, "show", id, "--emit", "cubin")).out, "name a file");
}

static long reported(const char *section, const char *what) {
    const char *end = strstr(strstr(section, "Used "), "\n"), *at = strstr(section, what);
    if (!at || at > end) return 0;
    while (at[-1] >= '0' && at[-1] <= '9') at--;
    return strtol(at, NULL, 10);
}

TEST_EACH(resources_are_those_that_ptxas_reports, NVRTC_VERSIONS) {
    static const char *const targets[][2] = {
        {"sm_80"}, {"sm_90"}, {"sm_90", "-rdc=true"}, {"sm_100"}};
    use_nvrtc(_i);
    for (size_t i = 0; i < COUNT_OF(targets) - (_i == NVRTC_12_0); i++) {
        struct test_job job = {
            .text =
                "extern \"C\" __global__ void tiles(int *p, int n) {\n"
                "  __shared__ int s[100]; s[threadIdx.x] = p[n]; __syncthreads(); *p = s[n]; }\n"
                "extern \"C\" __global__ void stacks(int *p, int n) {\n"
                "  volatile int a[64]; for (int i = 0; i < n; i++) a[p[i]] = i; *p = a[n]; }\n",
            .arch = targets[i][0],
            .options = {"-Xptxas=-v", targets[i][1]}};
        const kiln_result *result = expect(&job, KILN_MISS);
        const cJSON *entry = KILN_JSON(0, "show", kiln_result_id(result));
        ck_assert_str_eq(column_of(entry, "kernels", "symbol"), "stacks | tiles");
        JSON_EACH (kernel, json_member(entry, "kernels")) {
            const char *section = strstr(kiln_result_log(result),
                                         format("properties for %s", json_text(kernel, "symbol")));
            ck_assert_int_eq(json_number(kernel, "registers"), reported(section, " registers"));
            ck_assert_int_eq(json_number(kernel, "shared_bytes"), reported(section, " bytes smem"));
            ck_assert_int_eq(json_number(kernel, "stack_bytes"),
                             reported(section, " bytes stack frame"));
        }
        ck_assert_int_eq(json_number(item_of(entry, "kernels", 0), "stack_bytes"), 256);
        ck_assert_int_eq(json_number(item_of(entry, "kernels", 1), "shared_bytes"), 400);
    }
}

TEST(no_damage_to_a_cubin_takes_its_reader_outside_it) {
    struct slice whole;
    whole.at = kiln_result_code(compile(&(struct test_job){.text = kernel_storing("", "1")}),
                                KILN_CUBIN, &whole.size);
    uint64_t seed = 5;
    int rounds_with_kernel = 0;
    for (int round = 0; round < 3000; round++) {
        struct block *copy =
            block_copy((struct slice){whole.at, whole.size - (round % 3 ? 0 : (size_t)round / 3)});
        for (int i = 0; i < 20; i++)
            copy->bytes[random_below(&seed, (uint32_t)copy->size)] =
                (uint8_t)random_below(&seed, 256);
        struct buffer list = BUFFER_UP_TO(MIB);
        cubin_list_kernels(block_slice(copy), &list);
        const uint8_t *symbol =
            list.size ? (const uint8_t *)((struct cubin_kernel *)list.at)->symbol : NULL;
        if (symbol && *symbol && (symbol < copy->bytes || symbol >= copy->bytes + copy->size))
            ck_abort_msg("round %d", round);
        rounds_with_kernel += symbol != NULL;
        buffer_free(&list);
        block_unref(copy);
    }
    ck_assert(rounds_with_kernel > 1000 && rounds_with_kernel < 3000);
}

TEST(registered_programs_are_listed) {
    put_file("k.cu", AXPY);
    RUN_KILN(0, "register", "blas", "k.cu");
    ck_assert_str_eq(column_of(KILN_JSON(0, "ls", "--programs"), "programs", "name"), "blas");
    ck_assert_uint_eq(count_of_text(RUN_KILN(0, "ls", "--programs").out, "\n"), 2);
}
