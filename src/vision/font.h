#pragma once

#include <string>
#include <string_view>

// A dot-matrix font of printable ASCII, so that drawing needs no font file.

namespace thaw::core {

constexpr int kGlyphWidth = 5;
constexpr int kGlyphHeight = 9;  // the last two rows are below the baseline

// With a question mark for each character that the font lacks.
std::string in_font(std::string_view utf8);

// The character must be in the font.
bool has_dot(char character, int row, int column);

}  // namespace thaw::core
