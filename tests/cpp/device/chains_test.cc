#include <gmock/gmock.h>

#include <limits>

#include "base/convert.h"
#include "device/check.h"
#include "ops/formula.h"

namespace thaw::core::device {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<DType> real_types() {
  std::vector<DType> types;
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i) types.push_back(static_cast<DType>(i));
  return types;
}

// The values at which kernels differ. Their number is odd, so that the last pack is not full.
Tensor hard_values(DType dtype) {
  static const std::vector<double> floats{
      0,     -0.0,   1,      -1,    0.5,   -0.5,  1.5,       2.5,        -2.5,        0.3,  -0.7,
      3,     -7,     6.5,    300.7, -200,  7e4,   3e9,       -3e9,       1e19,        3e19, 1e-6,
      1e-30, -1e-25, 1e-200, 1e30,  1e300, 65519, kInfinity, -kInfinity, std::nan("")};
  static const Ints integers{0,     1,      -1,        2,         3,          -3,        7,
                             -7,    8,      31,        33,        127,        -128,      255,
                             32767, -32768, INT32_MAX, INT32_MIN, 0x20000001, INT64_MAX, INT64_MIN};
  if (!is_float(dtype)) return convert(Tensor::of_ints(integers), dtype);
  Tensor values = Tensor::allocate(DType::float64, {std::ssize(floats)});
  std::ranges::copy(floats, values.data<double>());
  return convert(values, dtype);
}

Tensor reference(const OpDef& op, const Attrs& attrs, const std::vector<Tensor>& inputs) {
  return evaluate(op, attrs, inputs).front();
}

// A GPU's mathematical functions are within four units of the last place, and some results take two.
double tolerance_of(DType dtype) {
  if (!tests_a_gpu()) return 0;
  return dtype == DType::float64   ? 4e-15
         : dtype == DType::float32 ? 2e-6
         : dtype == DType::float16 ? 1e-3
                                   : 8e-3;
}

// Element by element, as `agree` would let the largest hide the others.
testing::AssertionResult same(const Tensor& got, const Tensor& want) {
  if (!is_float(want.dtype()) || got.dtype() != want.dtype() || got.shape() != want.shape())
    return agree(got, want);
  const Tensor a = convert(got, DType::float64), b = convert(want, DType::float64);
  const double least = tests_a_gpu() && want.dtype() == DType::float16 ? 0x1p-24 : 0;
  const double tolerance = tolerance_of(want.dtype());
  for (int64_t i = 0; i < want.size(); ++i) {
    const double x = a.data<double>()[i], y = b.data<double>()[i];
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    if (std::isinf(y) || !(std::fabs(x - y) <= tolerance * std::fabs(y) + least))
      return testing::AssertionFailure() << "element " << i << " is " << x << ", not " << y;
  }
  return testing::AssertionSuccess();
}

// Nodes that go into one graph, so that a GPU compiles their kernels side by side.
class Cases {
 public:
  void add(const OpDef& op, const Attrs& attrs, const std::vector<Tensor>& operands) {
    Vals inputs;
    for (const Tensor& operand : operands) inputs.push_back(input(operand));
    results_.push_back(build(op, inputs, attrs));
  }
  Val input(const Tensor& tensor) {
    inputs_.push_back(tensor);
    return builder_.parameter({tensor.dtype(), tensor.shape()});
  }
  void add(Val result) { results_.push_back(result); }

  void expect_as_reference() {
    builder_.set_results(results_);
    std::vector<std::string> names;
    for (const Val& result : results_) {
      const Node& node = *result.value()->producer();
      names.push_back(node.attrs().has("function") ? node.attrs().text("function") : node.describe());
    }
    const std::vector<Tensor> wanted = run_plainly(*graph_, inputs_);
    const auto executable = on_device(std::move(graph_));
    const std::vector<Tensor> got = executable->run(inputs_, {});
    for (size_t i = 0; i < got.size(); ++i)
      EXPECT_TRUE(same(got[i], wanted[i])) << names[i] << " " << to_string(wanted[i]);
    AllGenerated observer;
    executable->run(inputs_, {.observer = &observer});
  }

 private:
  struct AllGenerated : Observer {
    void on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> /*inputs*/,
                 std::span<Tensor* const> /*outputs*/, double /*seconds*/) override {
      EXPECT_EQ(kernel, "generated") << node.describe();
    }
  };

  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Builder builder_{*graph_};
  std::vector<Tensor> inputs_;
  Vals results_;
};

bool is_defined(const OpDef& op, const Attrs& attrs, const std::vector<Tensor>& operands) {
  try {
    return static_cast<bool>(reference(op, attrs, operands));
  } catch (const Error&) {
    return false;
  }
}

// Each element that is not `comparison` to zero becomes 1.
Tensor only(Binary comparison, const Tensor& x) {
  const Tensor kept =
      reference(op::binary, {{"function", to_string(comparison)}}, {x, Tensor::of_number(0, x.dtype())});
  return reference(op::select, {}, {kept, x, Tensor::of_number(1, x.dtype())});
}

class ChainsOfType : public testing::TestWithParam<DType> {};

TEST_P(ChainsOfType, GiveEveryFunctionOfOneOperand) {
  Cases cases;
  const Tensor x = hard_values(GetParam());
  for (int i = 0; i <= static_cast<int>(Unary::conj); ++i) {
    const Attrs attrs{{"function", to_string(static_cast<Unary>(i))}, {"alpha", 0.3}};
    if (is_defined(op::unary, attrs, {x})) cases.add(op::unary, attrs, {x});
  }
  cases.expect_as_reference();
}

TEST_P(ChainsOfType, GiveEveryFunctionOfTwoOperands) {
  Cases cases;
  const Tensor x = hard_values(GetParam());
  for (int i = 0; i < static_cast<int>(Binary::complex); ++i) {
    const auto function = static_cast<Binary>(i);
    Tensor y = x;
    if (is_integer(x.dtype()) && function >= Binary::div && function <= Binary::pow)
      y = only(function == Binary::pow ? Binary::greater_equal : Binary::not_equal, x);
    const Attrs attrs{{"function", to_string(function)}};
    if (function != Binary::next_after && is_defined(op::binary, attrs, {x, y}))
      cases.add(op::binary, attrs, {x.reshaped({x.size(), 1}), y});
  }
  cases.expect_as_reference();
}

TEST_P(ChainsOfType, CastAndSelect) {
  Cases cases;
  const Tensor x = hard_values(GetParam());
  for (const DType to : real_types()) {
    if (to != x.dtype()) cases.add(op::cast, {{"dtype", to}}, {x});
  }
  const Tensor condition = hard_values(DType::boolean);
  cases.add(op::select, {}, {condition.reshaped({condition.size(), 1, 1}), x.reshaped({x.size(), 1}), x});
  cases.expect_as_reference();
}

INSTANTIATE_TEST_SUITE_P(Chains, ChainsOfType, testing::ValuesIn(real_types()),
                         [](const auto& info) { return std::string(to_string(info.param)); });

TEST(Chains, GiveEveryActivation) {
  Cases cases;
  for (int kind = 1; kind <= FusedActivation::abs; ++kind)
    cases.add(activate(cases.input(hard_values(DType::float32)),
                       {static_cast<FusedActivation::Kind>(kind), -0.25, 2}));
  cases.expect_as_reference();
}

// The C library's functions are left out, as they were not written for a processor that flushes.
TEST(Chains, FlushDenormals) {
  Cases cases;
  for (const auto& [dtype, tiny] : {std::pair(DType::float32, 1e-40), std::pair(DType::float64, 1e-310)}) {
    const Val x = cases.input(Tensor::of_number(tiny, dtype));
    const Val root = cases.input(Tensor::of_number(std::sqrt(tiny), dtype));
    for (const Val result : {x * 1e30, greater(x, 0), cast(x, DType::boolean), square(root)})
      cases.add(result);
  }
  cases.expect_as_reference();
}

TEST(Chains, BroadcastInEveryWay) {
  Random random(1);
  Cases cases;
  for (int i = 0; i < 120; ++i) {
    Shape a, b;
    for (int64_t axis = random.between(1, 5); axis > 0; --axis) {
      const int64_t size = random.pick({2, 3, 4, 8}), lacking = random.between(0, 2);
      a.push_back(lacking == 1 ? 1 : size);
      if (lacking != 2 || b.rank() > 0) b.push_back(lacking == 2 ? 1 : size);
    }
    const DType dtype = random.pick({DType::float32, DType::float16, DType::int8, DType::float64});
    cases.add(op::binary, {{"function", "sub"}},
              {convert(random.floats(a, -50, 50), dtype), convert(random.floats(b, -50, 50), dtype)});
  }
  cases.expect_as_reference();
}

TEST(Chains, JoinStepsAndTakeConstantsAsNumbers) {
  const auto kernels = check([](Builder& b) {
    const Val x = float_input(b, {kUnknown, 50, 12});
    const Val scale = b.constant(Random(2).floats({12}));
    const Val y = relu6(x * scale + 0.25) / (sigmoid(float_input(b, {50, 1})) + x * x);
    return Vals{y, select(less(y, 0.5), 2, x), floor_mod(cast(x * 100, DType::int32), -7)};
  });
  EXPECT_EQ(kernels, std::set<std::string>{"generated"});
}

TEST(Chains, LeaveTooManyAlternatingAxesToTheHost) {
  const auto kernels = check(
      [](Builder& b) {
        return Vals{float_input(b, {2, 1, 2, 1, 2, 1}) + float_input(b, {1, 3, 1, 3, 1, 3})};
      },
      {.may_use_host = true});
  EXPECT_EQ(kernels, std::set<std::string>{"cpu"});
}

TEST(Chains, ReadBytesAsAnotherType) {
  check([](Builder& b) { return Vals{bitcast(float_input(b, {5, 3}) * 2, DType::uint8)}; });
}

TEST(Chains, FailOnWhatIntegersCannotDo) {
  for (const Binary function :
       {Binary::div, Binary::floor_div, Binary::mod, Binary::floor_mod, Binary::pow}) {
    const auto executable = on_device(make_graph([&](Builder& b) {
      const Val x = cast(float_input(b, {1001}), DType::int32);
      return Vals{binary(function, x + 1, x)};
    }));
    Tensor x = Random(3).floats({1001}, 1, 9);
    EXPECT_NO_THROW(executable->run({x}, {}));
    x.data<float>()[1000] = function == Binary::pow ? -1 : 0;
    EXPECT_THAT([&] { executable->run({x}, {}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("an integer is")));
  }
}

}  // namespace
}  // namespace thaw::core::device
