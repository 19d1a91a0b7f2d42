#include "formats/import.h"

#include "base/file.h"
#include "base/text.h"
#include "formats/freeze.h"
#include "formats/keras/files.h"
#include "formats/onnx/reader/reader.h"
#include "formats/openvino/reader/reader.h"
#include "formats/recognise.h"
#include "formats/tensorflow/frozen_graph.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/saved_model.h"
#include "lower/lowering.h"

namespace thaw::core {
namespace {

std::string find_model_file(const std::string& path) {
  const std::optional<std::string> config = keras::config_in_folder(path);
  return config ? *config : find_graph_file(path);
}

// Nothing for a format that is not TensorFlow's.
std::optional<StoredGraph> open_tensorflow(const std::string& file, Format format,
                                           const ImportOptions& options, ImportReport& report) {
  if (format == Format::saved_model) return open_saved_model(file, options, report);
  if (format == Format::meta_graph) return open_meta_graph(file, options, report);
  if (format == Format::graph_def) return open_graph_def(file, options, report);
  return std::nullopt;
}

Imported import_tensorflow(const std::string& file, Format format, const ImportOptions& options) {
  Imported imported;
  const std::optional<StoredGraph> stored = open_tensorflow(file, format, options, imported.report);
  if (!stored) panic("a format has no importer");
  imported.module = import_stored_graph(*stored, options, imported.report);
  return imported;
}

Strings freeze_file(const std::string& file, const ImportOptions& options, RunModule run,
                    AtomicFile& output) {
  ImportReport report;
  std::optional<StoredGraph> stored =
      open_tensorflow(file, recognise(MappedFile::open(file)->bytes()), options, report);
  if (!stored) {
    refuse(
        "only a GraphDef, a MetaGraph or a SavedModel can become a frozen graph; write a plan (.thaw) or "
        "ONNX");
  }
  output.write(freeze_stored_graph(std::move(*stored), options, run, report));
  return report.repairs;
}

Imported import_file(const std::string& file, std::string_view bytes, const ImportOptions& options) {
  switch (const Format format = recognise(bytes)) {
    case Format::keras_hdf5:
      return keras::import_hdf5(bytes, options);
    case Format::keras_archive:
      return keras::import_archive(bytes, options);
    case Format::keras_json:
      return keras::import_json(file, bytes, options);
    case Format::onnx:
      return onnx::import_model(file, options);
    case Format::openvino:
      return openvino::import_model(file, bytes, options);
    default:
      return import_tensorflow(file, format, options);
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

Strings write_frozen_graph(const std::string& path, const ImportOptions& options, RunModule run,
                           AtomicFile& file) {
  return with_context([&] { return printable(path); },
                      [&] { return freeze_file(find_model_file(path), options, run, file); });
}

Strings supported_tensorflow_ops() {
  Strings ops = lowered_ops();
  std::ranges::copy(structural_ops(), std::back_inserter(ops));
  std::ranges::sort(ops);
  ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
  return ops;
}

}  // namespace thaw::core
