// Computes before the run what does not depend on it.
#include <cstdlib>
#include <cstring>

#include "ir/infer.h"
#include "ops/gather.h"
#include "ops/layout.h"
#include "ops/positions.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

// A result may be this much larger than its inputs, or this small, to be worth keeping as a constant.
constexpr double kMostGrowth = 8;
constexpr double kAlwaysFoldedBytes = 4 << 20;

double bytes_of(const Type& type) {
  return static_cast<double>(type.shape.size()) * static_cast<double>(element_size(type.dtype));
}

bool is_worth_folding(const Node& node) {
  if (node.is(op::widen_weights)) return false;
  double input_bytes = 0;
  double output_bytes = 0;
  for (const Value* input : node.inputs()) {
    if (!input->type.known_value()) return false;
    input_bytes += bytes_of(input->type);
  }
  for (const auto& output : node.outputs()) {
    if (is_object(output->type.dtype)) return false;
    if (output->type.shape.is_static()) output_bytes += bytes_of(output->type);
  }
  return output_bytes <= std::max(kAlwaysFoldedBytes, kMostGrowth * input_bytes);
}

// Inference has found the elements already, as for the shape of a tensor of known size.
Replacement fold_known_results(Node& node, Builder& builder) {
  const auto is_known = [](const auto& output) { return output->type.known_value() != nullptr; };
  if (node.effects() != 0 || !std::ranges::all_of(node.outputs(), is_known)) return {};
  Vals constants;
  for (const auto& output : node.outputs()) constants.push_back(builder.constant(output->type.value));
  return constants;
}

Replacement fold_constants(Node& node, Builder& builder) {
  const auto results = is_worth_folding(node) ? try_evaluate(node) : std::nullopt;
  if (!results) return {};
  Vals constants;
  for (const Tensor& result : *results) constants.push_back(builder.constant(result));
  return constants;
}

// The length of the vector that `indices` [count, 1] are positions in, if they are a choice among a
// Nonzero's.
int64_t length_indexed_by(const Value* indices) {
  const Node* choice = indices->produced_by(op::gather);
  const Node* search = (choice ? choice->input(0) : indices)->produced_by(op::nonzero);
  if (!search || search->input(0)->type.shape.rank() != 1) return kUnknown;
  return indices->type.shape.rank() == 2 && indices->type.shape[1] == 1 ? search->input(0)->type.shape[0]
                                                                        : kUnknown;
}

// keras-retinanet looks each box's label up in a table, as long as the anchors, that holds one class
// throughout. For 80 classes these would be a fifth of a plan.
Replacement fold_uniform_table(Node& node, Builder& builder) {
  const Tensor* table = node.input(0)->constant();
  if (!table || table->rank() != 1 || table->size() <= kMostTrackedElements || !is_plain(table->dtype()) ||
      length_indexed_by(node.input(1)) != table->size()) {
    return {};
  }
  const size_t step = element_size(table->dtype());
  if (std::memcmp(table->bytes(), table->bytes() + step, table->byte_size() - step) != 0) return {};
  return broadcast_to(builder.constant(table->row(0).clone()),
                      slice_axis(shape_of(Val(builder, node.input(1))), 0, 0, 1));
}

}  // namespace

Rules folding_rules() {
  // A switch for tests: a graph without inputs would fold away, and never reach the executor's kernels.
  const char* no_fold = std::getenv("THAW_NO_FOLD");
  if (no_fold && std::string_view(no_fold) == "1") return {};
  return {{"fold_known_results", nullptr, fold_known_results},
          {"fold_constants", nullptr, fold_constants},
          {"fold_uniform_table", &op::gather_nd, fold_uniform_table}};
}

}  // namespace thaw::core
