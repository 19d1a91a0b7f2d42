#include "formats/keras/operations.h"

#include "formats/common/words.h"
#include "formats/keras/families.h"

namespace thaw::core::keras {
namespace {

const std::vector<Function>& all_operations() {
  static const auto all = [] {
    std::vector<Function> joined;
    for (const Functions table : {arithmetic_operations(), array_operations(), network_operations()})
      joined.insert(joined.end(), table.begin(), table.end());
    return joined;
  }();
  return all;
}

std::string rule_names() {
  std::string names;
  for (const Function& function : all_operations()) {
    for (const std::string_view entry : words(function.names))
      names += fmt::format("{}ops.{}", names.empty() ? "" : " ", entry.substr(0, entry.find(':')));
  }
  return names;
}

}  // namespace

LayerRules operation_layers() {
  static const std::string names = rule_names();
  static const LayerRule rule{
      names, [](Layer& l) { return Invocation::lower(l, all_operations(), l.type, l.config); }};
  return {&rule, 1};
}

}  // namespace thaw::core::keras
