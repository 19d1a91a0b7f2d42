#pragma once

#include "base/tensor.h"
#include "serve/json_reader.h"

namespace thaw::core::serve {

// Whether the next value is {"b64": "..."}, which stands for a string of any bytes.
bool is_base64_object(JsonReader reader);

// Gathers JSON values of one shape into a tensor. A number that the type cannot hold is an error, except
// that a float is rounded.
class TensorReader {
 public:
  // A tf.Example's integers may be written as true and false.
  explicit TensorReader(DType dtype, bool takes_booleans = false);

  // Reads a value or nested lists of them, with the shape of those before it.
  void add(JsonReader& reader);
  // Each of these gives up the elements: those of the only value, or of all along a new first axis.
  Tensor take() { return take_as(Shape(dims_)); }
  Tensor take_stacked() { return take_as(Shape{count_} + Shape(dims_)); }

 private:
  void read_level(JsonReader& reader, size_t level);
  void read_element(JsonReader& reader);
  bool read_number(std::string_view text);
  Tensor take_as(const Shape& shape);

  DType dtype_;
  bool takes_booleans_;
  int64_t count_ = 0;
  Ints dims_;
  bool has_rank_ = false;
  std::vector<std::byte> bytes_;
  std::vector<std::string> strings_;
};

}  // namespace thaw::core::serve
