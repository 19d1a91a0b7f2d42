// Ops that cut strings into tokens, and combine tokens.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (vector of strings, separator) -> the pieces as a sparse matrix: indices, values, shape.
// With "any_byte", each byte of the separator cuts, none cuts everywhere, and "skip_empty" applies. Without,
// it is Python's `split`, with "max_splits".
extern const OpDef string_split;
// (tokens, row splits) -> the n-grams of each row for all "widths", and their splits. Also "separator",
// "left_pad", "right_pad", "pad_width" (-1: as wide as is of use) and "keep_short": whether a row that is too
// short for any n-gram gives one.
extern const OpDef string_ngrams;
// (words, table from string to int64) -> each word's longest pieces in the table, from the left; their
// "row_splits" or else their number for each word; where they begin; where they end. The other attributes are
// those of TensorFlow Text's WordpieceTokenizeWithOffsets.
extern const OpDef wordpiece;
}  // namespace op

// Tokens, each with the bytes of its source that it stands for.
struct TokenSpans {
  void add(std::string_view token, int64_t begin, int64_t end) {
    tokens.emplace_back(token);
    begins.push_back(begin);
    ends.push_back(end);
  }
  void truncate(size_t count) {
    tokens.resize(count);
    begins.resize(count);
    ends.resize(count);
  }

  Strings tokens;
  Ints begins;
  Ints ends;
};

}  // namespace thaw::core
