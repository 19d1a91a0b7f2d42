#include "formats/onnx/reader/operation.h"

#include <map>

#include "formats/common/words.h"
#include "formats/onnx/element_type.h"

namespace thaw::core::onnx {
namespace {

const std::map<std::string_view, const OpRule*>& table() {
  static const auto by_name = [] {
    std::map<std::string_view, const OpRule*> found;
    for (const OpRules family : {arithmetic_rules(), array_rules(), attention_rules(), control_flow_rules(),
                                 image_rules(), indexing_rules(), network_rules(), product_rules(),
                                 recurrent_rules(), reduction_rules(), sequence_rules(), signal_rules()}) {
      for (const OpRule& rule : family) {
        for (const std::string_view name : words(rule.names)) {
          if (!found.emplace(name, &rule).second) panic("{} has two rules", name);
        }
      }
    }
    return found;
  }();
  return by_name;
}

bool is_narrow_float(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

}  // namespace

Val Operation::operator[](size_t i) const {
  require(static_cast<bool>(optional(i)), "its input {} is missing", i);
  return inputs[i];
}

Vals Operation::rest(size_t first) const {
  Vals given;
  for (size_t i = first; i < inputs.size(); ++i) given.push_back((*this)[i]);
  return given;
}

Val Operation::input_or_attribute(size_t i, std::string_view attribute) const {
  return attrs.has(attribute) ? indices(attrs.ints(attribute)) : optional(i);
}

Val Operation::scalar(size_t i, double fallback, DType dtype) const {
  return optional(i) ? cast(as_scalar(inputs[i]), dtype) : builder.number(fallback, dtype);
}

int64_t Operation::integer(std::string_view attribute, int64_t fallback) const {
  return attrs.get_or(attribute, fallback);
}

double Operation::real(std::string_view attribute, double fallback) const {
  return attrs.get_or<double>(attribute, static_cast<float>(fallback));
}

std::string Operation::text(std::string_view attribute, const char* fallback) const {
  return attrs.get_or<std::string>(attribute, fallback);
}

Ints Operation::ints(std::string_view attribute) const { return attrs.get_or<Ints>(attribute, {}); }

DType Operation::dtype(std::string_view attribute, DType fallback) const {
  return integer(attribute, 0) == 0 ? fallback : dtype_of(attrs.integer(attribute));
}

Val Operation::index(int64_t number) const { return builder.constant(Tensor::scalar(number)); }
Val Operation::indices(const Ints& numbers) const { return builder.ints(numbers, DType::int64); }

Vals OpRule::apply(Operation& n) const {
  if (precision == as_given || !is_narrow_float(n[0].dtype())) return lower(n);
  const DType narrow = n[0].dtype();
  for (Val& input : n.inputs) {
    if (input && is_narrow_float(input.dtype())) input = cast(input, DType::float32);
  }
  Vals outputs = lower(n);
  for (Val& output : outputs) {
    if (output && output.dtype() == DType::float32) output = cast(output, narrow);
  }
  return outputs;
}

const OpRule* find_rule(std::string_view op) {
  const auto found = table().find(op);
  return found == table().end() ? nullptr : found->second;
}

}  // namespace thaw::core::onnx
