#pragma once

#include "cpu/kernels/geometry.h"
#include "ir/attrs.h"

namespace thaw::core::cpu {

// From a node's Window attributes and static shapes.
Geometry window_geometry(const Attrs& attrs, const Shape& input, std::span<const int64_t> size);
Geometry conv_geometry(const Attrs& attrs, const Shape& input, const Shape& filter);

}  // namespace thaw::core::cpu
