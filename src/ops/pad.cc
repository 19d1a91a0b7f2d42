#include "ops/pad.h"

#include "base/text.h"
#include "ops/known.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

// The elements at an edge that its mirror image leaves out; nothing for constant margins.
std::optional<int64_t> mirror_gap(const Attrs& attrs) {
  const std::string& mode = attrs.text("mode");
  if (mode == "constant") return std::nullopt;
  if (mode != "reflect" && mode != "symmetric") fail("{} is not a way to pad", quote(mode));
  return mode == "reflect" ? 1 : 0;
}

void infer_pad(Infer& in) {
  require(compatible(in.shape(1), {kUnknown, 2}), "the paddings should be pairs, and have the shape {}",
          in.shape(1));
  require(in.dtype(2) == in.dtype(0), "a {} tensor cannot be padded with {}", in.dtype(0), in.dtype(2));
  in.shape(2, 0);
  const std::optional<int64_t> gap = mirror_gap(in.attrs);
  const KnownInts paddings(in, 1);
  Shape shape = shape_with_entry_per_axis(in, 1, "the list of paddings");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t before = paddings.count_at(2 * axis, "a padding");
    const int64_t after = paddings.count_at(2 * axis + 1, "a padding");
    const int64_t widest = std::max(before, after);
    require(!gap || shape[axis] == kUnknown || widest <= std::max<int64_t>(shape[axis] - *gap, 0),
            "axis {} of the shape {} is too short to mirror {} elements", axis, in.shape(0), widest);
    shape.set(axis, add_dims(shape[axis], add_dims(before, after)));
  }
  in.result(in.dtype(0), shape);
}

// The input goes in first, and then the margins from the last axis on, so that a margin spans those of the
// axes after it and can be copied from what is already there.
void run_pad(KernelCall& k) {
  const Shape& x = k[0].shape();
  const Shape& shape = k.output_type().shape;
  if (shape == x) return k.set_output(0, k[0]);
  Tensor& padded = k.output();
  if (padded.size() == 0) return;
  const Ints paddings = k[1].to_ints();
  const std::optional<int64_t> gap = mirror_gap(k.attrs);
  const PerAxis source = row_major_strides(x);
  const PerAxis target = row_major_strides(shape);

  StridedCopy inside;
  for (int axis = 0; axis < x.rank(); ++axis) {
    inside.to_offset += paddings[2 * axis] * target[axis];
    inside.loop(x[axis], source[axis], target[axis]);
  }
  inside.run(k[0], padded);

  int64_t corner = inside.to_offset;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const int64_t step = target[axis];
    const int64_t before = paddings[2 * axis];
    corner -= before * step;
    const auto fill_margin = [&](int64_t first, int64_t count, int64_t mirrored_first) {
      const int64_t reads = gap ? 1 : 0;  // a constant is read at one place throughout
      StridedCopy margin(reads * (corner + mirrored_first * step), corner + first * step);
      for (int outer = 0; outer < axis; ++outer) margin.loop(x[outer], reads * target[outer], target[outer]);
      margin.loop(count, reads * -step, step).loop(step, reads, 1).run(gap ? padded : k[2], padded);
    };
    const int64_t end = before + x[axis];
    fill_margin(0, before, 2 * before - 1 + gap.value_or(0));
    fill_margin(end, paddings[2 * axis + 1], end - 1 - gap.value_or(0));
  }
}

}  // namespace

const OpDef op::pad{
    .name = "Pad",
    .operands = {3},
    .infer = infer_pad,
    .reference = run_pad,
    .moves = Moves::first_operand,
};

Val pad(Val x, Val paddings, Val value, std::string_view mode) {
  if (!value) value = x.builder().constant(Tensor::zeros(x.dtype(), {}));
  return build(op::pad, {x, paddings, value}, {{"mode", std::string(mode)}});
}

Val pad(Val x, const Ints& paddings, Val value, std::string_view mode) {
  const Tensor pairs = Tensor::of_ints(paddings).reshaped({std::ssize(paddings) / 2, 2});
  return pad(x, x.builder().constant(pairs), value, mode);
}

}  // namespace thaw::core
