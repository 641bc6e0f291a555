#include "client/dropin/interpose/libc.h"

#include <stdatomic.h>

#include "base/text.h"
#include "client/dropin/interpose/objects.h"

static bool is_missing(const struct import_slot *slot, void *context) {
    (void)context;
    /* The compiler's start files import these hooks, which are usually absent. */
    if (text_after(slot->name, "_ITM_") || text_equals(slot->name, "__gmon_start__")) return false;
    /* Before glibc 2.34 these are in libpthread, and Kiln does without threads if that is absent.
     */
    if (text_equals(slot->name, "pthread_create") || text_equals(slot->name, "pthread_join") ||
        text_equals(slot->name, "pthread_sigmask"))
        return false;
    return !*slot->address;
}

const char *libc_missing_import(void) {
    static const char *_Atomic missing;
    static atomic_bool is_known;
    if (is_known) return missing;
    struct object kiln;
    struct import_slot slot;
    if (object_self(&kiln) && object_find_import_slot(&kiln, is_missing, NULL, &slot))
        missing = slot.name;
    is_known = true;
    return missing;
}

typedef void constructor_fn(void);

/* The linker names the two ends of the section. */
extern constructor_fn *const first_constructor[] __asm__("__start_dropin_constructors");
extern constructor_fn *const end_of_constructors[] __asm__("__stop_dropin_constructors");

ALWAYS_CONSTRUCTOR static void run_constructors(void) {
    if (libc_missing_import()) return;
    for (constructor_fn *const *each = first_constructor; each != end_of_constructors; each++)
        (*each)();
}
