#include "formats/plan/values.h"

#include <array>
#include <cstring>

#include "base/mapped_tensor.h"
#include "base/text.h"
#include "formats/plan/container.h"
#include "formats/plan/tables.h"
#include "ir/op.h"

namespace thaw::core::plan {
namespace {

constexpr std::array<char, kAlignment> kZeros{};

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

std::string encode_strings(std::span<const std::string> strings) {
  std::string bytes;
  for (const std::string& text : strings) {
    const uint64_t length = text.size();
    bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
  }
  for (const std::string& text : strings) bytes += text;
  return bytes;
}

Tensor decode_strings(std::string_view blob, int64_t count) {
  require(static_cast<size_t>(count) <= blob.size() / sizeof(uint64_t), "a tensor lacks some of its strings");
  Tensor strings = Tensor::allocate(DType::string, {count});
  const char* lengths = blob.data();
  blob.remove_prefix(count * sizeof(uint64_t));
  for (std::string& text : strings.elements<std::string>()) {
    uint64_t length = 0;
    std::memcpy(&length, std::exchange(lengths, lengths + sizeof(length)), sizeof(length));
    require(length <= blob.size(), "a string ends outside its tensor");
    text = blob.substr(0, length);
    blob.remove_prefix(length);
  }
  require(blob.empty(), "a tensor has bytes after its strings");
  return strings;
}

template <typename Repeated, typename Read>
auto read_each(const Repeated& repeated, Read read) {
  std::vector<decltype(read(repeated[0]))> values;
  values.reserve(repeated.size());
  for (const auto& element : repeated) values.push_back(read(element));
  return values;
}

}  // namespace

void store(const Shape& shape, stored::Shape& into) {
  into.mutable_dims()->Add(shape.begin(), shape.end());
  into.set_is_unranked(!shape.has_rank());
}

Shape read_shape(const stored::Shape& shape) {
  return shape.is_unranked() ? Shape::unranked() : Shape({shape.dims().data(), count_of(shape.dims())});
}

DType read_dtype(std::string_view name) {
  for (int i = 0; i <= static_cast<int>(DType::resource); ++i) {
    if (to_string(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  fail("there is no type {}", quote(name));
}

size_t DataWriter::Checksum::operator()(std::string_view bytes) const { return checksum(bytes); }

uint32_t DataWriter::add_blob(std::string_view bytes) {
  const auto [blob, is_new] = blobs_.emplace(bytes, plan_.blobs_size());
  if (is_new) {
    const uint64_t offset = round_up(static_cast<int64_t>(size_), kAlignment);
    pieces_.emplace_back(kZeros.data(), offset - size_);
    pieces_.push_back(bytes);
    size_ = offset + bytes.size();
    stored::Blob& added = *plan_.add_blobs();
    added.set_offset(offset);
    added.set_size(bytes.size());
  }
  return blob->second;
}

void DataWriter::store(const Tensor& tensor, stored::Tensor& into) {
  if (is_object(tensor.dtype())) refuse("a plan cannot hold a constant {}", tensor.dtype());
  into.set_dtype(std::string(to_string(tensor.dtype())));
  plan::store(tensor.shape(), *into.mutable_shape());
  into.set_blob(tensor.dtype() == DType::string
                    ? add_blob(encoded_strings_.emplace_back(encode_strings(tensor.elements<std::string>())))
                    : add_blob(bytes_of(tensor)));
}

void DataWriter::store(const Attrs& attrs, stored::Node& into) {
  for (const auto& [name, value] : attrs.entries()) {
    stored::Attribute& to = *into.add_attributes();
    to.set_name(name);
    const Overloaded set{
        [&](bool flag) { to.set_flag(flag); },
        [&](int64_t integer) { to.set_integer(integer); },
        [&](double real) { to.set_real(real); },
        [&](const std::string& text) { to.set_text(text); },
        [&](DType dtype) { to.set_dtype(std::string(to_string(dtype))); },
        [&](const Shape& shape) { plan::store(shape, *to.mutable_shape()); },
        [&](const Tensor& tensor) { store(tensor, *to.mutable_tensor()); },
        [&](const Ints& all) { to.mutable_integers()->mutable_integers()->Add(all.begin(), all.end()); },
        [&](const std::vector<double>& all) {
          to.mutable_reals()->mutable_reals()->Add(all.begin(), all.end());
        },
        [&](const Strings& all) { to.mutable_texts()->mutable_texts()->Add(all.begin(), all.end()); },
        [&](const std::vector<DType>& all) {
          stored::List& list = *to.mutable_dtypes();
          for (const DType dtype : all) list.add_texts(std::string(to_string(dtype)));
        },
        [&](const std::vector<Shape>& all) {
          stored::List& list = *to.mutable_shapes();
          for (const Shape& shape : all) plan::store(shape, *list.add_shapes());
        }};
    std::visit(set, value);
  }
}

DataReader::DataReader(const stored::Plan& plan, std::shared_ptr<const Data> data, bool defers_tables)
    : data_(std::move(data)) {
  const std::string_view bytes = data_->bytes();
  uint64_t end = 0;
  uint64_t done = 0;  // all before it is tested or deferred
  for (const stored::Blob& blob : plan.blobs()) {
    require(blob.offset() % kAlignment == 0 && blob.offset() >= end && blob.offset() <= bytes.size() &&
                blob.size() <= bytes.size() - blob.offset(),
            "a tensor lies outside its place");
    end = blob.offset() + blob.size();
    blobs_.push_back(bytes.substr(blob.offset(), blob.size()));
    if (!defers_tables || blob.size() < kLeastTableBytes) continue;
    data_->test_and_release(bytes.substr(done, blob.offset() - done));
    deferred_.emplace(blobs_.back().data(), blobs_.back());
    done = end;
  }
  data_->test_and_release(bytes.substr(done));
}

void DataReader::test_if_deferred(const void* blob) {
  if (const auto entry = deferred_.extract(blob)) data_->test_and_release(entry.mapped());
}

void DataReader::test_if_deferred(const Tensor& constant) { test_if_deferred(constant.bytes()); }

Tensor DataReader::decode(std::string_view blob, DType dtype, int64_t count) const {
  if (dtype == DType::string) {
    Tensor strings = decode_strings(blob, count);
    data_->file()->release(blob);
    return strings;
  }
  require(blob.size() == count * element_size(dtype), "{} bytes are not {} elements of {}", blob.size(),
          count, dtype);
  require(dtype != DType::boolean || std::ranges::all_of(blob, [](char c) { return c == 0 || c == 1; }),
          "a bool is neither true nor false");
  const Tensor mapped = view_mapped(dtype, {count}, blob.data(), data_->file());
  return data_->is_copied() ? mapped.clone() : mapped;
}

Tensor DataReader::read(const stored::Tensor& tensor, bool may_be_table) {
  const DType dtype = read_dtype(tensor.dtype());
  const Shape shape = read_shape(tensor.shape());
  require(!is_object(dtype) && shape.is_static(), "a tensor cannot be {}{}", dtype, shape);
  require(tensor.blob() < blobs_.size(), "a tensor has no data");
  if (!may_be_table || dtype == DType::string || dtype == DType::boolean)
    test_if_deferred(blobs_[tensor.blob()].data());
  Tensor& flat = decoded_[{tensor.blob(), dtype}];
  if (!flat) flat = decode(blobs_[tensor.blob()], dtype, shape.size());
  return flat.reshaped(shape);
}

Attr DataReader::read(const stored::Attribute& attribute) {
  using Stored = stored::Attribute;
  switch (attribute.value_case()) {
    case Stored::kFlag:
      return attribute.flag();
    case Stored::kInteger:
      return attribute.integer();
    case Stored::kReal:
      return attribute.real();
    case Stored::kText:
      return attribute.text();
    case Stored::kDtype:
      return read_dtype(attribute.dtype());
    case Stored::kShape:
      return read_shape(attribute.shape());
    case Stored::kTensor:
      return read(attribute.tensor());
    case Stored::kIntegers:
      return read_each(attribute.integers().integers(), [](int64_t integer) { return integer; });
    case Stored::kReals:
      return read_each(attribute.reals().reals(), [](double real) { return real; });
    case Stored::kTexts:
      return to_strings(attribute.texts().texts());
    case Stored::kDtypes:
      return read_each(attribute.dtypes().texts(), read_dtype);
    case Stored::kShapes:
      return read_each(attribute.shapes().shapes(), read_shape);
    default:
      fail("the attribute {} has no value", quote(attribute.name()));
  }
}

Attrs DataReader::read_attrs(const stored::Node& node) {
  Attrs attrs;
  for (const stored::Attribute& attribute : node.attributes()) {
    require(attrs.entries().empty() || attrs.entries().back().first < attribute.name(),
            "the attributes are out of order");
    const bool is_constant =
        node.op() == op::constant.name && attribute.name() == "value" && attribute.has_tensor();
    attrs.set(attribute.name(), is_constant ? read(attribute.tensor(), true) : read(attribute));
  }
  return attrs;
}

}  // namespace thaw::core::plan
