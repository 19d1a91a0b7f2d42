#include "formats/export.h"

#include <filesystem>

#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/onnx/writer/writer.h"
#include "formats/openvino/document.h"
#include "formats/openvino/writer/writer.h"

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

bool is_export_name(const std::string& path) {
  return ending_of(path) == ".onnx" || ending_of(path) == ".xml";
}

StagedFiles export_model(Entry entry, State& state, const std::string& path, const ExportOptions& options) {
  if (options.edit) options.edit(entry);
  if (ending_of(path) == ".xml") return openvino::write_model(std::move(entry), state, path, options);
  return onnx::write_model(std::move(entry), state, path, options);
}

Notes read_notes(const std::string& path) {
  if (!std::filesystem::is_regular_file(path)) return {};
  const auto file = MappedFile::open(path);
  return openvino::is_model(file->bytes()) ? openvino::read_notes(file->bytes()) : Notes{};
}

}  // namespace thaw::core
