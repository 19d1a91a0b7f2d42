#include <gmock/gmock.h>

#include <thread>

#include "device/arena.h"
#include "device/check.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/linalg.h"
#include "ops/list.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/variable.h"

namespace thaw::core::device {
namespace {

using simulated::SimulatedDevice;

Vals layers(Builder& b) {
  Val x = float_input(b, {kUnknown, 16});
  for (uint32_t i = 0; i < 5; ++i) x = softmax(matmul(x, b.constant(Random(i).floats({16, 16}))));
  return {x};
}

// Reads a sequence from a list, and writes its states to another.
Vals recurrent(Builder& b) {
  const Val sequence = float_input(b, {12, 1, 5});
  const Val shape = element_shape(b, {1, 5});
  const auto empty = [&] { return list_new(DType::float32, b.number(12, DType::int32), shape); };
  const Val inputs = list_scatter(empty(), sequence, {}, false);
  const Val weights = b.constant(Random(1).floats({5, 5}));
  const Vals last = while_loop(
      b, {b.number(0, DType::int32), b.constant(Tensor::zeros(DType::float32, {1, 5})), empty()},
      [](const Vals& v) { return less(v[0], 12); },
      [&](const Vals& v) {
        const Val state = tanh(matmul(v[1], weights) + list_get(inputs, v[0], DType::float32, shape));
        return Vals{v[0] + 1, state, list_set(v[2], v[0], state)};
      });
  return {list_stack(last[2], DType::float32, shape)};
}

TEST(DeviceArena, NeverLendsTheSameBytesTwiceAndEndsAsOneSlab) {
  const auto device = std::make_shared<SimulatedDevice>();
  const auto arena = std::make_shared<Arena>(std::make_shared<Memory>(device));
  const auto churn = [&] {
    Random random(5);
    std::vector<Tensor> lent(12);
    for (int i = 0; i < 300; ++i) {
      Tensor& fresh = lent[random.between(0, 11)] =
          arena->allocate(DType::uint8, {random.between(0, 900'000)});
      for (const Tensor& other : lent) {
        if (!other || &other == &fresh) continue;
        ASSERT_TRUE(other.bytes() + other.size() <= fresh.bytes() ||
                    fresh.bytes() + fresh.size() <= other.bytes());
      }
    }
    lent.clear();
    arena->consolidate();
  };
  churn();
  churn();
  const int64_t allocations = device->counts.allocations;
  churn();
  EXPECT_EQ(device->counts.allocations, allocations);
}

TEST(DeviceExecution, AWarmRunIsOneGraphAndOneWait) {
  const auto device = std::make_shared<SimulatedDevice>();
  const auto graph = make_graph(&layers);
  const auto executable = on_device(graph->clone(), device);
  Random random(2);
  const auto run = [&] {
    const std::vector inputs{random.floats({3, 16})};
    EXPECT_TRUE(agree(executable->run(inputs, {})[0], run_plainly(*graph, inputs)[0]));
  };
  for (int i = 0; i < 3; ++i) run();
  SimulatedDevice::Counts& counts = device->counts;
  counts.uploads = counts.downloads = counts.captures = counts.replays = counts.waits = counts.allocations =
      0;
  run();
  EXPECT_EQ(std::tuple(+counts.uploads, +counts.downloads, +counts.replays, +counts.waits),
            std::tuple(1, 1, 1, 1));
  EXPECT_EQ(counts.captures + counts.allocations, 0);
}

TEST(DeviceExecution, GoesOnWithoutGraphsIfCaptureFails) {
  const auto device = std::make_shared<SimulatedDevice>();
  device->can_capture = false;
  check(&layers, {.device = device, .runs = 3});
  EXPECT_EQ(device->counts.replays, 0);
}

TEST(DeviceExecution, ALoopKeepsItsTensorsOnTheDevice) {
  check(&recurrent, {.runs = 3});
  const auto device = std::make_shared<SimulatedDevice>();
  const auto executable = on_device(make_graph(&recurrent), device);
  executable->run({Random(1).floats({12, 1, 5})}, {});
  device->counts.uploads = device->counts.downloads = device->counts.waits = 0;
  executable->run({Random(2).floats({12, 1, 5})}, {});
  EXPECT_LE(device->counts.uploads, 2);  // the sequence and the first state
  EXPECT_EQ(device->counts.downloads, 1);
  EXPECT_EQ(device->counts.waits, 1);
}

TEST(DeviceExecution, BranchesAndLoopsOnWhatTheDeviceComputed) {
  check(
      [](Builder& b) {
        const Val start = softmax(float_input(b, {4, 4}));
        const auto total = [](Val x) { return reduce(Reduction::sum, x, Ints{0, 1}); };
        return while_loop(
            b, {start}, [&](const Vals& v) { return less(total(v[0]), 1000); },
            [&](const Vals& v) {
              return if_else(
                  less(total(v[0]), 30), [&] { return Vals{matmul(v[0], start) * 2}; },
                  [&] { return Vals{v[0] * 3}; });
            });
      },
      {.may_use_host = true, .runs = 3});
}

TEST(DeviceExecution, CopiesAValueOnceHoweverManyReadIt) {
  const auto device = std::make_shared<SimulatedDevice>();
  const auto executable = on_device(make_graph([](Builder& b) {
                                      const Val x = float_input(b, {3, 3});
                                      const Val square = matmul(x, x, true);
                                      const Val root = build(op::cholesky, {square});
                                      return Vals{matmul(root, x), matmul(square, root), root,
                                                  b.add_all(op::log_determinant, {square})[1]};
                                    }),
                                    device);
  executable->run({Random(1).floats({3, 3})}, {});
  EXPECT_EQ(device->counts.uploads, 2);
  EXPECT_EQ(device->counts.downloads, 3);
}

TEST(DeviceExecution, ABadIndexBlamesItsOwnNodeAndPreventsLaterWrites) {
  const auto executable = on_device(make_graph([](Builder& b) {
    const Val x = float_input(b, {3, 3});
    const Val indices = b.parameter({DType::int32, {1}});
    const Val counter = variable(b, "counter", DType::int32, {1});
    b.sources = {"picker"};
    const Val picked = gather(matmul(x, x), indices);
    b.sources = {"later"};
    write_variable(counter, indices);
    return Vals{picked};
  }));
  const auto reader = on_device(make_graph([](Builder& b) {
    return Vals{read_variable(variable(b, "counter", DType::int32, {1}), DType::int32)};
  }));
  State state;
  const auto run = [&](int32_t index) {
    executable->run({Random(1).floats({3, 3}), Tensor::of<int32_t>({1}, {index})}, {.state = &state});
  };
  run(1);
  EXPECT_THAT([&] { run(3); }, testing::ThrowsMessage<Error>(testing::StartsWith("node 'picker'")));
  EXPECT_EQ(reader->run({}, {.state = &state})[0].to_int(), 1);
  run(2);
}

TEST(DeviceExecution, TakesAndLeavesTensorsOnTheDevice) {
  const auto device = test_device();
  const auto graph = make_graph(&layers);
  const auto executable = on_device(graph->clone(), device);
  const std::vector inputs{Random(2).floats({3, 16})};
  Context other(device);
  for (const ResultPlace place : {ResultPlace::where_made, ResultPlace::device}) {
    const std::vector<Tensor> once = executable->run(inputs, {.result_place = place});
    const Tensor twice = executable->run(once, {.result_place = place})[0];
    ASSERT_TRUE(is_on_device(once[0]) && is_on_device(twice));
    const std::vector<Tensor> wanted = run_plainly(*graph, inputs);
    EXPECT_TRUE(agree(other.on_host(once[0]), wanted[0]));
    EXPECT_TRUE(agree(other.on_host(twice), run_plainly(*graph, wanted)[0]));
  }
}

TEST(DeviceExecution, ManyShapesOnManyThreadsShareTheWeights) {
  const auto graph = make_graph(&layers);
  const auto executable = on_device(graph->clone());
  std::vector<std::jthread> threads(4);
  for (uint32_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread([&, seed] {
      Random random(seed);
      for (int i = 0; i < 12; ++i) {
        const std::vector inputs{random.floats({random.between(1, 20), 16})};
        EXPECT_TRUE(agree(executable->run(inputs, {})[0], run_plainly(*graph, inputs)[0]));
      }
    });
  }
}

TEST(DeviceExecution, TooLittleMemoryIsNamedAndLeaksNothing) {
  const auto device = std::make_shared<SimulatedDevice>();
  device->capacity = 8 << 20;
  {
    const auto executable = on_device(make_graph(&layers), device);
    try {
      executable->run({Tensor::zeros(DType::float32, {200'000, 16})}, {});
      ADD_FAILURE() << "it ran";
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::internal);
      EXPECT_THAT(error.what(), testing::HasSubstr("the simulated device has too little memory"));
    }
    EXPECT_EQ(executable->run({Tensor::zeros(DType::float32, {2, 16})}, {})[0].dim(0), 2);
  }
  EXPECT_EQ(device->free_bytes(), device->capacity);
}

}  // namespace
}  // namespace thaw::core::device
