#pragma once

#include <mutex>
#include <string_view>
#include <unordered_map>

#include "base/function_ref.h"
#include "ir/attrs.h"

namespace thaw::core {

// The resource behind the table ops. Any number of runs may read it at once; those that write take turns.
class LookupTable : public Object {
 public:
  enum class Kind { fixed, changing, dense };
  struct Layout {
    Kind kind = Kind::fixed;
    DType key_type = DType::string;
    DType value_type = DType::int64;
    Shape key_shape;
    Shape value_shape;
    bool operator==(const Layout&) const = default;
  };

  // The first call sets the layout, and later ones must agree. No entry may have one of the `reserved` keys.
  void declare(const Layout& layout, std::span<const Tensor> reserved);
  const Layout& layout() const { return layout_; }
  int64_t size() const { return std::ssize(rows_); }
  bool is_ready() const { return layout_.kind != Kind::fixed || is_filled_; }

  // A value for each key, from `fallback` for those that have no entry.
  Tensor find(const Tensor& keys, const Tensor& fallback) const;
  void insert(const Tensor& keys, const Tensor& values);
  // Replaces all entries. A fixed table keeps those that it was first given.
  void import(const Tensor& keys, const Tensor& values);
  void remove(const Tensor& keys);
  std::pair<Tensor, Tensor> entries() const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  // The shape of the values for these keys, which it checks.
  Shape shape_of_values(const Tensor& keys) const;
  // Calls `visit` with the position and the bytes of each key.
  void for_each_key(const Tensor& keys, FunctionRef<void(int64_t, std::string_view)> visit) const;
  bool is_reserved(std::string_view key) const;
  void require_usable(std::string_view key) const;
  void require_changing() const;
  void store(std::string_view key, const Tensor& values, int64_t position);

  std::once_flag declared_;
  Layout layout_;
  Strings reserved_;
  bool is_filled_ = false;
  std::unordered_map<std::string, int64_t, Hash, std::equal_to<>> rows_;  // of `values_`
  Tensor values_;
  Ints free_rows_;
};

}  // namespace thaw::core
