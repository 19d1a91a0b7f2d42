#pragma once

#include <span>
#include <string_view>

#include "ir/attrs.h"

// For ops that take what they compute as the attribute "function".

namespace thaw::core {

// A set of kinds of element.
using Kinds = uint8_t;
constexpr Kinds kFloats = 1;
constexpr Kinds kIntegers = 2;
constexpr Kinds kComplexes = 4;
constexpr Kinds kBooleans = 8;
constexpr Kinds kStrings = 16;
constexpr Kinds kReals = kFloats | kIntegers;
constexpr Kinds kInexact = kFloats | kComplexes;
constexpr Kinds kNumbers = kReals | kComplexes;

// Fails unless `dtype` is of one of `kinds`. `what` is the computation that needs it to be.
void require_kind(DType dtype, Kinds kinds, std::string_view what);

template <typename Enum>
struct FunctionRow {
  Enum function;
  std::string_view name;
  Kinds domain;
};

template <typename Row, size_t kCount>
const Row& find_function(const Row (&table)[kCount], const Attrs& attrs) {
  const std::string& name = attrs.text("function");
  for (const Row& row : table) {
    if (row.name == name) return row;
  }
  refuse("there is no function called {}", name);
}

template <typename Row, size_t kCount, typename Enum>
std::string function_name(const Row (&table)[kCount], Enum function) {
  for (const Row& row : table) {
    if (row.function == function) return std::string(row.name);
  }
  panic("function {} has no name", static_cast<int>(function));
}

}  // namespace thaw::core
