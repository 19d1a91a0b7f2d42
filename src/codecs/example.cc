#include "codecs/example.h"

#include <utility>

#include "base/text.h"
#include "example.pb.h"

namespace thaw::core {
namespace {

template <typename T, typename List>
Tensor to_vector(List& list) {
  Tensor values = Tensor::allocate(kDTypeOf<T>, {list.value_size()});
  std::move(list.mutable_value()->begin(), list.mutable_value()->end(), values.data<T>());
  return values;
}

Tensor values_of(example::Feature& feature) {
  if (feature.has_bytes_list()) return to_vector<std::string>(*feature.mutable_bytes_list());
  if (feature.has_float_list()) return to_vector<float>(*feature.mutable_float_list());
  if (feature.has_int64_list()) return to_vector<int64_t>(*feature.mutable_int64_list());
  return {};
}

template <typename T, typename List>
void fill_list(const Tensor& values, List& list) {
  for (const T& value : values.elements<T>()) list.add_value(value);
}

}  // namespace

Example parse_example(std::string_view bytes) {
  example::Example message;
  require(std::in_range<int>(bytes.size()) &&
              message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "it is not a serialized tf.Example");
  Example features;
  // Examples that were concatenated repeat names, and the last one counts.
  for (example::Features::Entry& entry : *message.mutable_features()->mutable_feature()) {
    if (Tensor values = values_of(*entry.mutable_value())) {
      features[entry.key()] = std::move(values);
    } else {
      features.erase(entry.key());
    }
  }
  return features;
}

std::string serialize_example(const Example& example) {
  example::Example message;
  for (const auto& [name, values] : example) {
    example::Features::Entry& entry = *message.mutable_features()->add_feature();
    entry.set_key(name);
    example::Feature& feature = *entry.mutable_value();
    if (values.dtype() == DType::string) {
      fill_list<std::string>(values, *feature.mutable_bytes_list());
    } else if (values.dtype() == DType::float32) {
      fill_list<float>(values, *feature.mutable_float_list());
    } else if (values.dtype() == DType::int64) {
      fill_list<int64_t>(values, *feature.mutable_int64_list());
    } else {
      fail("the feature {} is {}, and must be float32, int64 or string", quote(name), values.dtype());
    }
  }
  return message.SerializeAsString();
}

}  // namespace thaw::core
