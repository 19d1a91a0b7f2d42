#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "device/context.h"

namespace thaw::core {

// The GPU's number for "cuda" or "cuda:N", and nothing for "cpu". Fails on any other name.
std::optional<int> cuda_ordinal(std::string_view name);

std::shared_ptr<device::Context> open_device(int ordinal, std::optional<size_t> workspace);

}  // namespace thaw::core
