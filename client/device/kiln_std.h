/* Shows what libcu++ has declared as std::, for the bridges in this folder. */
#pragma once

#if !__has_include(<cuda/std/version>)
#error "standard headers need libcu++: install CCCL beside NVRTC, or add its folder with -I"
#endif

namespace cuda {
namespace std {}
} // namespace cuda

namespace std {
using namespace ::cuda::std;
}
