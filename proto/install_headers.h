/* NVRTC's bundled headers are unpacked by NVRTC itself. A client that may not load it runs
 *
 *     kiln-worker --install-headers LIBRARY BUILTINS DIRECTORY
 *
 * which prints one line: INSTALL_HEADERS_DONE, or the cause of the failure. A client cannot rely on
 * the exit status, since the program around it may reap children itself. */
#pragma once

#define INSTALL_HEADERS_FLAG "--install-headers"
#define INSTALL_HEADERS_DONE "installed\n"

#define INSTALL_HEADERS_SYMBOL "nvrtcInstallBundledHeaders"
typedef int install_headers_fn(const char *dir, unsigned flags, const char **ret_log);

/* How the include options start that a client sends for the directory. After -I, NVRTC would drop a
 * first letter that is a blank or "=". */
#define BUNDLED_INCLUDE_PREFIX "--include-path="
