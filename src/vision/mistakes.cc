#include "vision/mistakes.h"

#include <cmath>

#include "base/convert.h"

namespace thaw::core {
namespace {

// Shares of the array's variance. Interpolation accounts for less than the first. A mistake is named only if
// it explains the array clearly better than what comes before it in the search.
constexpr double kMostMisfit = 0.05;
constexpr double kClearlyBetter = 0.5;
constexpr double kNoise = 1e-4;
constexpr double kUsualCrop = 0.875;  // 224 of 256

struct Reading {
  Planes planes;
  std::optional<Mistake> mistake;
};

enum class Shaping { whole, padded, centred, cropped, cropped_closer };

struct Candidate {
  Shaping shaping;
  Framing framing;
  bool is_recipe = false;
};

Planes interleaved(const float* values, int64_t height, int64_t width, int64_t channels) {
  return {values, {height, width}, channels, width * channels, channels, 1};
}

Planes planar(const float* values, int64_t height, int64_t width, int64_t channels) {
  return {values, {height, width}, channels, width, 1, height * width};
}

// The ways in which the elements could be a picture, the right one first.
std::vector<Reading> readings_of(const Tensor& array, bool wants_channels_first) {
  Shape shape = array.shape();
  while (shape.rank() > 3 && shape[0] == 1) shape = shape.slice(1);
  if (shape.rank() == 2) shape = wants_channels_first ? Shape{1} + shape : shape + Shape{1};
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3; };
  require(shape.rank() == 3 && shape.size() > 0 && (is_channels(shape[0]) || is_channels(shape[2])),
          "its shape {} is not that of one picture with 1 or 3 channels", array.shape());

  const bool is_first = is_channels(shape[0]) && (wants_channels_first || !is_channels(shape[2]));
  const auto [height, width, channels] =
      is_first ? std::array{shape[1], shape[2], shape[0]} : std::array{shape[0], shape[1], shape[2]};
  const float* values = array.data<float>();
  const std::string_view axes = wants_channels_first ? (array.rank() == 4 ? "0, 3, 1, 2" : "2, 0, 1")
                                                     : (array.rank() == 4 ? "0, 2, 3, 1" : "1, 2, 0");
  Reading stated{(is_first ? planar : interleaved)(values, height, width, channels)};
  if (is_first != wants_channels_first && channels > 1) {
    stated.mistake = {
        "layout",
        is_first ? "Wrong layout: the channels come first (NCHW), and the model takes them last (NHWC)."
                 : "Wrong layout: the channels come last (NHWC), and the model takes them first (NCHW).",
        fmt::format("Use x.transpose({}).", axes)};
    return {stated};
  }
  const Reading reshaped{
      (is_first ? interleaved : planar)(values, height, width, channels),
      Mistake{"layout",
              "Wrong layout: the array was reshaped between NCHW and NHWC, which scrambles the picture.",
              fmt::format("Use x.transpose({}), not reshape.", axes)}};
  Reading turned{stated.planes, Mistake{"layout", "Wrong layout: rows and columns are exchanged.",
                                        "Put the height before the width."}};
  std::swap(turned.planes.size.height, turned.planes.size.width);
  std::swap(turned.planes.row_stride, turned.planes.column_stride);
  return {stated, reshaped, turned};
}

AxisSpan span_of(const AxisPlacement& axis) {
  return {0, axis.covered, static_cast<double>(axis.cut) / axis.scale,
          static_cast<double>(axis.covered) / axis.scale};
}

// The picture at that scale: its middle if it is too long, and otherwise all of it.
AxisSpan span_at(double scale, int64_t length, int64_t size, bool is_centred) {
  const double shown = std::min(static_cast<double>(length), static_cast<double>(size) / scale);
  const int64_t count = std::clamp<int64_t>(std::llround(shown * scale), 1, size);
  return {is_centred ? (size - count) / 2 : 0, count, (static_cast<double>(length) - shown) / 2, shown};
}

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

class Detective {
 public:
  Detective(const Tensor& picture, const PicturePreparer& preparer)
      : picture_(picture),
        size_{picture.dim(0), picture.dim(1)},
        preparer_(preparer),
        recipe_(preparer.recipe()),
        placement_(preparer.place(size_)) {}

  Explanation explain(const Tensor& array) {
    const std::vector<Reading> readings = readings_of(array, preparer_.is_channels_first());
    for (const Reading& reading : readings) {
      for (const Candidate& candidate : candidates(reading.planes.size)) consider(reading, candidate);
    }
    if (best_.alignment.misfit > kMostMisfit) return unexplained(readings[0], array);
    const auto varies = [](const ChannelFit& fit) { return fit.deviation > 1; };
    require(std::ranges::any_of(best_.alignment.channels, varies),
            "the picture is too plain to tell one preprocessing from another; use a photograph");

    const Planes& planes = best_.reading.planes;
    if (best_.reading.mistake) add(*best_.reading.mistake);
    check_channels(planes.channels);
    for (Mistake& mistake : find_value_mistakes(recipe_, best_.alignment, planes.channels, best_.is_swapped))
      add(std::move(mistake));
    check_size(planes.size);
    check_padding(planes);
    return std::move(result_);
  }

 private:
  struct Finding {
    Reading reading;
    Candidate candidate;
    Alignment alignment;
    bool is_swapped = false;
    bool shows_order = false;
  };

  void add(Mistake mistake) { result_.mistakes.push_back(std::move(mistake)); }

  Shaping wanted_shaping() const {
    const auto& [rows, columns] = placement_;
    if (rows.cut > 0 || columns.cut > 0) return Shaping::cropped;
    return rows.covered < rows.size || columns.covered < columns.size ? Shaping::padded : Shaping::whole;
  }

  std::vector<Candidate> candidates(PictureSize array) const {
    const auto [height, width] = array;
    std::vector<Candidate> all;
    // A larger array may be the recipe's with more padding.
    const bool is_same_size = height == placement_.rows.size && width == placement_.columns.size;
    if (height >= placement_.rows.size && width >= placement_.columns.size) {
      all.push_back({is_same_size ? wanted_shaping() : Shaping::padded,
                     {span_of(placement_.rows), span_of(placement_.columns)},
                     is_same_size});
    }
    const double down = ratio(height, size_.height);
    const double across = ratio(width, size_.width);
    const auto add_scaled = [&](Shaping shaping, double row_scale, double column_scale) {
      const bool is_centred = shaping == Shaping::centred;
      const Candidate candidate{shaping,
                                {span_at(row_scale, size_.height, height, is_centred),
                                 span_at(column_scale, size_.width, width, is_centred)}};
      all.insert(shaping == Shaping::whole && !is_same_size ? all.begin() : all.end(), candidate);
    };
    add_scaled(Shaping::whole, down, across);
    const auto [fitting, covering] = std::minmax(down, across);
    if (is_stretched(array)) {
      add_scaled(Shaping::padded, fitting, fitting);
      add_scaled(Shaping::centred, fitting, fitting);
      add_scaled(Shaping::cropped, covering, covering);
    }
    add_scaled(Shaping::cropped_closer, covering / kUsualCrop, covering / kUsualCrop);
    return all;
  }

  // By more than rounding.
  bool is_stretched(PictureSize array) const {
    const int64_t skew = std::abs(array.height * size_.width - array.width * size_.height);
    return 2 * skew > 3 * (size_.width + size_.height);
  }

  void consider(const Reading& reading, const Candidate& candidate) {
    const auto is_better = [](const Alignment& a, const Alignment& b) {
      return a.misfit + kNoise < kClearlyBetter * b.misfit;
    };
    const std::array<Alignment, 2> both = align(picture_, reading.planes, candidate.framing);
    const Alignment& right = both[recipe_.is_bgr];
    const Alignment& swapped = both[!recipe_.is_bgr];
    const bool is_swapped = is_better(swapped, right);
    const Finding finding{reading, candidate, is_swapped ? swapped : right, is_swapped,
                          is_swapped || is_better(right, swapped)};
    const bool is_first_fit = best_.alignment.misfit > kMostMisfit && finding.alignment.misfit <= kMostMisfit;
    if (is_first_fit || is_better(finding.alignment, best_.alignment)) best_ = finding;
  }

  Explanation unexplained(const Reading& stated, const Tensor& array) {
    if (stated.mistake) add(*stated.mistake);
    const auto [least, most] = std::ranges::minmax(array.elements<float>());
    add({"content",
         fmt::format(
             "The array does not show this picture in any usual way; its values run from {:.4g} to {:.4g}.",
             least, most),
         "Check that it is the same picture, that it is not turned, flipped or cropped, and that the pixels "
         "are floats before anything is subtracted."});
    return std::move(result_);
  }

  void check_channels(int64_t channels) {
    const std::string_view wanted = recipe_.is_bgr ? "BGR" : "RGB";
    if (channels != recipe_.channels) {
      const std::string_view takes = recipe_.channels == 1 ? "grey" : wanted;
      add({"channels",
           fmt::format("The array is {}, and the model takes {}.", channels == 1 ? "grey" : "in colour",
                       takes),
           fmt::format("Read the picture as {}.", takes)});
    } else if (best_.is_swapped) {
      add({"channels",
           fmt::format("The channels are swapped: the array is {}, and the model takes {}.",
                       recipe_.is_bgr ? "RGB" : "BGR", wanted),
           "Reverse them straight after reading the picture, with x[..., ::-1]. OpenCV reads BGR, and Pillow "
           "RGB."});
    } else if (channels == 3 && !best_.shows_order) {
      result_.notes.emplace_back("The picture has too little colour to show the order of the channels.");
    }
  }

  std::string describe(Shaping shaping, PictureSize array) const {
    const std::string size = fmt::format("{}x{}", array.width, array.height);
    if (shaping == Shaping::padded)
      return "scaled with its aspect ratio kept, and padded at the right and bottom to " + size;
    if (shaping == Shaping::centred)
      return "scaled with its aspect ratio kept, and padded on both sides to " + size;
    if (shaping == Shaping::cropped)
      return "scaled with its aspect ratio kept, and cropped in the middle to " + size;
    if (shaping == Shaping::cropped_closer) return "cropped to the middle seven eighths, at " + size;
    if (is_stretched(array)) return "stretched to " + size;
    if (array.height == size_.height && array.width == size_.width) return "left at its own size of " + size;
    return "scaled with its aspect ratio kept to " + size;
  }

  void check_size(PictureSize array) {
    const PictureSize wanted{placement_.rows.size, placement_.columns.size};
    const int64_t off =
        std::max(std::abs(array.height - wanted.height), std::abs(array.width - wanted.width));
    const Candidate& found = best_.candidate;
    if (found.is_recipe || (found.shaping == wanted_shaping() && off <= (preparer_.has_fixed_size() ? 0 : 1)))
      return;
    add({"resize", fmt::format("Wrong resizing: the picture is {}.", describe(found.shaping, array)),
         fmt::format("It should be {} (width x height).", describe(wanted_shaping(), wanted))});
  }

  // Libraries pad before or after the recipe, and the models mind little.
  void check_padding(const Planes& planes) {
    if (!result_.mistakes.empty() || wanted_shaping() != Shaping::padded) return;
    const float corner = planes.at(planes.size.height - 1, planes.size.width - 1, 0);
    if (corner != 0)
      result_.notes.push_back(
          fmt::format("Its padding is {:.4g}, where Thaw pads with 0 after the recipe.", corner));
  }

  const Tensor& picture_;
  PictureSize size_;
  const PicturePreparer& preparer_;
  const Recipe& recipe_;
  PicturePlacement placement_;
  Finding best_{};
  Explanation result_;
};

}  // namespace

Explanation explain_preprocessing(const Tensor& picture, const PicturePreparer& preparer,
                                  const Tensor& array) {
  require(is_float(array.dtype()) || is_integer(array.dtype()), "it holds {}, not the numbers of a picture",
          array.dtype());
  const Tensor values = convert(array, DType::float32);
  if (!std::ranges::all_of(values.elements<float>(), [](float value) { return std::isfinite(value); })) {
    return {{{"content", "The array holds NaN or infinity.", "Look for a division by zero."}}};
  }
  return Detective(picture, preparer).explain(values);
}

}  // namespace thaw::core
