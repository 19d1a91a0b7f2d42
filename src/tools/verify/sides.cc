#include "tools/verify/sides.h"

#include "api/pictures.h"

namespace thaw::core {

Side engine_side(const Engine& engine, const std::vector<Tensor>& feeds) {
  return [&](std::span<const WantedTensor> /*wanted*/, Visit visit) {
    const Signature& signature = engine.signature();
    MarkObserver observer(visit);
    if (engine.is_reference()) observer.show_given(engine.graph(signature), feeds);
    SessionState fresh;
    return name_outputs(signature, engine.run(signature, feeds, {.session = &fresh, .observer = &observer}));
  };
}

Side saved_side(const NamedArrays& arrays, const Signature& signature) {
  return [&](std::span<const WantedTensor> wanted, Visit visit) {
    NamedArrays outputs;
    std::map<std::string, const Tensor*> inner;
    for (const auto& [name, tensor] : arrays) {
      if (std::ranges::count(signature.outputs, without_index_zero(name), &ArraySpec::name) > 0) {
        outputs.push_back({without_index_zero(name), tensor});
      } else {
        inner[to_mark(name)] = &tensor;
      }
    }
    for (const WantedTensor& tensor : wanted) {
      if (inner.contains(tensor.mark)) visit({{&tensor.mark, 1}, *inner[tensor.mark]});
    }
    return outputs;
  };
}

std::string to_mark(const std::string& name) {
  const size_t last_other = name.find_last_not_of("0123456789");
  const bool has_index = last_other != name.npos && last_other + 1 < name.size() && name[last_other] == ':';
  return has_index ? name : name + ":0";
}

std::string without_index_zero(const std::string& mark) {
  return mark.ends_with(":0") ? mark.substr(0, mark.size() - 2) : mark;
}

}  // namespace thaw::core
