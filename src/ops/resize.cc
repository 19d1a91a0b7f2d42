#include "ops/resize.h"

#include <cmath>
#include <cstring>

#include "base/convert.h"
#include "base/parallel.h"
#include "base/text.h"
#include "ops/lanes.h"
#include "ops/resample.h"

namespace thaw::core {
namespace {

void infer_resize(Infer& in) {
  const std::string& method = in.attrs.text("method");
  if (method != "nearest" && method != "bilinear" && method != "bicubic" && method != "area")
    refuse("the resizing method {} is not supported", quote(method));
  require(!in.attrs.flag("half_pixel_centers") || (!in.attrs.flag("align_corners") && method != "area"),
          "half_pixel_centers cannot go with align_corners or the method area");
  in.result(method == "nearest" ? in.dtype(0) : DType::float32, resized_shape(in, 1));
}

Ints nearest_sources(const ResizeAxis& axis, bool align_corners) {
  Ints sources(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) {
    const float at = (static_cast<float>(i) + (axis.half_pixel_centers ? 0.5F : 0)) * axis.scale;
    sources[i] = axis.clamp(static_cast<int64_t>(align_corners ? std::round(at) : at));
  }
  return sources;
}

void resize_nearest(const Tensor& x, const Ints& rows, const Ints& columns, Tensor& y) {
  const auto pixel = static_cast<int64_t>(x.dim(3) * element_size(x.dtype()));
  const int64_t height = y.dim(1);
  const int64_t row_bytes = y.dim(2) * pixel;
  parallel_ranges(y.dim(0) * height, row_bytes / 4, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const std::byte* from = x.bytes() + (row / height * x.dim(1) + rows[row % height]) * x.dim(2) * pixel;
      std::byte* to = y.bytes() + row * row_bytes;
      for (size_t i = 0; i < columns.size(); ++i)
        std::memcpy(to + i * pixel, from + columns[i] * pixel, pixel);
    }
  });
}

struct Neighbours {
  int64_t low, high;
  float fraction;
};

std::vector<Neighbours> linear_sources(const ResizeAxis& axis) {
  std::vector<Neighbours> sources(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) {
    const float at = axis.source(i);
    sources[i] = {axis.clamp(static_cast<int64_t>(std::floor(at))),
                  axis.clamp(static_cast<int64_t>(std::ceil(at))), at - std::floor(at)};
  }
  return sources;
}

void interpolate(const float* low, const float* high, float fraction, int64_t count, float* to) {
  fill_lanes(to, count, [=](int64_t i) { return low[i] + (high[i] - low[i]) * fraction; });
}

// An input row at the output's width. Enlarging reads it for several output rows, so it is kept.
struct StretchedRow {
  int64_t source = -1;
  std::vector<float> values;

  void load(const Tensor& x, int64_t row, const std::vector<Neighbours>& columns) {
    if (source == row) return;
    source = row;
    const int64_t channels = x.dim(3);
    values.resize(columns.size() * channels);
    const float* from = x.data<float>() + row * x.dim(2) * channels;
    float* to = values.data();
    for (const auto& [low, high, fraction] : columns) {
      interpolate(from + low * channels, from + high * channels, fraction, channels, to);
      to += channels;
    }
  }
};

void resize_bilinear(const Tensor& x, const ResizeAxis& height, const ResizeAxis& width, Tensor& y) {
  if (x.shape() == y.shape()) return copy_elements(x, 0, y, 0, x.size());
  const std::vector<Neighbours> rows = linear_sources(height);
  const std::vector<Neighbours> columns = linear_sources(width);
  const int64_t row_size = y.dim(2) * y.dim(3);
  parallel_ranges(y.dim(0) * height.output, row_size * 2, [&](int64_t begin, int64_t end) {
    StretchedRow top;
    StretchedRow bottom;
    for (int64_t row = begin; row < end; ++row) {
      const auto& [low, high, fraction] = rows[row % height.output];
      const int64_t first = row / height.output * height.input;
      if (top.source != first + low) std::swap(top, bottom);
      top.load(x, first + low, columns);
      bottom.load(x, first + high, columns);
      interpolate(top.values.data(), bottom.values.data(), fraction, row_size,
                  y.data<float>() + row * row_size);
    }
  });
}

void resize_area(const Tensor& x, const ResizeAxis& height, const ResizeAxis& width, Tensor& y) {
  const Tensor sums = resample(resample(x, 2, area_filter(width)), 1, area_filter(height));
  const float* from = sums.data<float>();
  const float scale = 1 / (height.scale * width.scale);
  fill_lanes(y.data<float>(), y.size(), [&](int64_t i) { return from[i] * scale; });
}

void run_resize(KernelCall& k) {
  Tensor& y = k.output();
  if (y.size() == 0) return;
  const std::string& method = k.attrs.text("method");
  const bool align_corners = k.attrs.flag("align_corners");
  const ResizeAxis height(k[0].dim(1), y.dim(1), align_corners, k.attrs.flag("half_pixel_centers"));
  const ResizeAxis width(k[0].dim(2), y.dim(2), align_corners, k.attrs.flag("half_pixel_centers"));
  if (method == "nearest")
    return resize_nearest(k[0], nearest_sources(height, align_corners), nearest_sources(width, align_corners),
                          y);
  const Tensor x = convert(k[0], DType::float32);
  if (method == "bilinear") return resize_bilinear(x, height, width, y);
  if (method == "area") return resize_area(x, height, width, y);
  k.set_output(0, resample(resample(x, 1, bicubic_filter(height)), 2, bicubic_filter(width)));
}

void infer_scale_and_translate(Infer& in) {
  sampling_kernel(in.attrs.text("kernel"));
  require(
      in.common_dtype(2, 4) == DType::float32 && compatible(in.shape(2), {2}) && compatible(in.shape(3), {2}),
      "the scale and the translation should be two float32 numbers each");
  in.result(DType::float32, resized_shape(in, 1));
}

void run_scale_and_translate(KernelCall& k) {
  const Tensor& y = k.output();
  if (y.size() == 0) return;
  Tensor x = convert(k[0], DType::float32);
  for (const int axis : {1, 2}) {
    x = resample(x, axis,
                 sampling_filter(sampling_kernel(k.attrs.text("kernel")), x.dim(axis), y.dim(axis),
                                 k[2].data<float>()[axis - 1], k[3].data<float>()[axis - 1],
                                 k.attrs.flag("antialias")));
  }
  k.set_output(0, x);
}

}  // namespace

const OpDef op::resize{.name = "Resize", .operands = {2}, .infer = infer_resize, .reference = run_resize};
const OpDef op::scale_and_translate{.name = "ScaleAndTranslate",
                                    .operands = {4},
                                    .infer = infer_scale_and_translate,
                                    .reference = run_scale_and_translate};

Shape resized_shape(Infer& in, int size_operand) {
  if (!is_float(in.dtype(0)) && !is_integer(in.dtype(0))) refuse_dtype(in.dtype(0));
  const Shape x = in.shape(0, 4);
  const Shape size = in.shape_from(size_operand);
  require(compatible(size, Shape::of_rank(2)) && size[0] != 0 && size[1] != 0,
          "the new size should be a positive height and width, and is {}", size);
  require(x[1] != 0 && x[2] != 0 && x[3] != 0, "the images {} are empty", x);
  return {x[0], size[0], size[1], x[3]};
}

Val resize(Val x, Val size, std::string_view method, bool align_corners, bool half_pixel_centers) {
  return build(op::resize, {x, size},
               {{"method", std::string(method)},
                {"align_corners", align_corners},
                {"half_pixel_centers", half_pixel_centers}});
}

}  // namespace thaw::core
