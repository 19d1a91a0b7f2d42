#include "ops/formula.h"

#include "ops/eager.h"
#include "ops/matmul.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

constexpr size_t kIntsPerStep = 8;

Shape infer_step(const FormulaStep& step, const std::vector<Shape>& shapes) {
  const auto [first, second, third] = step.arguments;
  const Shape& x = shapes[first];
  switch (step.kind) {
    case FormulaStep::combine:
      return broadcast(x, shapes[second]);
    case FormulaStep::select:
      return broadcast(x, broadcast(shapes[second], shapes[third]));
    case FormulaStep::columns:
      return {x[0], step.width};
    case FormulaStep::product:
    case FormulaStep::joined_product: {
      const Shape product{x[0], shapes[second][1]};
      if (third == FormulaStep::kNone) return product;
      return step.kind == FormulaStep::product ? broadcast(product, shapes[third])
                                               : merge(product, shapes[third]);
    }
    default:
      return x;
  }
}

Tensor evaluate_step(const FormulaStep& step, const std::vector<Tensor>& values) {
  const auto [first, second, third] = step.arguments;
  const Tensor& x = values[first];
  switch (step.kind) {
    case FormulaStep::combine:
      return compute(step.function, x, values[second]);
    case FormulaStep::select:
      return evaluate(op::select, {}, {compute(Binary::not_equal, x, 0), values[second], values[third]})
          .front();
    case FormulaStep::columns:
      return evaluate(op::slice, {},
                      {x, Tensor::of_ints(Ints{0, step.index}), Tensor::of_ints(Ints{-1, step.width})})
          .front();
    case FormulaStep::product:
    case FormulaStep::joined_product: {
      const Tensor product =
          evaluate(op::matmul, {{"transpose_a", false}, {"transpose_b", false}}, {x, values[second]}).front();
      return third == FormulaStep::kNone ? product : compute(Binary::add, product, values[third]);
    }
    default:
      return step.activation(x);
  }
}

// All of its operands take part in the result.
void infer_formula(Infer& in) {
  Shape shape = in.shape(0);
  for (int i = 1; i < in.count(); ++i) shape = broadcast(shape, in.shape(i));
  in.result(in.common_dtype(0, in.count()), shape);
}

void run_formula(KernelCall& k) {
  const auto operand = [&](const FormulaStep& step) { return k[static_cast<int>(step.index)]; };
  k.set_output(0, evaluate_steps(read_steps(k.attrs), operand).back());
}

}  // namespace

const OpDef op::formula{"Formula", {1, Arity::kAny}, infer_formula, run_formula};

bool is_arithmetic(Binary function) {
  return function <= Binary::div || function == Binary::minimum || function == Binary::maximum;
}

std::optional<FormulaStep> step_of(const Node& node) {
  if (const std::optional<FusedActivation> activation = activation_of(node))
    return FormulaStep{.kind = FormulaStep::activate,
                       .arguments = {0, FormulaStep::kNone, FormulaStep::kNone},
                       .activation = *activation};
  if (!node.is(op::binary) || node.output()->type.dtype != DType::float32) return std::nullopt;
  const Binary function = binary_function(node.attrs());
  if (!is_arithmetic(function)) return std::nullopt;
  return FormulaStep{
      .kind = FormulaStep::combine, .arguments = {0, 1, FormulaStep::kNone}, .function = function};
}

FormulaSteps steps_of(const Node& node) {
  if (node.is(op::formula)) return read_steps(node.attrs());
  const std::optional<FormulaStep> own = step_of(node);
  if (!own) return {};
  FormulaSteps steps(node.inputs().size());
  for (size_t i = 0; i < steps.size(); ++i) steps[i].index = static_cast<int64_t>(i);
  steps.push_back(*own);
  return steps;
}

Attrs to_attrs(const FormulaSteps& steps) {
  Ints ints;
  std::vector<double> numbers;
  ints.reserve(kIntsPerStep * steps.size());
  numbers.reserve(2 * steps.size());
  for (const FormulaStep& step : steps) {
    ints.insert(ints.end(), {step.kind, step.arguments[0], step.arguments[1], step.arguments[2], step.index,
                             step.width, static_cast<int64_t>(step.function), step.activation.kind});
    numbers.insert(numbers.end(), {step.activation.a, step.activation.b});
  }
  return {{"steps", ints}, {"numbers", numbers}};
}

FormulaSteps read_steps(const Attrs& attrs) {
  const Ints& ints = attrs.ints("steps");
  const auto& numbers = attrs.get<std::vector<double>>("numbers");
  FormulaSteps steps(ints.size() / kIntsPerStep);
  for (size_t i = 0; i < steps.size(); ++i) {
    const int64_t* own = &ints[i * kIntsPerStep];
    steps[i] = {static_cast<FormulaStep::Kind>(own[0]),
                {own[1], own[2], own[3]},
                own[4],
                own[5],
                static_cast<Binary>(own[6]),
                {static_cast<FusedActivation::Kind>(own[7]), numbers[2 * i], numbers[2 * i + 1]}};
  }
  return steps;
}

std::vector<Shape> infer_steps(const FormulaSteps& steps, FunctionRef<Shape(const FormulaStep&)> leaf) {
  std::vector<Shape> shapes;
  shapes.reserve(steps.size());
  for (const FormulaStep& step : steps)
    shapes.push_back(step.arguments[0] == FormulaStep::kNone ? leaf(step) : infer_step(step, shapes));
  return shapes;
}

std::vector<Tensor> evaluate_steps(const FormulaSteps& steps, FunctionRef<Tensor(const FormulaStep&)> leaf) {
  std::vector<Tensor> values;
  values.reserve(steps.size());
  for (const FormulaStep& step : steps)
    values.push_back(step.arguments[0] == FormulaStep::kNone ? leaf(step) : evaluate_step(step, values));
  return values;
}

}  // namespace thaw::core
