#include "client/dropin/variables.h"

#include <stdatomic.h>

#include "base/text.h"
#include "proto/environment.h"
#include "proto/limits.h"

static _Atomic uint64_t first_hash;
static atomic_bool have_changed;

/* Never 0. */
static uint64_t hash_of_variables(void) {
    struct list_builder variables = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    environment_collect(&variables);
    uint64_t hash = TEXT_HASH_START;
    for (struct text_list rest = list_built(&variables); rest.count;)
        hash = text_hash(hash, list_next(&rest));
    list_builder_free(&variables);
    return hash | 1;
}

/* Another library's constructor may compile before this one runs, so any call can be the first. */
__attribute__((constructor)) void variables_sample(void) {
    uint64_t now = hash_of_variables(), first = 0;
    if (!atomic_compare_exchange_strong(&first_hash, &first, now) && first != now)
        have_changed = true;
}

bool variables_are_unchanged(struct error *err) {
    variables_sample();
    if (!have_changed) return true;
    return fail(err, ERROR_NO_COMPILER,
                "the program changed a variable that NVRTC reads, such as NV_NVVM_VERSION; set it "
                "before the program starts");
}
