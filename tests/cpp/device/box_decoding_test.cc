#include "ops/box_decoding.h"

#include "device/conformance.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::device {
namespace {

using Body = FunctionRef<Vals(Builder&)>;
const std::set<std::string> kOnlyDecoding{"decode boxes"};

Val edge(Val boxes, int64_t i) { return index_axis(boxes, -1, i); }

// As keras-retinanet's RegressBoxes and ClipBoxes.
Val by_corners(Val anchors, Val deltas) {
  const Vals sides{edge(anchors, 2) - edge(anchors, 0), edge(anchors, 3) - edge(anchors, 1)};
  Vals moved;
  for (int i = 0; i < 4; ++i)
    moved.push_back(edge(anchors, i) + (edge(deltas, i) * 0.2 + 0.01) * sides[i % 2]);
  Vals edges = unstack(stack(moved, 2), -1, 4);
  for (int i = 0; i < 4; ++i) edges[i] = minimum(maximum(edges[i], 0), i % 2 ? 3 : 2);
  return stack(edges, 2);
}

// As the Object Detection API's coder.
Val by_centres(Val anchors, Val codes) {
  const Vals a = unstack(transpose(anchors, {1, 0}), 0, 4), t = unstack(transpose(codes, {1, 0}), 0, 4);
  const Val height = a[2] - a[0], width = a[3] - a[1];
  const Val y = t[0] / 10 * height + (a[0] + height / 2), x = t[1] / 10 * width + (a[1] + width / 2);
  const Val h = exp(t[2] / 5) * height, w = exp(t[3] / 5) * width;
  return transpose(stack({y - h / 2, x - w / 2, y + h / 2, x + w / 2}), {1, 0});
}

// As YOLO's, of a map [images, 3, 5, 2 * 7].
Val by_cells(Val map) {
  Builder& b = map.builder();
  Random random(1);
  const Val cells = reshape(map, Ints{-1, 3, 5, 2, 7});
  const Val centre = (sigmoid(slice_axis(cells, -1, 0, 2)) + b.constant(random.floats({3, 5, 1, 2}))) / 5;
  const Val size = exp(slice_axis(cells, -1, 2, 4)) * b.constant(random.floats({2, 2}));
  return concat({centre - size / 2, centre + size / 2}, -1) * b.constant(random.floats({4}));
}

TEST(DeviceBoxDecoding, IsOneKernelHoweverItIsSpelled) {
  const auto corners = [](Builder& b) {
    const Val anchors = tile(float_input(b, {1, 300, 4}), b.ints({2, 1, 1}));
    return Vals{by_corners(anchors, float_input(b, {2, 300, 4}))};
  };
  const auto centres = [](Builder& b) {
    const Val anchors = float_input(b, {kUnknown, 4});
    return Vals{by_centres(anchors, float_input(b, {kUnknown, 4}))};
  };
  const auto cells = [](Builder& b) { return Vals{by_cells(float_input(b, {2, 3, 5, 14}))}; };
  for (const Body body : std::initializer_list<Body>{corners, centres, cells}) {
    EXPECT_EQ(check(body), kOnlyDecoding);
    if (tests_a_gpu()) continue;
    const auto device = std::make_shared<simulated::SimulatedDevice>();
    check(body, {.device = device});
    EXPECT_EQ(device->counts.launches, 2);  // with an observer and without
  }
}

TEST(DeviceBoxDecoding, KeepsNanAndInfinities) {
  Random random(2);
  const std::vector inputs{spiked(random, random.floats({1, 99, 4}), 20),
                           spiked(random, random.floats({1, 99, 4}), 20)};
  const auto body = [&](Builder& b) {
    const Val anchors = float_input(b, {1, 99, 4});
    return Vals{by_corners(anchors, float_input(b, {1, 99, 4}))};
  };
  EXPECT_EQ(check(body, {.inputs = inputs}), kOnlyDecoding);
}

TEST(DeviceBoxDecoding, LeavesAloneWhatOnlyMovesOrIsTooLong) {
  const auto swapped = [](Builder& b) {
    const Val x = float_input(b, {9, 4});
    return Vals{stack({edge(x, 1), edge(x, 0), edge(x, 3), edge(x, 2)}, 1)};
  };
  const auto long_one = [](Builder& b) {
    Vals edges = unstack(float_input(b, {9, 4}), 1, 4);
    for (int i = 0; i < 80; ++i) edges[i % 4] = tanh(edges[i % 4] + edges[(i + 1) % 4]);
    return Vals{stack(edges, 1)};
  };
  EXPECT_FALSE(check(swapped).contains("decode boxes"));
  EXPECT_FALSE(check(long_one).contains("decode boxes"));
}

// A value of that shape, which is made of inputs by random moves and arithmetic.
Val scrambled(Builder& b, Random& random, const Shape& shape, int depth) {
  const auto of = [&](const Shape& from) { return scrambled(b, random, from, depth - 1); };
  const auto axis = static_cast<int>(random.between(0, shape.rank() - 1));
  const int64_t length = shape[axis];
  const auto resized = [&](int64_t dim) { return shape.slice(0, axis) + Shape{dim} + shape.slice(axis + 1); };
  const auto bounds = [&](int64_t along_axis, int64_t elsewhere) {
    Ints all(shape.rank(), elsewhere);
    all[axis] = along_axis;
    return b.ints(all);
  };
  switch (depth > 0 ? random.between(0, 9) : -1) {
    case 0:
      return slice(of(resized(length + 3)), bounds(2, 0), bounds(length, -1));
    case 1:
      return strided_slice(of(resized(2 * length)), bounds(0, 0), bounds(0, 0),
                           bounds(random.pick({2, -2}), 1), {-1, -1});
    case 2:
      return split(of(resized(3 * length)), axis, 3)[random.between(0, 2)];
    case 3:
      return shape.rank() == 2 ? transpose(of({shape[1], shape[0]}), {1, 0}) : abs(of(shape));
    case 4:
      return reshape(of(random.flip() ? Shape{shape.size()} : Shape{length, shape.size() / length}),
                     Ints(shape.begin(), shape.end()));
    case 5:
      return length % 2 ? tile(of(resized(1)), bounds(length, 1))
                        : tile(of(resized(length / 2)), bounds(2, 1));
    case 6: {
      const Val first = of(resized(length / 2));
      return concat({first, of(resized(length - length / 2))}, axis);
    }
    case 7:
    case 8: {
      const Val first = of(shape);
      const Val second = of(random.flip() ? resized(1) : shape.slice(axis));
      return random.flip() ? first - second : maximum(second, first);
    }
    default:
      return float_input(b, shape);
  }
}

TEST(DeviceBoxDecoding, FollowsRandomMovesRightly) {
  int decoded = 0;
  for (uint32_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const auto body = [&](Builder& b) {
      Random random(seed);
      const Shape shape = random.pick<Shape>({{6, 2}, {2, 6}, {3, 2, 4}, {1, 2, 2}, {2}});
      const Val first = scrambled(b, random, shape, 4);
      const Val second = scrambled(b, random, shape, 4);
      return Vals{concat({first, second}, std::ranges::find(shape, 2) - shape.begin())};
    };
    decoded += check(body, {.tolerance = 0, .may_use_host = true}).contains("decode boxes");
  }
  EXPECT_GT(decoded, 100);
}

// The kernel that runs where the device declines.
TEST(DeviceBoxDecoding, HasAReferenceKernel) {
  const auto graph = make_graph([](Builder& b) { return Vals{by_cells(float_input(b, {2, 3, 5, 14}))}; });
  const std::vector inputs{Random(3).floats({2, 3, 5, 14})};
  const auto executable = on_device(graph->clone());
  EXPECT_EQ(count_ops(executable->graph(), op::decode_boxes), 1);
  EXPECT_TRUE(agree(run_plainly(executable->graph(), inputs)[0], run_plainly(*graph, inputs)[0], 1e-6));
}

}  // namespace
}  // namespace thaw::core::device
