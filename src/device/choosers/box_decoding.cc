#include "ops/box_decoding.h"

#include "device/choosers/own.h"
#include "device/choosers/tables.h"

namespace thaw::core::device {
namespace {

using kernels::DecodeBoxes;
using Step = DecodeBoxes::Step;

static_assert(DecodeBoxes::kRank == BoxDecoding::kMostRank &&
              DecodeBoxes::kMostSteps == BoxDecoding::kMostSteps &&
              BoxDecoding::kMostOperands < kernels::kMostBuffers);

DecodeBoxes::Access access_for(const BoxAccess& access) {
  DecodeBoxes::Access narrowed{narrow(access.offset), {}};
  for (int i = 0; i < DecodeBoxes::kRank; ++i) narrowed.strides[i] = narrow(access.strides[i]);
  return narrowed;
}

Step::Kind kind_for(Binary function) {
  if (function == Binary::add) return Step::add;
  if (function == Binary::sub) return Step::sub;
  if (function == Binary::mul) return Step::mul;
  if (function == Binary::div) return Step::div;
  if (function == Binary::minimum) return Step::minimum;
  if (function == Binary::maximum) return Step::maximum;
  panic("boxes cannot be decoded by {}", to_string(function));
}

Step step_for(const FormulaStep& step, const BoxDecoding& decoding) {
  const auto first = static_cast<uint8_t>(step.arguments[0]);
  if (step.kind == FormulaStep::activate)
    return {Step::activate, first, first, activation_for(step.activation), {}};
  if (step.kind == FormulaStep::combine)
    return {kind_for(step.function), first, static_cast<uint8_t>(step.arguments[1]), {}, {}};
  const auto& [operand, access] = decoding.reads[step.index];
  return {Step::read, static_cast<uint8_t>(operand + 1), 0, {}, access_for(access)};
}

DeviceKernel choose_decode_boxes(const Site& site) {
  if (!is_indexable(site)) return {};
  const BoxDecoding decoding = BoxDecoding::of(site.node.attrs());
  const Shape grid = decoding.grid();
  DecodeBoxes body{};
  for (int axis = 0; axis < grid.rank(); ++axis) body.grid[axis] = kernels::Divisor(grid[axis]);
  body.first_edge = access_for(decoding.place_of(0));
  body.edge_stride = narrow(decoding.place_of(1).offset);
  for (int64_t edge = 0; edge < BoxDecoding::kEdges; ++edge)
    body.edges[edge] = static_cast<uint8_t>(decoding.edges[edge]);
  for (const FormulaStep& step : decoding.steps) body.steps[body.step_count++] = step_for(step, decoding);
  return {"decode boxes",
          [routine = site.device.make({body, grid.size()}), count = site.inputs.size()](Call& call) {
            std::vector buffers{call.output()};
            for (size_t i = 0; i < count; ++i) buffers.push_back(call[i]);
            call.lane.launch(routine, buffers);
          }};
}

}  // namespace

DeviceOps box_decoding_ops() { return {{&op::decode_boxes, nullptr, choose_decode_boxes}}; }

}  // namespace thaw::core::device
