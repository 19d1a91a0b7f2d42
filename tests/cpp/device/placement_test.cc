#include "device/placement.h"

#include "base/convert.h"
#include "device/check.h"
#include "device/halves.h"
#include "device/min_cut.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/linalg.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace thaw::core::device {
namespace {

// An op that only the CPU has.
Val on_host(Val matrix) { return build(op::cholesky, {matrix}); }

// A letter for each node: on the Device, Shape arithmetic, No kernel, Fewer copies.
std::string places(const Graph& graph) {
  const Placement placement(graph);
  std::string letters;
  graph.walk([&](const Node& node) {
    if (!node.is(op::constant) && node.regions().empty())
      letters += "DSNF"[static_cast<int>(placement.place(node))];
  });
  return letters;
}

TEST(MinCut, FindsTheCheapestSidesAndFavoursTheSource) {
  Random random(3);
  for (int round = 0; round < 200; ++round) {
    constexpr int kVertices = 8;
    MinCut cut;
    for (int i = 2; i < kVertices; ++i) cut.add_vertex();
    std::vector<std::pair<uint32_t, int64_t>> ties;  // vertices as bits, and a cost
    for (int i = 0; i < 9; ++i) {
      std::vector<MinCut::Vertex> vertices(random.between(1, 4));
      auto& [bits, cost] = ties.emplace_back(0, random.between(0, 5));
      for (auto& vertex : vertices)
        bits |= 1U << (vertex = static_cast<int>(random.between(0, kVertices - 1)));
      cut.tie(vertices, cost);
    }
    const auto cost_of = [&](uint32_t with_source) {
      int64_t sum = 0;
      for (const auto& [bits, cost] : ties) sum += (bits & with_source) && (bits & ~with_source) ? cost : 0;
      return sum;
    };
    uint32_t best = 1;
    for (uint32_t sides = 1; sides < 1U << kVertices; sides += 4) {
      if (cost_of(sides) <= cost_of(best)) best = sides;
    }
    const std::vector<bool> found = cut.solve();
    for (int i = 0; i < kVertices; ++i) ASSERT_EQ(found[i], (best >> i & 1) != 0) << "round " << round;
  }
}

TEST(Placement, KeepsShapeArithmeticOnTheHost) {
  const auto graph = make_graph([](Builder& b) {
    const Val x = relu(float_input(b, {kUnknown, kUnknown}));
    return Vals{reshape(x, shape_of(x) * 1) * 2};
  });
  EXPECT_EQ(places(*graph), "DSSDD");
}

TEST(Placement, DoesNotCrossForACheapNodeBetweenTwoOfTheHost) {
  const auto graph =
      make_graph([](Builder& b) { return Vals{on_host(on_host(float_input(b, {4, 4})) + 1)}; });
  EXPECT_EQ(places(*graph), "NFN");
  EXPECT_TRUE(Placement(*graph).crossings().empty());
}

TEST(Placement, CrossesForAProduct) {
  const auto graph = make_graph([](Builder& b) {
    const Val x = on_host(float_input(b, {4, 4}));
    return Vals{on_host(matmul(x, x))};
  });
  EXPECT_EQ(places(*graph), "NDN");
  EXPECT_EQ(Placement(*graph).crossings().size(), 2);
}

TEST(Placement, CopiesOneValueRatherThanTheTwoThatAreMadeOfIt) {
  const auto graph = make_graph([](Builder& b) {
    const Val x = float_input(b, {4, 4});
    const Val product = matmul(x, x);
    return Vals{on_host(product + 1), on_host(product * 2)};
  });
  EXPECT_EQ(places(*graph), "DFNFN");
}

TEST(Placement, CopiesTwoSmallValuesRatherThanALargeOne) {
  const auto graph = make_graph([](Builder& b) {
    const Val x = float_input(b, {10000, 4, 4});
    const Val product = matmul(x, x);
    return Vals{on_host(reduce(Reduction::sum, product, Ints{0})),
                on_host(reduce(Reduction::max, product, Ints{0}))};
  });
  EXPECT_EQ(places(*graph), "DDNDN");
}

TEST(Placement, CountsALoopsStepsOnTheHost) {
  const auto graph = make_graph([](Builder& b) {
    return while_loop(
        b, {b.number(0, DType::int32), float_input(b, {4, 4})}, [](const Vals& v) { return less(v[0], 5); },
        [](const Vals& v) { return Vals{v[0] + 1, tanh(matmul(v[1], v[1]))}; });
  });
  EXPECT_EQ(places(*graph), "FFDD");
  EXPECT_TRUE(Placement(*graph).crossings().empty());
}

Val layer(Val x, float largest_weight = 0.2F) {
  Builder& b = x.builder();
  const Tensor weights = Random(b.graph().nodes().size()).floats({64, 64}, -largest_weight, largest_weight);
  return relu(matmul(x, build(op::widen_weights, {b.constant(convert(weights, DType::float16))})));
}

TEST(Halves, AreWhatLiesBetweenLayersAndNeverWhatLeavesThem) {
  const auto body = [](Builder& b) {
    const Val shared = layer(layer(float_input(b, {8, 64})));
    return Vals{shared * 1e5, layer(shared)};
  };
  const auto executable = on_device(make_graph(body));
  const Graph& graph = executable->graph();
  const auto halves = find_halves(graph, Placement(graph));
  ASSERT_EQ(halves.size(), 1);
  EXPECT_EQ((*halves.begin())->producer()->input(0), graph.parameter(0));
  check(body, {.tolerance = 4e-3});
}

TEST(Halves, AreNotWhatIsNormalised) {
  check(
      [](Builder& b) {
        const Val huge = layer(float_input(b, {8, 64}) * 1e3, 1e3);
        return Vals{layer(huge / reduce(Reduction::max, huge, Ints{1}, true))};
      },
      {.tolerance = 4e-3});
}

}  // namespace
}  // namespace thaw::core::device
