/* Signs that a stand-in will not do for a real path, be it a base directory or a temporary one. */
#pragma once

#include "proto/message.h"

/* Absolute, and free of what NVRTC tidies or escapes: it would make something else of a stand-in.
 */
bool path_suits_placeholder(const char *path);

bool mentions_file_name(struct slice text);

/* Whether any kind of code has the first `length` bytes of `text` as data. */
bool code_holds(const struct outputs *outputs, const char *text, size_t length);

/* Whether NVRTC names a file at this place in its log. Anywhere else, what looks like a stand-in
 * may be the user's own text, in a quoted line or a message, and must not be replaced. */
bool log_has_path_at(const char *log, const char *at);
