#pragma once

#include "formats/openvino/reader/operation.h"
#include "formats/openvino/reader/weights.h"

namespace thaw::core::openvino {

// The outputs of each layer of a network, as far as they are lowered.
using Values = std::vector<Vals>;

class Translator {
 public:
  Translator(Builder& builder, const WeightFile& weights, int64_t ir_version)
      : builder_(builder), weights_(weights), ir_version_(ir_version) {}

  // The layer's outputs; stand-ins if it cannot be lowered.
  Vals translate(const Layer& layer, const Values& values);

 private:
  Vals lower(const Layer& layer, const Vals& inputs);
  Vals call_body(const Network& body, const Arguments& arguments, const Ports& results);

  Builder& builder_;
  const WeightFile& weights_;
  int64_t ir_version_;
  int depth_ = 0;
  int64_t inlined_layers_ = 0;
  bool is_past_limit_ = false;
};

// The type that the file states for a port, or `fallback`.
DType stated_dtype(pugi::xml_node port, DType fallback);

}  // namespace thaw::core::openvino
