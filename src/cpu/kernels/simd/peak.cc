#include "cpu/kernels/peak.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/thread_pool.h"
#include "cpu/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/peak.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

// Gives the number of operations. The compiler must not know `seed`, nor that `sum` is unused.
int64_t multiply_add(float seed, volatile float* sum) {
  // Enough independent chains to hide the latency of every unit, and few enough to stay in registers.
  constexpr int kChains = HWY_ARCH_X86 ? 12 : 24;
  constexpr int64_t kSteps = 20'000;
  const Vec factor = splat(seed);
  Vec chains[kChains];
  THAW_UNROLL
  for (int i = 0; i < kChains; ++i) chains[i] = splat(seed + static_cast<float>(i));
  for (int64_t step = 0; step < kSteps; ++step) {
    _Pragma("GCC unroll 24") for (Vec& chain : chains) chain = hn::MulAdd(chain, factor, factor);
  }
  THAW_UNROLL
  for (const Vec& chain : chains) *sum = hn::GetLane(chain);
  return 2 * kLanes * kChains * kSteps;
}

}  // namespace
}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(multiply_add);

}  // namespace thaw::core::cpu::simd

namespace thaw::core::cpu {

double measure_peak_flops(int threads) {
  using namespace simd;
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 20;  // the best counts, as other programs only ever slow one down
  constexpr std::chrono::milliseconds kRound{5};
  ThreadPool pool(threads);
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::atomic<int64_t> operations = 0;
    const Clock::time_point start = Clock::now();
    pool.run(threads, [&](int64_t /*thread*/) {
      volatile float value = 0;
      do {
        value = 0.5F;
        operations += HWY_DYNAMIC_DISPATCH(multiply_add)(value, &value);
      } while (Clock::now() - start < kRound);
    });
    const std::chrono::duration<double> taken = Clock::now() - start;
    best = std::max(best, static_cast<double>(operations) / taken.count());
  }
  return best;
}

}  // namespace thaw::core::cpu
#endif
