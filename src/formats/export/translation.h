#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>

#include "ir/graph.h"

namespace thaw::core::exporting {

// How a writer spells an op of the plain graph. A Step is the node with its operands, and a Ref is a tensor
// of the file.
template <typename Step, typename Ref>
struct Translation {
  const OpDef* op;
  std::vector<Ref> (*translate)(const Step&);

  // Refuses an op that none of the tables has.
  static const Translation& find(const OpDef& wanted,
                                 std::initializer_list<std::span<const Translation>> tables,
                                 std::string_view format) {
    for (const auto table : tables) {
      const auto found = std::ranges::find(table, &wanted, &Translation::op);
      if (found != table.end()) return *found;
    }
    refuse("{} has no op like it", format);
  }
};

// Makes a Translation's function of one that gives a single result.
template <auto kTranslate, typename Step, typename Ref>
std::vector<Ref> one(const Step& step) {
  return {kTranslate(step)};
}

}  // namespace thaw::core::exporting
