#include "base/float_mode.h"

#if defined(__x86_64__)

/* The x87 control word, above MXCSR. */
#define DEFAULT_MODE ((uint64_t)0x037f << 32 | 0x1f80)

static uint64_t current_mode(void) {
    uint32_t sse;
    uint16_t x87;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(sse), "=m"(x87));
    return (uint64_t)x87 << 32 | sse;
}

/* An x87 exception that is pending would trap once the mode unmasks it. */
void float_mode_restore(uint64_t mode) {
    uint32_t sse = (uint32_t)mode;
    uint16_t x87 = (uint16_t)(mode >> 32);
    __asm__ volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(sse), "m"(x87));
}

#else

#define DEFAULT_MODE 0

static uint64_t current_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void float_mode_restore(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#endif

uint64_t float_mode_reset(void) {
    uint64_t before = current_mode();
    float_mode_restore(DEFAULT_MODE);
    return before;
}
