// TensorFlowOpLayer: one node of a TensorFlow graph, as protobuf's JSON, between the layers of Keras 2.
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include "base/text.h"
#include "formats/keras/arrays.h"
#include "formats/keras/families.h"

namespace thaw::core::keras {
namespace {

// 64-bit integers, and floats that are not finite, are written as text.
int64_t read_integer(const Config& value) {
  if (!value.is_text()) return value.integer(0);
  int64_t number = 0;
  require(absl::SimpleAtoi(value.text(), &number), "{} is not an integer", quote(value.text()));
  return number;
}

double read_real(const Config& value) {
  if (!value.is_text()) return value.number();
  double number = 0;
  require(absl::SimpleAtod(value.text(), &number), "{} is not a number", quote(value.text()));
  return number;
}

std::string read_bytes(const Config& value) {
  std::string bytes;
  require(absl::Base64Unescape(value.text(), &bytes), "{} is not base64", quote(value.text()));
  return bytes;
}

DType read_type(const Config& value) {
  const std::string name = absl::AsciiStrToLower(value.text());
  if (name == "dt_float") return DType::float32;
  if (name == "dt_double") return DType::float64;
  if (name == "dt_half") return DType::float16;
  for (auto index = uint8_t{0}; index <= static_cast<uint8_t>(DType::string); ++index) {
    if (name == fmt::format("dt_{}", DType{index})) return DType{index};
  }
  refuse("the type {} is not supported", quote(value.text()));
}

Shape read_shape(const Config& value) {
  if (value["unknownRank unknown_rank"].flag(false)) return Shape::unranked();
  Shape shape;
  for (const Config& dim : value["dim"].items()) shape.push_back(read_integer(dim["size"]));
  return shape;
}

template <typename T>
std::vector<T> read_all(const Config& list, T (*read)(const Config&)) {
  std::vector<T> values;
  for (const Config& item : list.items()) values.push_back(read(item));
  return values;
}

Attr read_attr(const std::string& name, const Config& value) {
  if (value["b"]) return value["b"].flag();
  if (value["i"]) return read_integer(value["i"]);
  if (value["f"]) return read_real(value["f"]);
  if (value["s"]) return read_bytes(value["s"]);
  if (value["type"]) return read_type(value["type"]);
  if (value["shape"]) return read_shape(value["shape"]);
  const Config list = value["list"];
  if (list["f"]) return read_all(list["f"], read_real);
  if (list["s"]) return read_all(list["s"], read_bytes);
  if (list["type"]) return read_all(list["type"], read_type);
  if (list["shape"]) return read_all(list["shape"], read_shape);
  if (list["i"] || (list && list.size() == 0)) return read_all(list["i"], read_integer);
  refuse("the value of its attribute {} is of a kind that is not supported", quote(name));
}

Vals tensorflow_node(Layer& l) {
  const Config node = l.config["node_def"];
  const Config given = node["attr"];
  Attrs attrs;
  for (size_t i = 0; i < given.keys().size(); ++i) {
    const std::string& name = given.keys()[i];
    if (!name.starts_with('_')) attrs.set(name, read_attr(name, given.at(i)));
  }
  // The constants are saved by their position among the node's inputs.
  const Config constants = l.config["constants"];
  Vals inputs;
  for (size_t i = 0, fed = 0; i < l.count() + constants.size(); ++i) {
    const Config constant = constants[std::to_string(i)];
    inputs.push_back(constant ? l.tensor(constant) : l[fed++]);
  }
  return tensorflow_op(node["op"].text(), inputs, attrs);
}

constexpr LayerRule kRules[] = {
    {"TensorFlowOpLayer", [](Layer& l) { return tensorflow_node(l); }, kAsGiven},
};

}  // namespace

LayerRules tensorflow_node_layers() { return kRules; }

}  // namespace thaw::core::keras
