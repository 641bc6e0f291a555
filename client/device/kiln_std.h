/* Shows what libcu++ has declared as std::, for the bridges in this folder. */
#pragma once

namespace cuda {
namespace std {}
} // namespace cuda

namespace std {
using namespace ::cuda::std;
}
