#include "ops/custom.h"

#include <map>

#include "base/fork_safe_mutex.h"
#include "base/text.h"

namespace thaw::core {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::string, CustomOp, std::less<>> ops;
};

// Never destroyed, as a run may still be going on at exit.
Registry& registry() {
  static auto* const only = new Registry;
  return *only;
}

const CustomOp& definition_of(const Attrs& attrs) {
  const std::string& name = attrs.text(kCustomOpName);
  const CustomOp* definition = find_custom_op(name);
  if (!definition) {
    refuse(
        "the custom op {} is not registered; load the model in a program that calls thaw::register_op for it",
        quote(name));
  }
  return *definition;
}

void infer_custom(Infer& in) {
  const CustomOp& definition = definition_of(in.attrs);
  for (int i = 0; i < in.count(); ++i) {
    if (is_object(in.dtype(i))) refuse("a custom op cannot take a {}", in.dtype(i));
  }
  definition.infer(in);
}

}  // namespace

void register_custom_op(const std::string& name, CustomOp definition) {
  const std::lock_guard lock(registry().mutex);
  const bool is_new = registry().ops.emplace(name, std::move(definition)).second;
  require(is_new, "the op {} is registered already", quote(name));
}

const CustomOp* find_custom_op(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().ops.find(name);
  return found == registry().ops.end() ? nullptr : &found->second;
}

const OpDef op::custom{
    .name = "Custom",
    .operands = {0, Arity::kAny},
    .infer = infer_custom,
    .reference = [](KernelCall& k) { definition_of(k.attrs).run(k); },
};

}  // namespace thaw::core
