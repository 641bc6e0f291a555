/* What all the standard headers share: whether libcu++ can be used, and how its names get into std.
 *
 * KILN_EXPORT((a)(b)) gives std a using-declaration for each name. A using-directive would need no
 * lists, but after `using namespace std` it makes every name ambiguous that NVRTC also declares,
 * such as sqrt and move. A listed name must exist, though, so the directive is still used with the
 * releases and dialects of libcu++ that may lack some of them.
 *
 * The headers' own names are reserved ones, since kernels are often compiled with -DT=float. */
#pragma once

#if __has_include(<cuda/std/__cccl/version.h>)
#include <cuda/std/__cccl/version.h>
#endif

/* CCCL 3 refuses the dialects before C++17. */
#if __has_include(<cuda/std/version>) && \
    (__cplusplus >= 201703L || CCCL_VERSION < 3000000 || \
     defined(CCCL_IGNORE_DEPRECATED_CPP_DIALECT))
#define KILN_HAS_LIBCUDACXX 1
#else
#define KILN_HAS_LIBCUDACXX 0
#endif

#if CCCL_VERSION >= 2008000 && CCCL_VERSION < 4000000 && __cplusplus >= 201703L && \
    !defined(KILN_STD_USING_DIRECTIVE)
#define KILN_LISTS_NAMES 1
#else
#define KILN_LISTS_NAMES 0
#endif

/* CCCL 2.8 would complain of an old dialect to a source that never asked for libcu++. */
#if KILN_HAS_LIBCUDACXX && __cplusplus < 201703L && !defined(CCCL_IGNORE_DEPRECATED_CPP_11) && \
    !defined(CCCL_IGNORE_DEPRECATED_CPP_14)
#define CCCL_IGNORE_DEPRECATED_CPP_11
#define CCCL_IGNORE_DEPRECATED_CPP_14
#endif

#if __cplusplus >= 201402L
#define KILN_CONSTEXPR14 constexpr
#else
#define KILN_CONSTEXPR14
#endif

/* The C functions that NVRTC lacks are templates, so that a program's own function of the same name
 * is preferred instead of being a second definition. */
#define KILN_C_FUNCTION template <int = 0> __device__

/* clang-format off */
#if KILN_LISTS_NAMES
/* ODD and EVEN take one name each and hand over to the other, and the last one left is dropped. */
#define KILN_EXPORT(names) namespace std { KILN_EXPORT_ALL(KILN_EXPORT_ODD names) }
#define KILN_EXPORT_ALL(...) KILN_EXPORT_FINISH(__VA_ARGS__)
#define KILN_EXPORT_FINISH(...) __VA_ARGS__##_LAST
#define KILN_EXPORT_ODD(name) using ::cuda::std::name; KILN_EXPORT_EVEN
#define KILN_EXPORT_EVEN(name) using ::cuda::std::name; KILN_EXPORT_ODD
#define KILN_EXPORT_ODD_LAST
#define KILN_EXPORT_EVEN_LAST
#define KILN_EXPORT_NAMESPACE(name) namespace std::name { using namespace ::cuda::std::name; }
#else
#define KILN_EXPORT(names)
#define KILN_EXPORT_NAMESPACE(name)
#endif

#if KILN_HAS_LIBCUDACXX && !KILN_LISTS_NAMES
namespace cuda { namespace std {} }
namespace std { using namespace ::cuda::std; }
#endif
/* clang-format on */
