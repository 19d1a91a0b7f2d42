#pragma once

#include <functional>
#include <optional>
#include <set>

#include "formats/keras/config.h"
#include "ir/builder.h"

// What the lowering of a Keras layer sees, and the tables of lowerings.

namespace thaw::core::keras {

class Weights;

// A tensor between layers.
struct Masked {
  Val value;
  Val mask;  // boolean, usually with all the axes of `value` but the last; unset where nothing is masked
  std::optional<DType> narrowed;  // the 16-bit type that Keras has for what is float32 here
};
using Maskeds = std::vector<Masked>;

// What wrote the model, and what all its layers share.
struct Origin {
  bool is_at_least(int first_major, int first_minor) const {
    return std::pair(major, minor) >= std::pair(first_major, first_minor);
  }

  int major = 2;  // of Keras
  int minor = 0;
  bool is_tf_keras = false;  // Keras 2 as part of TensorFlow
  bool is_theano = false;
  bool has_channels_first = false;  // in any layer, which tells how Keras was set up
  // The content of a file under assets/ of a .keras archive, by its path there; nothing if there is none.
  std::function<std::optional<std::string>(const std::string& path)> read_asset;
  // Sees the outputs of each layer of a model, and may replace them. A shared layer's are numbered on from
  // call to call.
  std::function<void(const std::string& path, const std::string& type, size_t index, Masked& output)> visit;
  // Tensors whose masks a layer has taken away, so that the layers after it see none.
  mutable std::set<const Value*> unmasked;
};

// The arguments of one call of a layer. Wherever they hold a tensor, `positional` and `keywords` have a
// reference to one of `tensors`.
struct Arguments {
  static Arguments of(Maskeds inputs);  // one positional argument: a tensor, or a list of several

  Config positional;  // a list
  Config keywords;    // an object
  Maskeds tensors;
};

using Activation = Val (*)(Val);

// One call of a layer. A shared layer is lowered once for each call.
class Layer {
 public:
  // `spec` has the "class_name" and the "config".
  Layer(Builder& builder, const Origin& origin, const Config& spec, std::string path,
        std::shared_ptr<Weights> weights, Arguments arguments);

  // Finds the rule and runs it. Refuses a class that has none, and fails if the rule leaves weights unread.
  Maskeds lower();

  // The tensors of the first argument. Floats have been cast to `dtype`, unless the rule has kAsGiven.
  Val operator[](size_t i) const;
  size_t count() const { return inputs.size(); }
  Val mask(size_t i = 0) const { return i < count() ? inputs[i].mask : Val{}; }
  // An input as `dtype`, even if it was an integer.
  Val floats(size_t i = 0) const;
  // An input's rank; refuses the layer if it is not known.
  int rank(size_t i = 0) const;

  // An argument of the call, given by position or by keyword; null if it was not. Pass -1 for no position.
  Config argument(int position, std::string_view keyword) const;
  // Every tensor in an argument, in order.
  Maskeds tensors(const Config& argument) const;
  // An argument that is one tensor; unset for null. A plain value becomes a constant, of `dtype` if given.
  Val tensor(const Config& argument, std::optional<DType> dtype = {}) const;

  // The next weight, in the order in which Keras creates them, as `dtype`. It must fit `shape`, which may
  // have open dimensions. `role` ("kernel") is for messages.
  Val weight(std::string_view role, const Shape& shape);
  Tensor stored_weight(std::string_view role, const Shape& shape);  // in the type that the file has
  size_t weights_left() const;
  // `x` plus a weight of `size` along its last axis, unless the config says there is no bias.
  Val add_bias(Val x, int64_t size);

  // A layer inside this one. `attribute` is its place in a .keras file ("cell", "forward_layer",
  // "cell/cells/lstm_cell_1"); of several, separated by spaces, the first that exists counts. In an .h5 file
  // it reads on in this layer's weights, so take parts in their order there. `spec` is its class and config;
  // without one it has this layer's. Call `lower()` on it, or only read its config and weights.
  Layer part(std::string_view attribute, const Config& spec = {}, Arguments arguments = {}) const;
  // A file that this layer keeps in a .keras archive, such as "vocabulary.txt".
  std::optional<std::string> asset(std::string_view file) const;

  // The function that a setting names, or `fallback` does where the setting is null.
  Activation activation(std::string_view spellings, std::string_view fallback = "linear") const;
  // Applies the setting "activation", which may also be a layer.
  Val activate(Val x) const;

  // From "data_format" or Keras 1's "dim_ordering".
  bool is_channels_first() const;
  // From the layer's layout to channels last, and back.
  Val enter(Val x) const;
  Val leave(Val x) const;

  Builder& builder;
  const Origin& origin;
  std::string type;  // the class, without its package
  Config spec;
  Config config;
  // Unique in the model, and the same for each call of a shared layer: name the resources of a stateful layer
  // after it.
  std::string path;
  // Of the arithmetic and the weights. It is float32 under a 16-bit policy.
  DType dtype = DType::float32;
  Arguments arguments;
  Maskeds inputs;
  // A rule sets these to give its outputs masks of their own; missing or unset ones mean no mask.
  Vals output_masks;

 private:
  friend Maskeds lower_model(Layer& model);

  std::shared_ptr<Weights> weights_;
  bool shares_weights_ = false;  // with the layer that it is part of
};

// What a rule may ask for, joined with |.
using Traits = uint8_t;
constexpr Traits kKeepsMask = 1;  // the first output has the mask of the first input
constexpr Traits kAsGiven = 2;    // float inputs are not cast to the layer's type

// How layers become IR. The rule returns a Val or Vals: all the layer's outputs, in order.
//   {"Dense", [](Layer& l) { return dense(l); }, kKeepsMask},
struct LayerRule {
  template <typename Rule>
  constexpr LayerRule(std::string_view names, Rule /*stateless*/, Traits traits = 0)
      : names(names), lower([](Layer& layer) { return Vals{Rule{}(layer)}; }), traits(traits) {}

  // Classes, separated by spaces. A keras.ops node, which may have the class name of a layer, is "ops.Add",
  // and its inputs are always as given.
  std::string_view names;
  Vals (*lower)(Layer&);
  Traits traits;
};

using LayerRules = std::span<const LayerRule>;

// The class of a layer, without its package.
std::string class_of(const Config& spec);
// Whether there is a rule for a layer. If not, it is the user's own code.
bool is_built_in(const Config& spec, const Origin& origin);

// Refuses a name that Keras does not have.
Activation find_activation(std::string_view name, const Origin& origin);

// A layer's weights in an .h5 file, where those of a nested model are one list that only counting can divide.
struct WeightCount {
  int64_t trainable = 0;
  int64_t fixed = 0;
};
// For a class that is not a model or a wrapper. Every layer that has weights needs a line in
// weight_counts.cc.
WeightCount count_weights(const Config& spec, const Origin& origin);

}  // namespace thaw::core::keras
