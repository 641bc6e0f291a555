/* The libraries that a build or a machine may lack. They are loaded when a URL needs them, since
 * libcurl and its thirty dependencies would slow every start of the daemon. */
#pragma once

#include "base/error.h"

#if !defined WITHOUT_hiredis && __has_include(<hiredis/hiredis.h>)
#define HAS_HIREDIS
#endif

#if !defined WITHOUT_curl && __has_include(<curl/curl.h>)
#include <curl/curlver.h>
#if LIBCURL_VERSION_NUM >= 0x074b00 /* 7.75, the first with SigV4 */
#define HAS_CURL
#endif
#endif

/* A line for each library that this build lacks. */
const char *optional_missing_libraries(void);

struct optional_library {
    const char *files[3]; /* to try in turn, up to NULL */
    const char *package;  /* Debian's */
    const char *symbols;  /* with a blank after each */
};

/* One list of functions gives both a struct of pointers and the `symbols` that fill it. */
#define OPTIONAL_POINTER(function) __typeof__(function) *(function);
#define OPTIONAL_SYMBOL(function) #function " "

/* The library stays loaded. */
bool optional_load(const struct optional_library *library, void *ret_pointers, struct error *err);
