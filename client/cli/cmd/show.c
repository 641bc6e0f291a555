#include <inttypes.h>
#include <string.h>

#include "base/cubin.h"
#include "base/log.h"
#include "client/cli/emit.h"
#include "client/cli/service.h"
#include "client/lib/files/device_headers.h"
#include "proto/limits.h"
#include "proto/tools/tool.h"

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
    json_add_text(root, "cwd", request->cwd);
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
        struct slice bytes = emit_code(&stored->outputs, kind);
        if (bytes.size) json_add_count(code, part_names[kind], bytes.size);
    }
    struct text_list expressions = stored->request.expressions, symbols = stored->outputs.lowered;
    while (expressions.count && symbols.count) {
        const char *expression = list_next(&expressions);
        json_add_text(lowered, expression, list_next(&symbols));
    }
    add_kernels(root, stored);
    json_add_text(root, "log", stored->outputs.log);
}

static void print_summary(const cJSON *root) {
    printf("%s%s%s\n", ansi(BOLD), escaped_field(root, "label"), ansi(PLAIN));
    print_heading("id");
    printf("%s%s%s%s\n", ansi(YELLOW), escaped_field(root, "id"), ansi(PLAIN),
           json_flag(root, "pinned") ? " (pinned)" : "");
    if (*json_string(root, "bundle")) {
        print_heading("bundle");
        printf("%s\n", escaped_field(root, "bundle"));
    }
    print_heading("compiled");
    printf("%s, in %s", age_field(root, "created_ms").text,
           duration_field(root, "compile_ms").text);
    if (!text_equals(json_string(root, "pch"), "none"))
        printf(", and %s a precompiled header", escaped_field(root, "pch"));
    putchar('\n');
    print_heading("because");
    printf("%s\n", escaped_field(root, "why"));
    print_heading("hits");
    printf("%" PRIu64, json_count(root, "hits"));
    if (json_count(root, "hits")) printf(", the last %s", age_field(root, "used_ms").text);
    putchar('\n');
}

static void print_sized(const cJSON *items, const char *heading) {
    JSON_EACH (item, items) {
        print_heading(item == items->child ? heading : "");
        printf("%s, %s\n", escaped_field(item, "name"), size_field(item, "size").text);
    }
}

static void print_texts(struct text_list texts, const char *heading) {
    for (; texts.count; heading = "") {
        print_heading(heading);
        printf("%s\n", escaped(list_next(&texts)));
    }
}

static void print_request(const cJSON *root, const struct compile_request *request) {
    print_heading("program");
    printf("%s", escaped(request->name));
    if (!json_flag(root, "has_source"))
        printf(", whose source is not kept");
    else if (tool_of(request)->takes_source)
        printf(", %s", size_field(root, "source_size").text);
    if (*request->cwd) printf(", from %s", escaped(request->cwd));
    putchar('\n');
    print_heading("compiler");
    printf("%s%s, %s\n", tool_of(request)->version_prefix, escaped(request->compiler.version),
           escaped(request->compiler.library));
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
            (*(was_read ? &toolkits : &others))++;
            continue;
        }
        print_heading(shown++ ? "" : "depends on");
        printf("%s, %s\n", escaped_field(dep, "path"),
               was_read ? size_field(dep, "size").text : escaped_field(dep, "state"));
    }
    if (shown && !toolkits && !others) return;
    print_heading(shown ? "" : "depends on");
    if (toolkits) printf("%zu of the toolkit's headers%s", toolkits, others ? ", and " : "");
    if (others) printf("%zu path%s looked at", others, text_plural(others));
    puts(toolkits || others ? " (--deps lists them)" : "no file");
}

static void print_outputs(const cJSON *root) {
    print_heading("result");
    if (json_count(root, "status"))
        printf("%sfails, with status %" PRIu64 "%s", ansi(RED), json_count(root, "status"),
               ansi(PLAIN));
    const cJSON *code = json_member(root, "code"), *lowered = json_member(root, "lowered");
    JSON_EACH (kind, code)
        printf("%s%s of %s", kind == code->child ? "" : ", ", size_field(code, kind->string).text,
               kind->string);
    putchar('\n');
    JSON_EACH (name, lowered) {
        print_heading(name == lowered->child ? "lowered" : "");
        printf("%s = %s\n", escaped(name->string), escaped(name->valuestring));
    }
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
    struct text_list words = list_built(&arguments->words);
    struct emission emission;
    struct stored_entry stored;
    if (!emit_plan(arguments, &emission, report)) return false;
    unsigned extras = STORED_DEPENDENCIES | (emission.header ? STORED_FILES : 0);
    service_select_owner(arguments);
    bool ok = stored_entry_fetch(list_next(&words), extras, &stored, &report->err) &&
              (!emission.is_wanted || emit(&emission, &stored, &report->err));
    if (ok) {
        report_merge(report, stored.answer.json);
        add_request(report->root, &stored.request);
        add_outputs(report->root, &stored);
    }
    if (ok && !emission.is_wanted && report_begin_text(report)) {
        print_summary(report->root);
        print_request(report->root, &stored.request);
        print_dependencies(report->root, &stored.request, HAS(arguments, DEPS));
        print_outputs(report->root);
        print_log(stored.outputs.log);
    }
    stored_entry_free(&stored);
    return ok;
}

const struct command show_command = {
    .name = "show",
    .summary = "show an entry, or write out its source or code",
    .help = "Usage: kiln show ID [OPTIONS]\n"
            "\n"
            "Shows an entry's request, options, dependencies, log and lowered names, and each "
            "kernel's\n"
            "registers, shared memory and stack. A pattern will do if it picks one entry.\n",
    .example = "  kiln show 3fa2\n"
               "  kiln show 'axpy<float, 4>' -o axpy.ptx\n",
    .report = show,
    .flags = TAKES(DEPS) | TAKES(EMIT) | TAKES(HEADER) | TAKES(OUTPUT) | TAKES(USER),
    .covers_all_users = true,
    .min_operands = 1,
    .max_operands = 1};
