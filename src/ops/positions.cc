#include "ops/positions.h"

#include <bit>
#include <utility>

#include "ops/function_table.h"
#include "ops/known.h"
#include "ops/strided.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

void infer_nonzero(Infer& in) {
  require_kind(in.dtype(0), kNumbers | kBooleans, "finding what is not zero");
  in.result(DType::int64, {in.shape(0).size() == 0 ? 0 : kUnknown, in.shape(0).rank()});
}

// The positions of the bytes that are not zero. Most masks have few, so it looks at a word at a time.
Ints set_positions(std::span<const std::byte> mask) {
  Ints positions;
  const auto scan = [&](size_t first, size_t last) {
    for (size_t i = first; i < last; ++i) {
      if (mask[i] != std::byte{0}) positions.push_back(static_cast<int64_t>(i));
    }
  };
  size_t i = 0;
  for (uint64_t word = 0; i + sizeof word <= mask.size(); i += sizeof word) {
    std::memcpy(&word, &mask[i], sizeof word);
    if (word != 0) scan(i, i + sizeof word);
  }
  scan(i, mask.size());
  return positions;
}

void run_nonzero(KernelCall& k) {
  const Tensor mask = convert(k[0], DType::boolean);
  const Ints positions = set_positions({mask.bytes(), mask.byte_size()});
  const std::span<const int64_t> dims = mask.shape().dims();
  int64_t* result = k.output(0, {std::ssize(positions), mask.rank()}).data<int64_t>();
  if (dims.empty()) return;
  PerAxis at{};
  int64_t previous = 0;
  for (const int64_t position : positions) {
    at[dims.size() - 1] += position - std::exchange(previous, position);
    for (size_t axis = dims.size() - 1; at[axis] >= dims[axis]; --axis) {
      at[axis - 1] += at[axis] / dims[axis];
      at[axis] %= dims[axis];
    }
    for (size_t axis = 0; axis < dims.size(); ++axis) *result++ = at[axis];
  }
}

void write_ints(const Ints& values, Tensor& to) {
  convert_into(Tensor::view(DType::int64, {std::ssize(values)}, values.data()), to);
}

struct Groups {
  Ints firsts;  // the first slice of each
  Ints sizes;
  Ints of_slice;
};

template <typename T>
uint64_t hash_of(std::span<const T> slice) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t hash = 0;
  for (const T& element : slice) {
    if constexpr (std::is_same_v<T, Complex128>) {
      hash += std::hash<double>{}(element.real()) * 3 + std::hash<double>{}(element.imag());
    } else {
      hash += std::hash<T>{}(element);
    }
    hash = (hash ^ hash >> 32) * kGoldenRatio;
  }
  return hash ^ hash >> 32;
}

template <typename T>
Groups group_equal_slices(const T* elements, int64_t count, int64_t slice_size) {
  constexpr int64_t kFree = -1;
  const auto slice = [&](int64_t i) { return std::span<const T>(elements + i * slice_size, slice_size); };
  const auto equal = [&](int64_t i, int64_t j) { return std::ranges::equal(slice(i), slice(j)); };
  Groups groups;
  groups.of_slice.reserve(count);
  Ints table(std::bit_ceil(static_cast<uint64_t>(2 * count)), kFree);
  const size_t mask = table.size() - 1;
  for (int64_t i = 0; i < count; ++i) {
    int64_t group = std::ssize(groups.firsts);
    if (equal(i, i)) {  // else it holds NaN, and would only crowd the table
      size_t place = hash_of(slice(i)) & mask;
      while (table[place] != kFree && !equal(i, groups.firsts[table[place]])) place = (place + 1) & mask;
      if (table[place] == kFree) table[place] = group;
      group = table[place];
    }
    if (group == std::ssize(groups.firsts)) {
      groups.firsts.push_back(i);
      groups.sizes.push_back(0);
    }
    ++groups.sizes[group];
    groups.of_slice.push_back(group);
  }
  return groups;
}

void infer_unique(Infer& in) {
  const int64_t axis = in.attrs.integer("axis");
  Shape distinct = in.shape(0);
  const int64_t count = distinct[axis];
  if (distinct.has_rank()) distinct.set(axis, kUnknown);
  in.result(in.dtype(0), distinct);
  in.result(position_type(in.attrs, count), {count});
  in.result(position_type(in.attrs, count), {kUnknown});
}

void run_unique(KernelCall& k) {
  const Tensor& x = k[0];
  const int axis = x.shape().normalize_axis(k.attrs.integer("axis"));
  const int64_t outer = size_between(x.shape(), 0, axis);
  const int64_t count = x.dim(axis);
  const int64_t inner = size_between(x.shape(), axis + 1, x.rank());
  Tensor& of_slice = k.output(1);

  Tensor slices = x;
  if (outer > 1) {
    slices = Tensor::allocate(x.dtype(), {count, outer, inner});
    StridedCopy()
        .loop(count, inner, outer * inner)
        .loop(outer, count * inner, inner)
        .loop(inner, 1, 1)
        .run(x, slices);
  }
  slices = widened(slices);
  Groups groups;
  dispatch<float, double, int64_t, uint64_t, Complex128, std::string>(slices.dtype(), [&]<typename T>() {
    groups = group_equal_slices(slices.data<T>(), count, outer * inner);
  });

  const int64_t distinct = std::ssize(groups.firsts);
  Shape shape = x.shape();
  shape.set(axis, distinct);
  Tensor& values = k.output(0, shape);
  for (int64_t i = 0; i < distinct; ++i) {
    StridedCopy copy(groups.firsts[i] * inner, i * inner);
    copy.loop(outer, count * inner, distinct * inner).loop(inner, 1, 1).run(x, values);
  }
  write_ints(groups.of_slice, of_slice);
  write_ints(groups.sizes, k.output(2, {distinct}));
}

void infer_invert_permutation(Infer& in) {
  require_integers(in, 0);
  in.result(in.dtype(0), in.shape(0, 1));
}

void run_invert_permutation(KernelCall& k) {
  constexpr int64_t kUnseen = -1;
  Ints inverse(k[0].size(), kUnseen);
  int64_t place = 0;
  for (const int64_t number : k[0].to_ints()) {
    require(number >= 0 && number < k[0].size(), "a permutation of {} numbers cannot hold {}", k[0].size(),
            number);
    require(inverse[number] == kUnseen, "the permutation holds {} twice", number);
    inverse[number] = place++;
  }
  write_ints(inverse, k.output());
}

void infer_unravel_index(Infer& in) {
  require_integers(in, 0);
  in.result(in.common_dtype(0, 2), in.shape(1, 1) + in.shape(0));
}

void run_unravel_index(KernelCall& k) {
  const Ints dims = k[1].to_ints();
  for (const int64_t dim : dims) require(dim > 0, "a dimension cannot be {}", dim);
  const Ints positions = k[0].to_ints();
  Ints coordinates(k.output().size());
  for (size_t i = 0; i < positions.size(); ++i) {
    int64_t rest = positions[i];
    for (size_t axis = dims.size(); axis-- > 0; rest /= dims[axis]) {
      coordinates[axis * positions.size() + i] = rest % dims[axis];
    }
    require(positions[i] >= 0 && rest == 0, "position {} is out of range for the shape", positions[i]);
  }
  write_ints(coordinates, k.output());
}

}  // namespace

const OpDef op::nonzero{"Nonzero", {1}, infer_nonzero, run_nonzero};
const OpDef op::unique{"Unique", {1}, infer_unique, run_unique};
const OpDef op::invert_permutation{
    "InvertPermutation", {1}, infer_invert_permutation, run_invert_permutation};
const OpDef op::unravel_index{"UnravelIndex", {2}, infer_unravel_index, run_unravel_index};

Val nonzero(Val x) { return build(op::nonzero, {x}); }

Vals unique(Val x, int64_t axis, DType dtype) {
  return x.builder().add_all(op::unique, {x}, {{"axis", axis}, {"dtype", dtype}});
}

Val invert_permutation(Val permutation) { return build(op::invert_permutation, {permutation}); }
Val unravel_index(Val positions, Val shape) { return build(op::unravel_index, {positions, shape}); }

}  // namespace thaw::core
