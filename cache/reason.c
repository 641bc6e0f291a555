#include "cache/reason.h"

#include "base/text.h"

static const struct {
    const char *name, *sentence;
} reasons[REASON_COUNT] = {
    [REASON_NONE] = {"none", ""},
    [REASON_NEW] = {"new", "no entry has this source, options and compiler"},
    [REASON_NEW_KERNEL] = {"new_kernel", "a known program has a new instantiation"},
    [REASON_COMPILER_CHANGED] = {"compiler_changed", "the compiler differs"},
    [REASON_SOURCE_CHANGED] = {"source_changed", "the source changed"},
    [REASON_HEADER_CHANGED] = {"header_changed", "an in-memory header differs"},
    [REASON_INPUT_CHANGED] = {"input_changed", "an input of the link differs"},
    [REASON_OPTION_CHANGED] = {"option_changed", "an option differs"},
    [REASON_ENVIRONMENT_CHANGED] = {"environment_changed",
                                    "a variable that the compiler reads differs"},
    [REASON_DIR_CHANGED] = {"folder_changed",
                            "the working directory, which the options embed, differs"},
    [REASON_NAME_CHANGED] = {"name_changed", "the program's name differs"},
    [REASON_TEMPORARY_PATH] =
        {"temporary_path",
         "the entry is tied to a temporary path, and replaces an unused one for another"},
    [REASON_FILE_CHANGED] = {"file_changed", "a file changed"},
    [REASON_FILE_APPEARED] = {"file_appeared", "a path that was absent now exists"},
    [REASON_FILE_VANISHED] = {"file_vanished", "a path is gone"},
    [REASON_FILE_ALIASED] = {"file_aliased", "which paths are the same file has changed"},
    [REASON_MADE_WITH_PCH] = {"made_with_pch",
                              "the entry was made with precompiled headers, which are off"},
    [REASON_SUSPECT] = {"suspect",
                        "an older Kiln made the entry, and may have read a linked header twice"},
    [REASON_DAMAGED] = {"damaged", "the stored entry was damaged"},
    [REASON_EVICTED] = {"evicted", "the entry was evicted"},
    [REASON_REMOVED] = {"removed", "the entry was removed"},
    [REASON_REPLACED] = {"replaced",
                         "the entry was replaced, unused, by one for another temporary path"},
    [REASON_NOT_STORED] = {"not_stored", "the last result could not be stored"},
    [REASON_REMOTE_DAMAGED] = {"remote_damaged", "the remote cache's entry is unusable"},
    [REASON_UNTRUSTED] = {"untrusted", "an entry from a remote cache or a bundle is not trusted"},
    [REASON_DISABLED] = {"disabled", "the cache is turned off"},
    [REASON_CLOCK] = {"clock", "__TIME__ or __DATE__ is mentioned"},
    [REASON_REPORT] = {"report", "an option writes a report"},
    [REASON_UNKNOWN_OPTION] = {"unknown_option", "Kiln does not know an option"},
    [REASON_FILE_ERROR] = {"file_error", "a file gave an error that may pass"},
    [REASON_FILE_ROUTE] = {"file_route", "NVRTC made a file call that Kiln does not serve"},
    [REASON_COMPILER_FAILURE] = {"compiler_failure", "NVRTC failed for a reason of its own"},
    [REASON_UNSTATED_INPUT] = {"unstated_input", "the result holds the working directory"},
    [REASON_OPAQUE_OPTION] = {"opaque_option",
                              "an option brings in settings that Kiln cannot check"},
};

const char *reason_name(enum reason reason) {
    return reasons[reason].name;
}

enum reason reason_named(const char *name) {
    enum reason reason = REASON_COUNT - 1;
    while (reason && !text_equals(reasons[reason].name, name)) reason--;
    return reason;
}

void explain(struct explanation *out, enum reason reason, const char *subject) {
    out->reason = reason;
    text_format(out->text, sizeof out->text, "%s%s%s", reasons[reason].sentence,
                subject ? ": " : "", subject ? subject : "");
}

void explanation_add_remark(struct explanation *why, const char *remark) {
    struct explanation before = *why;
    size_t added = strlen(remark) + sizeof " ()";
    int room = (int)(sizeof why->text - min_u64(added, sizeof why->text / 2));
    text_format(why->text, sizeof why->text, "%.*s (%s)", room, before.text, remark);
}
