// Only rewrites make these ops, from valid nodes whose numbers of rows are known.
#include "ops/candidates.h"

#include <utility>

#include "base/parallel.h"
#include "ops/conv.h"
#include "ops/fused.h"
#include "ops/known.h"

namespace thaw::core {
namespace {

void infer_candidates(Infer& in) {
  int64_t rows = 0;
  for (int i = 0; i < in.count(); ++i) rows = add_dims(rows, in.shape(i, 3)[1]);
  in.result(DType::int64, {kUnknown});
  in.result(DType::int32, {rows});
}

// Nearly all scores are below the threshold, so they are passed over in groups that compile to vector code.
void flag_rows(const float* scores, int64_t rows, int64_t classes, float threshold, uint8_t* flags) {
  constexpr int64_t kGroup = 64;
  const int64_t count = rows * classes;
  for (int64_t first = 0; first < count; first += kGroup) {
    if (first + kGroup <= count) {
      int reached = 0;
#pragma GCC unroll 16
      for (int64_t i = 0; i < kGroup; ++i) reached |= scores[first + i] >= threshold ? -1 : 0;
      if (!reached) continue;
    }
    for (int64_t i = first, end = std::min(first + kGroup, count); i < end; ++i) {
      if (!(scores[i] >= threshold)) continue;
      const int64_t row = i / classes;
      flags[row] = 1;
      i = (row + 1) * classes - 1;
    }
  }
}

void run_candidates(KernelCall& k) {
  const auto threshold = static_cast<float>(k.attrs.real("threshold"));
  const std::span<int32_t> places = k.output(1).elements<int32_t>();
  std::vector<uint8_t> flags(places.size());
  std::fill_n(flags.begin(), std::min<size_t>(k.attrs.integer("first_kept"), flags.size()), 1);
  uint8_t* part_flags = flags.data();
  for (int i = 0; i < k.count(); part_flags += k[i++].dim(1)) {
    const Tensor& part = k[i];
    const int64_t classes = part.dim(2);
    parallel_ranges(part.dim(1), part.dim(0) * classes, [&](int64_t begin, int64_t end) {
      for (int64_t image = 0; image < part.dim(0); ++image) {
        flag_rows(part.data<float>() + (image * part.dim(1) + begin) * classes, end - begin, classes,
                  threshold, part_flags + begin);
      }
    });
  }
  Ints rows;
  std::ranges::fill(places, -1);
  for (int64_t row = 0; row < std::ssize(flags); ++row) {
    if (!flags[row]) continue;
    places[row] = static_cast<int32_t>(rows.size());
    rows.push_back(row);
  }
  std::ranges::copy(rows, k.output(0, {std::ssize(rows)}).data<int64_t>());
}

// Those of the ascending `rows` that are among the `count` from `first` on.
std::span<const int64_t> rows_within(const Tensor& rows, int64_t first, int64_t count) {
  const std::span<const int64_t> all = rows.elements<int64_t>();
  return {std::ranges::lower_bound(all, first), std::ranges::lower_bound(all, first + count)};
}

void infer_pick_rows(Infer& in) {
  Shape shape = Shape::unranked();
  const int64_t axis = in.attrs.integer("axis");
  for (int i = 1; i < in.count(); ++i) {
    Shape part = in.shape(i);
    part.set(axis, in.shape(0, 1)[0]);
    shape = merge(shape, part);
  }
  in.result(in.common_dtype(1, in.count()), shape);
}

void run_pick_rows(KernelCall& k) {
  const auto axis = static_cast<int>(k.attrs.integer("axis"));
  Tensor& result = k.output();
  const int64_t groups = size_between(result.shape(), 0, axis);
  const int64_t row_size = size_between(result.shape(), axis + 1, result.rank());
  int64_t written = 0;
  for (int64_t group = 0; group < groups; ++group) {
    int64_t first = 0;
    for (int i = 1; i < k.count(); ++i) {
      const int64_t count = k[i].dim(axis);
      const std::span<const int64_t> rows = rows_within(k[0], first, count);
      for (size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
        for (++end; end < rows.size() && rows[end] == rows[end - 1] + 1;) ++end;
        const int64_t run = static_cast<int64_t>(end - begin) * row_size;
        copy_elements(k[i], (group * count + rows[begin] - first) * row_size, result, written, run);
        written += run;
      }
      first += count;
    }
  }
}

void infer_conv_on_demand(Infer& in) { op::conv.infer(in); }

void run_conv_on_demand(KernelCall& k) {
  Tensor map = evaluate(op::fused_conv, k.attrs, {k[0], k[1], k[2], k[3]}).front();
  clear_unwanted_pixels(Demand::of(k.attrs).wanted_pixels(k[Demand::kRowsOperand], map.shape()), map);
  k.set_output(0, std::move(map));
}

}  // namespace

const OpDef op::candidates{"Candidates", {1, Arity::kAny}, infer_candidates, run_candidates};
const OpDef op::pick_rows{"PickRows", {2, Arity::kAny}, infer_pick_rows, run_pick_rows};
const OpDef op::conv_on_demand{"ConvOnDemand", {5}, infer_conv_on_demand, run_conv_on_demand};

Val pick_rows(Builder& builder, Value* rows, const std::vector<Value*>& parts, int64_t axis) {
  Vals operands{Val(builder, rows)};
  for (Value* part : parts) operands.emplace_back(builder, part);
  return builder.add(op::pick_rows, operands, {{"axis", axis}});
}

Demand Demand::of(const Attrs& attrs) {
  return {attrs.integer("first_row"), attrs.integer("rows_per_pixel"), attrs.ints("reach_before"),
          attrs.ints("reach_after")};
}

void Demand::write_to(Attrs& attrs) const {
  attrs.set("first_row", first_row);
  attrs.set("rows_per_pixel", rows_per_pixel);
  attrs.set("reach_before", reach_before);
  attrs.set("reach_after", reach_after);
}

std::vector<uint8_t> Demand::wanted_pixels(const Tensor& rows, const Shape& map) const {
  const int64_t height = map[1];
  const int64_t width = map[2];
  std::vector<uint8_t> wanted(height * width);
  int64_t previous = -1;
  for (const int64_t row : rows_within(rows, first_row, height * width * rows_per_pixel)) {
    const int64_t pixel = (row - first_row) / rows_per_pixel;
    if (std::exchange(previous, pixel) == pixel) continue;
    const int64_t left = std::max<int64_t>(0, pixel % width - reach_before[1]);
    const int64_t right = std::min(width, pixel % width + reach_after[1] + 1);
    const int64_t bottom = std::min(height, pixel / width + reach_after[0] + 1);
    for (int64_t y = std::max<int64_t>(0, pixel / width - reach_before[0]); y < bottom; ++y)
      std::fill_n(wanted.begin() + y * width + left, right - left, 1);
  }
  return wanted;
}

void clear_unwanted_pixels(std::span<const uint8_t> wanted, Tensor& map) {
  const int64_t channels = map.dim(-1);
  float* pixels = map.data<float>();
  parallel_ranges(map.size() / channels, channels, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      if (!wanted[pixel % wanted.size()]) std::fill_n(pixels + pixel * channels, channels, 0.0F);
    }
  });
}

}  // namespace thaw::core
