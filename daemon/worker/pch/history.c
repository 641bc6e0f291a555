#include "daemon/worker/pch/history.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"

#define MAX_RECORDS 64

struct includes_record *history_find(struct includes_record **history, const struct digest *key) {
    struct includes_record *record = *history;
    for (size_t count = 1; record && count < MAX_RECORDS; count++, record = record->next)
        if (digest_equals(&record->key, key)) break;
    if (record)
        DL_DELETE(*history, record);
    else
        record = must(calloc(1, sizeof *record));
    if (!digest_equals(&record->key, key)) {
        list_builder_free(&record->read_paths);
        *record = (struct includes_record){.key = *key, .read_paths = LIST_BUILDER_UP_TO(4 * MIB)};
    }
    DL_PREPEND(*history, record);
    return record;
}
