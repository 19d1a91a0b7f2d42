#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace thaw::core {

using Strings = std::vector<std::string>;
using Attr = std::variant<bool, int64_t, double, std::string, DType, Shape, Tensor, Ints, std::vector<double>,
                          Strings, std::vector<DType>, std::vector<Shape>>;

// A node's settings by name. The getters fail on one that is missing or of another type.
class Attrs {
 public:
  using Entry = std::pair<std::string, Attr>;

  Attrs();
  Attrs(std::initializer_list<Entry> entries);
  // Out of line, as the variant's copy and destructor are slow to compile.
  Attrs(const Attrs& other);
  Attrs(Attrs&& other) noexcept;
  Attrs& operator=(const Attrs& other);
  Attrs& operator=(Attrs&& other) noexcept;
  ~Attrs();

  void set(std::string_view name, Attr value);
  bool has(std::string_view name) const { return find(name) != nullptr; }

  // T is one of Attr's types. An empty list is an empty list of any type.
  template <typename T>
  const T& get(std::string_view name) const;
  template <typename T>
  T get_or(std::string_view name, T fallback) const {
    return has(name) ? get<T>(name) : fallback;
  }

  bool flag(std::string_view name) const { return get<bool>(name); }
  int64_t integer(std::string_view name) const { return get<int64_t>(name); }
  double real(std::string_view name) const { return get<double>(name); }
  const std::string& text(std::string_view name) const { return get<std::string>(name); }
  const Ints& ints(std::string_view name) const { return get<Ints>(name); }
  DType dtype(std::string_view name) const { return get<DType>(name); }

  const std::vector<Entry>& entries() const { return entries_; }  // sorted by name
  bool operator==(const Attrs& other) const;

 private:
  const Attr* find(std::string_view name) const;
  std::vector<Entry> entries_;
};

}  // namespace thaw::core
