/* nvJitLink's functions, for programs that know nothing of Kiln. With -DLINKED the program is
 * linked to them, under their plain names or with -DSUFFIX=_12_0 and so on. Otherwise they come
 * from dlsym.
 */
#pragma once

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#define FUNCTIONS(X)                                                 \
    X(Create, void **, uint32_t, const char *const *)                \
    X(Destroy, void **)                                              \
    X(AddData, void *, uint32_t, const void *, size_t, const char *) \
    X(AddFile, void *, uint32_t, const char *)                       \
    X(Complete, void *)                                              \
    X(GetErrorLogSize, void *, size_t *)                             \
    X(GetErrorLog, void *, char *)                                   \
    X(GetInfoLogSize, void *, size_t *)                              \
    X(GetInfoLog, void *, char *)                                    \
    X(GetLinkedCubinSize, void *, size_t *)                          \
    X(GetLinkedCubin, void *, char *)                                \
    X(GetLinkedPtxSize, void *, size_t *)                            \
    X(GetLinkedPtx, void *, char *)

#define JOIN(a, b, c) a##b##c
#define JOIN_EXPANDED(a, b, c) JOIN(a, b, c)
#ifdef SUFFIX
#define SYMBOL(name) JOIN_EXPANDED(__nvJitLink, name, SUFFIX)
#else
#define SYMBOL(name) nvJitLink##name
#endif

#define QUOTE(symbol) #symbol
#define QUOTE_EXPANDED(symbol) QUOTE(symbol)

/* NOLINTBEGIN(bugprone-macro-parentheses): these expand to parts of declarations */
#ifdef LINKED
#define DECLARE(name, ...) int SYMBOL(name)(__VA_ARGS__);
FUNCTIONS(DECLARE)
#define FIND(name, ...) nvjitlink.name = SYMBOL(name);
#else
#define FIND(name, ...) \
    nvjitlink.name = (int (*)(__VA_ARGS__))dlsym(nvjitlink.library, QUOTE_EXPANDED(SYMBOL(name)));
#endif

#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
/* NOLINTEND(bugprone-macro-parentheses) */

static struct {
    void *library;
    FUNCTIONS(MEMBER)
} nvjitlink;

static inline int nvjitlink_load(const char *path) {
    nvjitlink.library = dlopen(path, RTLD_NOW);
    FUNCTIONS(FIND)
    return nvjitlink.library && nvjitlink.Create;
}
