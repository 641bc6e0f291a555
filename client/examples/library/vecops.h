/* A library that ships its kernels with Kiln. docs/guide/shipping.md explains it. */
#ifndef VECOPS_H
#define VECOPS_H

#include <stddef.h>

#define VECOPS_API __attribute__((visibility("default")))

namespace vecops {

/* What it points to lasts as long as the `kernels` that gave it. */
struct kernel {
    const void *cubin; /* for cuModuleLoadData */
    size_t size;
    const char *symbol;  /* for cuModuleGetFunction */
    const char *outcome; /* such as "hit" */
};

/* The kernels for one architecture, with float, double or int for T. A failure throws a
 * std::runtime_error. */
class kernels {
  public:
    VECOPS_API explicit kernels(const char *arch);
    VECOPS_API ~kernels();
    kernels(const kernels &) = delete;
    kernels &operator=(const kernels &) = delete;

    template <class T> VECOPS_API kernel axpy() const;
    template <class T> VECOPS_API kernel sum() const;

  private:
    struct programs;
    const programs *programs_;
};

} // namespace vecops

#endif
