#include "lower/lowering.h"

#include <map>

#include "lower/families.h"

namespace thaw::core {
namespace {

const std::map<std::string_view, const Lowering*>& table() {
  static const auto by_name = [] {
    std::map<std::string_view, const Lowering*> found;
    for (const std::span<const Lowering> family : all_families()) {
      for (const Lowering& lowering : family) {
        for (std::string_view rest = lowering.names; !rest.empty();) {
          const std::string_view name = rest.substr(0, rest.find(' '));
          if (!found.emplace(name, &lowering).second) panic("{} has two lowerings", name);
          rest.remove_prefix(std::min(rest.size(), name.size() + 1));
        }
      }
    }
    return found;
  }();
  return by_name;
}

}  // namespace

Val Call::operator[](size_t i) const {
  require(i < count(), "it needs at least {} inputs, and has {}", i + 1, count());
  return inputs[i];
}

Vals Call::range(size_t first, size_t last) const {
  require(first <= last && last <= count(), "it has too few inputs: {}", count());
  return {inputs.data() + first, inputs.data() + last};
}

const Tensor& Call::known(size_t i, std::string_view what) const {
  const Tensor* value = (*this)[i].known_value();
  if (!value) refuse("its {} must be a constant", what);
  return *value;
}

const Lowering* find_lowering(std::string_view op) {
  const auto found = table().find(op);
  return found == table().end() ? nullptr : found->second;
}

Strings lowered_ops() {
  Strings names;
  for (const auto& entry : table()) names.emplace_back(entry.first);
  return names;
}

}  // namespace thaw::core
