#include "formats/import.h"

#include "base/file.h"
#include "base/text.h"
#include "formats/keras/files.h"
#include "formats/onnx/reader/reader.h"
#include "formats/recognise.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/saved_model.h"
#include "lower/lowering.h"

namespace thaw::core {
namespace {

std::string find_model_file(const std::string& path) {
  const std::optional<std::string> config = keras::config_in_folder(path);
  return config ? *config : find_graph_file(path);
}

Imported import_file(const std::string& file, std::string_view bytes, const ImportOptions& options) {
  switch (recognise(bytes)) {
    case Format::saved_model:
      return import_saved_model(file, options);
    case Format::meta_graph:
      return import_meta_graph(file, options);
    case Format::keras_hdf5:
      return keras::import_hdf5(bytes, options);
    case Format::keras_archive:
      return keras::import_archive(bytes, options);
    case Format::keras_json:
      return keras::import_json(file, bytes, options);
    case Format::onnx:
      return onnx::import_model(file, options);
    default:
      return import_graph_def(file, options);
  }
}

}  // namespace

Imported import_model(const std::string& path, const ImportOptions& options) {
  const std::string file =
      with_context([&] { return printable(path); }, [&] { return find_model_file(path); });
  const auto mapped = MappedFile::open(file);
  return with_context([&] { return printable(file); },
                      [&] { return import_file(file, mapped->bytes(), options); });
}

Strings supported_tensorflow_ops() {
  Strings ops = lowered_ops();
  std::ranges::copy(structural_ops(), std::back_inserter(ops));
  std::ranges::sort(ops);
  ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
  return ops;
}

}  // namespace thaw::core
