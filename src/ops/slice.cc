#include "ops/slice.h"

#include <bit>

#include "ops/known.h"
#include "ops/shape.h"
#include "ops/slice_selection.h"

namespace thaw::core {
namespace {

void infer_slice(Infer& in) {
  require(compatible(in.shape(1, 1), in.shape(2, 1)), "begin and size should be equally long");
  Shape shape = merge(shape_with_entry_per_axis(in, 1, "begin"), shape_with_entry_per_axis(in, 2, "size"));
  const KnownInts begins(in, 1), sizes(in, 2);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t dim = shape[axis];
    const int64_t begin = begins.count_at(axis, "the begin of a slice");
    const bool takes_rest = sizes[axis] == -1;
    const int64_t size = takes_rest ? kUnknown : sizes.count_at(axis, "the size of a slice");
    const bool is_placed = dim != kUnknown && begin != kUnknown;
    require(!is_placed || (begin <= dim && size <= dim - begin),
            "a slice of size {} at {} does not fit axis {} of the shape {}", size, begin, axis, in.shape(0));
    shape.set(axis, takes_rest && is_placed ? dim - begin : size);
  }
  in.result(in.dtype(0), shape);
}

void run_slice(KernelCall& k) {
  const Shape& shape = k.output_type().shape;
  const Ints begins = k[1].to_ints();
  const PerAxis source = row_major_strides(k[0].shape());
  const PerAxis target = row_major_strides(shape);
  StridedCopy copy;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    copy.from_offset += begins[axis] * source[axis];
    copy.loop(shape[axis], source[axis], target[axis]);
  }
  emit_copy(k, 0, copy);
}

constexpr int64_t kMostEntries = 31;  // TensorFlow's masks are int32

// A strided slice as it is written.
struct Subscript {
  KnownInts begin, end, strides;
  SliceMasks masks;
};

constexpr bool has_bit(int64_t mask, int64_t i) { return (mask >> i & 1) != 0; }

// Entry `i` is one index into an axis.
void select_index(const Subscript& s, int64_t i, int64_t dim, int64_t stride, Selection& selection) {
  require(s.strides[i].value_or(1) > 0, "a single index cannot have the stride {}", s.strides[i].value_or(1));
  const std::optional<int64_t> index = s.begin[i];
  if (!index || dim == kUnknown) return;
  require(*index >= -dim && *index < dim, "index {} is out of range for an axis of size {}", *index, dim);
  selection.offset += (*index < 0 ? *index + dim : *index) * stride;
}

// Entry `i` is a range along an axis, which is clipped to it.
void select_range(const Subscript& s, int64_t i, int64_t dim, int64_t stride, Selection& selection) {
  const int64_t step = s.strides[i].value_or(0);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = dim + lowest;
  const bool whole_begin = has_bit(s.masks.begin, i), whole_end = has_bit(s.masks.end, i);
  if (dim == kUnknown || step == 0 || (!whole_begin && !s.begin[i]) || (!whole_end && !s.end[i])) {
    return selection.add_axis(dim == 0 ? 0 : kUnknown, 0);
  }
  const auto clip = [&](int64_t index) {
    return std::clamp(index < 0 ? index + dim : index, lowest, highest);
  };
  const int64_t begin = whole_begin ? (step > 0 ? lowest : highest) : clip(*s.begin[i]);
  const int64_t end = whole_end ? (step > 0 ? highest : lowest) : clip(*s.end[i]);
  const bool is_empty = step > 0 ? begin >= end : begin <= end;
  selection.offset += begin * stride;
  selection.add_axis(is_empty ? 0 : (end - begin - (step > 0 ? 1 : -1)) / step + 1, step * stride);
}

Selection resolve(const Subscript& s, int64_t entries, const Shape& x) {
  require(entries <= kMostEntries, "a slice cannot have {} entries", entries);
  require(std::popcount(static_cast<uint64_t>(s.masks.ellipsis)) <= 1, "a slice can have only one ellipsis");
  const uint64_t axisless = (s.masks.ellipsis | s.masks.new_axis) & ((int64_t{1} << entries) - 1);
  const int64_t unnamed = x.rank() - (entries - std::popcount(axisless));
  require(unnamed >= 0, "the slice names more axes than the shape {} has", x);

  const PerAxis strides = row_major_strides(x);
  Selection selection;
  int axis = 0;
  const auto keep_axes = [&](int64_t count) {
    for (; count > 0; --count, ++axis) selection.add_axis(x[axis], strides[axis]);
  };
  for (int64_t i = 0; i < entries; ++i) {
    if (has_bit(s.masks.ellipsis, i)) {
      keep_axes(unnamed);
    } else if (has_bit(s.masks.new_axis, i)) {
      selection.add_axis(1, 0);
    } else {
      require(s.strides[i] != 0, "the stride of a slice cannot be 0");
      (has_bit(s.masks.shrink_axis, i) ? select_index : select_range)(s, i, x[axis], strides[axis],
                                                                      selection);
      ++axis;
    }
  }
  keep_axes(x.rank() - axis);
  return selection;
}

Shape selected_shape(Infer& in) {
  const int64_t entries = merge(in.shape(1, 1), merge(in.shape(2, 1), in.shape(3, 1)))[0];
  const Subscript subscript{{in, 1}, {in, 2}, {in, 3}, SliceMasks::of(in.attrs)};
  if (entries == kUnknown || !in.shape(0).has_rank()) return Shape::unranked();
  return resolve(subscript, entries, in.shape(0)).shape;
}

// The copy out of a selection into a tensor that has these strides along its axes.
StridedCopy copy_out_of(const Selection& selection, const PerAxis& strides) {
  StridedCopy copy(selection.offset);
  for (int axis = 0; axis < selection.shape.rank(); ++axis) {
    copy.loop(selection.shape[axis], selection.strides[axis], strides[axis]);
  }
  return copy;
}

void run_strided_slice(KernelCall& k) {
  const Selection selection = selection_of(k.attrs, k[0].shape(), k[1], k[2], k[3]);
  emit_copy(k, 0, copy_out_of(selection, row_major_strides(selection.shape)));
}

// As in numpy, the values may have more axes than the part that they fill, if those are 1.
Shape without_extra_axes(const Shape& values, int rank) {
  int first = 0;
  while (values.rank() - first > rank && compatible(values[first], 1)) ++first;
  return values.slice(first);
}

void infer_update_slice(Infer& in) {
  require(in.dtype(4) == in.dtype(0), "{} values cannot go into a {} tensor", in.dtype(4), in.dtype(0));
  const Shape part = selected_shape(in);
  if (part.has_rank()) {
    const Shape values = without_extra_axes(in.shape(4), part.rank());
    require(compatible(broadcast(values, part), part), "values of the shape {} cannot fill a slice of {}",
            in.shape(4), part);
  }
  in.result(in.dtype(0), in.shape(0));
}

void run_update_slice(KernelCall& k) {
  const Selection selection = selection_of(k.attrs, k[0].shape(), k[1], k[2], k[3]);
  const int rank = selection.shape.rank();
  const Tensor values = k[4];
  const PerAxis strides = broadcast_strides(without_extra_axes(values.shape(), rank), rank);
  copy_out_of(selection, strides).inverse().run(values, k.output_from(0, 0));
}

// The slice with one entry that matters, whose masks are given for bit 0. Ellipses stand for an unknown rank.
Val subscript_axis(Val x, int64_t axis, int64_t begin, int64_t end, const SliceMasks& entry) {
  if (x.shape().has_rank()) axis = x.shape().normalize_axis(axis);
  require(axis >= -kMaxRank && axis < kMaxRank, "axis {} is out of range", axis);
  const int64_t entries = axis < 0 ? 1 - axis : axis + 1;
  const int64_t place = axis < 0 ? 1 : axis;
  const int64_t others = ((int64_t{1} << entries) - 1) & ~(int64_t{1} << place);
  const SliceMasks masks{.begin = others,
                         .end = others | entry.end << place,
                         .ellipsis = axis < 0 ? 1 : 0,
                         .shrink_axis = entry.shrink_axis << place};
  Ints begins(entries), ends(entries);
  begins[place] = begin;
  ends[place] = end;
  const Val first = ints_beside(x, begins), last = ints_beside(x, ends);
  return strided_slice(x, first, last, ints_beside(x, Ints(entries, 1)), masks);
}

constexpr std::pair<std::string_view, int64_t SliceMasks::*> kMaskNames[] = {
    {"begin_mask", &SliceMasks::begin},
    {"end_mask", &SliceMasks::end},
    {"ellipsis_mask", &SliceMasks::ellipsis},
    {"new_axis_mask", &SliceMasks::new_axis},
    {"shrink_axis_mask", &SliceMasks::shrink_axis},
};

}  // namespace

const OpDef op::slice{
    .name = "Slice",
    .operands = {3},
    .infer = infer_slice,
    .reference = run_slice,
    .moves = Moves::first_operand,
};

const OpDef op::strided_slice{
    .name = "StridedSlice",
    .operands = {4},
    .infer = [](Infer& in) { in.result(in.dtype(0), selected_shape(in)); },
    .reference = run_strided_slice,
    .moves = Moves::first_operand,
};

const OpDef op::update_slice{
    .name = "UpdateSlice",
    .operands = {5},
    .infer = infer_update_slice,
    .reference = run_update_slice,
};

Selection selection_of(const Attrs& attrs, const Shape& x, const Tensor& begin, const Tensor& end,
                       const Tensor& strides) {
  return resolve({KnownInts(begin), KnownInts(end), KnownInts(strides), SliceMasks::of(attrs)}, begin.size(),
                 x);
}

SliceMasks SliceMasks::of(const Attrs& attrs) {
  SliceMasks masks;
  for (const auto& [name, mask] : kMaskNames) masks.*mask = attrs.get_or<int64_t>(name, 0);
  return masks;
}

Attrs SliceMasks::to_attrs() const {
  Attrs attrs;
  for (const auto& [name, mask] : kMaskNames) {
    if (this->*mask != 0) attrs.set(name, this->*mask);
  }
  return attrs;
}

Val slice(Val x, Val begin, Val size) { return build(op::slice, {x, begin, size}); }

Val strided_slice(Val x, Val begin, Val end, Val strides, const SliceMasks& masks) {
  return build(op::strided_slice, {x, begin, end, strides}, masks.to_attrs());
}

Val update_slice(Val x, Val begin, Val end, Val strides, Val values, const SliceMasks& masks) {
  return build(op::update_slice, {x, begin, end, strides, values}, masks.to_attrs());
}

Val slice_axis(Val x, int64_t axis, int64_t begin, int64_t end) {
  return end == kToEnd ? subscript_axis(x, axis, begin, 0, {.end = 1})
                       : subscript_axis(x, axis, begin, end, {});
}

Val index_axis(Val x, int64_t axis, int64_t index) {
  return subscript_axis(x, axis, index, index + 1, {.shrink_axis = 1});
}

}  // namespace thaw::core
