#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace thaw::core {

// Text in aligned columns.
class Table {
 public:
  // One character for each column: '<' aligns it left and '>' right.
  explicit Table(std::string_view alignments) : alignments_(alignments) {}

  void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  std::string text(std::string_view indent = "") const;

 private:
  std::string_view alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace thaw::core
