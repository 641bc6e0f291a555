/* nvJitLink's functions, as the program sees them. Kiln answers only for what it served, and only a
 * well-formed call: the real library checks all the rest, in its own version's way. */
#include "client/dropin/interpose/handles.h"
#include "client/dropin/nvjitlink/functions.h"
#include "client/dropin/nvjitlink/link.h"
#include "client/dropin/variables.h"

enum function_role {
    ROLE_UNKNOWN,
    ROLE_CREATE,
    ROLE_DESTROY,
    ROLE_ADD_DATA,
    ROLE_ADD_FILE,
    ROLE_COMPLETE,
    ROLE_SIZE,
    ROLE_COPY
};

/* A getter is for one of these, or for a code_kind. */
enum { ERROR_LOG = CODE_KIND_COUNT, INFO_LOG };

typedef int create_fn(void **ret_handle, uint32_t option_count, const char *const *options);
typedef int destroy_fn(void **handle);

static struct handle_table links;

/* Without a record, all the link's calls are passed on. */
static int create(struct binding binding, void **ret_handle, uint32_t option_count,
                  const char *const *options) {
    int status = ((create_fn *)binding.real)(ret_handle, option_count, options);
    if (status != NVJITLINK_OK) return status;
    /* The address may be that of a link whose end Kiln did not see. */
    struct link *old = handle_table_find(&links, *ret_handle);
    if (old) {
        handle_table_remove(&links, old);
        link_free(old);
    }
    struct link *link = link_new(binding, *ret_handle, option_count, options);
    if (link && !handle_table_add(&links, link)) link_free(link);
    return NVJITLINK_OK;
}

/* The record leaves the table first, since another thread may get the handle's address next. It is
 * freed last, since it has inputs that the real library points to. */
static int destroy(destroy_fn *real, struct link *link, void **handle) {
    handle_table_remove(&links, link);
    int status = real(handle);
    link_free(link);
    return status;
}

/* The size of a log counts a NUL, unless the log is empty. Returns that size. */
static size_t copy_log(const struct outputs *outputs, unsigned kind, char *out) {
    size_t length = kind == ERROR_LOG ? outputs->error_log_length : outputs->info_log_length;
    const char *log = outputs->log + (kind == ERROR_LOG ? 0 : outputs->error_log_length);
    if (length && out) *(char *)mempcpy(out, log, length) = '\0';
    return length ? length + 1 : 0;
}

static size_t copy_code(const struct outputs *outputs, unsigned kind, void *out) {
    struct slice code = outputs->code[kind];
    if (code.size && out) memcpy(out, code.at, code.size);
    return code.size;
}

static int pass_on(struct link *link, const char *why) {
    link_hand_over(link, why);
    return PASS_ON;
}

/* About an output that the result lacks, the real library says the same whether or not it has
 * completed the link. */
static int get_output(struct link *link, const struct function *function, void *out) {
    if (!link->result) return PASS_ON;
    const struct outputs *outputs = &link->result->outputs;
    if (!out) return pass_on(link, "a call about it had a NULL argument");
    if (function->kind == CODE_LTOIR && !outputs->code[CODE_LTOIR].size)
        return pass_on(link, "Kiln keeps linked LTO IR only for an architecture such as lto_90");
    void *copy = function->role == ROLE_COPY ? out : NULL;
    size_t size = function->kind < CODE_KIND_COUNT ? copy_code(outputs, function->kind, copy)
                                                   : copy_log(outputs, function->kind, copy);
    if (!size) return PASS_ON;
    if (function->role == ROLE_SIZE) *(size_t *)out = size;
    return NVJITLINK_OK;
}

/* The link that a call is about, if Kiln knows it. */
static struct link *link_of(const struct function *function, const union word *words) {
    void *first = words[0].pointer;
    if (!first || function->role == ROLE_CREATE) return NULL;
    return handle_table_find(&links, function->role == ROLE_DESTROY ? *(void **)first : first);
}

static const struct object *owner(const struct function *function, const union word *words) {
    const struct link *link = link_of(function, words);
    return link ? &link->library : NULL;
}

static int call(struct binding binding, const union word *words) {
    uint32_t number = (uint32_t)words[1].integer; /* of options, or an input's type */
    if (binding.function->role == ROLE_CREATE)
        return create(binding, words[0].pointer, number, words[2].pointer);
    struct link *link = link_of(binding.function, words);
    if (!link) return PASS_ON;
    switch (binding.function->role) {
    case ROLE_DESTROY: return destroy((destroy_fn *)binding.real, link, words[0].pointer);
    case ROLE_ADD_DATA:
        return link_add_data(binding, link, number, words[2].pointer, words[3].size,
                             words[4].pointer);
    case ROLE_ADD_FILE: return link_add_file(binding, link, number, words[2].pointer);
    case ROLE_COMPLETE: return link_complete(binding, link);
    case ROLE_SIZE:
    case ROLE_COPY: return get_output(link, binding.function, words[1].pointer);
    default: return pass_on(link, "it went to a function that Kiln does not know");
    }
}

#define FUNCTION(name, role, kind) {#name, ROLE_##role, kind},

struct interposed_tool interposed_nvjitlink = {
    .prefixes = (const char *const[]){"nvJitLink", "__nvJitLink", NULL},
    .soname_prefix = "libnvJitLink",
    .functions = (const struct function[]){NVJITLINK_FUNCTIONS(FUNCTION){0}},
    .spellings = (const struct spelling[]){NVJITLINK_SPELLINGS(SPELLING){0}},
    .unwrapped = (const char *const[]){"nvJitLinkVersion", NULL},
    .probes = (const char *const[]){"nvJitLinkVersion", NULL},
    .missing_status = NVJITLINK_INTERNAL_ERROR,
    .on_dlsym = variables_sample,
    .owner = owner,
    .call = call,
};
