#pragma once
#include <cmath>

using std::fpclassify;

/* Under the using-directive these are no templates, and would clash with a program's own. */
#if KILN_LISTS_NAMES || !KILN_HAS_LIBCUDACXX
using std::isgreater;
using std::isgreaterequal;
using std::isless;
using std::islessequal;
using std::islessgreater;
using std::isnormal;
using std::isunordered;
#endif
