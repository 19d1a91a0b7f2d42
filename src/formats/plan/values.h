#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "formats/plan/data.h"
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

// Whatever it gives has passed its checksums, but for the Constant of a table that is deferred.
class DataReader {
 public:
  // Tests all of the data, or all but the blobs that are big enough to be tables.
  DataReader(const stored::Plan& plan, std::shared_ptr<const Data> data, bool defers_tables);

  // Numbers stay in the file, unless that is small.
  Tensor read(const stored::Tensor& tensor) { return read(tensor, false); }
  Attrs read_attrs(const stored::Node& node);

  bool is_deferred(const Tensor& constant) const { return deferred_.contains(constant.bytes()); }
  void test_if_deferred(const Tensor& constant);
  const std::shared_ptr<const Data>& data() const { return data_; }

 private:
  Tensor read(const stored::Tensor& tensor, bool may_be_table);
  Tensor decode(std::string_view blob, DType dtype, int64_t count) const;
  Attr read(const stored::Attribute& attribute);
  void test_if_deferred(const void* blob);

  std::shared_ptr<const Data> data_;
  std::vector<std::string_view> blobs_;
  std::map<const void*, std::string_view> deferred_;      // the blobs that are not tested yet
  std::map<std::pair<uint32_t, DType>, Tensor> decoded_;  // by blob, so that its users share the elements
};

}  // namespace thaw::core::plan
