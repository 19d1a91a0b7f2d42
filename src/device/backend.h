#pragma once

#include <memory>

#include "device/context.h"

namespace thaw::core {

class Backend;

// Runs what it can in the context, and the rest on the CPU. With none it optimises graphs, and cannot run
// them.
std::shared_ptr<const Backend> make_device_backend(std::shared_ptr<device::Context> context);

}  // namespace thaw::core
