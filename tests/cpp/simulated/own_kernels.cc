#include "simulated/own_kernels.h"

#include <array>
#include <atomic>

#include "base/denormals.h"
#include "device/launch.h"
#include "simulated/host_routine.h"

namespace thaw::core::device::simulated {
namespace {

using kernels::kThreads;

// Forwards, backwards, and two that scatter neighbours.
constexpr uint32_t kThreadSteps[] = {1, kThreads - 1, 37, 155};

template <typename Kernel>
void run_kernel(const Launch& launch, const kernels::Buffers& buffers, uint32_t turn) {
  Kernel kernel;
  std::memcpy(&kernel, launch.parameters.data(), sizeof kernel);
  for (uint32_t i = 0; i < launch.count; ++i) {
    const uint32_t index = turn % 2 == 0 ? i : launch.count - 1 - i;
    if constexpr (kernels::Cooperative<Kernel>) {
      typename Kernel::Shared shared;
      static_assert(std::is_trivial_v<decltype(shared)> && sizeof shared <= 48 << 10);
      std::memset(&shared, turn % 3 == 0 ? 0xFF : 0x7B, sizeof shared);
      const uint32_t step = kThreadSteps[(turn / 2 + i) % std::size(kThreadSteps)];
      kernel(kernels::Block{index, step == 1 ? 0 : step, step}, shared, buffers);
    } else {
      kernel(index, buffers);
    }
  }
}

template <typename... Kernels>
constexpr auto runners(kernels::List<Kernels...> /*list*/) {
  return std::array{run_kernel<Kernels>...};
}

class OwnKernel : public HostRoutine {
 public:
  explicit OwnKernel(Launch launch) : launch_(std::move(launch)) {}

  void run(std::span<const Buffer> buffers, Buffer /*workspace*/) const override {
    static std::atomic<uint32_t> turns = 0;
    const FlushDenormals as_on_the_gpu;
    // Scrambled, so that a kernel that comes at regular turns still meets every order.
    runners(kernels::All{})[launch_.kernel](launch_, kernel_buffers(buffers), ++turns * 2654435761U >> 16);
  }

 private:
  Launch launch_;
};

}  // namespace

RoutinePtr make_own_kernel(const Launch& launch) { return std::make_shared<OwnKernel>(launch); }

}  // namespace thaw::core::device::simulated
