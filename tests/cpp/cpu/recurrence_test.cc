#include "ops/recurrence.h"

#include "cpu/every_target.h"
#include "ops/control.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/matmul.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

// From the step's number, its input and the state to the next state, whose first part is the output.
using Advance = std::function<Vals(Val t, Val x, const Vals& state)>;

struct Loop {
  Val x;  // [steps, rows, inputs]
  Vals state;
  Advance advance;
  Val count;  // all steps if unset
  bool reads_list = true;
  bool goes_backwards = false;

  // The outputs, and then the last state.
  Val run() const {
    Builder& b = x.builder();
    const Val length = dim(x, 0);
    const Val limit = count ? count : length;
    const Val open = element_shape(b, Shape::unranked());
    const Val list = list_scatter(list_new(DType::float32, length, open), x, range(length), false);
    Vals initial{b.number(0, DType::int32), list_new(DType::float32, length, shape_of(state[0]))};
    initial.insert(initial.end(), state.begin(), state.end());
    const Vals last = while_loop(
        b, initial, [&](const Vals& v) { return less(v[0], limit); },
        [&](const Vals& v) {
          const Val t = goes_backwards ? limit - 1 - v[0] : v[0];
          Vals next = advance(t, reads_list ? list_get(list, t, DType::float32, open) : gather(x, t),
                              {v.begin() + 2, v.end()});
          next.insert(next.begin(), {v[0] + 1, list_set(v[1], t, next[0])});
          return next;
        });
    return concat({list_stack(last[1], DType::float32, open), expand_dims(last.back(), 0)}, 0);
  }
};

class Recurrences : public EveryTarget {
 protected:
  Val weights(Builder& b, int64_t rows, int64_t columns) {
    const float size = 1 / std::sqrt(static_cast<float>(rows));
    return b.constant(random_.floats({rows, columns}, -size, size));
  }

  Advance lstm(Builder& b, int64_t inputs, int64_t units) {
    const Val kernel = weights(b, inputs + units, 4 * units);
    const Val bias = constant(b, {4 * units});
    const Val peephole = constant(b, {units});
    return [=](Val, Val x, const Vals& state) {
      const Vals gates = split(matmul(concat({x, state[0]}, 1), kernel) + bias, 1, 4);
      const Val cell =
          sigmoid(gates[0] + peephole * state[1]) * tanh(gates[1]) + sigmoid(gates[2] + 1) * state[1];
      return Vals{clamp(gates[3] * 0.2 + 0.5, 0, 1) * tanh(cell), cell};
    };
  }

  Advance gru(Builder& b, int64_t inputs, int64_t units) {
    const Val kernel = weights(b, inputs, 3 * units);
    const Val for_gates = weights(b, units, 2 * units);
    const Val for_candidate = weights(b, units, units);
    return [=](Val, Val x, const Vals& state) {
      const Vals from_x = split(matmul(x, kernel), -1, 3);
      const Vals from_h = split(matmul(state[0], for_gates), -1, 2);
      const Val update = sigmoid(from_x[0] + from_h[0]);
      const Val reset = sigmoid(from_x[1] + from_h[1]) * state[0];
      return Vals{update * state[0] +
                  (1 - update) * tanh(from_x[2] + matmul(reset, for_candidate, false, true))};
    };
  }

  Loop random_loop(Builder& b, Val x, int64_t units) {
    const bool is_lstm = random_.flip();
    Loop loop{.x = x, .advance = is_lstm ? lstm(b, x.shape()[2], units) : gru(b, x.shape()[2], units)};
    for (int i = 0; i < (is_lstm ? 2 : 1); ++i) loop.state.push_back(input(b, {x.shape()[1], units}));
    loop.reads_list = random_.flip();
    return loop;
  }

  // The number of cells in each Recurrence that the backend makes.
  static Ints cells_of(FunctionRef<Val(Builder&)> body) {
    const Executable executable(make_graph([&](Builder& b) { return Vals{body(b)}; }), make_cpu_backend());
    Ints counts;
    executable.graph().walk([&](const Node& node) {
      if (node.is(op::recurrence)) counts.push_back(std::ssize(read_recurrent_cells(node.attrs())));
    });
    return counts;
  }

  void check_cells(const Ints& expected, FunctionRef<Val(Builder&)> body) {
    kernels_.clear();
    check(body);
    EXPECT_EQ(kernels_.contains("recurrence"), !expected.empty());
    EXPECT_EQ(cells_of(body), expected);
  }
};

TEST_F(Recurrences, CellsOfAnySize) {
  for (int i = 0; i < 12; ++i) {
    check_cells({1}, [&](Builder& b) {
      const Val x = input(b, {random_.between(1, 4), random_.pick({1, 2, 3, 7, 20}), random_.between(1, 9)});
      Loop loop = random_loop(b, x, random_.pick({1, 5, 16, 37}));
      loop.goes_backwards = i % 3 == 0;
      return loop.run();
    });
  }
}

TEST_F(Recurrences, OnlyRunsOfColumnsAreSliced) {
  const auto with = [&](const Ints& cells, const Ints& begin, const Ints& end, const Ints& strides,
                        const SliceMasks& masks) {
    check_cells(cells, [&](Builder& b) {
      const Val w = weights(b, 2, 4);
      const auto part = [&](Val x) {
        return strided_slice(x, b.ints(begin), b.ints(end), b.ints(strides), masks);
      };
      const auto advance = [&](Val, Val x, const Vals& state) {
        return Vals{part(x) * part(matmul(state[0], w))};
      };
      return Loop{input(b, {3, 2, 4}), {input(b, {2, 2})}, advance}.run();
    });
  };
  with({1}, {0, 1}, {0, 3}, {1, 1}, {.begin = 1, .end = 1});
  with({1}, {0, -2}, {0, 0}, {1, 1}, {.begin = 1, .end = 3});
  with({1}, {0, 1}, {0, 2}, {1, 1}, {.begin = 3, .end = 1});
  with({}, {0, 0}, {0, 4}, {1, 2}, {.begin = 1, .end = 1});
  with({}, {0, 0}, {0, 2}, {-1, 1}, {.begin = 1, .end = 1});
}

TEST_F(Recurrences, ThreadsShareRowsOrColumns) {
  for (const int64_t rows : {1, 13, 110}) {
    check_cells(
        {1}, [&](Builder& b) { return random_loop(b, input(b, {2, rows, 3}), rows == 1 ? 270 : 50).run(); });
  }
}

TEST_F(Recurrences, SequencesEndWhenTheDataSay) {
  for (const float longest : {-1.F, 0.F, 3.F, 5.F}) {
    check_cells({1}, [&](Builder& b) {
      const Val lengths =
          cast(input(b, Tensor::of<float>({3}, {longest - 2, longest, longest - 1})), DType::int32);
      Loop loop = random_loop(b, input(b, {5, 3, 4}), 6);
      loop.count = reduce(Reduction::max, lengths, Ints{0});
      loop.advance = [=, advance = loop.advance](Val t, Val x, const Vals& state) {
        Vals next = advance(t, x, state);
        for (size_t i = 0; i < next.size(); ++i)
          next[i] = select(expand_dims(less(t, lengths), 1), next[i], state[i]);
        return next;
      };
      return loop.run();
    });
  }
}

TEST_F(Recurrences, OnlyIndependentLoopsArePaired) {
  check_cells({2}, [&](Builder& b) {
    const Val x = input(b, {3, 2, 4});
    const Val forward = random_loop(b, x, 90).run() * 2;
    return forward + random_loop(b, reverse(x, Ints{0}), 90).run();
  });
  check_cells({1, 1}, [&](Builder& b) {
    return random_loop(b, ensure_shape(random_loop(b, input(b, {3, 2, 4}), 5).run(), {4, 2, 5}), 5).run();
  });
}

TEST_F(Recurrences, OtherLoopsStay) {
  const auto with = [&](const Advance& advance) {
    check_cells({}, [&](Builder& b) { return Loop{input(b, {3, 2, 2}), {input(b, {2, 2})}, advance}.run(); });
  };
  with([](Val, Val x, const Vals& state) { return Vals{softmax(state[0] + x)}; });
  with([](Val, Val x, const Vals& state) { return Vals{matmul(state[0], x)}; });
  with([](Val, Val x, const Vals&) { return Vals{x * 2}; });
  with([](Val, Val x, const Vals& state) { return Vals{select(less(state[0], 0), x, state[0])}; });
  with([](Val, Val x, const Vals& state) { return Vals{split(concat({x, state[0]}, 0), 0, 2)[1] + x}; });
}

// What an open batch size may turn out to be.
TEST_F(Recurrences, BroadcastsAndFailsAsTheLoopDoes) {
  const auto graph_of = [&](bool joins) {
    return make_graph([&](Builder& b) {
      Loop loop{float_input(b, {kUnknown, kUnknown, 2}), {float_input(b, {kUnknown, 2})}};
      loop.count = b.parameter({DType::int32, {}});
      const Val w = weights(b, joins ? 4 : 2, 2);
      loop.advance = [=](Val, Val x, const Vals& state) {
        return Vals{joins ? matmul(concat({x, state[0]}, 1), w) : x + matmul(state[0], w)};
      };
      return Vals{loop.run()};
    });
  };
  const auto feeds = [&](int64_t rows, int64_t state_rows, int32_t count) {
    return std::vector{random_.floats({3, rows, 2}), random_.floats({state_rows, 2}), Tensor::scalar(count)};
  };
  const auto graph = graph_of(false);
  const Executable adding(graph->clone(), make_cpu_backend());
  const Executable joining(graph_of(true), make_cpu_backend());
  EXPECT_EQ(count_ops(adding.graph(), op::recurrence) + count_ops(joining.graph(), op::recurrence), 2);
  const std::vector<Tensor> inputs = feeds(1, 4, 3);
  EXPECT_TRUE(agree(adding.run(inputs, {})[0], run_plainly(*graph, inputs)[0]));
  EXPECT_THROW(joining.run(feeds(1, 4, 3), {}), Error);
  EXPECT_THROW(adding.run(feeds(2, 3, 3), {}), Error);
  EXPECT_THROW(adding.run(feeds(2, 2, 4), {}), Error);
}

}  // namespace
}  // namespace thaw::core
