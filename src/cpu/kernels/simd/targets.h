#pragma once

// Include before any Highway header. The kernels need a vector length that is known when they are compiled,
// and gain nothing from the other variants, which would only cost build time.
#include <hwy/detect_compiler_arch.h>

#if HWY_ARCH_X86
#define THAW_SIMD_TARGETS (HWY_AVX3 | HWY_AVX2 | HWY_SSE4)
#else
#define THAW_SIMD_TARGETS HWY_NEON
#endif
#define HWY_DISABLED_TARGETS (~(THAW_SIMD_TARGETS | HWY_EMU128 | HWY_SCALAR))
