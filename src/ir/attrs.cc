#include "ir/attrs.h"

#include <bit>

#include "base/text.h"

namespace thaw::core {
namespace {

template <typename T>
bool same(const T& a, const T& b) {
  return a == b;
}
bool same(const Tensor& a, const Tensor& b) { return identical(a, b); }
// By bits, since 0.0 and -0.0 give different results.
bool same(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }

template <typename T>
constexpr bool kIsList = false;
template <typename T>
constexpr bool kIsList<std::vector<T>> = true;

bool is_empty_list(const Attr& attr) {
  return std::visit(
      []<typename T>(const T& value) {
        if constexpr (kIsList<T>) return value.empty();
        return false;
      },
      attr);
}

}  // namespace

Attrs::Attrs() = default;
Attrs::Attrs(const Attrs& other) = default;
Attrs::Attrs(Attrs&& other) noexcept = default;
Attrs& Attrs::operator=(const Attrs& other) = default;
Attrs& Attrs::operator=(Attrs&& other) noexcept = default;
Attrs::~Attrs() = default;

Attrs::Attrs(std::initializer_list<Entry> entries) {
  entries_.reserve(entries.size());
  for (const auto& [name, value] : entries) set(name, value);
}

void Attrs::set(std::string_view name, Attr value) {
  const auto place = std::ranges::lower_bound(entries_, name, std::less<>{}, &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
}

const Attr* Attrs::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::first);
  return found == entries_.end() ? nullptr : &found->second;
}

template <typename T>
const T& Attrs::get(std::string_view name) const {
  const Attr* attr = find(name);
  if (!attr) fail("the attribute {} is missing", quote(name));
  if (const T* value = std::get_if<T>(attr)) return *value;
  if constexpr (kIsList<T>) {
    static const T empty;
    if (is_empty_list(*attr)) return empty;
  }
  fail("the attribute {} has the wrong type", quote(name));
}

template const bool& Attrs::get(std::string_view) const;
template const int64_t& Attrs::get(std::string_view) const;
template const double& Attrs::get(std::string_view) const;
template const std::string& Attrs::get(std::string_view) const;
template const DType& Attrs::get(std::string_view) const;
template const Shape& Attrs::get(std::string_view) const;
template const Tensor& Attrs::get(std::string_view) const;
template const Ints& Attrs::get(std::string_view) const;
template const std::vector<double>& Attrs::get(std::string_view) const;
template const Strings& Attrs::get(std::string_view) const;
template const std::vector<DType>& Attrs::get(std::string_view) const;
template const std::vector<Shape>& Attrs::get(std::string_view) const;

bool Attrs::operator==(const Attrs& other) const {
  return std::ranges::equal(entries_, other.entries_, [](const Entry& a, const Entry& b) {
    return a.first == b.first && a.second.index() == b.second.index() &&
           std::visit([&]<typename T>(const T& value) { return same(value, std::get<T>(b.second)); },
                      a.second);
  });
}

}  // namespace thaw::core
