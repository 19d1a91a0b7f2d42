// What makes the simulated device a module, which THAW_CUDA_MODULE can name.

#include <vector>

#include "simulated/device.h"

namespace thaw::core::device::simulated {

extern "C" [[gnu::visibility("default")]] Device* thaw_open_device(const char* /*version*/,
                                                                   const DeviceOptions& options) {
  return new SimulatedDevice(options);
}

// For tests that play another library on the same device. The memory is never freed.
extern "C" [[gnu::visibility("default")]] void* thaw_simulated_allocate(size_t bytes) {
  static auto* device = new SimulatedDevice;
  static auto* blocks = new std::vector<std::shared_ptr<void>>;
  return blocks->emplace_back(device->allocate(bytes)).get();
}

extern "C" [[gnu::visibility("default")]] void* thaw_simulated_resolve(const void* address, size_t bytes) {
  return SimulatedDevice::resolve(address, bytes);
}

}  // namespace thaw::core::device::simulated
