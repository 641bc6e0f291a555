#include "client/cli/emit.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "client/cli/task.h"
#include "proto/tools/tool.h"

const char *const part_names[] = {"cubin", "ptx", "ltoir", "optixir", "source", "log", NULL};

bool emit_plan(const struct arguments *arguments, struct emission *ret_emission,
               struct report *report) {
    const char *output = arguments->texts[FLAG_OUTPUT], *part = arguments->texts[FLAG_EMIT];
    const char *header = arguments->texts[FLAG_HEADER];
    *ret_emission = (struct emission){part || header || output, PART_SOURCE, header,
                                      is_stdout(output) ? NULL : output};
    if (part && header) return usage_error(report, "give --emit or --header, not both");
    if (ret_emission->is_wanted && !ret_emission->output && report->as_json)
        return usage_error(report, "--json and the part would both use stdout; name a file");
    if (header || !ret_emission->is_wanted) return true;
    const char *extension = output ? strrchr(output, '.') : NULL;
    if (!part && extension) part = text_equals(extension, ".cu") ? "source" : extension + 1;
    if (part && flag_choose("--emit", part, part_names, &ret_emission->part, &report->err))
        return true;
    report->status = EXIT_USAGE;
    return !HAS(arguments, EMIT) && usage_error(report, "say with --emit which part to write");
}

struct slice emit_code(const struct outputs *outputs, int kind) {
    struct slice code = outputs->code[kind];
    code.size -= kind == CODE_PTX && code.size;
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

static bool find_part(const struct emission *emission, const struct stored_entry *stored,
                      struct slice *ret_bytes, struct error *err) {
    if (emission->part == PART_SOURCE && !json_flag(stored->answer.json, "has_source"))
        return fail(err, ERROR_NOT_FOUND,
                    "it came from a bundle or the remote cache without source");
    if (emission->header) return find_header(stored, emission->header, ret_bytes, err);
    const char *untrusted_reason = json_string(stored->answer.json, "untrusted");
    if (emission->part < CODE_KIND_COUNT && *untrusted_reason)
        return fail(err, ERROR_INVALID, "the entry's code is not trusted: %s", untrusted_reason);
    if (emission->part < CODE_KIND_COUNT)
        *ret_bytes = emit_code(&stored->outputs, (int)emission->part);
    else
        *ret_bytes = slice_of_text(emission->part == PART_LOG ? stored->outputs.log
                                                              : stored->request.source);
    bool may_be_empty = emission->part == PART_LOG ||
                        (emission->part == PART_SOURCE && tool_of(&stored->request)->takes_source);
    return ret_bytes->size || may_be_empty ||
           fail(err, ERROR_NOT_FOUND, "the entry has no %s", part_names[emission->part]);
}

bool emit(const struct emission *emission, const struct stored_entry *stored, struct error *err) {
    struct slice bytes;
    if (!find_part(emission, stored, &bytes, err)) return false;
    if (emission->output) return file_replace(emission->output, bytes, err);
    struct buffer safe = BUFFER_UP_TO(4 * GIB);
    if (isatty(STDOUT_FILENO)) {
        if (emission->part < CODE_KIND_COUNT && emission->part != CODE_PTX)
            return fail(err, ERROR_INVALID, "a terminal cannot show %s; name a file with -o",
                        part_names[emission->part]);
        text_append_escaped(&safe, bytes, false);
        bytes = buffer_slice(&safe);
    }
    if (bytes.size) fwrite(bytes.at, 1, bytes.size, stdout);
    buffer_free(&safe);
    return true;
}
