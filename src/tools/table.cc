#include "tools/table.h"

#include <fmt/core.h>

#include <algorithm>

namespace thaw::core {

std::string Table::text(std::string_view indent) const {
  std::vector<size_t> widths(alignments_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), row[i].size());
  }
  std::string text;
  for (const auto& row : rows_) {
    text += indent;
    for (size_t i = 0; i < row.size(); ++i) {
      text += fmt::format(fmt::runtime(alignments_[i] == '<' ? "{:<{}}  " : "{:>{}}  "), row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace thaw::core
