#include <set>
#include <thread>

#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/list.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "runtime/arena.h"
#include "runtime/backend.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace thaw::core {
namespace {

// Leaves every node to its reference kernel, and counts the questions.
class CountingBackend : public Backend {
 public:
  std::vector<Rules> phases() const override { return {}; }
  Kernel choose_kernel(const KernelSite& /*site*/) const override {
    ++choices;
    return {};
  }
  mutable std::atomic<int> choices = 0;
};

class Recorder : public Observer {
 public:
  void on_node(const Node& node, std::string_view /*kernel*/, std::span<Tensor* const> /*inputs*/,
               std::span<Tensor* const> outputs, double /*seconds*/) override {
    ++runs[&node.op()];
    if (!outputs.empty()) addresses[&node.op()].insert(outputs[0]->bytes());
  }
  std::map<const OpDef*, int> runs;
  std::map<const OpDef*, std::set<const void*>> addresses;
};

class Runtime : public testing::Test {
 protected:
  Executable compile(FunctionRef<Vals(Builder&)> body) const { return {make_graph(body), backend_}; }
  std::vector<Tensor> observe(const Executable& executable, std::vector<Tensor> inputs) {
    return executable.run(std::move(inputs), {.observer = &recorder_});
  }

  std::shared_ptr<CountingBackend> backend_ = std::make_shared<CountingBackend>();
  Recorder recorder_;
  Random random_{1};
};

Val count_input(Builder& b) { return b.parameter({DType::int32, {}}); }

// Runs `step(index, value)` `count` times.
Val repeat(Val count, Val initial, FunctionRef<Val(Val, Val)> step) {
  return while_loop(
      count.builder(), {count.builder().number(0, DType::int32), initial},
      [&](const Vals& v) { return less(v[0], count); },
      [&](const Vals& v) { return Vals{v[0] + 1, step(v[0], v[1])}; })[1];
}

TEST_F(Runtime, SpecialisationFoldsShapesAndKeepsItsKernels) {
  const Executable executable = compile([](Builder& b) {
    const Val x = float_input(b, {kUnknown});
    return Vals{x * cast(dim(x, 0), DType::float32)};
  });
  for (const int64_t size : {2, 3, 2, 3}) {
    const Tensor ones = Tensor::of({size}, std::vector<float>(size, 1));
    EXPECT_EQ(observe(executable, {ones})[0].data<float>()[1], size);
  }
  EXPECT_EQ(recorder_.runs.size(), 1);
  EXPECT_EQ(backend_->choices, 2);
}

TEST_F(Runtime, TheDynamicPathFollowsShapesAndTheValuesThatDecideThem) {
  const Executable executable(make_graph([](Builder& b) {
                                const Val x = float_input(b, Shape::unranked());
                                return Vals{relu(reshape(x, b.parameter({DType::int32, {2}})))};
                              }),
                              nullptr);
  for (const Shape& shape : {Shape{2, 6}, Shape{3, 4}, Shape{5, 1}}) {
    const std::vector<Tensor> inputs{random_.floats({shape.size()}),
                                     Tensor::of_ints(shape.dims(), DType::int32)};
    EXPECT_EQ(executable.run(inputs, {})[0].shape(), shape);
  }
}

TEST_F(Runtime, ResultsBelongToTheCaller) {
  const Executable executable = compile([](Builder& b) {
    const Val x = float_input(b, {4});
    const Val y = relu(x);
    return Vals{x, y, y, reshape(exp(x), {2, 2}), b.number(1, DType::float32)};
  });
  const float values[4] = {1, 2, 3, 4};
  for (const Tensor& result : executable.run({Tensor::view(DType::float32, {4}, values)}, {})) {
    EXPECT_TRUE(result.is_unique());
  }
}

TEST_F(Runtime, AChainNeedsOnlyTwoBuffers) {
  const auto graph = make_graph([](Builder& b) {
    Val x = float_input(b, {1024});
    for (int i = 0; i < 10; ++i) x = reshape(relu(x), {1024});
    return Vals{x};
  });
  EXPECT_EQ(plan_arena(*graph).bytes, 2 * 4096);
}

// Views, slices, branches and loops all hand on memory that the arena then gives to something else.
Val random_step(Random& random, Val a, Val b) {
  switch (random.between(0, 6)) {
    case 0:
      return reshape(reshape(a, {2, -1}), {-1});
    case 1:
      return slice_axis(concat({a, b}, 0), 0, 3, 19);
    case 2:
      return if_else(less(index_axis(a, 0, 0), 0), [&] { return Vals{a}; }, [&] { return Vals{b}; })[0];
    case 3:
      return repeat(a.builder().number(static_cast<double>(random.between(0, 2)), DType::int32), a,
                    [&](Val, Val v) { return random.flip() ? b : v + tanh(b); });
    default:
      return tanh(a - b * 2);
  }
}

TEST_F(Runtime, TheArenaGivesWhatSeparateBuffersDo) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    const auto graph_for = [&](const Shape& shape) {
      return make_graph([&](Builder& b) {
        Random random(seed);
        Vals values{float_input(b, shape), float_input(b, shape)};
        for (int i = 1; i < 20; ++i) {
          const Val a = values[random.between(std::max(0, i - 3), i)];
          values.push_back(random_step(random, a, values[random.between(0, i)]));
        }
        return Vals{values.back(), values[random.between(0, 20)]};
      });
    };
    const std::vector<Tensor> inputs{random_.floats({16}), random_.floats({16})};
    const std::vector<Tensor> expected = run_plainly(*graph_for({kUnknown}), inputs);
    const Executable planned(graph_for({16}), seed % 2 ? backend_ : nullptr);
    for (int run = 0; run < 2; ++run) {
      ASSERT_TRUE(std::ranges::equal(planned.run(inputs, {}), expected, identical)) << "seed " << seed;
    }
  }
}

TEST_F(Runtime, InvariantWorkRunsOnceAndNotAtAllForNoSteps) {
  const Executable executable = compile([](Builder& b) {
    const Val count = count_input(b);
    const Val index = count_input(b);
    const Val table = b.constant(Tensor::of<float>({2}, {10, 20}));
    return Vals{
        repeat(count, b.number(0, DType::float32), [&](Val, Val sum) { return sum + gather(table, index); })};
  });
  EXPECT_EQ(observe(executable, {Tensor::scalar(5), Tensor::scalar(1)})[0].item<float>(), 100);
  EXPECT_EQ(observe(executable, {Tensor::scalar(5), Tensor::scalar(0)})[0].item<float>(), 50);
  EXPECT_EQ(observe(executable, {Tensor::scalar(0), Tensor::scalar(99)})[0].item<float>(), 0);
  EXPECT_EQ(recorder_.runs[&op::gather], 2);
}

TEST_F(Runtime, AListIsUpdatedInPlaceEvenWithinABranch) {
  const Executable executable = compile([](Builder& b) {
    const Val count = count_input(b);
    const Val scalars = element_shape(b, {});
    const Val list = repeat(count, list_new(DType::int32, count, scalars), [](Val i, Val so_far) {
      return if_else(
          not_equal(i, 2), [&] { return Vals{list_set(so_far, i, i)}; }, [&] { return Vals{so_far}; })[0];
    });
    return Vals{list_stack(list, DType::int32, scalars)};
  });
  EXPECT_EQ(observe(executable, {Tensor::scalar(5)})[0].to_ints(), (Ints{0, 1, 0, 3, 4}));
  EXPECT_EQ(recorder_.addresses[&op::list_set], recorder_.addresses[&op::list_new]);
}

TEST_F(Runtime, AnErrorNamesItsNodeAndTheNextRunWorks) {
  const Executable executable = compile([](Builder& b) {
    const Val x = float_input(b, {kUnknown});
    b.sources = {"net/add"};
    return Vals{x + b.constant(Tensor::zeros(DType::float32, {3}))};
  });
  EXPECT_THAT([&] { executable.run({random_.floats({2})}, {}); },
              fails_with("node 'net/add' (Binary): the shapes [2]"));
  EXPECT_EQ(executable.run({random_.floats({3})}, {})[0].size(), 3);
}

TEST_F(Runtime, AViewThatLooksIdleStillChecksTheShapeThatItIsGiven) {
  const Executable executable = compile([](Builder& b) {
    const Val x = float_input(b, {2, 3});
    const Val shape = concat({b.parameter({DType::int32, {1}}), b.ints({3})}, 0);
    return Vals{reshape(reshape(x, shape), {6})};
  });
  EXPECT_EQ(executable.run({random_.floats({2, 3}), Tensor::of_ints(Ints{2}, DType::int32)}, {})[0].size(),
            6);
  EXPECT_THROW(executable.run({random_.floats({2, 3}), Tensor::of_ints(Ints{5}, DType::int32)}, {}), Error);
}

TEST_F(Runtime, AResultNeverOutgrowsItsPlaceInTheArena) {
  auto graph = make_graph([](Builder& b) {
    const Val y = relu(float_input(b, {kUnknown}));
    y.value()->type.shape = {2};  // as a faulty `infer` might
    return Vals{relu(y)};
  });
  EXPECT_THROW(Executable(std::move(graph), nullptr).run({random_.floats({100})}, {}), Error);
}

TEST_F(Runtime, LoopsThatEachGrowATensorMayBeNestedDeeply) {
  constexpr int kDepth = 30;
  const Executable executable = compile([](Builder& b) {
    const Val x = float_input(b, {1});
    const Val count = count_input(b);
    const std::function<Val(int)> nest = [&](int depth) {
      return depth == 0 ? x : repeat(count, x, [&](Val, Val y) { return concat({y, nest(depth - 1)}, 0); });
    };
    return Vals{nest(kDepth)};
  });
  EXPECT_EQ(executable.run({random_.floats({1}), Tensor::scalar(1)}, {})[0].size(), kDepth + 1);
}

TEST_F(Runtime, ABranchThatIsNotTakenMayBeInvalid) {
  const Executable executable = compile([](Builder& b) {
    const Val x = float_input(b, {kUnknown});
    return if_else(
        b.parameter({DType::boolean, {}}), [&] { return Vals{relu(reshape(x, {7}))}; },
        [&] { return Vals{x}; });
  });
  EXPECT_EQ(executable.run({random_.floats({2}), Tensor::scalar(false)}, {})[0].size(), 2);
  EXPECT_THROW(executable.run({random_.floats({2}), Tensor::scalar(true)}, {}), Error);
}

TEST_F(Runtime, AnEndlessLoopStopsWhenAsked) {
  const Executable executable = compile([](Builder& b) {
    return while_loop(
        b, {count_input(b)}, [](const Vals& v) { return equal(v[0], v[0]); },
        [](const Vals& v) { return Vals{v[0] + 1}; });
  });
  EXPECT_THAT([&] { executable.run({Tensor::scalar(0)}, {.should_stop = [] { return true; }}); },
              fails_with("interrupted"));
}

TEST_F(Runtime, CallersShareItWhileSpecialisationsComeAndGo) {
  const Executable executable =
      compile([](Builder& b) { return Vals{relu(float_input(b, {kUnknown}) + 1) * 2}; });
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> callers(4);
    for (size_t id = 0; id < callers.size(); ++id) {
      callers[id] = std::jthread([&, value = static_cast<float>(id)] {
        for (int64_t i = 0; i < 200; ++i) {
          const int64_t size = i % 40 + 1;
          const Tensor result = executable.run({Tensor::of({size}, std::vector(size, value))}, {})[0];
          wrong += !identical(result, Tensor::of({size}, std::vector(size, 2 * value + 2)));
        }
      });
    }
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace thaw::core
