#include "formats/export/obstacles.h"

#include "base/text.h"

namespace thaw::core::exporting {

bool Obstacles::attempt(const Node& node, FunctionRef<void()> work) {
  if (nodes_.contains(&node)) return false;
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (error.fault() != Fault::unsupported && error.fault() != Fault::bad_input) throw;
    nodes_.insert(&node);
    add(node.op().name, node.sources.empty() ? "" : node.sources.front(), error.what());
    return false;
  }
}

void Obstacles::add(std::string_view what, std::string_view name, std::string_view reason) {
  Strings& names = names_[fmt::format("{}: {}", what, reason)];
  if (!name.empty() && std::ranges::count(names, quote(name)) == 0) names.push_back(quote(name));
}

void Obstacles::require_none() const {
  if (names_.empty()) return;
  Strings lines;
  for (const auto& [cause, names] : names_) {
    lines.push_back(names.empty() ? cause : fmt::format("{}\n    at {}", cause, join(names)));
  }
  refuse(
      "the model cannot be written as {}:\n  {}\nTo write the rest, cut the graph with --inputs or "
      "--outputs. "
      "A plan (.thaw) holds all of it.",
      format_, join(lines, "\n  "));
}

}  // namespace thaw::core::exporting
