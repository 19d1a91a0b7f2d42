#pragma once

#include <memory>

#include "device/device.h"

namespace thaw::core::device {

// Loads the CUDA module, which then stays loaded, and opens a GPU with it. The module is libthaw-cuda.so
// beside the program or library that holds Thaw, unless THAW_CUDA_MODULE names another file.
std::shared_ptr<Device> open_cuda(const DeviceOptions& options);

}  // namespace thaw::core::device
