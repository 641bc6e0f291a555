#include "client/dropin/exports/route.h"

#include <dlfcn.h>

#include "base/text.h"
#include "client/dropin/exports/trampolines.h"
#include "client/dropin/interpose/libc.h"
#include "client/dropin/run_warning.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these expand to parts of declarations and sums */
#define DECLARE(tool, FUNCTIONS, SPELLINGS) extern struct interposed_tool tool;
#define PLUS_ONE(...) +1
#define ROW(tool, FUNCTIONS, SPELLINGS) {&tool, 0 FUNCTIONS(PLUS_ONE), 0 SPELLINGS(PLUS_ONE)},
#define PLUS_LINKED(tool, FUNCTIONS, SPELLINGS) +(0 FUNCTIONS(PLUS_ONE)) * (0 SPELLINGS(PLUS_ONE))
/* NOLINTEND(bugprone-macro-parentheses) */

INTERPOSED_TOOLS(DECLARE)

static const struct exported_tool {
    struct interposed_tool *tool;
    size_t function_count, spelling_count;
} exported[] = {INTERPOSED_TOOLS(ROW)};

enum {
    FIRST_LINKED = LOADER_FUNCTION_COUNT,
    FIRST_SLOT = FIRST_LINKED INTERPOSED_TOOLS(PLUS_LINKED),
    SLOT_COUNT = TRAMPOLINE_COUNT - FIRST_SLOT,
};
_Static_assert(SLOT_COUNT <= MAX_SLOTS, "each trampoline that dlsym hands out needs a slot");

void (*_Atomic route_check_objects)(void);
static _Thread_local bool may_have_loaded;

struct interposed_tool *route_tool_of(const struct object *object) {
    for (size_t i = 0; i < COUNT_OF(exported); i++)
        if (object_is_tool(object, exported[i].tool)) return exported[i].tool;
    return NULL;
}

/* `words` is NULL if there is no call. */
static struct binding binding_of(size_t number, const void *caller, const union word *words) {
    if (number >= FIRST_SLOT) return lookup_slots[number - FIRST_SLOT];
    const struct exported_tool *row = exported;
    for (number -= FIRST_LINKED; number >= row->function_count * row->spelling_count; row++)
        number -= row->function_count * row->spelling_count;
    struct interposed_tool *tool = row->tool;
    const struct function *function = &tool->functions[number % row->function_count];
    const struct spelling *spelling = &tool->spellings[number / row->function_count];
    const struct object *owner = words ? tool->owner(function, words) : NULL;
    void *real = linked_resolve(tool, spelling_apply(spelling, function->name).text,
                                spelling->version, caller, owner);
    return (struct binding){tool, function, real};
}

/* Not strncmp, which a sanitizer replaces. */
BEFORE_SANITIZERS static bool has_prefix(const char *name, const char *prefix) {
    while (*prefix && *name == *prefix) name++, prefix++;
    return !*prefix;
}

BEFORE_SANITIZERS static bool is_name_of(const struct interposed_tool *tool, const char *name) {
    for (const char *const *prefix = tool->prefixes; *prefix; prefix++)
        if (has_prefix(name, *prefix)) return true;
    return false;
}

static bool find_linked(const struct exported_tool *row, const char *name, const char *version,
                        size_t *ret_offset) {
    const struct interposed_tool *tool = row->tool;
    for (size_t i = 0; i < row->function_count * row->spelling_count; i++) {
        const struct spelling *spelling = &tool->spellings[i / row->function_count];
        const char *function = tool->functions[i % row->function_count].name;
        *ret_offset = i;
        if (text_equals(version, spelling->version) &&
            text_equals(name, spelling_apply(spelling, function).text))
            return true;
    }
    return false;
}

size_t route_number_of_import(const char *name, const char *version) {
    for (size_t i = 0; i < LOADER_FUNCTION_COUNT; i++)
        if (text_equals(name, loader_function_names[i])) return i;
    size_t first = FIRST_LINKED, offset;
    for (const struct exported_tool *row = exported; row < exported + COUNT_OF(exported); row++) {
        if (version && is_name_of(row->tool, name) && find_linked(row, name, version, &offset))
            return first + offset;
        first += row->function_count * row->spelling_count;
    }
    return NO_TRAMPOLINE;
}

size_t route_number_of_function(struct interposed_tool *tool, const char *name, void *real) {
    if (!is_name_of(tool, name)) return NO_TRAMPOLINE;
    struct binding binding = {tool, tool_function(tool, name), real};
    size_t slot;
    if (!binding.function) return NO_TRAMPOLINE;
    if (lookup_slot_take(binding, SLOT_COUNT, &slot)) return FIRST_SLOT + slot;
    why_a_caller_is_unwrapped = NO_FREE_SLOT;
    return NO_TRAMPOLINE;
}

static bool libc_is_enough(void) {
    const char *missing = libc_missing_import();
    if (missing) run_warn_of_old_libc(missing);
    return !missing;
}

BEFORE_SANITIZERS static void check_objects(bool is_for_tool) {
    void (*check)(void) = route_check_objects;
    if (!check || !(is_for_tool || may_have_loaded)) return;
    may_have_loaded = false;
    check();
}

BEFORE_SANITIZERS static void *route_dlsym(union word *words, const void *caller, char *table) {
    const char *name = words[1].pointer;
    for (size_t i = 0, slot; i < COUNT_OF(exported); i++) {
        struct interposed_tool *tool = exported[i].tool;
        if (!is_name_of(tool, name) || !libc_is_enough()) continue;
        check_objects(tool_function(tool, name) != NULL);
        if (!dlsym_bind(tool, caller, words[0].pointer, name, SLOT_COUNT, &slot)) continue;
        words[0].pointer = table + (FIRST_SLOT + slot) * TRAMPOLINE_SIZE;
        return NULL;
    }
    check_objects(false);
    return dlsym_next(LOADER_DLSYM);
}

BEFORE_SANITIZERS void *route(union word *words, const char *trampoline, const void *caller,
                              char *table) {
    size_t number = (size_t)(trampoline - table) / TRAMPOLINE_SIZE;
    if (number == LOADER_DLSYM) return route_dlsym(words, caller, table);
    if (number == LOADER_DLOPEN) {
        if (!(words[1].integer & RTLD_NOLOAD)) may_have_loaded = true;
        return dlsym_next(LOADER_DLOPEN);
    }
    if (number < FIRST_LINKED) {
        /* Programs find their toolkit's directory by asking dladdr where a tool's function is. */
        size_t asked = ((uintptr_t)words[0].pointer - (uintptr_t)table) / TRAMPOLINE_SIZE;
        if (asked >= FIRST_LINKED && asked < TRAMPOLINE_COUNT)
            words[0].pointer = binding_of(asked, caller, NULL).real;
        return dlsym_next((enum loader_function)number);
    }
    check_objects(true);
    struct binding binding = binding_of(number, caller, words);
    if (binding.real && !libc_is_enough()) return binding.real;
    int status = binding.real ? binding.tool->call(binding, words) : binding.tool->missing_status;
    if (status == PASS_ON) return binding.real;
    words[0].integer = status;
    return NULL;
}

/* AddressSanitizer refuses to start behind a preloaded library, and a script may have replaced the
 * ASAN_OPTIONS that allow it. NOLINTBEGIN(*-reserved-identifier) */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
BEFORE_SANITIZERS const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
/* NOLINTEND(*-reserved-identifier) */
