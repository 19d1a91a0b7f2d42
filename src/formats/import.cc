#include "formats/import.h"

#include "base/file.h"
#include "base/text.h"
#include "formats/recognise.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/message.h"
#include "lower/lowering.h"

namespace thaw::core {
namespace {

constexpr size_t kMostNodesShown = 5;

Imported import_file(const MappedFile& file, const ImportOptions& options) {
  if (recognise(file.bytes()) != Format::graph_def) refuse("only a GraphDef can be read");
  Imported imported = import_graph_def(file, options);
  imported.report.format = is_text(file.bytes()) ? "GraphDef (text)" : "GraphDef";
  imported.report.file_bytes = std::ssize(file.bytes());
  return imported;
}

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

Imported import_model(const std::string& path, const ImportOptions& options) {
  const auto file = MappedFile::open(path);
  return with_context([&] { return printable(path); }, [&] { return import_file(*file, options); });
}

void require_supported(const ImportReport& report) {
  if (report.unsupported.empty()) return;
  Strings lines(report.unsupported.size());
  std::ranges::transform(report.unsupported, lines.begin(), describe);
  refuse(
      "the model needs what Thaw does not support:\n  {}\nTo run the rest, cut the graph with --inputs or "
      "--outputs.",
      join(lines, "\n  "));
}

Strings supported_tensorflow_ops() {
  Strings ops = lowered_ops();
  std::ranges::copy(structural_ops(), std::back_inserter(ops));
  std::ranges::sort(ops);
  ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
  return ops;
}

}  // namespace thaw::core
