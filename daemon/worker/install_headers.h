/* The worker's other job, which proto/install_headers.h describes. A client starts it, so it has
 * that client's rights, and it compiles nothing. */
#pragma once

/* Returns the exit status. */
int install_headers(const char *library_path, const char *builtins_path, const char *dir);
