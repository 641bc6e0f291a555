#include "proto/run_record.h"

#include <fcntl.h>

#include "base/fs.h"
#include "base/settings.h"
#include "base/text.h"

/* A record lies between two marks, so that a reader finds the next after a write that a full disk
 * has cut short. */
#define FIRST_MARK "\xf5KR<"
#define LAST_MARK "\xf5KR>"
#define MARK_SIZE (sizeof FIRST_MARK - 1)

#define MAX_TIME_NS (INT64_MAX / 4) /* so that a reader can add and subtract times */

bool run_records_are_wanted(void) {
    return env_text(RUN_RECORDS_VARIABLE);
}

void run_record_encode(struct buffer *out, const struct run_record *record) {
    const uint32_t numbers[] = {record->kind, record->pid,     record->parent, record->thread,
                                record->tool, record->outcome, record->status};
    const int64_t times[] = {record->process_start_ns, record->start_ns, record->end_ns,
                             record->waited_ns, record->tool_ns};
    const char *const texts[] = {record->command, record->thread_name, record->label,
                                 record->id,      record->reason,      record->note};
    buffer_append_string(out, FIRST_MARK);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) buffer_u32(out, numbers[i]);
    for (size_t i = 0; i < COUNT_OF(times); i++) buffer_u64(out, (uint64_t)times[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++) buffer_text(out, texts[i] ? texts[i] : "");
    buffer_append_string(out, LAST_MARK);
}

/* Files are opened each time, since a program may close or reuse any descriptor. */
void run_record_append(const struct run_record *record) {
    const char *paths = env_text(RUN_RECORDS_VARIABLE);
    struct buffer bytes = BUFFER_UP_TO(64 * KIB);
    run_record_encode(&bytes, record);
    for (struct slice each; paths && !bytes.error && (each = text_next_item(&paths, "\n")).size;) {
        char path[PATH_MAX];
        if (text_format(path, sizeof path, "%.*s", (int)each.size, each.at))
            file_append(path, O_NOFOLLOW, buffer_slice(&bytes));
    }
    buffer_free(&bytes);
}

static bool decode(struct reader *in, struct run_record *ret) {
    uint32_t *const numbers[] = {&ret->kind, &ret->pid,     &ret->parent, &ret->thread,
                                 &ret->tool, &ret->outcome, &ret->status};
    int64_t *const times[] = {&ret->process_start_ns, &ret->start_ns, &ret->end_ns, &ret->waited_ns,
                              &ret->tool_ns};
    const char **const texts[] = {&ret->command, &ret->thread_name, &ret->label,
                                  &ret->id,      &ret->reason,      &ret->note};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) *numbers[i] = reader_u32(in);
    for (size_t i = 0; i < COUNT_OF(times); i++)
        *times[i] = (int64_t)min_u64(reader_u64(in), MAX_TIME_NS);
    for (size_t i = 0; i < COUNT_OF(texts); i++) *texts[i] = reader_text(in);
    return slice_is(reader_take(in, MARK_SIZE), LAST_MARK) && ret->kind < RECORD_KIND_COUNT &&
           ret->tool < TOOL_COUNT && ret->outcome < OUTCOME_COUNT;
}

bool run_record_next(struct slice *rest, struct run_record *ret) {
    const uint8_t *mark;
    while (rest->size && (mark = memmem(rest->at, rest->size, FIRST_MARK, MARK_SIZE))) {
        *rest = slice_from(*rest, (size_t)(mark - rest->at) + MARK_SIZE);
        struct reader in = reader_of(*rest);
        if (!decode(&in, ret)) continue;
        *rest = slice_from(*rest, rest->size - in.left);
        return true;
    }
    return false;
}
