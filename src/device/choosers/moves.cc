// Ops that rearrange elements in a regular way.
#include "device/choosers/own.h"
#include "device/choosers/tables.h"
#include "ops/join.h"
#include "ops/known.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/slice.h"
#include "ops/slice_selection.h"

namespace thaw::core::device {
namespace {

using kernels::Divisor;
using Loop = StridedCopy::Loop;

int64_t width_of(const Site& site) { return static_cast<int64_t>(element_size(site.outputs[0].dtype)); }

// A copy of something, with its loops from the innermost on.
struct Walk {
  // Adds a loop around the others, or lengthens the last if it continues that.
  void around(int64_t count, int64_t from_stride, int64_t to_stride) {
    if (count == 1) return;
    Loop* last = loops.empty() ? nullptr : &loops.back();
    if (last && from_stride == last->count * last->from_stride &&
        to_stride == last->count * last->to_stride) {
      last->count *= count;
    } else {
      loops.push_back({count, from_stride, to_stride});
    }
  }
  bool has_runs() const { return !loops.empty() && loops[0].from_stride == 1 && loops[0].to_stride == 1; }

  // Takes as many neighbours for one element as every run and every start allows.
  void widen() {
    if (!has_runs()) return;
    int64_t unit = unit_width({loops[0].count * width, from * width, to * width});
    for (const Loop& loop : std::span(loops).subspan(1))
      unit = unit_width({unit, loop.from_stride * width, loop.to_stride * width});
    const int64_t factor = unit / width;
    for (Loop& loop : std::span(loops).subspan(1))
      loop = {loop.count, loop.from_stride / factor, loop.to_stride / factor};
    loops[0].count /= factor;
    from /= factor;
    to /= factor;
    width = unit;
  }

  int64_t steps() const {
    int64_t steps = 1;
    for (const Loop& loop : loops) steps *= loop.count;
    return steps;
  }

  kernels::Nest nest() const {
    kernels::Nest nest{{narrow(from), narrow(to)}};
    for (const Loop& loop : loops)
      nest.loops[nest.depth++] = {Divisor(loop.count), {narrow(loop.from_stride), narrow(loop.to_stride)}};
    return nest;
  }

  int64_t width;
  int64_t from = 0;
  int64_t to = 0;
  std::vector<Loop> loops{};
};

// Nothing unless the walk turns matrices that fill a good part of a tile.
std::optional<Launch> tiled_transpose(Walk walk) {
  constexpr int64_t kSide = kernels::Transpose::kSide;
  const auto along = std::ranges::find(walk.loops, 1, &Loop::from_stride);
  if (walk.width > 4 || along == walk.loops.end() || along == walk.loops.begin() ||
      walk.loops[0].to_stride != 1)
    return std::nullopt;
  const Loop rows = walk.loops[0], columns = *along;
  if (std::min(rows.count, columns.count) < kSide / 2) return std::nullopt;
  walk.loops.erase(along);
  walk.loops.erase(walk.loops.begin());
  const int64_t down = ceil_div(rows.count, kSide), across = ceil_div(columns.count, kSide);
  return Launch(kernels::Transpose{narrow(walk.width), narrow(rows.count), narrow(columns.count),
                                   narrow(rows.from_stride), narrow(columns.to_stride), Divisor(down),
                                   Divisor(across), walk.nest()},
                down * across * walk.steps());
}

Launch plain_copy(Walk walk) {
  walk.widen();
  return {kernels::Copy{narrow(walk.width), walk.nest()}, walk.steps()};
}

// The result is operand 0 as the walk reads it.
DeviceKernel copy_out(const Site& site, const Walk& walk) {
  if (walk.loops.empty() || (walk.loops.size() == 1 && walk.has_runs())) {
    return {"view", [offset = walk.from, shape = site.outputs[0].shape](Call& call) {
              call.set_output(0, call[0].subrange(offset, shape));
            }};
  }
  if (!is_indexable(site) || walk.loops.size() > kernels::kMostAxes) return {};
  if (const std::optional<Launch> tiled = tiled_transpose(walk)) return launching("transpose", site, *tiled);
  return launching("copy", site, plain_copy(walk));
}

// Operand 0 has these strides along the result's axes.
DeviceKernel copy_out(const Site& site, int64_t offset, const PerAxis& strides) {
  const Shape& shape = site.outputs[0].shape;
  const PerAxis target = row_major_strides(shape);
  Walk walk{width_of(site), offset};
  for (int axis = shape.rank() - 1; axis >= 0; --axis) walk.around(shape[axis], strides[axis], target[axis]);
  return copy_out(site, walk);
}

DeviceKernel choose_transpose(const Site& site) {
  const PerAxis source = row_major_strides(site.shape(0));
  PerAxis strides{};
  std::ranges::transform(site.value(1).to_ints(), strides.begin(),
                         [&](int64_t axis) { return source[site.shape(0).normalize_axis(axis)]; });
  return copy_out(site, 0, strides);
}

DeviceKernel choose_broadcast_to(const Site& site) {
  return copy_out(site, 0, broadcast_strides(site.shape(0), site.outputs[0].shape.rank()));
}

DeviceKernel choose_tile(const Site& site) {
  const Shape &x = site.shape(0), &y = site.outputs[0].shape;
  const PerAxis source = row_major_strides(x), target = row_major_strides(y);
  Walk walk{width_of(site)};
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    walk.around(x[axis], source[axis], target[axis]);
    walk.around(y[axis] / x[axis], 0, x[axis] * target[axis]);
  }
  return copy_out(site, walk);
}

DeviceKernel choose_reverse(const Site& site) {
  const Shape& x = site.shape(0);
  PerAxis strides = row_major_strides(x);
  int64_t offset = 0;
  for (const int64_t axis : site.value(1).to_ints()) {
    int64_t& stride = strides[x.normalize_axis(axis)];
    offset += (x[axis] - 1) * stride;
    stride = -stride;
  }
  return copy_out(site, offset, strides);
}

DeviceKernel choose_slice(const Site& site) {
  const PerAxis strides = row_major_strides(site.shape(0));
  const Ints begins = site.value(1).to_ints();
  int64_t offset = 0;
  for (size_t axis = 0; axis < begins.size(); ++axis) offset += begins[axis] * strides[axis];
  return copy_out(site, offset, strides);
}

Selection selection_at(const Site& site) {
  return selection_of(site.node.attrs(), site.shape(0), site.value(1), site.value(2), site.value(3));
}

DeviceKernel choose_strided_slice(const Site& site) {
  const Selection part = selection_at(site);
  return copy_out(site, part.offset, part.strides);
}

DeviceKernel choose_update_slice(const Site& site) {
  const Selection part = selection_at(site);
  const int rank = part.shape.rank();
  const PerAxis source =
      broadcast_strides(site.shape(4).slice(std::max(site.shape(4).rank() - rank, 0)), rank);
  Walk walk{width_of(site), 0, part.offset};
  for (int axis = rank - 1; axis >= 0; --axis)
    walk.around(part.shape[axis], source[axis], part.strides[axis]);
  if (!is_indexable(site) || walk.loops.size() > kernels::kMostAxes) return {};
  return {"copy", [routine = site.device.make(plain_copy(walk))](Call& call) {
            call.lane.copy(call.output(), call[0]);
            call.lane.launch(routine, {call[4], call.output()});
          }};
}

// One launch, and the parts that it moves.
struct Batch {
  RoutinePtr routine;
  std::vector<size_t> parts;
};

// Seen as matrices of so many rows, the parts lie side by side.
std::vector<Batch> join_in_batches(const Site& site, std::span<const Type> parts, int64_t rows, bool splits) {
  const auto row_bytes = [&](const Type& part) { return part.shape.size() / rows * width_of(site); };
  int64_t width = unit_width({}), pitch = 0;
  std::vector<size_t> filled;
  for (size_t i = 0; i < parts.size(); ++i) {
    width = unit_width({width, row_bytes(parts[i])});
    pitch += row_bytes(parts[i]);
    if (row_bytes(parts[i]) > 0) filled.push_back(i);
  }
  std::vector<Batch> batches;
  uint32_t first = 0;
  for (std::span<const size_t> left = filled; !left.empty();) {
    const auto some = left.first(std::min<size_t>(left.size(), kernels::Join::kMostParts));
    kernels::Join join{narrow(width), splits, narrow(pitch / width), first};
    for (size_t i = 0; i < some.size(); ++i)
      join.starts[i + 1] = join.starts[i] + narrow(row_bytes(parts[some[i]]) / width);
    join.columns = Divisor(join.starts[some.size()]);
    batches.push_back({site.device.make({join, rows * join.columns.value}), {some.begin(), some.end()}});
    first += join.columns.value;
    left = left.subspan(some.size());
  }
  return batches;
}

int64_t rows_before_axis(const Site& site, const Shape& whole) {
  return size_between(whole, 0, whole.normalize_axis(site.node.attrs().integer("axis")));
}

DeviceKernel choose_join(const Site& site) {
  if (!is_indexable(site)) return {};
  const int64_t rows = rows_before_axis(site, site.outputs[0].shape);
  return {"join", [batches = join_in_batches(site, site.inputs, rows, false)](Call& call) {
            for (const auto& [routine, parts] : batches) {
              std::vector<Tensor> buffers{call.output()};
              for (const size_t part : parts) buffers.push_back(call[part]);
              call.lane.launch(routine, buffers);
            }
          }};
}

DeviceKernel choose_split(const Site& site) {
  const int64_t rows = rows_before_axis(site, site.shape(0));
  if (rows == 1) {
    return {"view", [parts = std::vector(site.outputs.begin(), site.outputs.end())](Call& call) {
              const Tensor whole = call[0];
              for (size_t i = 0, offset = 0; i < parts.size(); offset += parts[i++].shape.size())
                call.set_output(i, whole.subrange(static_cast<int64_t>(offset), parts[i].shape));
            }};
  }
  if (!is_indexable(site)) return {};
  return {"split", [batches = join_in_batches(site, site.outputs, rows, true),
                    count = site.outputs.size()](Call& call) {
            for (size_t i = 0; i < count; ++i) call.output(i);  // the empty ones too
            for (const auto& [routine, parts] : batches) {
              std::vector<Tensor> buffers{call[0]};
              for (const size_t part : parts) buffers.push_back(call.output(part));
              call.lane.launch(routine, buffers);
            }
          }};
}

DeviceKernel choose_pad(const Site& site) {
  const Shape &x = site.shape(0), &y = site.outputs[0].shape;
  if (x == y) return copy_out(site, Walk{});
  if (!is_indexable(site)) return {};
  const std::string& mode = site.node.attrs().text("mode");
  const Ints paddings = site.value(1).to_ints();
  struct Axis {
    int64_t padded, size, before;
  };
  // The innermost counts bytes. An axis without margins joins the next, unless that is mirrored.
  std::vector<Axis> axes{{width_of(site), width_of(site), 0}};
  for (int i = x.rank() - 1; i >= 0; --i) {
    const int64_t inner = axes.back().size;
    if (axes.back().padded == inner && (mode == "constant" || x[i] == y[i])) {
      axes.back() = {y[i] * inner, x[i] * inner, paddings[2 * i] * inner};
    } else {
      axes.push_back({y[i], x[i], paddings[2 * i]});
    }
  }
  if (axes.size() > kernels::kMostAxes) return {};
  const int64_t width = unit_width({axes[0].padded, axes[0].size, axes[0].before});
  axes[0] = {axes[0].padded / width, axes[0].size / width, axes[0].before / width};
  kernels::Pad pad{unit_of(site.value(2), site.outputs[0].dtype), narrow(width), mode != "constant",
                   mode == "reflect"};
  for (const Axis& axis : axes)
    pad.axes[pad.rank++] = {Divisor(axis.padded), narrow(axis.size), narrow(axis.before)};
  return launching("pad", site, {pad, y.size() * width_of(site) / width});
}

}  // namespace

DeviceOps move_ops() {
  return {
      {&op::transpose, nullptr, choose_transpose, 0b10, Halves::moves},
      {&op::broadcast_to, nullptr, choose_broadcast_to, 0b10, Halves::moves},
      {&op::tile, nullptr, choose_tile, 0b10, Halves::moves},
      {&op::reverse, nullptr, choose_reverse, 0b10, Halves::moves},
      {&op::slice, nullptr, choose_slice, 0b110, Halves::moves},
      {&op::strided_slice, nullptr, choose_strided_slice, 0b1110, Halves::moves},
      {&op::update_slice, nullptr, choose_update_slice, 0b1110, Halves::moves},
      {&op::concat, nullptr, choose_join, 0, Halves::moves},
      {&op::stack, nullptr, choose_join, 0, Halves::moves},
      {&op::split, nullptr, choose_split, 0b10, Halves::moves},
      {&op::pad, nullptr, choose_pad, 0b110, Halves::moves},
  };
}

}  // namespace thaw::core::device
