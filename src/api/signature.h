#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace thaw::core {

// An input or an output, as far as it is known before a run.
struct ArraySpec {
  std::string name;
  DType dtype;
  Shape shape;
  Tensor fallback;  // of an input that need not be fed

  bool has_fallback() const { return static_cast<bool>(fallback); }
};

// "float32[?, 224, 224, 3]".
std::string describe_type(const ArraySpec& spec);

// What one entry of a model takes and gives.
struct Signature {
  // `graph` is the entry's, at any stage of optimisation.
  static Signature of(const Entry& entry, const Graph& graph);

  // A name may have ":0" after it. Of an unknown one, the first gives null and the second fails.
  const ArraySpec* find_input(std::string_view input_name) const;
  size_t input_index(std::string_view input_name) const;
  size_t output_index(std::string_view output_name) const;
  // The input for a feed without a name: the only one, or the only one that must be fed.
  size_t only_input() const;

  // Fails if that input has a feed already.
  void add_feed(std::vector<Tensor>& feeds, size_t input, Tensor feed) const;
  // Takes a feed or an empty Tensor for each input, and leaves exactly what the graph's parameters want.
  // Floats of another width are converted, as are integers that fit.
  void check_feeds(std::vector<Tensor>& feeds) const;

  std::string name;
  std::vector<ArraySpec> inputs;
  std::vector<ArraySpec> outputs;
};

// `feed` in the type of `input`; fails if more is lost than by rounding a float.
Tensor convert_feed(const Tensor& feed, const ArraySpec& input);

}  // namespace thaw::core
