#pragma once

#include "formats/keras/layer.h"

// The structure of a Sequential or Functional model, whichever version of Keras wrote it.

namespace thaw::core::keras {

bool is_model(const Config& spec);
// Whether it is a keras.ops node rather than a layer.
bool is_operation(const Config& spec, const Origin& origin);
std::string name_of(const Config& spec);
// In the order of the file, which is that of their weights.
std::vector<Config> layers_of(const Config& model);

// Output `index` of call number `call` of a layer.
struct Port {
  size_t layer = 0;
  size_t call = 0;
  size_t index = 0;
};

struct LayerCall {
  Config positional;  // with references to `ports`
  Config keywords;
  std::vector<Port> ports;
};

struct NetworkLayer {
  std::string name;
  Config spec;  // of an input that a Sequential model does not list: null
  std::vector<LayerCall> calls;
};

struct Endpoint {
  std::string key;  // where the model takes or gives a dictionary
  Port port;
  Config declaration;  // of an input: the config with its shape and type
};

struct Network {
  static Network of(const Config& model, const Origin& origin);

  std::vector<NetworkLayer> layers;  // those of `layers_of`, and then any inputs that it lacks
  std::vector<Endpoint> inputs;      // in the order of the file
  std::vector<Endpoint> outputs;
  // Positions in `inputs` and `outputs` in the order that an enclosing model uses, which sorts dictionaries.
  std::vector<size_t> input_order;
  std::vector<size_t> output_order;
};

// The outputs of a model, in `output_order`. Its inputs are the tensors of its first argument, in
// `input_order`.
Maskeds lower_model(Layer& model);

}  // namespace thaw::core::keras
