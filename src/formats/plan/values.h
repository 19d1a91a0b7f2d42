#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "base/file.h"
#include "ir/attrs.h"
#include "plan.pb.h"

// Shapes, tensors and attributes, to a plan's description and back.

namespace thaw::core::plan {

template <typename Repeated>
auto count_of(const Repeated& repeated) {
  return static_cast<size_t>(repeated.size());
}

template <typename Repeated>
Strings to_strings(const Repeated& repeated) {
  return {repeated.begin(), repeated.end()};
}

void store(const Shape& shape, stored::Shape& into);
Shape read_shape(const stored::Shape& shape);
DType read_dtype(std::string_view name);

// Lays out the data, with equal bytes once. It copies no numbers, so the tensors must outlive it.
class DataWriter {
 public:
  explicit DataWriter(stored::Plan& plan) : plan_(plan) {}

  void store(const Tensor& tensor, stored::Tensor& into);
  void store(const Attrs& attrs, stored::Node& into);

  // The data is these, one after another.
  const std::vector<std::string_view>& pieces() const { return pieces_; }
  uint64_t size() const { return size_; }

 private:
  struct Checksum {
    size_t operator()(std::string_view bytes) const;
  };
  uint32_t add_blob(std::string_view bytes);

  stored::Plan& plan_;
  std::unordered_map<std::string_view, uint32_t, Checksum> blobs_;
  std::deque<std::string> encoded_strings_;
  std::vector<std::string_view> pieces_;
  uint64_t size_ = 0;
};

class DataReader {
 public:
  DataReader(const stored::Plan& plan, std::shared_ptr<const MappedFile> file, std::string_view data);

  // Numbers stay in the file.
  Tensor read(const stored::Tensor& tensor);
  Attrs read_attrs(const stored::Node& node);

 private:
  Tensor decode(std::string_view blob, DType dtype, int64_t count) const;
  Attr read(const stored::Attribute& attribute);

  std::shared_ptr<const MappedFile> file_;
  std::vector<std::string_view> blobs_;
  std::map<std::pair<uint32_t, DType>, Tensor> decoded_;  // by blob, so that its users share the elements
};

}  // namespace thaw::core::plan
