#include "ops/gather.h"

#include "base/parallel.h"
#include "base/text.h"
#include "ops/known.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

// The source is [batches, groups, slices, slice_size], and the result [batches, groups, picks, slice_size].
struct Picking {
  int64_t groups = 1;
  int64_t slices = 0;
  int64_t picks = 0;
  int64_t slice_size = 0;
};

// Copies the slices of the result from `first` up to `last`. `indices` is [batches, picks].
template <typename Copy>
void pick_range(Picking p, const int64_t* indices, int64_t first, int64_t last, Copy copy) {
  int64_t group = first / p.picks;
  int64_t groups_left = p.groups - group % p.groups;
  indices += group / p.groups * p.picks;
  for (int64_t i = first; i < last; ++group) {
    const int64_t start = group * p.picks;
    for (const int64_t end = std::min(last, start + p.picks); i < end; ++i) {
      copy((group * p.slices + indices[i - start]) * p.slice_size, i * p.slice_size);
    }
    if (--groups_left == 0) groups_left = p.groups, indices += p.picks;
  }
}

void pick(const Tensor& from, const Picking& picking, std::span<const int64_t> indices, Tensor& to) {
  with_run_copier(from, to, picking.slice_size, [&](auto copy) {
    parallel_ranges(
        to.size() / picking.slice_size, 2 + picking.slice_size / 2,
        [&](int64_t first, int64_t last) { pick_range(picking, indices.data(), first, last, copy); });
  });
}

struct GatherAxes {
  int axis;
  int batch_dims;
};

GatherAxes gather_axes(const Attrs& attrs, const Shape& x, const Shape& indices) {
  int64_t batch_dims = attrs.integer("batch_dims");
  require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(),
          "indices of the shape {} cannot have {} batch axes", indices, batch_dims);
  if (batch_dims < 0) batch_dims += indices.rank();
  const int axis = x.normalize_axis(attrs.integer("axis"));
  require(batch_dims <= axis, "axis {} is one of the {} batch axes", axis, batch_dims);
  return {axis, static_cast<int>(batch_dims)};
}

void infer_gather(Infer& in) {
  require_integers(in, 1);
  const Shape& x = in.shape(0);
  const Shape& indices = in.shape(1);
  if (!x.has_rank() || !indices.has_rank()) return in.result(in.dtype(0), Shape::unranked());
  const auto [axis, batch_dims] = gather_axes(in.attrs, x, indices);
  in.result(in.dtype(0), merge(x.slice(0, batch_dims), indices.slice(0, batch_dims)) +
                             x.slice(batch_dims, axis) + indices.slice(batch_dims) + x.slice(axis + 1));
}

void run_gather(KernelCall& k) {
  Tensor& result = k.output();
  if (result.size() == 0) return;
  const Shape& x = k[0].shape();
  const auto [axis, batch_dims] = gather_axes(k.attrs, x, k[1].shape());
  const Picking picking{.groups = size_between(x, batch_dims, axis),
                        .slices = x[axis],
                        .picks = size_between(k[1].shape(), batch_dims, k[1].rank()),
                        .slice_size = size_between(x, axis + 1, x.rank())};
  const Ints indices = k[1].to_ints();
  for (const int64_t index : indices) {
    if (index < 0 || index >= picking.slices) {
      fail("index {} is out of range for axis {} of the shape {}", index, int{axis}, x);
    }
  }
  pick(k[0], picking, indices, result);
}

void infer_gather_nd(Infer& in) {
  require_integers(in, 1);
  in.result(in.dtype(0), indexed_shape(in.shape(0), in.shape(1)));
}

void run_gather_nd(KernelCall& k) {
  Tensor& result = k.output();
  if (result.size() == 0) return;
  const Ints numbers = slice_numbers(k[0].shape(), k[1], skipped_indices(k.attrs));
  if (std::ranges::count(numbers, kSkipped) == 0) return copy_slices(k[0], numbers, result);
  const int64_t count = std::ssize(numbers);
  const int64_t size = result.size() / count;
  fill_with_zeros(result);
  for (int64_t i = 0; i < count; ++i) {
    if (numbers[i] != kSkipped) copy_elements(k[0], numbers[i] * size, result, i * size, size);
  }
}

int64_t slice_number(const Shape& x, std::span<const int64_t> index, Skip skip) {
  int64_t number = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const int64_t dim = x.dims()[axis];
    if (index[axis] < 0 || index[axis] >= dim) {
      if (skip == Skip::out_of_range || (skip == Skip::negative && index[axis] < 0)) return kSkipped;
      fail("index [{}] is out of range for the shape {}", join(index), x);
    }
    number = number * dim + index[axis];
  }
  return number;
}

constexpr std::string_view kSkipNames[] = {"none", "negative", "out_of_range"};

}  // namespace

const OpDef op::gather{
    .name = "Gather",
    .operands = {2},
    .infer = infer_gather,
    .reference = run_gather,
    .moves = Moves::first_operand,
};

const OpDef op::gather_nd{
    .name = "GatherNd",
    .operands = {2},
    .infer = infer_gather_nd,
    .reference = run_gather_nd,
    .moves = Moves::first_operand,
};

Val gather(Val x, Val indices, int64_t axis, int64_t batch_dims) {
  return build(op::gather, {x, indices}, {{"axis", axis}, {"batch_dims", batch_dims}});
}

Val gather_nd(Val x, Val indices, Skip skip) {
  return build(op::gather_nd, {x, indices}, {{"skip", to_string(skip)}});
}

Skip skipped_indices(const Attrs& attrs) {
  const auto* found = std::ranges::find(kSkipNames, attrs.text("skip"));
  if (found == std::end(kSkipNames)) fail("{} is not a kind of index to skip", quote(attrs.text("skip")));
  return static_cast<Skip>(found - kSkipNames);
}

std::string to_string(Skip skip) { return std::string(kSkipNames[static_cast<int>(skip)]); }

Shape indexed_shape(const Shape& x, const Shape& indices) {
  require(indices.rank() != 0, "the indices should be vectors, not a scalar");
  const int64_t depth = indices[-1];
  if (depth == kUnknown || !x.has_rank()) return Shape::unranked();
  require(depth <= x.rank(), "an index of {} coordinates is too long for the shape {}", depth, x);
  return indices.slice(0, -1) + x.slice(static_cast<int>(depth));
}

void copy_slices(const Tensor& from, std::span<const int64_t> numbers, Tensor& to) {
  if (to.size() == 0) return;
  pick(from, {.picks = std::ssize(numbers), .slice_size = to.size() / std::ssize(numbers)}, numbers, to);
}

Ints slice_numbers(const Shape& x, const Tensor& indices, Skip skip) {
  const size_t depth = indices.dim(-1);
  const Ints coordinates = indices.to_ints();
  Ints numbers(size_between(indices.shape(), 0, indices.rank() - 1));
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = slice_number(x, std::span(coordinates).subspan(i * depth, depth), skip);
  }
  return numbers;
}

}  // namespace thaw::core
