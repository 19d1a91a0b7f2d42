#include "precision/outcomes.h"

#include <cmath>

#include "base/convert.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "precision/layers.h"

namespace thaw::core {
namespace {

using Values = std::unordered_set<const Value*>;

// Its operands, and what its regions use.
std::vector<const Value*> reads_of(const Node& node) {
  if (node.is(op::shape_of)) return {};
  std::vector<const Value*> reads(node.inputs().begin(), node.inputs().end());
  const auto add_results = [&](const Node& owner) {
    for (const auto& region : owner.regions())
      reads.insert(reads.end(), region->results().begin(), region->results().end());
  };
  add_results(node);
  for (const auto& region : node.regions()) {
    region->walk([&](const Node& inner) {
      if (!inner.is(op::shape_of)) reads.insert(reads.end(), inner.inputs().begin(), inner.inputs().end());
      add_results(inner);
    });
  }
  return reads;
}

// It makes indices of floats. A comparison is no such choice, as activations are spelled with them.
bool chooses(const Node& node) {
  const auto finds_indices = [](const Node& one) {
    return one.regions().empty() && !one.is(op::shape_of) && !one.is(op::cast) &&
           std::ranges::any_of(one.inputs(),
                               [](const Value* input) { return is_float(input->type.dtype); }) &&
           std::ranges::any_of(one.outputs(),
                               [](const auto& output) { return is_index(output->type.dtype); });
  };
  bool found = finds_indices(node);
  for (const auto& region : node.regions())
    region->walk([&](const Node& inner) { found |= finds_indices(inner); });
  return found;
}

// Whether it is a part of its first operand, such as one class's scores, which may all be near zero.
bool takes_part(const Node& node) {
  return node.op().is_view || node.is(op::slice) || node.is(op::strided_slice) || node.is(op::split);
}

}  // namespace

Outcomes::Outcomes(const Graph& graph) {
  Values affected;  // by a layer
  Values chosen;
  for (const Node& node : graph.nodes()) {
    const std::vector<const Value*> reads = reads_of(node);
    const auto reads_any = [&](const Values& set) {
      return std::ranges::any_of(reads, [&](const Value* read) { return set.contains(read); });
    };
    const bool is_affected = reads_any(affected);
    const bool is_chosen = reads_any(chosen) || (is_affected && chooses(node));
    const bool is_new_layer = !is_chosen && is_layer(node);
    if (is_new_layer) layers.insert(&node);
    for (const auto& output : node.outputs()) {
      if (is_affected || is_new_layer) affected.insert(output.get());
      if (is_chosen) chosen.insert(output.get());
    }
  }

  const Values results(graph.results().begin(), graph.results().end());
  Values wanted = results;
  Values reaching;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    bool passes_on = false;
    bool reaches = false;
    for (const auto& owned : node->outputs()) {
      const Value* output = owned.get();
      reaches |= reaching.contains(output);
      if (!wanted.contains(output) || !affected.contains(output)) continue;
      if (is_float(output->type.dtype) && !chosen.contains(output) &&
          (results.contains(output) || !takes_part(*node))) {
        values.push_back(output);
        reaches = true;
      } else {
        passes_on = precedes_choices = true;
      }
    }
    for (const Value* read : reads_of(*node)) {
      if (passes_on) wanted.insert(read);
      if (reaches) reaching.insert(read);
    }
    if (!reaches) layers.erase(&*node);
  }
}

Deviation Deviation::of(const Tensor& got, const Tensor& expected) {
  if (got.shape() != expected.shape()) return {INFINITY, INFINITY};
  const Tensor ours = convert(got, DType::float32);
  const Tensor theirs = convert(expected, DType::float32);
  const float* a = ours.data<float>();
  double magnitude = 0;
  double largest = 0;
  double squares = 0;
  for (const float b : theirs.elements<float>()) {
    const double difference = *a == b || (std::isnan(*a) && std::isnan(b)) ? 0 : std::fabs(double{*a} - b);
    if (!std::isfinite(difference)) return {INFINITY, INFINITY};
    if (std::isfinite(b)) magnitude = std::max<double>(magnitude, std::fabs(b));
    largest = std::max(largest, difference);
    squares += difference * difference;
    ++a;
  }
  if (largest == 0) return {};
  return {largest / magnitude, std::sqrt(squares / static_cast<double>(got.size())) / magnitude};
}

}  // namespace thaw::core
