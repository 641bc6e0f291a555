/* Placeholders for directories whose names differ between machines or runs. The daemon sees only
 * the placeholders, so keys, dependency sets, precompiled headers and bundles need no special case.
 * A map has two kinds of rule:
 *
 *   base rule        the Nth directory of KILN_BASE_DIRS      /home/ann/src -> /kiln-base-N
 *                    or that of NVRTC's bundled headers       /tmp/hdr_Xq3  -> /kiln-base-bundled
 *   temporary rule   the program's own temporary directory    /tmp/tmp4fq0  -> /~~~/~~~~~~~
 *
 * A name that both rules match keeps its base directory for the base rule, and only the rest is
 * filled in. NVRTC joins paths as text and leaves symlinks to the kernel, so replacing the start of
 * a path changes nothing but its spelling.
 *
 * This file finds the rules and translates paths. path_dependent.h tells when a placeholder would
 * change the result, and request_map.h applies both to a request and its reply. */
#pragma once

#include <limits.h>

#include "proto/message.h"

#define BASE_PLACEHOLDER "/kiln-base-"
#define TOOLKIT_PLACEHOLDER BASE_PLACEHOLDER "toolkit"
#define BUNDLED_PLACEHOLDER BASE_PLACEHOLDER "bundled"

/* Where the compiler sees the files of client/device/, which are built into the library. */
#define DEVICE_DIR "/kiln-include"

/* CuPy names each program into a new temporary directory. The placeholder is as long as the name,
 * so the name can be restored in place. */
struct temp_rule {
    const char *name;
    size_t start;      /* of the part that is replaced, which follows any base directory */
    size_t dir_length; /* of that part, without the last slash */
    char placeholder[PATH_MAX];
};

/* All zero for a request that is sent as it is. */
struct path_map {
    struct list_builder base_rules;    /* placeholder, real directory, placeholder... */
    bool uses_base_rules;              /* the request that the daemon has is spelled with them */
    bool maps_toolkit;                 /* even if it is under no base directory */
    bool is_only_toolkit;              /* and KILN_BASE_DIRS gives no rule */
    bool is_only_bundled;              /* the bundled headers' directory has the only base rule */
    bool hides_asserts;                /* the code is LTO IR, and NDEBUG is not defined */
    const char *why_path_dependent;    /* why the placeholders had to be given up, or NULL */
    const struct temp_rule *temp_rule; /* borrowed; may be NULL */
};

/* The base rules of KILN_BASE_DIRS. A directory that is reached through a symlink has two
 * spellings, each with a placeholder; the one that `request` uses gets the plain placeholder. The
 * caller checks `base_rules` for a buffer error. */
struct path_map path_map_of_base_dirs(const struct compile_request *request);
void path_map_free(struct path_map *map);

/* A toolkit's include directories have base rules of their own, so that `kiln warm` knows their
 * placeholders for any toolkit. Both functions deal in -I options. */
void path_map_add_toolkit(struct path_map *map, struct text_list include_options);
void add_toolkit_placeholders(struct list_builder *options, uint32_t count);

/* Does nothing for a directory that cannot have a placeholder, such as a relative one. */
void path_map_add_bundled(struct path_map *map, const char *dir);

/* The length of the longest base directory that is `path` or contains it, or 0. `ret_placeholder`
 * may be NULL. */
size_t path_map_find(const struct path_map *map, const char *path, const char **ret_placeholder);
bool path_map_base_is_named_in(const struct path_map *map, struct slice text);

/* These replace each base placeholder with its real directory. The first and the last append to
 * `out`; the second empties `out` first, and returns its text. */
void path_map_restore(const struct path_map *map, struct slice text, struct buffer *out);
const char *path_map_restore_text(const struct path_map *map, const char *text, struct buffer *out);
void path_map_restore_list(const struct path_map *map, struct text_list texts,
                           struct list_builder *out);

/* Whether the file or directory is anywhere under a temporary directory. */
bool path_is_temporary(const char *path);

/* False unless the directory of `name` is under a temporary directory. `name` is borrowed. */
bool temp_rule_find(const char *name, struct temp_rule *ret_rule);

/* "/~~~", with which the replaced part of the name and all its parents start. */
struct slice temp_rule_root(const struct temp_rule *rule);

/* These put back the real name, its directory, or a parent of that: at the start of a path, where
 * the log names a file, or anywhere in a message of Kiln's. */
void temp_rule_restore_path(const struct temp_rule *rule, char *path);
void temp_rule_restore_log(const struct temp_rule *rule, char *log);
void temp_rule_restore_message(const struct temp_rule *rule, char *message);

/* Whether NVRTC names a file at this place in its log. Anywhere else, what looks like a placeholder
 * may be the user's own text, in a quoted line or a message, and must not be replaced. */
bool log_has_path_at(const char *log, const char *at);
