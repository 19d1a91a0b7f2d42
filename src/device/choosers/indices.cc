// Ops that take or give positions.
#include <numeric>

#include "device/choosers/own.h"
#include "device/choosers/tables.h"
#include "ops/gather.h"
#include "ops/known.h"
#include "ops/order.h"
#include "ops/positions.h"
#include "ops/range.h"
#include "ops/scatter.h"

namespace thaw::core::device {
namespace {

using kernels::Divisor;
using kernels::Element;

bool is_index_element(DType dtype) { return is_index(dtype) || dtype == DType::uint8; }

bool takes_indices(const Node& node) {
  return is_plain(node.input(0)->type.dtype) && is_index_element(node.input(1)->type.dtype);
}

// Operand 0 is indexed along its axes from `first` up to `last`.
DeviceKernel gathering(const Site& site, int batch_dims, int first, int last, int64_t picks, Skip skip,
                       std::string message) {
  const Shape& x = site.shape(0);
  if (!is_indexable(site) || last - first > int{kernels::kMostAxes}) return {};
  const auto element = static_cast<int64_t>(element_size(site.outputs[0].dtype));
  const int64_t slice = size_between(x, last, x.rank()) * element, width = unit_width({slice});
  kernels::Gather gather{narrow(width),
                         *element_of(site.inputs[1].dtype),
                         skip != Skip::none,
                         skip == Skip::out_of_range,
                         Divisor(size_between(x, batch_dims, first)),
                         Divisor(picks),
                         Divisor(slice / width)};
  for (int axis = first; axis < last; ++axis) gather.dims[gather.depth++] = narrow(x[axis]);
  return {"gather", [routine = site.device.make({gather, site.outputs[0].shape.size() * element / width}),
                     message = std::move(message)](Call& call) {
            call.lane.launch(routine, {call[0], call[1], call.output(), call.fault(message)});
          }};
}

DeviceKernel choose_gather(const Site& site) {
  const Shape &x = site.shape(0), &indices = site.shape(1);
  const int axis = x.normalize_axis(site.node.attrs().integer("axis"));
  const int64_t given = site.node.attrs().integer("batch_dims");
  const auto batch_dims = static_cast<int>(given < 0 ? given + indices.rank() : given);
  if (site.value(1) && indices.size() == 1 && size_between(x, 0, axis) == 1) {
    if (const int64_t index = site.value(1).to_int(); index >= 0 && index < x[axis]) {
      return {"view", [index, shape = site.outputs[0].shape](Call& call) {
                call.set_output(0, call[0].subrange(index * shape.size(), shape));
              }};
    }
  }
  return gathering(site, batch_dims, axis, axis + 1, size_between(indices, batch_dims, indices.rank()),
                   Skip::none, fmt::format("an index is out of range for axis {} of the shape {}", axis, x));
}

DeviceKernel choose_gather_nd(const Site& site) {
  const Shape& indices = site.shape(1);
  return gathering(site, 0, 0, static_cast<int>(indices[-1]), size_between(indices, 0, indices.rank() - 1),
                   skipped_indices(site.node.attrs()),
                   fmt::format("an index is out of range for the shape {}", site.shape(0)));
}

bool takes_one_hot(const Node& node) {
  return is_index_element(node.input(0)->type.dtype) && is_plain(node.output()->type.dtype);
}

DeviceKernel choose_one_hot(const Site& site) {
  if (!is_indexable(site)) return {};
  const Shape& y = site.outputs[0].shape;
  const DType dtype = site.outputs[0].dtype;
  const int axis = y.normalize_axis(site.node.attrs().integer("axis"));
  const kernels::OneHot one_hot{unit_of(site.value(2), dtype),
                                unit_of(site.value(3), dtype),
                                static_cast<uint32_t>(element_size(dtype)),
                                *element_of(site.inputs[0].dtype),
                                Divisor(y[axis]),
                                Divisor(size_between(y, axis + 1, y.rank()))};
  return launching("one_hot", site, {one_hot, y.size()});
}

bool takes_range(const Node& node) {
  return is_index(node.output()->type.dtype) || node.output()->type.dtype == DType::float32;
}

DeviceKernel choose_range(const Site& site) {
  if (!is_indexable(site)) return {};
  kernels::Range range{*element_of(site.outputs[0].dtype)};
  if (range.type == Element::float32) {
    range.real_start = site.value(0).item<float>();
    range.real_step = site.value(2).item<float>();
  } else {
    range.start = site.value(0).to_int();
    range.step = site.value(2).to_int();
  }
  return launching("range", site, {range, site.outputs[0].shape.size()}, {});
}

bool takes_nonzero(const Node& node) { return element_of(node.input(0)->type.dtype).has_value(); }

DeviceKernel choose_nonzero(const Site& site) {
  constexpr int64_t kMostBlocks = 1024;
  const Shape& x = site.shape(0);
  if (!is_indexable(site) || x.rank() > int{kernels::kMostAxes} ||
      x.size() * x.rank() > kernels::kMostElements)
    return {};
  const int64_t span = round_up(ceil_div(x.size(), kMostBlocks), kernels::Nonzero::kTile);
  const int64_t blocks = ceil_div(x.size(), span);
  kernels::Nonzero nonzero{*element_of(site.inputs[0].dtype), false, narrow(x.size()), narrow(span)};
  for (const int64_t dim : x) nonzero.dims[nonzero.rank++] = Divisor(dim);
  const RoutinePtr count = site.device.make({nonzero, blocks});
  nonzero.writes = true;
  return {"nonzero",
          [count, write = site.device.make({nonzero, blocks}), blocks, rank = x.rank()](Call& call) {
            const Tensor counts = call.lane.allocate(DType::int32, {blocks});
            call.lane.launch(count, {call[0], counts});
            const Ints found = call.lane.download(counts).to_ints();
            const Tensor coordinates = call.output(0, {std::reduce(found.begin(), found.end()), rank});
            if (coordinates.size() > 0) call.lane.launch(write, {call[0], counts, coordinates});
          }};
}

bool takes_top_k(const Node& node) {
  const DType dtype = node.input(0)->type.dtype;
  return (dtype == DType::float32 || dtype == DType::int32) && is_index(node.output(1)->type.dtype);
}

DeviceKernel choose_top_k(const Site& site) {
  constexpr int64_t kLongestHeap = 4096;  // as one thread goes through a whole row
  const int64_t length = site.shape(0)[-1], k = site.outputs[0].shape[-1],
                rows = site.shape(0).size() / length;
  const bool sorts = site.node.attrs().flag("sorted") || k == length;
  // The lists of a row may have room for nearly twice its length.
  if (site.shape(0).size() > kernels::kMostElements / 2 || (!sorts && length > kLongestHeap)) return {};
  const kernels::Ranking ranking{site.inputs[0].dtype == DType::float32, *element_of(site.outputs[1].dtype),
                                 narrow(length), narrow(k)};
  const auto sorter = sorts ? std::optional(TopK(site.device, ranking, rows)) : std::nullopt;
  const RoutinePtr heap =
      !sorts || ranking.is_float ? site.device.make({kernels::HeapTopK{ranking, sorts}, rows}) : nullptr;
  return {"top_k", [sorter, heap, heaps = Shape{rows, k + 1}](Call& call) {
            const Tensor values = call.output(0), indices = call.output(1);
            if (sorter) sorter->run(call.lane, call[0], values, indices);
            if (heap)
              call.lane.launch(heap, {call[0], values, indices, call.lane.allocate(DType::uint32, heaps)});
          }};
}

}  // namespace

DeviceOps index_ops() {
  return {
      {&op::gather, takes_indices, choose_gather, 0, Halves::moves},
      {&op::gather_nd, takes_indices, choose_gather_nd, 0, Halves::moves},
      {&op::one_hot, takes_one_hot, choose_one_hot, 0b1110},
      {&op::range, takes_range, choose_range, 0b111},
      {&op::nonzero, takes_nonzero, choose_nonzero},
      {&op::top_k, takes_top_k, choose_top_k, 0b10},
  };
}

}  // namespace thaw::core::device
