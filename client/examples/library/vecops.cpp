#include "vecops.h"
#include "kernels.h" // from kiln_embed: kernels_axpy and kernels_sum
#include <kiln.hpp>

namespace vecops {

static kiln::program open(kiln_source source, const char *arch) {
    static const char in_this_library = 0;
    kiln_settings settings = KILN_SETTINGS_INIT;
    settings.origin = &in_this_library;
    settings.bundles = "vecops.kiln"; // beside libvecops.so, wherever that is
    source.settings = &settings;
    source.arch = arch;
    return kiln::program(source);
}

// A program keeps its kernels, so the pointers outlive `result`.
static kernel describe(const kiln::result &result) {
    return {result.code().data, result.code().size, result.lowered(),
            kiln_outcome_name(result.outcome())};
}

struct kernels::programs {
    kiln::program axpy, sum;
};

kernels::kernels(const char *arch)
    : programs_(new programs{open(kernels_axpy, arch), open(kernels_sum, arch)}) {
}
kernels::~kernels() {
    delete programs_;
}

template <class T> kernel kernels::axpy() const {
    return describe(programs_->axpy.kernel<T, 4>("axpy"));
}
template <class T> kernel kernels::sum() const {
    return describe(programs_->sum.kernel<T>("sum"));
}

template kernel kernels::axpy<float>() const;
template kernel kernels::axpy<double>() const;
template kernel kernels::axpy<int>() const;
template kernel kernels::sum<float>() const;
template kernel kernels::sum<double>() const;
template kernel kernels::sum<int>() const;

} // namespace vecops
