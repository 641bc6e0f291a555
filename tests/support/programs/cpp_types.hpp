/* Types that both the tests of <kiln.hpp> and their kernels include. */
#pragma once

struct plain {};
typedef struct {
    int number;
} from_c;
enum { BLOCK = 256 };

namespace lib {
struct point {
    struct part {};
};
enum class op { sum, max };
enum colour { red, green, blue };
template <class T> struct box {};
template <class T, int N> struct vec {};
template <unsigned long Rows, int Columns = 2, class T = float> struct tile {};
template <op Op, class T, bool IsExact, char Sign> struct reduce {};
template <class... T> struct list {};
template <class T, int... N> struct shape {};
} // namespace lib
