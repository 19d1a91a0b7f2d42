#include "codecs/ppm.h"

#include <cctype>

#include "codecs/picture.h"

namespace thaw::core {
namespace {

constexpr int64_t kLargestSide = 1'000'000;
constexpr int64_t kLargestSample = 65535;

// The first character that is neither blank nor in a comment.
int next_token(std::FILE* stream) {
  bool is_in_comment = false;
  while (true) {
    const int c = std::getc(stream);
    is_in_comment = c == '#' || (is_in_comment && c != '\n' && c != '\r');
    if (c == EOF || (!is_in_comment && !std::isspace(c))) return c;
  }
}

// Also takes the one blank after the number.
int64_t read_number(std::FILE* stream, std::string_view what, int64_t largest) {
  int64_t number = 0;
  int c = next_token(stream);
  for (; std::isdigit(c) && number <= largest; c = std::getc(stream)) number = 10 * number + (c - '0');
  require(c != EOF, "the PPM frame is cut short");
  require(std::isspace(c) && number > 0 && number <= largest,
          "the PPM frame's {} is not a number from 1 to {}", what, largest);
  return number;
}

void read_bytes(std::FILE* stream, std::span<uint8_t> bytes) {
  require(std::fread(bytes.data(), 1, bytes.size(), stream) == bytes.size(), "the PPM frame is cut short");
}

// Samples over 255 have two bytes, the high one first.
void read_scaled(std::FILE* stream, int64_t white, std::span<uint8_t> row) {
  const size_t width = white > UINT8_MAX ? 2 : 1;
  std::vector<uint8_t> stored(row.size() * width);
  read_bytes(stream, stored);
  for (size_t i = 0; i < row.size(); ++i) {
    const int64_t sample = width == 1 ? stored[i] : stored[2 * i] << 8 | stored[2 * i + 1];
    row[i] = static_cast<uint8_t>((std::min(sample, white) * UINT8_MAX + white / 2) / white);
  }
}

}  // namespace

Tensor read_ppm(std::FILE* stream) {
  const int first = next_token(stream);
  if (first == EOF) return {};
  require(first == 'P' && std::getc(stream) == '6',
          "it is not a binary PPM frame; make those with `ffmpeg -i VIDEO -f image2pipe -c:v ppm -`");
  const int64_t width = read_number(stream, "width", kLargestSide);
  const int64_t height = read_number(stream, "height", kLargestSide);
  const int64_t white = read_number(stream, "largest sample", kLargestSample);
  Tensor frame = allocate_picture(DType::uint8, height, width, 3);
  const std::span<uint8_t> samples = frame.elements<uint8_t>();
  if (white == UINT8_MAX) {
    read_bytes(stream, samples);
  } else {
    for (int64_t y = 0; y < height; ++y)
      read_scaled(stream, white, samples.subspan(y * width * 3, width * 3));
  }
  return frame;
}

}  // namespace thaw::core
