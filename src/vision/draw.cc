#include "vision/draw.h"

#include <cmath>
#include <ranges>

#include "vision/font.h"

namespace thaw::core {
namespace {

using Color = std::array<uint8_t, 3>;

constexpr Color kInk{16, 16, 20};
// Light enough for dark text.
constexpr std::array<Color, 12> kPalette{{{255, 214, 64},
                                          {72, 214, 255},
                                          {255, 122, 150},
                                          {112, 235, 120},
                                          {255, 156, 64},
                                          {190, 156, 255},
                                          {64, 232, 200},
                                          {255, 140, 240},
                                          {200, 236, 72},
                                          {132, 172, 255},
                                          {224, 184, 148},
                                          {232, 232, 232}}};
constexpr int64_t kPixelsPerDot = 600;  // of the picture's long side, for each pixel of a font's dot
constexpr int kMargin = 2;              // dots around a caption
constexpr size_t kMostCaptions = 10;

Color color_of(int64_t label) { return kPalette[static_cast<uint64_t>(label) % kPalette.size()]; }

std::string title(int64_t label, const std::string& name) {
  return name.empty() ? fmt::format("class {}", label) : name;
}

class Canvas {
 public:
  explicit Canvas(const Tensor& picture)
      : pixels(picture.clone()),
        height_(picture.dim(0)),
        width_(picture.dim(1)),
        dot_(std::max<int64_t>(1, (std::max(height_, width_) + kPixelsPerDot / 2) / kPixelsPerDot)) {}

  uint8_t* at(int64_t x, int64_t y) { return pixels.data<uint8_t>() + 3 * (y * width_ + x); }

  void fill(int64_t left, int64_t top, int64_t right, int64_t bottom, Color color) {
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(bottom, height_); ++y) {
      for (int64_t x = std::max<int64_t>(left, 0); x < std::min(right, width_); ++x) {
        std::ranges::copy(color, at(x, y));
      }
    }
  }

  void frame(int64_t left, int64_t top, int64_t right, int64_t bottom, Color color) {
    const int64_t line = std::max<int64_t>(dot_, 2);
    fill(left, top, right, top + line, color);
    fill(left, bottom - line, right, bottom, color);
    fill(left, top, left + line, bottom, color);
    fill(right - line, top, right, bottom, color);
  }

  int64_t caption_height() const { return (kGlyphHeight + kMargin + 1) * dot_; }

  // It is moved as far as it takes to lie inside the picture.
  void caption(int64_t left, int64_t top, std::string_view utf8, Color color) {
    const std::string text = in_font(utf8);
    const int64_t width = (std::ssize(text) * (kGlyphWidth + 1) - 1 + kMargin + kMargin) * dot_;
    left = std::max<int64_t>(std::min(left, width_ - width), 0);
    top = std::max<int64_t>(top, 0);
    fill(left, top, left + width, top + caption_height(), color);
    left += kMargin * dot_;
    for (size_t i = 0; i < text.size() && left < width_; ++i, left += (kGlyphWidth + 1) * dot_) {
      glyph(left, top + kMargin * dot_, text[i]);
    }
  }

  // One below the other, from the top left corner.
  void list(std::string_view text, Color color) {
    caption(0, list_bottom_, text, color);
    list_bottom_ += caption_height();
  }

  Tensor pixels;

 private:
  void glyph(int64_t left, int64_t top, char character) {
    for (int row = 0; row < kGlyphHeight; ++row) {
      for (int column = 0; column < kGlyphWidth; ++column) {
        const int64_t x = left + column * dot_;
        const int64_t y = top + row * dot_;
        if (has_dot(character, row, column)) fill(x, y, x + dot_, y + dot_, kInk);
      }
    }
  }

  int64_t height_;
  int64_t width_;
  int64_t dot_;
  int64_t list_bottom_ = 0;
};

// For each of the picture's pixels along an axis, the mask's cell; -1 for one that was cropped away.
Ints cells_along(const AxisPlacement& axis, int64_t cells) {
  Ints result;
  for (int64_t i = 0; i < axis.length; ++i) {
    const double share = axis.to_input(static_cast<double>(i) + 0.5) / static_cast<double>(axis.size);
    result.push_back(share >= 0 && share < 1 ? static_cast<int64_t>(share * static_cast<double>(cells)) : -1);
  }
  return result;
}

// Gives the number of pixels of each class that it has tinted.
std::map<int64_t, int64_t> tint(Canvas& canvas, const Tensor& classes, const PicturePlacement& placement) {
  const Ints rows = cells_along(placement.rows, classes.dim(0));
  const Ints columns = cells_along(placement.columns, classes.dim(1));
  std::map<int64_t, int64_t> areas;
  for (int64_t y = 0; y < std::ssize(rows); ++y) {
    for (int64_t x = 0; x < std::ssize(columns); ++x) {
      if (rows[y] < 0 || columns[x] < 0) continue;
      const int32_t label = classes.data<int32_t>()[rows[y] * classes.dim(1) + columns[x]];
      if (label <= 0) continue;
      ++areas[label];
      std::ranges::transform(color_of(label), std::span(canvas.at(x, y), 3), canvas.at(x, y),
                             [](int paint, int sample) { return (paint + sample) / 2; });
    }
  }
  return areas;
}

}  // namespace

Tensor draw_detections(const Tensor& picture, const std::vector<Detection>& detections) {
  Canvas canvas(picture);
  // The captions go over every box, and the best one over the others.
  for (const auto& [box, score, label, name] : std::views::reverse(detections)) {
    canvas.frame(std::lround(box[0]), std::lround(box[1]), std::lround(box[2]), std::lround(box[3]),
                 color_of(label));
  }
  for (const auto& [box, score, label, name] : std::views::reverse(detections)) {
    canvas.caption(std::lround(box[0]), std::lround(box[1]) - canvas.caption_height(),
                   fmt::format("{} {:.2f}", title(label, name), score), color_of(label));
  }
  return canvas.pixels;
}

Tensor draw_classes(const Tensor& picture, const Classification& classes) {
  Canvas canvas(picture);
  for (const auto& [label, score, name] : classes.best) {
    canvas.list(fmt::format("{:.2f} {}", score, title(label, name)), color_of(label));
  }
  return canvas.pixels;
}

Tensor draw_mask(const Tensor& picture, const Mask& mask, const PicturePlacement& placement,
                 const Labels& labels) {
  Canvas canvas(picture);
  const std::map<int64_t, int64_t> areas = tint(canvas, mask.classes, placement);
  std::vector<std::pair<int64_t, int64_t>> largest(areas.begin(), areas.end());
  std::ranges::sort(largest, {}, [](const auto& entry) { return std::pair(-entry.second, entry.first); });
  largest.resize(std::min(largest.size(), kMostCaptions));
  for (const auto& [label, area] : largest) {
    const auto named = labels.names.find(label);
    const double percent =
        100.0 * static_cast<double>(area) / static_cast<double>(picture.dim(0) * picture.dim(1));
    canvas.list(
        fmt::format("{} {:.1f}%", title(label, named == labels.names.end() ? "" : named->second), percent),
        color_of(label));
  }
  return canvas.pixels;
}

}  // namespace thaw::core
