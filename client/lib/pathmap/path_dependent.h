/* A compile is path-dependent if a placeholder could change its result. It is then sent with its
 * real paths. Each function returns the reason as the user sees it, or NULL if it finds none. */
#pragma once

#include "client/lib/pathmap/path_map.h"

/* Whether the request makes LTO IR, and has no other option that puts paths in the code. Such IR
 * records its directory and its files' paths. Linked code shows them only if another input of the
 * link has line information. So the paths may be placeholders, unless NVRTC's exact bytes are
 * wanted.
 *
 * The IR is encoded, so a string in it cannot be found. The checks below make up for that by
 * looking at the text that could give one. */
bool ir_may_have_placeholders(const struct compile_request *real);

/* Whether the request makes LTO IR in which an `assert` would put its file's path. */
bool ir_hides_asserts(const struct compile_request *real);

/* For base rules. A dependence that only a header or a result shows is found again on each hit. */
const char *why_request_needs_base(const struct path_map *map, const struct compile_request *real,
                                   struct text_list mapped_options);
const char *why_result_needs_base(const struct path_map *map, const struct outputs *outputs);

/* `asked` is the header's path as the daemon has it. The first tells whether the header could make
 * any request path-dependent, and the second whether it makes this one. */
bool header_may_need_base(const char *asked, struct slice content);
const char *why_header_needs_base(const struct path_map *map, const char *asked,
                                  struct slice content);

/* `rest` is what follows the base directory in a path of the request. */
const char *why_path_needs_base(const struct path_map *map, const char *rest);

/* `asked` is a path that the daemon asked about, before it is restored. */
const char *why_question_needs_base(const struct path_map *map, const char *asked);

/* For the temporary rule. The second is called once the log is restored. */
const char *why_request_needs_temp_dir(const struct temp_rule *rule,
                                       const struct compile_request *real);
const char *why_result_needs_temp_dir(const struct temp_rule *rule, const struct outputs *outputs);

/* For a request that has the placeholder for its working directory. */
const char *why_result_needs_cwd(const struct outputs *outputs);
