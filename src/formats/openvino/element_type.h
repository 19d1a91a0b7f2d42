#pragma once

#include <optional>

#include "base/dtype.h"

namespace thaw::core::openvino {

// IR spells a type in two ways.
struct ElementType {
  DType dtype;
  const char* name;       // in a layer's data: "f32"
  const char* precision;  // on a port: "FP32"
};

// Refuses a type that IR does not have.
const ElementType& element_type_of(DType dtype);
// By either spelling; nothing for a type that Thaw does not have.
std::optional<DType> dtype_named(std::string_view name);

}  // namespace thaw::core::openvino
