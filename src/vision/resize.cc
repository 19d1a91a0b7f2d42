#include "vision/resize.h"

#include <charconv>
#include <cmath>

#include "base/text.h"
#include "codecs/picture.h"

namespace thaw::core {
namespace {

// Width first, as pictures are spoken of.
std::string to_string(PictureSize size) {
  const auto side = [](int64_t length) { return length == kUnknown ? "?" : std::to_string(length); };
  return side(size.width) + "x" + side(size.height);
}

// Halves go to the even number, as in OpenCV.
int64_t scaled_length(int64_t length, double scale) {
  return std::max<int64_t>(1, std::llrint(static_cast<double>(length) * scale));
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

// Scales `length` to `scaled`, then crops its middle or pads its end to `size`.
AxisPlacement fitted(int64_t length, int64_t scaled, int64_t size) {
  return {size, std::min(scaled, size), ratio(scaled, length), std::max<int64_t>(scaled - size, 0) / 2,
          length};
}

// The two samples that a pixel lies between, as offsets, and the weight of the second.
struct Tap {
  int64_t first;
  int64_t second;
  float weight;
};

std::vector<Tap> taps(const AxisPlacement& axis, int64_t length, int64_t stride) {
  std::vector<Tap> result;
  for (int64_t i = 0; i < axis.covered; ++i) {
    const double centre = (static_cast<double>(i + axis.cut) + 0.5) / axis.scale - 0.5;
    const double position = std::clamp(centre, 0.0, static_cast<double>(length - 1));
    const auto first = static_cast<int64_t>(position);
    result.push_back({first * stride, std::min(first + 1, length - 1) * stride,
                      static_cast<float>(position - static_cast<double>(first))});
  }
  return result;
}

float blend(float first, float second, float weight) { return first + (second - first) * weight; }

}  // namespace

double AxisPlacement::to_picture(double position) const {
  return std::fmin(std::fmax((position + static_cast<double>(cut)) / scale, 0), static_cast<double>(length));
}

PicturePlacement as_it_is(PictureSize picture) {
  const auto [height, width] = picture;
  return {fitted(height, height, height), fitted(width, width, width)};
}

ResizeRule::ResizeRule(std::string_view text, PictureSize wanted) : wanted_(wanted) {
  const int fixed_sides = (wanted.height != kUnknown) + (wanted.width != kUnknown);
  if (text.empty()) text = fixed_sides == 0 ? "none" : "stretch";
  if (text == "stretch") mode_ = Mode::stretch;
  if (text == "crop") mode_ = Mode::crop;
  if (text == "letterbox") mode_ = Mode::letterbox;
  if (text == "none") mode_ = Mode::none;
  if (mode_ == Mode::sides) {
    parse_sides(text);
  } else if (mode_ != Mode::none) {
    require(fixed_sides >= (mode_ == Mode::stretch ? 1 : 2),
            "--resize {} needs a size, and the model leaves it open; fix it with --shape", text);
  }
}

void ResizeRule::parse_sides(std::string_view text) {
  const auto parse = [](std::string_view digits, int& side) {
    const char* end = digits.data() + digits.size();
    return std::from_chars(digits.data(), end, side).ptr == end && side > 0;
  };
  const size_t colon = text.find(':');
  require(colon != text.npos && parse(text.substr(0, colon), short_side_) &&
              parse(text.substr(colon + 1), long_side_) && short_side_ <= long_side_,
          "--resize takes stretch, crop, letterbox, none or MIN:MAX such as 800:1333, not {}", quote(text));
}

PicturePlacement ResizeRule::place_unchecked(PictureSize picture) const {
  const auto [height, width] = picture;
  if (mode_ == Mode::none) return as_it_is(picture);
  if (mode_ == Mode::sides) {
    // Both axes have this very scale, whatever the sizes round to, as with the factors of OpenCV's resize.
    const double scale =
        std::min(ratio(short_side_, std::min(height, width)), ratio(long_side_, std::max(height, width)));
    const int64_t rows = scaled_length(height, scale);
    const int64_t columns = scaled_length(width, scale);
    return {{rows, rows, scale, 0, height}, {columns, columns, scale, 0, width}};
  }
  const double down = ratio(wanted_.height, height);
  const double across = ratio(wanted_.width, width);
  if (mode_ == Mode::stretch) {
    const int64_t rows = wanted_.height == kUnknown ? scaled_length(height, across) : wanted_.height;
    const int64_t columns = wanted_.width == kUnknown ? scaled_length(width, down) : wanted_.width;
    return {fitted(height, rows, rows), fitted(width, columns, columns)};
  }
  const double scale = mode_ == Mode::crop ? std::max(down, across) : std::min(down, across);
  return {fitted(height, scaled_length(height, scale), wanted_.height),
          fitted(width, scaled_length(width, scale), wanted_.width)};
}

PicturePlacement ResizeRule::place(PictureSize picture) const {
  const PicturePlacement placement = place_unchecked(picture);
  const PictureSize size{placement.rows.size, placement.columns.size};
  require(compatible(size.height, wanted_.height) && compatible(size.width, wanted_.width),
          "the model takes {} pixels, and this --resize gives {}; use stretch, crop or letterbox",
          to_string(wanted_), to_string(size));
  return placement;
}

std::string ResizeRule::describe() const {
  const std::string size = to_string(wanted_);
  if (mode_ == Mode::none) return "not resized";
  if (mode_ == Mode::crop) return "scaled and cropped to " + size;
  if (mode_ == Mode::letterbox) return "scaled and padded to " + size;
  if (mode_ == Mode::sides)
    return fmt::format("short side {}, long side at most {}", short_side_, long_side_);
  return (wanted_.height == kUnknown || wanted_.width == kUnknown ? "scaled to " : "stretched to ") + size;
}

Tensor resample_picture(const Tensor& picture, const PicturePlacement& placement) {
  const int64_t channels = picture.dim(2);
  Tensor result =
      allocate_picture(DType::float32, placement.rows.covered, placement.columns.covered, channels);
  const std::vector<Tap> columns = taps(placement.columns, picture.dim(1), channels);
  const auto* samples = picture.data<uint8_t>();
  auto* target = result.data<float>();
  for (const Tap& row : taps(placement.rows, picture.dim(0), picture.dim(1) * channels)) {
    for (const Tap& column : columns) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const auto across = [&](int64_t start) {
          return blend(samples[start + column.first], samples[start + column.second], column.weight);
        };
        *target++ = blend(across(row.first + channel), across(row.second + channel), row.weight);
      }
    }
  }
  return result;
}

}  // namespace thaw::core
