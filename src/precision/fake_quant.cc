#include "precision/fake_quant.h"

#include "ops/quantize.h"
#include "rewrite/driver.h"
#include "rewrite/match.h"

namespace thaw::core {
namespace {

constexpr double kSlack = 1e-3;  // of a level

// x * slope + offset.
struct Line {
  double slope = 1;
  double offset = 0;
};

std::optional<double> number_on_right(const Node* node) {
  return node && node->is(op::binary) ? known_scalar(node->input(1)) : std::nullopt;
}

// Goes back from `node` over arithmetic with known numbers, and gives what it does.
Line trace_line(const Node*& node) {
  Line line;
  for (; const std::optional<double> number = number_on_right(node); node = node->input(0)->producer()) {
    const Binary function = binary_function(node->attrs());
    if (function == Binary::add || function == Binary::sub) {
      line.offset += line.slope * (function == Binary::add ? *number : -*number);
    } else if (function == Binary::mul || function == Binary::div) {
      line.slope *= function == Binary::mul ? *number : 1 / *number;
    } else {
      break;
    }
  }
  return line;
}

bool is_near(double a, double b) { return std::abs(a - b) <= kSlack; }

// round(clamp(x, low, high) / step) * step, however the division and the rounding are spelled.
Replacement recognise_fake_quant(Node& node, Builder& builder) {
  const std::optional<double> step = number_on_right(&node);
  const Node* rounding = node.input(0)->producer();
  const bool is_floor = is_unary(rounding, Unary::floor);
  if (!is_binary(&node, Binary::mul) || node.output()->type.dtype != DType::float32 || !step ||
      !std::isnormal(static_cast<float>(*step)) || *step < 0 ||
      (!is_floor && !is_unary(rounding, Unary::round))) {
    return {};
  }
  const Node* lower = rounding->input(0)->producer();
  const Line line = trace_line(lower);
  const Node* upper = is_binary(lower, Binary::maximum) ? lower->input(0)->producer() : nullptr;
  const std::optional<double> low = number_on_right(lower);
  const std::optional<double> high = number_on_right(upper);
  if (!is_binary(upper, Binary::minimum) || !low || !high) return {};

  const double lowest = std::round(*low / *step);
  const double highest = std::round(*high / *step);
  if (!is_near(line.slope * *step * Levels::kHighest, Levels::kHighest) ||
      !is_near(line.offset, is_floor ? 0.5 : 0) ||
      !(lowest <= 0 && highest >= 0 && highest - lowest <= Levels::kHighest)) {
    return {};
  }
  const Levels levels{static_cast<float>(*step), static_cast<int>(-lowest)};
  Val x(builder, upper->input(0));
  if (highest - lowest < Levels::kHighest) x = minimum(x, *high);
  return dequantize(quantize(x, levels), levels);
}

}  // namespace

void adopt_fake_quantization(Graph& graph) {
  rewrite(graph, {{"recognise_fake_quant", &op::binary, recognise_fake_quant}});
}

}  // namespace thaw::core
