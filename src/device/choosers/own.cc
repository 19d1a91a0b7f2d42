#include "device/choosers/own.h"

#include "base/convert.h"

namespace thaw::core::device {

using kernels::Element;

std::optional<Element> element_of(DType dtype) {
  if (dtype == DType::float32) return Element::float32;
  if (dtype == DType::float16) return Element::float16;
  if (dtype == DType::int32) return Element::int32;
  if (dtype == DType::int64) return Element::int64;
  if (dtype == DType::uint8 || dtype == DType::boolean) return Element::uint8;
  return std::nullopt;
}

bool takes_floats(const Node& node) { return is_single_or_half(node.input(0)->type.dtype); }

bool is_indexable(const Site& site) {
  const auto fits = [](const Type& type) {
    const auto is_small = [](int64_t count) { return count <= kernels::kMostElements; };
    return std::ranges::all_of(type.shape, is_small) && is_small(type.shape.size());
  };
  return std::ranges::all_of(site.inputs, fits) && std::ranges::all_of(site.outputs, fits);
}

kernels::Activation activation_for(const FusedActivation& activation) {
  static_assert(int{kernels::Activation::gelu_tanh} == FusedActivation::gelu_tanh &&
                int{kernels::Activation::abs} == FusedActivation::abs);
  return {static_cast<kernels::Activation::Kind>(activation.kind), static_cast<float>(activation.a),
          static_cast<float>(activation.b)};
}

int64_t unit_width(std::initializer_list<int64_t> byte_counts) {
  int64_t all = sizeof(kernels::Unit);
  for (const int64_t bytes : byte_counts) all |= bytes;
  return all & -all;
}

kernels::Unit unit_of(const Tensor& scalar, DType dtype) {
  const Tensor element = convert(scalar, dtype);
  kernels::Unit unit;
  for (size_t at = 0; at < sizeof unit; at += element.byte_size())
    std::memcpy(reinterpret_cast<char*>(&unit) + at, element.bytes(), element.byte_size());
  return unit;
}

DeviceKernel launching(std::string_view name, const Site& site, const Launch& launch,
                       std::vector<size_t> operands) {
  return {name, [routine = site.device.make(launch), operands = std::move(operands)](Call& call) {
            std::vector<Tensor> buffers;
            for (const size_t i : operands) buffers.push_back(call[i]);
            buffers.push_back(call.output());
            call.lane.launch(routine, buffers);
          }};
}

RoutinePtr make_clearing(Device& device, int64_t words) {
  return device.make({kernels::Range{Element::int32}, words});
}

TopK::TopK(Device& device, const kernels::Ranking& ranking, int64_t rows) {
  using kernels::Divisor;
  const auto lists_of = [&](int64_t span) {
    span = std::min<int64_t>(span, ranking.length);
    return kernels::Ranking::Lists{narrow(span), Divisor(ceil_div(ranking.length, span)),
                                   Divisor(std::min<int64_t>(span, ranking.k))};
  };
  const auto keys_in = [&](const kernels::Ranking::Lists& lists) {
    return lists.count.value == 1 ? 0 : rows * lists.count.value * lists.room.value;
  };
  auto lists = lists_of(kernels::SortSpans::kSpan);
  passes_.push_back(
      {device.make({kernels::SortSpans{ranking, lists}, rows * lists.count.value}), keys_in(lists)});
  while (lists.count.value > 1) {
    const auto longer = lists_of(int64_t{lists.span} * kernels::MergeLists::kWays);
    passes_.push_back(
        {device.make({kernels::MergeLists{ranking, lists, longer}, keys_in(lists)}), keys_in(longer)});
    lists = longer;
  }
}

void TopK::run(Lane& lane, const Tensor& x, const Tensor& values, const Tensor& indices) const {
  Tensor from;
  for (const auto& [routine, keys] : passes_) {
    const Tensor to = keys > 0 ? lane.allocate(DType::uint64, {keys}) : Tensor();
    lane.launch(routine, {x, values, indices, to, from});
    from = to;
  }
}

}  // namespace thaw::core::device
