#include "codecs/message.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "codecs/first_error.h"

namespace thaw::core {
namespace {

constexpr int kMaxMessageDepth = 100;

// Hands a file to the parser piece by piece, so that only one piece is ever resident beside the message.
class ReleasingStream final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  ReleasingStream(const MappedFile& file, std::string_view bytes) : file_(file), bytes_(bytes) {}
  ~ReleasingStream() override { file_.release(file_.bytes()); }

  bool Next(const void** data, int* size) override {
    file_.release(piece_);
    piece_ = bytes_.substr(position_, kPiece);
    position_ += piece_.size();
    *data = piece_.data();
    *size = static_cast<int>(piece_.size());
    return !piece_.empty();
  }
  void BackUp(int count) override { position_ -= count; }
  bool Skip(int count) override {
    const size_t wanted = position_ + count;
    position_ = std::min(wanted, bytes_.size());
    return position_ == wanted;
  }
  int64_t ByteCount() const override { return static_cast<int64_t>(position_); }

 private:
  static constexpr size_t kPiece = size_t{2} << 20;

  const MappedFile& file_;
  std::string_view bytes_;
  std::string_view piece_;
  size_t position_ = 0;
};

// Text spells out the message inside an Any under TensorFlow's name for it, which ends as ours does.
struct PackedTypes final : google::protobuf::TextFormat::Finder {
  const google::protobuf::Descriptor* FindAnyType(const google::protobuf::Message& any,
                                                  const std::string& /*prefix*/,
                                                  const std::string& name) const override {
    const auto* pool = any.GetDescriptor()->file()->pool();
    const auto* own = pool->FindMessageTypeByName("thaw.core.proto." + name.substr(name.rfind('.') + 1));
    return own ? own : pool->FindMessageTypeByName("thaw.core.proto.Unread");
  }
};

void parse_text(const MappedFile& file, std::string_view kind, google::protobuf::Message& message) {
  ReleasingStream stream(file, without_bom(file.bytes()));
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  const PackedTypes packed_types;
  parser.SetFinder(&packed_types);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxMessageDepth);
  parser.RecordErrorsTo(&error);
  require(parser.Parse(&stream, &message),
          "the text {} is truncated or damaged at {} Fix it or export it again", kind, error.text);
}

}  // namespace

void parse_message(const MappedFile& file, std::string_view kind, google::protobuf::Message& message) {
  require(file.bytes().size() <= INT_MAX, "a {} cannot be over 2 GB; save the model as a SavedModel", kind);
  if (is_text(file.bytes())) return parse_text(file, kind, message);
  ReleasingStream stream(file, file.bytes());
  require(message.ParseFromZeroCopyStream(&stream),
          "the {} is truncated or damaged ({} bytes), or nested more than {} deep; copy or download it "
          "again, in binary mode",
          kind, file.bytes().size(), kMaxMessageDepth);
}

bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 4096),
                              [](unsigned char c) { return c < ' ' && (c < '\t' || c > '\r'); });
}

std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

}  // namespace thaw::core
