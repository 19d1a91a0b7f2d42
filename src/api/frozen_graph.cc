#include "api/frozen_graph.h"

#include <filesystem>

#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/freeze.h"

namespace thaw::core {
namespace {

std::vector<Tensor> run_once(Module module) {
  ThreadPool threads(1);
  State state;
  const RunOptions options{&threads, &state};
  if (module.initializer) Executable(std::move(module.initializer), nullptr).run({}, options);
  return Executable(std::move(module.entries.at(0).graph), nullptr).run({}, options);
}

}  // namespace

bool is_frozen_graph_name(const std::string& path) {
  return lowered(std::filesystem::path(path).extension().string()) == ".pb";
}

Strings stage_frozen_graph(const std::string& path, const EngineOptions& options, const ExportOptions& format,
                           AtomicFile& file) {
  require(!format.opset && !format.is_channels_first, "a frozen graph has no opset and keeps its layout");
  if (options.precision != "fp32" || format.has_half_weights || !options.detections.form.empty())
    refuse("a frozen graph has only the model's own nodes, so --precision and --detections do not apply");
  if (options.contents) refuse("a frozen graph is made from the model's files; load the model by its path");
  if (is_plan(path))
    refuse("{}: a plan cannot become a frozen graph; give the TensorFlow model", printable(path));
  return write_frozen_graph(
      path, options.import, [](Module module) { return run_once(std::move(module)); }, file);
}

}  // namespace thaw::core
