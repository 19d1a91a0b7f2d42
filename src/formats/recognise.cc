#include "formats/recognise.h"

#include <cctype>
#include <optional>

#include "base/error.h"
#include "codecs/message.h"
#include "formats/openvino/document.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/source_graph.h"

namespace thaw::core {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kReadable =
    "Thaw reads TensorFlow's GraphDef, SavedModel and MetaGraph, Keras models, ONNX and OpenVINO IR";
constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";  // ends a checkpoint's index
constexpr size_t kSearched = size_t{1} << 16;

[[noreturn]] void refuse_format(std::string_view what, std::string_view next_step) {
  refuse("this is {}, which Thaw does not read; {}", what, next_step);
}

[[noreturn]] void refuse_converted(std::string_view what) {
  refuse_format(what, "give the TensorFlow model that it was converted from");
}

[[noreturn]] void refuse_pytorch() { refuse_format("a PyTorch or pickle file", kReadable); }

[[noreturn]] void fail_archive() { fail("this is an archive; unpack it, and give the model that is inside"); }

[[noreturn]] void fail_checkpoint() {
  fail(
      "this is a checkpoint, which has weights but no graph; give its .meta file or a GraphDef, with "
      "--weights");
}

bool has_at(std::string_view bytes, size_t offset, std::string_view magic) {
  return bytes.size() > offset && bytes.substr(offset).starts_with(magic);
}

// A zip file lists its members at its end.
bool is_keras_archive(std::string_view bytes) {
  const std::string_view tail = bytes.substr(bytes.size() - std::min(bytes.size(), kSearched));
  const std::string_view head = bytes.substr(0, 64);
  return bytes.starts_with("PK\x03\x04") &&
         (contains(head, "metadata.json") ||
          (contains(tail, "model.weights.") && contains(tail, "config.json")));
}

void reject_by_magic(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, kSearched);
  if (bytes.starts_with("PK\x03\x04")) {
    if (contains(head, "data.pkl")) refuse_pytorch();
    require(!contains(head.substr(0, 512), ".npy"), "this is an .npz file of arrays; give the model first");
    fail_archive();
  }
  for (const std::string_view magic :
       {"\x1f\x8b"sv, "BZh"sv, "\xfd\x37zXZ"sv, "\x28\xb5\x2f\xfd"sv, "7z\xbc\xaf"sv, "Rar!"sv}) {
    if (bytes.starts_with(magic)) fail_archive();
  }
  if (has_at(bytes, 257, "ustar")) fail_archive();
  if (has_at(bytes, 4, "TFL3")) refuse_converted("a TensorFlow Lite model");
  if (bytes.starts_with("\x80\x02") || bytes.starts_with("\x80\x03") || bytes.starts_with("\x80\x04\x95"))
    refuse_pytorch();
  if (bytes.ends_with(kTableMagic)) fail_checkpoint();
  require(!bytes.starts_with("\x93NUMPY"), "this is an .npy array; give the model first");
  require(!bytes.starts_with("\x89PNG") && !bytes.starts_with("\xff\xd8\xff"),
          "this is a picture; give the model first");
  require(!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"),
          "this is UTF-16 text; save it as UTF-8");
}

// The text from its first token on.
std::string_view without_preamble(std::string_view text) {
  for (text = without_bom(text); !text.empty();) {
    if (text[0] != '#' && !std::isspace(static_cast<unsigned char>(text[0]))) break;
    text.remove_prefix(text[0] == '#' ? std::min(text.find('\n'), text.size()) : 1);
  }
  return text;
}

std::optional<Format> recognise_text(std::string_view bytes) {
  const std::string_view text = without_preamble(bytes).substr(0, kSearched);
  require(!text.empty(), "the file is empty; copy or download it again");
  require(!text.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`");
  require(
      !text.starts_with('<'),
      "this is an HTML or XML page, not a model; download the raw file rather than the page that shows it");
  if (text.starts_with('{') && contains(text, "\"class_name\"")) return Format::keras_json;
  const std::string_view field = text.substr(0, text.find_first_of(" \t\r\n:{<"));
  if (is_one_of(field, "model_checkpoint_path all_model_checkpoint_paths")) fail_checkpoint();
  if (is_one_of(field, "node library versions version")) return Format::graph_def;
  if (is_one_of(field, "meta_info_def graph_def")) return Format::meta_graph;
  if (is_one_of(field, "saved_model_schema_version meta_graphs")) return Format::saved_model;
  return std::nullopt;
}

// Reads the fields of a binary message, which may be cut short.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  // False at the end, and at anything but a varint or a run of bytes.
  bool next() {
    const uint64_t tag = varint();
    number = tag >> 3;
    is_bytes = (tag & 7) == 2;
    const uint64_t value = varint();
    content = is_bytes ? rest_.substr(0, value) : "";
    rest_.remove_prefix(content.size());
    return number > 0 && (is_bytes || (tag & 7) == 0);
  }

  uint64_t number = 0;
  bool is_bytes = false;
  std::string_view content;

 private:
  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    return value;
  }

  std::string_view rest_;
};

// A NodeDef starts with its name and its op, which is a word.
bool is_node(std::string_view bytes) {
  Fields fields(bytes);
  return fields.next() && fields.number == 1 && fields.is_bytes && fields.next() && fields.number == 2 &&
         !fields.content.empty() &&
         std::ranges::all_of(fields.content, [](unsigned char c) { return std::isgraph(c) != 0; });
}

bool is_graph(std::string_view bytes) {
  Fields fields(bytes);
  for (int i = 0; i < 4 && fields.next(); ++i) {
    if (fields.number == 1) return is_node(fields.content);
  }
  return false;
}

// Some versions of protobuf write the fields in any order.
bool is_meta_graph(std::string_view bytes) {
  for (Fields fields(bytes); fields.next() && fields.is_bytes;) {
    if (fields.number == 2) return is_graph(fields.content);
  }
  return false;
}

std::optional<Format> recognise_binary(std::string_view bytes) {
  if (is_graph(bytes)) return Format::graph_def;
  Fields fields(bytes);
  if (!fields.next()) return std::nullopt;
  const bool has_version = fields.number == 1 && !fields.is_bytes;
  if (fields.number == 1 && !fields.next()) return std::nullopt;
  if (is_meta_graph(bytes)) return Format::meta_graph;
  // A SavedModel holds MetaGraphs, which start with a message, where ONNX has its producer's name.
  if (fields.number == 2 && (fields.content.starts_with('\x0a') || fields.content.starts_with('\x12') ||
                             is_meta_graph(fields.content)))
    return Format::saved_model;
  for (int i = 0; has_version && i < 64; ++i) {
    if (fields.number == 7 && fields.is_bytes) return Format::onnx;
    if (!fields.next()) break;
  }
  return std::nullopt;
}

}  // namespace

Format recognise(std::string_view bytes) {
  if (bytes.starts_with("\x89HDF\r\n\x1a\n")) return Format::keras_hdf5;
  if (is_keras_archive(bytes)) return Format::keras_archive;
  if (openvino::is_model(bytes)) return Format::openvino;
  reject_by_magic(bytes);
  const std::optional<Format> format = is_text(bytes) ? recognise_text(bytes) : recognise_binary(bytes);
  require(format.has_value(), "this is not a model, or its start is damaged; {}", kReadable);
  return *format;
}

}  // namespace thaw::core
