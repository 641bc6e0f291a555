#include <unistd.h>

#include "base/cubin.h"
#include "client/cli/service.h"
#include "client/lib/files/file_server.h"
#include "proto/placeholder_cwd.h"
#include "proto/tools/tool.h"

/* The kinds of code come first, in their order. */
enum { PART_SOURCE = CODE_KIND_COUNT, PART_LOG };
static const char *const part_names[] = {"cubin",  "ptx",    "ltoir", "optixir",
                                         "tileir", "source", "log",   NULL};

static const struct flag flag_deps = {"--deps",
                                      .help = "list every path, the toolkit's and absent ones too"};
static const struct flag flag_emit = {
    "--emit", "PART", .help = "write out source, ptx, cubin, ltoir, optixir, tileir or log",
    .choices = part_names};
static const struct flag flag_header = {"--header", "PATH",
                                        .help = "write out this header, as it was read"};
static const struct flag flag_output = {
    "--output", "FILE", .help = "write here, and not to stdout; the extension can name the part",
    .short_name = "-o"};

/* The part of an entry that the flags want written out. */
struct extraction {
    bool is_wanted;
    uint64_t part;
    const char *header; /* in place of a part, unless it is NULL */
    const char *output; /* NULL for stdout */
};

static bool plan_extraction(const struct arguments *arguments, struct extraction *ret_extraction,
                            struct report *report) {
    const char *output = flag_text(arguments, &flag_output),
               *header = flag_text(arguments, &flag_header);
    bool names_part = has_flag(arguments, &flag_emit);
    *ret_extraction =
        (struct extraction){.is_wanted = names_part || header || output,
                            .part = names_part ? flag_number(arguments, &flag_emit) : PART_SOURCE,
                            .header = header,
                            .output = is_stdout(output) ? NULL : output};
    if (names_part && header) return usage_error(report, "give --emit or --header, not both");
    if (ret_extraction->is_wanted && !ret_extraction->output && report->as_json)
        return usage_error(report, "--json and the part would both use stdout; name a file");
    if (names_part || header || !output || text_ends_with(output, ".cu")) return true;
    const char *extension = strrchr(output, '.');
    if (extension && flag_choose(&flag_emit, extension + 1, &ret_extraction->part, &report->err))
        return true;
    return usage_error(report, "say with --emit which part to write");
}

/* The code as a file would have it: PTX without its NUL. */
static struct slice code_for_file(const struct outputs *outputs, int kind) {
    struct slice code = outputs->code[kind];
    if (kind == CODE_PTX && code.size) code.size--;
    return code;
}

static bool find_header(const struct stored_entry *stored, const char *name, struct slice *ret_text,
                        struct error *err) {
    for (struct text_list headers = stored->request.headers; headers.count;) {
        bool matches = text_equals(list_next(&headers), name);
        *ret_text = slice_of_text(list_next(&headers));
        if (matches) return true;
    }
    const struct stored_file *file = stored_file_at(stored, name);
    if (!file || !stored_was_opened(file) || file->answer.read_error)
        return fail(err, ERROR_NOT_FOUND, "it read no header at %s; --deps lists the paths", name);
    *ret_text = file->answer.content;
    return true;
}

static bool find_part(const struct extraction *extraction, const struct stored_entry *stored,
                      struct slice *ret_bytes, struct error *err) {
    uint64_t part = extraction->part;
    if (part == PART_SOURCE && !json_flag(stored->answer.json, "has_source"))
        return fail(
            err, ERROR_NOT_FOUND,
            "it is an unfinished link, or came from a bundle or the remote cache without source");
    if (extraction->header) return find_header(stored, extraction->header, ret_bytes, err);
    const char *untrusted_reason = json_string(stored->answer.json, "untrusted");
    if (part < CODE_KIND_COUNT && *untrusted_reason)
        return fail(err, ERROR_INVALID, "the entry's code is not trusted: %s", untrusted_reason);
    if (part < CODE_KIND_COUNT)
        *ret_bytes = code_for_file(&stored->outputs, (int)part);
    else
        *ret_bytes = slice_of_text(part == PART_LOG ? stored->outputs.log : stored->request.source);
    bool takes_source = tool_of(&stored->request)->takes_source;
    bool may_be_empty = part == PART_LOG || (part == PART_SOURCE && takes_source);
    if (ret_bytes->size || may_be_empty) return true;
    return fail(err, ERROR_NOT_FOUND, "the entry has no %s", part_names[part]);
}

static bool extract(const struct extraction *extraction, const struct stored_entry *stored,
                    struct error *err) {
    struct slice bytes;
    if (!find_part(extraction, stored, &bytes, err)) return false;
    if (extraction->output) return file_replace(extraction->output, bytes, err);
    struct buffer safe = BUFFER_UP_TO(4 * GIB);
    if (isatty(STDOUT_FILENO)) {
        if (extraction->part < CODE_KIND_COUNT && extraction->part != CODE_PTX)
            return fail(err, ERROR_INVALID, "a terminal cannot show %s; name a file with -o",
                        part_names[extraction->part]);
        text_append_escaped(&safe, bytes, false);
        bytes = buffer_slice(&safe);
    }
    if (bytes.size) fwrite(bytes.at, 1, bytes.size, stdout);
    buffer_free(&safe);
    return true;
}

static void add_texts(cJSON *object, const char *name, struct text_list texts) {
    cJSON *array = json_add_array(object, name);
    while (texts.count) cJSON_AddItemToArray(array, json_new_text(list_next(&texts)));
}

static void add_sized(cJSON *array, const char *name, size_t size) {
    cJSON *item = json_append_object(array);
    json_add_text(item, "name", name);
    json_add_count(item, "size", size);
}

static void add_request(cJSON *root, const struct compile_request *request) {
    json_add_text(root, "name", request->name);
    json_add_text(root, "cwd", text_equals(request->cwd, PLACEHOLDER_CWD) ? "" : request->cwd);
    json_add_text(root, "command", *request->command ? request->command : NULL);
    json_add_text(root, "library", request->compiler.library);
    json_add_text(root, "build_id", request->compiler.identity);
    add_texts(root, "options", request->options);
    add_texts(root, "environment", request->environment);
    add_texts(root, "expressions", request->expressions);
    json_add_count(root, "source_size", strlen(request->source));
    cJSON *headers = json_add_array(root, "headers"), *inputs = json_add_array(root, "inputs");
    for (struct text_list rest = request->headers; rest.count;) {
        const char *name = list_next(&rest);
        add_sized(headers, name, strlen(list_next(&rest)));
    }
    struct reader in = reader_of(request->inputs);
    for (struct link_input input; link_input_next(&in, &input);)
        add_sized(inputs, input.name, input.code.size);
}

static const char *expression_of(const struct stored_entry *stored, const char *symbol) {
    struct text_list expressions = stored->request.expressions, lowered = stored->outputs.lowered;
    while (expressions.count && lowered.count) {
        const char *expression = list_next(&expressions);
        if (text_equals(list_next(&lowered), symbol)) return expression;
    }
    return NULL;
}

static void add_kernels(cJSON *root, const struct stored_entry *stored) {
    struct buffer list = BUFFER_UP_TO(GIB);
    cubin_list_kernels(stored->outputs.code[CODE_CUBIN], &list);
    const struct cubin_kernel *kernel = (const struct cubin_kernel *)list.at;
    cJSON *kernels = json_add_array(root, "kernels");
    for (size_t left = list.size / sizeof *kernel; left; left--, kernel++) {
        cJSON *item = json_append_object(kernels);
        json_add_text(item, "symbol", kernel->symbol);
        json_add_text(item, "expression", expression_of(stored, kernel->symbol));
        json_add_count(item, "registers", kernel->registers);
        json_add_count(item, "shared_bytes", kernel->shared_bytes);
        if (kernel->stack_bytes == STACK_UNBOUNDED)
            json_add_text(item, "stack_bytes", NULL);
        else
            json_add_count(item, "stack_bytes", kernel->stack_bytes);
    }
    buffer_free(&list);
}

static void add_outputs(cJSON *root, const struct stored_entry *stored) {
    cJSON *code = json_add_object(root, "code"), *lowered = json_add_object(root, "lowered");
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++) {
        struct slice bytes = code_for_file(&stored->outputs, kind);
        if (bytes.size) json_add_count(code, part_names[kind], bytes.size);
    }
    struct text_list expressions = stored->request.expressions, symbols = stored->outputs.lowered;
    while (expressions.count && symbols.count) {
        const char *expression = list_next(&expressions);
        json_add_text(lowered, expression, list_next(&symbols));
    }
    add_kernels(root, stored);
    json_add_text(root, "log", stored->outputs.log);
    json_add_pch_reason(root, &stored->outputs);
}

static void print_summary(const cJSON *root) {
    printf("%s%s%s\n", ansi(BOLD), escaped_field(root, "label"), ansi(PLAIN));
    print_field("id", "%s%s%s%s", ansi(YELLOW), escaped_field(root, "id"), ansi(PLAIN),
                json_flag(root, "pinned") ? " (pinned)" : "");
    if (*json_string(root, "bundle")) print_field("bundle", "%s", escaped_field(root, "bundle"));
    print_heading("compiled");
    printf("%s, in %s", age_field(root, "created_ms").text,
           duration_field(root, "compile_ms").text);
    if (!text_equals(json_string(root, "pch"), "none"))
        printf(", and %s a precompiled header", escaped_field(root, "pch"));
    putchar('\n');
    if (*json_string(root, "command"))
        print_field("asked by", "%s", escaped_field(root, "command"));
    print_field("because", "%s", escaped_field(root, "why"));
    if (*json_string(root, "pch_reason"))
        print_field("no PCH", "%s (%s)", escaped_field(root, "pch_why"),
                    escaped_field(root, "pch_reason"));
    print_heading("hits");
    printf("%" PRIu64, json_count(root, "hits"));
    if (json_count(root, "hits")) printf(", the last %s", age_field(root, "used_ms").text);
    putchar('\n');
}

static void print_sized(const cJSON *items, const char *heading) {
    JSON_EACH (item, items)
        print_field(item == items->child ? heading : "", "%s, %s",
                    *json_string(item, "name") ? escaped_field(item, "name") : "unnamed",
                    size_field(item, "size").text);
}

static void print_texts(struct text_list texts, const char *heading) {
    for (; texts.count; heading = "") print_field(heading, "%s", escaped(list_next(&texts)));
}

static void print_request(const cJSON *root, const struct compile_request *request) {
    print_heading("program");
    printf("%s", escaped(request->name));
    if (!json_flag(root, "has_source"))
        printf(", whose source is not kept");
    else if (tool_of(request)->takes_source)
        printf(", %s", size_field(root, "source_size").text);
    if (*request->cwd) printf(", from %s", escaped(cwd_shown(request->cwd)));
    putchar('\n');
    print_field("compiler", "%s%s, %s", tool_of(request)->version_prefix,
                escaped(request->compiler.version), escaped(request->compiler.library));
    print_texts(request->options, "options");
    print_texts(request->environment, "variables");
    print_sized(json_member(root, "headers"), "in memory");
    print_sized(json_member(root, "inputs"), "inputs");
}

static bool is_toolkit_header(const struct compile_request *request, const char *path) {
    for (struct text_list options = request->options; options.count;) {
        bool is_added = options.count <= request->toolkit_options;
        const char *dir = text_after(list_next(&options), "-I");
        const char *rest = is_added && dir ? text_after(path, dir) : NULL;
        if (rest && *rest == '/') return true;
    }
    return text_after(path, DEVICE_DIR "/");
}

static void print_dependencies(const cJSON *root, const struct compile_request *request, bool all) {
    size_t shown = 0, toolkits = 0, others = 0;
    JSON_EACH (dep, json_member(root, "dependencies")) {
        bool was_read = json_member(dep, "size");
        if (!all && (!was_read || is_toolkit_header(request, json_string(dep, "path")))) {
            if (was_read)
                toolkits++;
            else
                others++;
            continue;
        }
        print_field(shown++ ? "" : "depends on", "%s, %s", escaped_field(dep, "path"),
                    was_read ? size_field(dep, "size").text : escaped_field(dep, "state"));
    }
    if (shown && !toolkits && !others) return;
    print_heading(shown ? "" : "depends on");
    if (toolkits) printf("%zu of the toolkit's headers%s", toolkits, others ? ", and " : "");
    if (others) printf("%s looked at", counted(others, "path"));
    puts(toolkits || others ? " (--deps lists them)" : "no file");
}

static void print_outputs(const cJSON *root) {
    print_heading("result");
    if (json_count(root, "status"))
        printf("%sfails, with status %" PRIu64 "%s", ansi(RED), json_count(root, "status"),
               ansi(PLAIN));
    const cJSON *code = json_member(root, "code"), *lowered = json_member(root, "lowered");
    if (!json_count(root, "status") && !code->child) printf("succeeds, with no code");
    JSON_EACH (kind, code)
        printf("%s%s of %s", kind == code->child ? "" : ", ", size_field(code, kind->string).text,
               kind->string);
    putchar('\n');
    JSON_EACH (name, lowered)
        print_field(name == lowered->child ? "lowered" : "", "%s = %s", escaped(name->string),
                    escaped(name->valuestring));
    const cJSON *kernels = json_member(root, "kernels");
    if (kernels->child)
        printf("\n%s%9s %9s %9s  KERNEL%s\n", ansi(BOLD), "REGISTERS", "SHARED", "STACK",
               ansi(PLAIN));
    JSON_EACH (kernel, kernels)
        printf("%9" PRIu64 " %9s %9s  %s\n", json_count(kernel, "registers"),
               size_field(kernel, "shared_bytes").text,
               cJSON_IsNull(json_member(kernel, "stack_bytes"))
                   ? "unbounded"
                   : size_field(kernel, "stack_bytes").text,
               escaped_field(kernel, *json_string(kernel, "expression") ? "expression" : "symbol"));
}

static void print_log(const char *log) {
    if (!*log) return;
    printf("\n%sLOG%s\n", ansi(BOLD), ansi(PLAIN));
    log_printable(stdout, log);
    if (!text_ends_with(log, "\n")) putchar('\n');
}

static bool show(const struct arguments *arguments, struct report *report) {
    struct extraction extraction;
    struct stored_entry stored;
    if (!plan_extraction(arguments, &extraction, report)) return false;
    unsigned extras = STORED_DEPENDENCIES | (extraction.header ? STORED_FILES : 0);
    service_select_owner(arguments);
    bool ok = stored_entry_fetch(arguments->operands[0], extras, &stored, &report->err) &&
              (!extraction.is_wanted || extract(&extraction, &stored, &report->err));
    if (ok) {
        report_merge(report, stored.answer.json);
        add_request(report->root, &stored.request);
        add_outputs(report->root, &stored);
    }
    if (ok && !extraction.is_wanted && report_begin_text(report)) {
        print_summary(report->root);
        print_request(report->root, &stored.request);
        print_dependencies(report->root, &stored.request, has_flag(arguments, &flag_deps));
        print_outputs(report->root);
        print_log(stored.outputs.log);
    }
    stored_entry_free(&stored);
    return ok;
}

const struct command show_command = {
    .name = "show",
    .summary = "show an entry, or write out its source or code",
    .synopsis = "kiln show ID [OPTIONS]",
    .description =
        "Shows an entry's request, options, dependencies, log and lowered names, and each "
        "kernel's registers, static shared memory and stack. A pattern will do if it picks one "
        "entry.\n"
        "The figures are read from the cubin, and are those of `-Xptxas -v`. The stack includes "
        "callees, except with `-rdc=true`, and ptxas does not always mark recursion as unbounded.",
    .example = "kiln show 3fa2\n"
               "  kiln show 'axpy<float, 4>' -o axpy.ptx",
    .flags = FLAGS(&flag_deps, &flag_emit, &flag_header, &flag_output, &flag_user, &flag_json),
    .report = show,
    .min_operands = 1,
    .max_operands = 1,
    .covers_all_users = true};
