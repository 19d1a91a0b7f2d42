#pragma once

#include <vector>

#include "device/device.h"
#include "device/kernels/list.h"

namespace thaw::core::device {

// One of Thaw's own kernels, with its parameters. Its buffers are those that the kernel's comment names.
struct Launch {
  // `count` is the number of blocks of a cooperative kernel, and of indices of any other. It may be zero.
  template <typename Kernel>
  Launch(const Kernel& body, int64_t count)
      : kernel(position_of<Kernel>(kernels::All{})),
        count(static_cast<uint32_t>(count)),
        blocks(kernels::Cooperative<Kernel> ? this->count
                                            : (this->count + kernels::kThreads - 1) / kernels::kThreads),
        parameters(reinterpret_cast<const char*>(&body), reinterpret_cast<const char*>(&body + 1)) {
    static_assert(std::is_trivially_copyable_v<Kernel> && alignof(Kernel) <= alignof(std::max_align_t));
    if (count < 0 || count > kernels::kMostElements) panic("a kernel cannot run {} times", count);
  }

  size_t kernel;  // in kernels::All
  uint32_t count;
  uint32_t blocks;
  std::vector<char> parameters;  // the kernel's struct

 private:
  template <typename Kernel, typename... Kernels>
  static consteval size_t position_of(kernels::List<Kernels...> /*list*/) {
    static_assert((std::is_same_v<Kernel, Kernels> || ...), "not in the list of kernels");
    size_t position = 0;
    (void)((std::is_same_v<Kernel, Kernels> || (++position, false)) || ...);
    return position;
  }
};

// As a kernel takes them.
inline kernels::Buffers kernel_buffers(std::span<const Buffer> buffers) {
  if (buffers.size() > kernels::kMostBuffers) panic("a kernel cannot have {} buffers", buffers.size());
  kernels::Buffers all{};
  for (size_t i = 0; i < buffers.size(); ++i)
    all.at[i] = {static_cast<char*>(buffers[i].address), buffers[i].bytes};
  return all;
}

}  // namespace thaw::core::device
