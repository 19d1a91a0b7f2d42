#include "base/text.h"
#include "formats/import.h"

namespace thaw::core {
namespace {

constexpr size_t kMostNodesShown = 5;

std::string describe(const Unsupported& problem) {
  Strings nodes;
  for (size_t i = 0; i < std::min(problem.nodes.size(), kMostNodesShown); ++i)
    nodes.push_back(quote(problem.nodes[i]));
  const size_t hidden = problem.nodes.size() - nodes.size();
  return fmt::format("{} at {}{}: {}", printable(problem.op), join(nodes),
                     hidden > 0 ? fmt::format(" and {} more", hidden) : "",
                     problem.reason.empty() ? "this op is not supported" : problem.reason);
}

}  // namespace

void require_supported(const ImportReport& report) {
  if (report.unsupported.empty()) return;
  Strings lines(report.unsupported.size());
  std::ranges::transform(report.unsupported, lines.begin(), describe);
  refuse(
      "the model needs what Thaw does not support:\n  {}\nTo run the rest, cut the graph with --inputs or "
      "--outputs.",
      join(lines, "\n  "));
}

}  // namespace thaw::core
