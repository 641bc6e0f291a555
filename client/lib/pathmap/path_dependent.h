/* A compile is path-dependent if a placeholder could change its result. It is then sent with its
 * real paths. Each function returns the reason as the user sees it, or NULL if it finds none. */
#pragma once

#include "client/lib/pathmap/path_map.h"

/* For base rules. A dependence that only a header or a result shows is found again on each hit. */
const char *why_request_needs_base(const struct path_map *map, const struct compile_request *real,
                                   struct text_list mapped_options);
const char *why_header_needs_base(const char *path, struct slice content);
const char *why_result_needs_base(const struct outputs *outputs);

/* `rest` is what follows the base directory in a path of the request. */
const char *why_path_needs_base(const char *rest);

/* `asked` is a path that the daemon asked about, before it is restored. */
const char *why_question_needs_base(const struct path_map *map, const char *asked);

/* For the temporary rule. The second is called once the log is restored. */
const char *why_request_needs_temp_dir(const struct temp_rule *rule,
                                       const struct compile_request *real);
const char *why_result_needs_temp_dir(const struct temp_rule *rule, const struct outputs *outputs);
