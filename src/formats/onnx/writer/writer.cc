#include "formats/onnx/writer/writer.h"

#include <filesystem>

#include "formats/export/prepare.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/writer/graphs.h"

namespace thaw::core::onnx {
namespace {

constexpr int kDefaultOpset = 18, kLeastOpset = 11, kGreatestOpset = 23;
// Smaller tensors stay in the model, where shape inference can read them.
constexpr size_t kLeastExternalBytes = 1024;
// So that an engine can map each tensor.
constexpr int64_t kExternalAlignment = 4096;

// The version of the file format that came with an opset.
int ir_version(int opset) {
  constexpr int kFirstOpsets[] = {12, 15, 19, 21, 23};
  return 6 + static_cast<int>(std::ranges::count_if(kFirstOpsets, [&](int first) { return first <= opset; }));
}

void import_opset(ModelProto& model, const std::string& domain, int version) {
  OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

// Without the elements, unless they are strings.
void declare(TensorProto& proto, const Initializer& initializer) {
  const Tensor& tensor = initializer.tensor;
  proto.set_name(initializer.name);
  proto.set_data_type(element_type_of(tensor.dtype()));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() != DType::string) return;
  for (const std::string& text : tensor.elements<std::string>()) proto.add_string_data(text);
}

class ExternalData {
 public:
  explicit ExternalData(const std::string& path)
      : file_(std::make_unique<AtomicFile>(path)), location_(std::filesystem::path(path).filename()) {}

  void add(TensorProto& proto, std::string_view bytes) {
    const int64_t offset = round_up(size_, kExternalAlignment);
    file_->write(std::string(offset - size_, '\0'));
    file_->write(bytes);
    size_ = offset + std::ssize(bytes);
    proto.set_data_location(TensorProto::EXTERNAL);
    const auto note = [&](const std::string& key, const std::string& value) {
      StringStringEntryProto& entry = *proto.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    note("location", location_);
    note("offset", std::to_string(offset));
    note("length", std::to_string(bytes.size()));
  }
  std::unique_ptr<AtomicFile> take_file() { return std::move(file_); }

 private:
  std::unique_ptr<AtomicFile> file_;
  std::string location_;
  int64_t size_ = 0;
};

StagedFiles write_files(ModelProto& model, const std::vector<Initializer>& initializers,
                        const std::string& path, int64_t largest_file) {
  constexpr int64_t kFieldHeader = 16;
  int64_t weights = 0;
  for (const Initializer& initializer : initializers) {
    declare(*model.mutable_graph()->add_initializer(), initializer);
    if (is_plain(initializer.tensor.dtype()))
      weights += std::ssize(bytes_of(initializer.tensor)) + kFieldHeader;
  }
  std::optional<ExternalData> external;
  if (static_cast<int64_t>(model.ByteSizeLong()) + weights > largest_file) external.emplace(path + ".data");
  for (int i = 0; i < std::ssize(initializers); ++i) {
    const Tensor& tensor = initializers[i].tensor;
    if (!is_plain(tensor.dtype())) continue;
    TensorProto& proto = *model.mutable_graph()->mutable_initializer(i);
    if (external && tensor.byte_size() >= kLeastExternalBytes) {
      external->add(proto, bytes_of(tensor));
    } else {
      proto.set_raw_data(std::string(bytes_of(tensor)));
    }
  }
  if (model.ByteSizeLong() > kLargestFile) refuse("even without its weights, the model passes ONNX's 2 GB");
  StagedFiles files;
  if (external) files.push_back(external->take_file());
  files.push_back(std::make_unique<AtomicFile>(path));
  files.back()->write(model.SerializeAsString());
  return files;
}

}  // namespace

StagedFiles write_model(Entry entry, State& state, const std::string& path, const ExportOptions& options,
                        int64_t largest_file) {
  const int opset = options.opset.value_or(kDefaultOpset);
  require(opset >= kLeastOpset && opset <= kGreatestOpset, "the opset must be from {} to {}, not {}",
          kLeastOpset, kGreatestOpset, opset);
  exporting::Cautions cautions(*entry.graph);
  exporting::Obstacles obstacles = exporting::prepare(
      entry, state,
      {.has_channels_first_inputs = options.is_channels_first, .has_half_weights = options.has_half_weights},
      "ONNX");
  ModelProto model;
  model.set_ir_version(ir_version(opset));
  model.set_producer_name("Thaw");
  model.set_producer_version(THAW_VERSION);
  model.mutable_graph()->set_name(entry.signature.empty() ? "model" : entry.signature);
  Emitter out(*model.mutable_graph(), opset, cautions);
  translate_entry(entry, out, obstacles);
  obstacles.require_none();
  cautions.report(options.warn);
  import_opset(model, "", opset);
  if (out.uses_ml_ops) import_opset(model, "ai.onnx.ml", 2);
  return write_files(model, out.initializers(), path, largest_file);
}

}  // namespace thaw::core::onnx
