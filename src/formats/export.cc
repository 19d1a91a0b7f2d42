#include "formats/export.h"

#include <filesystem>

#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/onnx/writer/writer.h"

namespace thaw::core {
namespace {

std::string ending_of(const std::string& path) {
  return lowered(std::filesystem::path(path).extension().string());
}

}  // namespace

bool is_channels_first(const std::string& layout) {
  const std::string name = lowered(layout);
  require(name.empty() || name == "nhwc" || name == "nchw", "there is no layout {}; use nchw or nhwc",
          quote(layout));
  return name == "nchw";
}

bool is_export_name(const std::string& path) { return ending_of(path) == ".onnx"; }

StagedFiles export_model(Entry entry, State& state, const std::string& path, const ExportOptions& options) {
  return onnx::write_model(std::move(entry), state, path, options);
}

}  // namespace thaw::core
