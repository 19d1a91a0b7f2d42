#include "formats/export/names.h"

#include "base/text.h"

namespace thaw::core::exporting {

std::string Names::unique(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.emplace(name, 0).second) name = fmt::format("{}__{}", wanted, ++taken_[wanted]);
  return name;
}

std::string name_of(const Node& node) {
  const bool has_source = !node.sources.empty() && !node.sources.front().empty();
  return printable(has_source ? node.sources.front() : node.op().name);
}

}  // namespace thaw::core::exporting
