#include "ops/warp.h"

#include <cmath>

#include "base/convert.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ops/lanes.h"
#include "ops/resize.h"

namespace thaw::core {
namespace {

bool is_bilinear(const Attrs& attrs) {
  const std::string& method = attrs.text("method");
  if (method != "bilinear" && method != "nearest") refuse("the method {} is not supported", quote(method));
  return method == "bilinear";
}

void infer_crop_and_resize(Infer& in) {
  is_bilinear(in.attrs);
  Shape shape = resized_shape(in, 3);
  // TensorFlow takes empty boxes and indices of any shape.
  const bool is_empty = in.shape(1).size() == 0 && in.shape(2).size() == 0;
  shape.set(0, is_empty ? 0 : merge(in.shape(1), {in.shape(2, 1)[0], 4})[0]);
  in.result(DType::float32, shape);
}

// Where the `count` samples from `first` to `last` fall on an axis; NaN for those outside.
std::vector<float> crop_positions(float first, float last, int64_t count, int64_t size) {
  require(std::isfinite(first) && std::isfinite(last), "a box has an edge that is not finite");
  const auto span = static_cast<float>(size - 1);
  const float step = count > 1 ? (last - first) * span / static_cast<float>(count - 1) : 0;
  std::vector<float> positions(count);
  for (int64_t i = 0; i < count; ++i) {
    const float at = count > 1 ? first * span + static_cast<float>(i) * step : 0.5F * (first + last) * span;
    positions[i] = at >= 0 && at <= span && std::ceil(at) < static_cast<double>(size) ? at : NAN;
  }
  return positions;
}

// One float32 image.
struct Image {
  Image(const Tensor& images, int64_t index)
      : height(images.dim(1)),
        width(images.dim(2)),
        channels(images.dim(3)),
        first(images.data<float>() + index * height * width * channels) {}
  const float* pixel(float y, float x) const {
    return first + (static_cast<int64_t>(y) * width + static_cast<int64_t>(x)) * channels;
  }

  int64_t height, width, channels;
  const float* first;
};

void sample_bilinear(const Image& image, float y, float x, float* to) {
  const float* top_left = image.pixel(y, x);
  const float* top_right = image.pixel(y, std::ceil(x));
  const float* bottom_left = image.pixel(std::ceil(y), x);
  const float* bottom_right = image.pixel(std::ceil(y), std::ceil(x));
  const float across = x - std::floor(x);
  const float down = y - std::floor(y);
  fill_lanes(to, image.channels, [&](int64_t c) {
    const float top = top_left[c] + (top_right[c] - top_left[c]) * across;
    const float bottom = bottom_left[c] + (bottom_right[c] - bottom_left[c]) * across;
    return top + (bottom - top) * down;
  });
}

void run_crop_and_resize(KernelCall& k) {
  Tensor& crops = k.output();
  if (crops.size() == 0) return;
  const Tensor images = convert(k[0], DType::float32);
  const Ints indices = k[2].to_ints();
  const bool interpolates = is_bilinear(k.attrs);
  const auto fill = static_cast<float>(k.attrs.real("fill"));
  const int64_t crop_size = crops.size() / crops.dim(0);
  parallel_ranges(crops.dim(0), crop_size * 8, [&](int64_t begin, int64_t end) {
    float* to = crops.data<float>() + begin * crop_size;
    for (int64_t i = begin; i < end; ++i) {
      require(indices[i] >= 0 && indices[i] < images.dim(0), "box {} is in image {} of {}", i, indices[i],
              images.dim(0));
      const Image image(images, indices[i]);
      const float* box = k[1].data<float>() + i * 4;
      const std::vector<float> columns = crop_positions(box[1], box[3], crops.dim(2), image.width);
      for (const float y : crop_positions(box[0], box[2], crops.dim(1), image.height)) {
        for (const float x : columns) {
          if (std::isnan(y + x)) {
            std::fill_n(to, image.channels, fill);
          } else if (interpolates) {
            sample_bilinear(image, y, x, to);
          } else {
            std::copy_n(image.pixel(std::round(y), std::round(x)), image.channels, to);
          }
          to += image.channels;
        }
      }
    }
  });
}

// These bring a coordinate back towards an axis of `size` pixels, exactly as TensorFlow does, although its
// reflection repeats only once before the start and its period of wrapping is uneven.
using Border = float (*)(float at, float size);

float clamp_border(float at, float size) { return std::clamp(at, 0.0F, size - 1); }

float reflect_border(float at, float size) {
  if (at < 0 || at > size - 1) at -= 2 * size * std::trunc(at / (2 * size));
  if (at < 0) {
    at = at < -size ? at + 2 * size : -at - 1;
  } else if (at >= size) {
    at = 2 * size - at - 1;
  }
  return clamp_border(at, size);
}

float wrap_border(float at, float size) {
  if (size > 1 && (at < 0 || at > size - 1))
    at -= size * (std::trunc(at / (size - 1)) - (at < 0 ? 1.0F : 0.0F));
  return clamp_border(at, size);
}

Border find_border(const Attrs& attrs) {
  const std::string& name = attrs.text("border");
  if (name == "nearest") return clamp_border;
  if (name == "reflect") return reflect_border;
  if (name == "wrap") return wrap_border;
  if (name != "constant") refuse("the fill mode {} is not supported", quote(name));
  return [](float at, float /*size*/) { return at; };
}

void infer_projective_transform(Infer& in) {
  is_bilinear(in.attrs);
  find_border(in.attrs);
  const Shape shape = resized_shape(in, 2);
  const Shape transforms = in.shape(1, 2);
  require(compatible(transforms, {transforms[0] == 1 ? 1 : shape[0], 8}),
          "the transforms {} do not fit the images {}", transforms, in.shape(0));
  in.shape(3, 0);
  in.result(in.dtype(0), shape);
}

// Samples images in their own type, as nearest neighbours must be exact.
class Warper {
 public:
  explicit Warper(const KernelCall& k)
      : images_(k[0]), fill_(convert(k[3], k[0].dtype())), channels_(k[0].dim(3)) {}

  void copy_nearest(int64_t image, float y, float x, Tensor& to, int64_t offset) const {
    const int64_t from = find(image, std::round(y), std::round(x));
    if (from >= 0) return copy_elements(images_, from, to, offset, channels_);
    for (int64_t c = 0; c < channels_; ++c) copy_elements(fill_, 0, to, offset + c, 1);
  }

  void blend(const float* pixels, float fill, int64_t image, float y, float x, float* to) const {
    const float top = std::floor(y);
    const float left = std::floor(x);
    const int64_t corners[] = {find(image, top, left), find(image, top, left + 1), find(image, top + 1, left),
                               find(image, top + 1, left + 1)};
    for (int64_t c = 0; c < channels_; ++c) {
      const auto at = [&](int corner) { return corners[corner] < 0 ? fill : pixels[corners[corner] + c]; };
      const auto row = [&](int first) { return (left + 1 - x) * at(first) + (x - left) * at(first + 1); };
      to[c] = (top + 1 - y) * row(0) + (y - top) * row(2);
    }
  }

  const Tensor& fill() const { return fill_; }

 private:
  // The offset of a pixel, or -1 outside the image.
  int64_t find(int64_t image, double y, double x) const {
    const int64_t height = images_.dim(1);
    const int64_t width = images_.dim(2);
    if (!(y >= 0 && y < static_cast<double>(height) && x >= 0 && x < static_cast<double>(width))) return -1;
    return ((image * height + static_cast<int64_t>(y)) * width + static_cast<int64_t>(x)) * channels_;
  }

  const Tensor& images_;
  Tensor fill_;
  int64_t channels_;
};

void run_projective_transform(KernelCall& k) {
  const Shape& shape = k.output_type().shape;
  const bool interpolates = is_bilinear(k.attrs);
  const Border border = find_border(k.attrs);
  const Warper warper(k);
  const Tensor images = interpolates ? convert(k[0], DType::float32) : k[0];
  const auto fill = static_cast<float>(warper.fill().to_number());
  Tensor result = Tensor::allocate(images.dtype(), shape);
  parallel_ranges(shape[0] * shape[1], shape[2] * shape[3] * 16, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t image = row / shape[1];
      const float* m = k[1].data<float>() + (k[1].dim(0) == 1 ? 0 : image * 8);
      const auto v = static_cast<float>(row % shape[1]);
      for (int64_t column = 0; column < shape[2]; ++column) {
        const auto u = static_cast<float>(column);
        const float w = m[6] * u + m[7] * v + 1;
        const float x =
            w == 0 ? -2 : border((m[0] * u + m[1] * v + m[2]) / w, static_cast<float>(images.dim(2)));
        const float y =
            w == 0 ? -2 : border((m[3] * u + m[4] * v + m[5]) / w, static_cast<float>(images.dim(1)));
        const int64_t offset = (row * shape[2] + column) * shape[3];
        if (interpolates) {
          warper.blend(images.data<float>(), fill, image, y, x, result.data<float>() + offset);
        } else {
          warper.copy_nearest(image, y, x, result, offset);
        }
      }
    }
  });
  k.set_output(0, convert(result, k[0].dtype()));
}

void infer_draw_boxes(Infer& in) {
  if (!is_float(in.dtype(0))) refuse_dtype(in.dtype(0));
  const Shape images = in.shape(0, 4);
  const Shape colors = in.shape(2, 2);
  require(compatible(in.shape(1), {images[0], kUnknown, 4}), "the boxes {} do not fit the images {}",
          in.shape(1), images);
  require(images[3] <= 4 && images[3] != 0 && images[3] != 2, "the images {} should have 1, 3 or 4 channels",
          images);
  require(colors[1] == kUnknown || colors[1] >= images[3], "the colours {} have too few channels", colors);
  in.result(in.dtype(0), images);
}

Tensor default_colors(int64_t channels) {
  if (channels == 1) return Tensor::of<float>({1, 1}, {1});
  return Tensor::of<float>({10, 4}, {1,   1,   0, 1, 0,   0, 1, 1, 1, 0, 0,   1, 0, 1, 0, 1, 0.5, 0, 0.5, 1,
                                     0.5, 0.5, 0, 1, 0.5, 0, 0, 1, 0, 0, 0.5, 1, 0, 1, 1, 1, 1,   0, 1,   1});
}

void draw_outline(const float* box, const Tensor& color, Tensor& images, int64_t image) {
  const int64_t height = images.dim(1);
  const int64_t width = images.dim(2);
  const auto place = [](float edge, int64_t size) {
    const double at = edge * static_cast<float>(size - 1);
    return at > -1 ? static_cast<int64_t>(std::min<double>(at, size)) : -1;
  };
  const int64_t top = place(box[0], height);
  const int64_t left = place(box[1], width);
  const int64_t bottom = place(box[2], height);
  const int64_t right = place(box[3], width);
  if (top > bottom || left > right) return;
  const auto plot = [&](int64_t y, int64_t x) {
    if (y >= 0 && y < height && x >= 0 && x < width)
      copy_elements(color, 0, images, ((image * height + y) * width + x) * images.dim(3), images.dim(3));
  };
  for (int64_t x = left; x <= right; ++x) {
    plot(top, x);
    plot(bottom, x);
  }
  for (int64_t y = top; y <= bottom; ++y) {
    plot(y, left);
    plot(y, right);
  }
}

void run_draw_boxes(KernelCall& k) {
  const Tensor boxes = convert(k[1], DType::float32);
  const Tensor colors = convert(k[2].size() > 0 ? k[2] : default_colors(k[0].dim(3)), k[0].dtype());
  Tensor& images = k.output_from(0, 0);
  if (images.size() == 0) return;
  for (int64_t image = 0; image < boxes.dim(0); ++image) {
    for (int64_t i = 0; i < boxes.dim(1); ++i)
      draw_outline(boxes.data<float>() + (image * boxes.dim(1) + i) * 4, colors.row(i % colors.dim(0)),
                   images, image);
  }
}

}  // namespace

const OpDef op::crop_and_resize{.name = "CropAndResize",
                                .operands = {4},
                                .infer = infer_crop_and_resize,
                                .reference = run_crop_and_resize};
const OpDef op::projective_transform{.name = "ProjectiveTransform",
                                     .operands = {4},
                                     .infer = infer_projective_transform,
                                     .reference = run_projective_transform};
const OpDef op::draw_boxes{
    .name = "DrawBoxes", .operands = {3}, .infer = infer_draw_boxes, .reference = run_draw_boxes};

}  // namespace thaw::core
