#pragma once

#include <pugixml.hpp>
#include <set>
#include <unordered_map>
#include <vector>

#include "ir/attrs.h"

namespace thaw::core::openvino {

// An output of a layer; both are positions, not the file's numbers.
struct Port {
  size_t layer = 0;
  size_t index = 0;

  auto operator<=>(const Port& other) const = default;
};

using Ports = std::vector<Port>;

struct Layer {
  pugi::xml_node xml;
  std::string name;
  std::string type;
  Ports inputs;
  std::vector<pugi::xml_node> outputs;
};

// The layers and edges of a model, or of a body.
class Network {
 public:
  // Fails on an edge that leads nowhere, and on an input that has none.
  explicit Network(pugi::xml_node net);

  const Layer& operator[](size_t layer) const { return layers_[layer]; }
  size_t size() const { return layers_.size(); }
  // The layer whose id is that attribute.
  size_t find(pugi::xml_node referrer, const char* attribute) const;
  // In the order of the file.
  std::vector<size_t> of_type(std::string_view type) const;
  // What a Result layer reads.
  Port result(size_t layer) const;

  // The layers that it takes to compute `wanted` from `given`, each after those that it reads. Fails on a
  // cycle.
  std::vector<size_t> schedule(const Ports& wanted, const std::set<Port>& given = {}) const;

 private:
  std::vector<Layer> layers_;
  std::unordered_map<int64_t, size_t> by_id_;
};

// Numbers as IR spells them. Both fail on anything else, and call it `what`.
int64_t parse_integer(std::string_view text, std::string_view what);
double parse_real(std::string_view text, std::string_view what);
// The parts between commas, without spaces and brackets.
Strings parse_list(std::string_view text);
inline int64_t integer_attribute(pugi::xml_node node, const char* name) {
  return parse_integer(node.attribute(name).value(), name);
}

// Of the tensor at an output port, and those that a Result layer has of its own.
Strings names_of(pugi::xml_node port);
Strings result_names(const Layer& result);

}  // namespace thaw::core::openvino
