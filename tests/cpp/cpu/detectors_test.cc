// The rules with which a detector works only on its candidates, and their kernels.
#include <cmath>

#include "cpu/every_target.h"
#include "ops/candidates.h"
#include "ops/control.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/nms.h"
#include "ops/positions.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr int64_t kRows = 300;
constexpr int64_t kClasses = 3;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Body = FunctionRef<Vals(Builder&)>;

Val column(Val matrix, int64_t index) { return index_axis(matrix, 1, index); }

Vals suppress(Val boxes, Val scores, double threshold, bool pads = false, double sigma = 0) {
  Builder& b = boxes.builder();
  const auto real = [&](double value) { return b.number(value, DType::float32); };
  return b.add_all(op::nms,
                   {boxes, scores, b.number(20, DType::int32), real(0.4), real(threshold), real(sigma)},
                   {{"overlaps", false}, {"pad", pads}});
}

// As keras-retinanet does for one image: the boxes, the scores and the [row, class] of what is kept.
Vals filter_each_class(Val boxes, Val scores, double threshold) {
  Vals found;
  for (int64_t label = 0; label < kClasses; ++label) {
    const Val own = column(scores, label);
    const Val passed = nonzero(greater(own, threshold));
    const Val kept = suppress(gather_nd(boxes, passed), column(gather(own, passed), 0), -kInfinity)[0];
    const Val rows = column(gather(passed, kept), 0);
    found.push_back(stack({rows, full_like(rows, static_cast<double>(label))}, 1));
  }
  const Val pairs = concat(found, 0);
  return {gather(boxes, column(pairs, 0)), gather_nd(scores, pairs), pairs};
}

// Like a map_fn: each result of `image` is a list of matrices, which are joined.
Vals for_each_image(Val boxes, Val scores, FunctionRef<Vals(Val, Val)> image) {
  Builder& b = boxes.builder();
  const Val any_shape = element_shape(b, Shape::unranked());
  const Val count = dim(scores, 0);
  const auto list_of = [&](Val x) {
    return list_scatter(list_new(x.dtype(), count, any_shape), x, {}, false);
  };
  const Val box_list = list_of(boxes);
  const Val score_list = list_of(scores);
  const Val none = b.constant(Tensor::zeros(DType::float32, {0, 4}));
  const Vals last = while_loop(
      b, {b.number(0, DType::int32), none, reshape(none, Ints{0})},
      [&](const Vals& v) { return less(v[0], count); },
      [&](const Vals& v) {
        const Vals found = image(list_get(box_list, v[0], DType::float32, any_shape),
                                 list_get(score_list, v[0], DType::float32, any_shape));
        return Vals{v[0] + 1, concat({v[1], found[0]}, 0), concat({v[2], found[1]}, 0)};
      });
  return {last[1], last[2]};
}

class Detectors : public EveryTarget {
 protected:
  // Expects the very same bits from the reference kernels after the rules as before them.
  std::unique_ptr<Graph> rewritten(const std::vector<Tensor>& inputs, Body body) {
    std::unique_ptr<Graph> graph = make_graph(body);
    rewrite(*graph, portable_rules());
    rewrite(*graph, fusion_rules());
    const std::vector<Tensor> before = run_plainly(*graph, inputs);
    rewrite(*graph, candidate_rules());
    rewrite(*graph, demand_rules());
    const std::vector<Tensor> after = run_plainly(*graph, inputs);
    for (size_t i = 0; i < before.size(); ++i)
      EXPECT_TRUE(identical(after[i], before[i])) << to_string(*graph);
    return graph;
  }

  // `filter(boxes, logits)` on logits that are mostly low, with ties, NaN, infinities, and every float
  // near the one whose sigmoid is 0.25.
  std::unique_ptr<Graph> filtered(int64_t batch, FunctionRef<Vals(Val, Val)> filter) {
    Tensor logits = random_.floats({batch, kRows, kClasses}, -9, -3);
    const auto any = [&]() -> float& { return logits.data<float>()[random_.between(0, logits.size() - 1)]; };
    float near = std::log(1.0F / 3) - 1e-6F;
    for (int i = 0; i < 20; ++i) {
      any() = near = std::nextafter(near, kInfinity);
      any() = random_.pick({-0.5F, 0.F, 2.F, 40.F, kInfinity, -kInfinity, NAN});
    }
    return rewritten({random_.floats({batch, kRows, 4}), logits}, [&](Builder& b) {
      const Val deltas = float_input(b, {batch, kRows, 4});
      return filter(decode(deltas), float_input(b, logits.shape()));
    });
  }

  Val decode(Val deltas) {
    Builder& b = deltas.builder();
    const int64_t rows = deltas.shape()[1];
    Vals edges;
    for (int64_t i = 0; i < 4; ++i) edges.push_back(index_axis(deltas, 2, i) * 0.2 + constant(b, {1, rows}));
    edges = unstack(stack(edges, 2) * constant(b, {4}), -1, 4);
    for (Val& edge : edges) edge = clamp(edge, -0.8, 0.8);
    return stack(edges, -1);
  }

  struct Layer {
    Shape filter;
    Window window = same();
  };

  static Window same() {
    Window window = Window::dense(2);
    window.is_same = true;
    return window;
  }

  // Two anchors for each pixel of each map, and scores that the test gives.
  Val box_head(const Vals& maps, const std::vector<Layer>& layers) {
    Builder& b = maps[0].builder();
    Vals levels = maps;
    for (const Layer& layer : layers) {
      const Val filter = constant(b, layer.filter) * 0.1;
      const Val bias = constant(b, {layer.filter[3]});
      for (Val& x : levels) x = relu(build(op::conv, {x, filter}, layer.window.attrs()) + bias);
    }
    for (Val& x : levels) x = reshape(x, {x.shape()[0], -1, 4});
    return concat(levels, 1);
  }

  // A head on maps of 13x14 and 5x6 pixels, read where scores pass in the first image.
  Val read_head(Builder& b, const std::vector<Layer>& layers, float share_passing, int64_t batch = 1) {
    const int64_t channels = layers[0].filter[2];
    const Val boxes =
        box_head({input(b, {batch, 13, 14, channels}), input(b, {batch, 5, 6, channels})}, layers);
    const Val scores = input(b, random_.floats({batch, boxes.shape()[1], 1}, 0, 1));
    return gather(boxes, nonzero(greater(column(index_axis(scores, 0, 0), 0), 1 - share_passing)), 1);
  }

  // The number of convolutions that the backend computes on demand, after checking the results.
  int count_on_demand(FunctionRef<Val(Builder&)> body) {
    check(body);
    const Executable executable(make_graph([&](Builder& b) { return Vals{body(b)}; }), make_cpu_backend());
    return count_ops(executable.graph(), op::conv_on_demand);
  }
};

// Whether any node but those that pick gives a float for every row.
bool works_on_all_rows(const Graph& graph) {
  bool found = false;
  graph.walk([&](const Node& node) {
    const Type& type = node.output()->type;
    found |=
        !node.is(op::constant) && type.dtype == DType::float32 && std::ranges::count(type.shape, kRows) > 0;
  });
  return found;
}

TEST_F(Detectors, OnlyCandidatesAreScoredAndDecoded) {
  for (const double threshold : {0.25, 0.5, 1e-20, 1.0, 2.0}) {
    const auto graph = filtered(1, [&](Val boxes, Val logits) {
      return filter_each_class(index_axis(boxes, 0, 0), index_axis(sigmoid(logits), 0, 0), threshold);
    });
    EXPECT_EQ(count_ops(*graph, op::candidates), 1);
    EXPECT_FALSE(works_on_all_rows(*graph)) << to_string(*graph);
  }
}

TEST_F(Detectors, CandidatesAreFoundBeforeTheLoopOverImages) {
  const auto graph = filtered(3, [](Val boxes, Val logits) {
    return for_each_image(boxes, sigmoid(logits), [](Val b, Val s) { return filter_each_class(b, s, 0.25); });
  });
  EXPECT_FALSE(works_on_all_rows(*graph)) << to_string(*graph);
  EXPECT_EQ(count_ops(*graph, op::list_scatter), 0);
}

TEST_F(Detectors, ScoresNeedNoSigmoidAndMayEqualTheThreshold) {
  for (const double threshold : {0.0, -0.5, 2.0}) {
    const auto graph = filtered(1, [&](Val boxes, Val scores) {
      const Val best = reduce(Reduction::max, index_axis(scores, 0, 0), Ints{1});
      return Vals{gather(boxes, nonzero(greater_equal(best, threshold)), 1)};
    });
    EXPECT_FALSE(works_on_all_rows(*graph)) << to_string(*graph);
  }
}

TEST_F(Detectors, SuppressionKeepsItsPaddingAndSoftScores) {
  for (const double sigma : {0.0, 0.5}) {
    for (const double threshold : {0.25, 0.99}) {
      const auto graph = filtered(2, [&](Val boxes, Val logits) {
        const Val own = index_axis(boxes, 0, 1);
        const Val by_class = transpose(index_axis(sigmoid(logits), 0, 1), {1, 0});
        Vals results = suppress(own, index_axis(by_class, 0, 2), threshold, true, sigma);
        results.push_back(gather(own, results[0]));
        return results;
      });
      EXPECT_FALSE(works_on_all_rows(*graph)) << to_string(*graph);
    }
  }
}

TEST_F(Detectors, CombinedSuppressionKeepsTheOrderOfTies) {
  for (const double per_class : {0, 2, 100, 1000}) {
    const auto graph = filtered(2, [&](Val boxes, Val logits) {
      Builder& b = boxes.builder();
      return b.add_all(
          op::combined_nms,
          {expand_dims(boxes, 2), sigmoid(logits), b.number(per_class, DType::int32),
           b.number(30, DType::int32), b.number(0.6, DType::float32), b.number(0.25, DType::float32)},
          {{"pad_per_class", false}, {"clip_boxes", true}});
    });
    EXPECT_FALSE(works_on_all_rows(*graph)) << to_string(*graph);
  }
}

// The Object Detection API decodes a transposed matrix, and leaves out the background's class.
TEST_F(Detectors, BoxesAreFollowedThroughTransposesAndSlices) {
  const auto graph = filtered(1, [&](Val deltas, Val logits) {
    Builder& b = deltas.builder();
    const Vals edges = unstack(transpose(reshape(deltas, {-1, 4}), {1, 0}), 0, 4);
    const Val height = exp(edges[2] / 5) * constant(b, {kRows});
    const Val corners = stack({edges[0] - height, edges[1], edges[0] + height, edges[3]});
    const Val boxes = reshape(transpose(corners, {1, 0}), {1, -1, 1, 4});
    const Val scores = slice(sigmoid(logits), b.ints({0, 0, 1}), b.ints({-1, kRows, -1}));
    return for_each_image(boxes, scores, [&](Val own_boxes, Val own_scores) {
      const Val zeros = b.ints({0, 0, 0});  // [None, ..., 0]
      const Val first = strided_slice(own_scores, zeros, zeros, b.ints({1, 1, 1}),
                                      {.ellipsis = 2, .new_axis = 1, .shrink_axis = 4});
      const Val own = index_axis(first, 0, 0);
      const Val rows = cast(reshape(nonzero(greater(own, 0.25)), Ints{-1}), DType::int32);
      return Vals{gather(column(own_boxes, 0), rows), gather(own, rows)};
    });
  });
  EXPECT_EQ(count_ops(*graph, op::list_scatter), 0);
  graph->walk([&](const Node& node) {
    if (node.is(op::transpose)) {
      EXPECT_FALSE(node.output()->type.shape.is_static()) << to_string(*graph);
    }
  });
}

TEST_F(Detectors, SigmoidsOfEachLevelWaitForTheCandidates) {
  const std::vector<Tensor> maps{random_.floats({1, 10, 10, 2}), random_.floats({1, 5, 10, 2})};
  const auto graph = rewritten(maps, [&](Builder& b) {
    Vals levels;
    for (const Tensor& map : maps) {
      const Val logits =
          build(op::conv, {float_input(b, map.shape()), constant(b, {3, 3, 2, 6})}, same().attrs());
      levels.push_back(reshape(sigmoid(logits - 2), {1, -1, kClasses}));
    }
    return filter_each_class(constant(b, {kRows, 4}), index_axis(concat(levels, 1), 0, 0), 0.5);
  });
  EXPECT_FALSE(works_on_all_rows(*graph)) << to_string(*graph);
  EXPECT_EQ(to_string(*graph).find("activation = \"sigmoid\""), std::string::npos);
}

TEST_F(Detectors, OtherSelectionsAreLeftAlone) {
  const auto expect_none = [&](FunctionRef<Val(Val)> mask_of) {
    const auto graph = filtered(1, [&](Val boxes, Val logits) {
      return Vals{gather(boxes, nonzero(mask_of(index_axis(sigmoid(logits), 0, 0))), 1)};
    });
    EXPECT_EQ(count_ops(*graph, op::candidates), 0) << to_string(*graph);
  };
  expect_none([](Val scores) { return less(column(scores, 0), 0.25); });
  expect_none([](Val scores) { return greater(0.25, column(scores, 0)); });
  expect_none([](Val scores) { return greater(column(scores, 0), column(scores, 1)); });
  expect_none([](Val scores) { return greater(column(scores, 0) * 20, 0.25); });
  expect_none([](Val scores) { return greater(reduce(Reduction::sum, scores, Ints{1}), 0.05); });
  expect_none([](Val scores) { return greater(column(slice_axis(scores, 0, 1), 0), 0.25); });
  expect_none([](Val scores) {
    Builder& b = scores.builder();
    const SliceMasks backwards{.begin = 1, .end = 1, .shrink_axis = 2};
    return greater(strided_slice(scores, b.ints({0, 0}), b.ints({0, 1}), b.ints({-1, 1}), backwards), 0.25);
  });
}

TEST_F(Detectors, RowsThatMayNotBeCandidatesAreReadFromAll) {
  const auto expect_all = [&](FunctionRef<Val(Val rows, Val scores)> others) {
    const auto graph = filtered(1, [&](Val boxes, Val logits) {
      const Val scores = index_axis(sigmoid(logits), 0, 0);
      return Vals{gather(boxes, others(column(nonzero(greater(column(scores, 0), 0.25)), 0), scores), 1)};
    });
    EXPECT_EQ(count_ops(*graph, op::candidates), 1);
    EXPECT_TRUE(works_on_all_rows(*graph));
  };
  expect_all([](Val rows, Val) { return rows / 2; });
  expect_all([](Val rows, Val) { return cast(cast(rows, DType::uint8), DType::int32); });
  expect_all([](Val rows, Val) { return concat({rows, rows.builder().ints({7}, DType::int64)}, 0); });
  expect_all([](Val rows, Val) { return column(stack({rows, rows / 2}, 1), 1); });
  expect_all([](Val rows, Val scores) {
    return concat({rows, column(nonzero(greater(column(scores, 1), 0.01)), 0)}, 0);
  });
}

TEST_F(Detectors, ATableOfOneLabelIsNotKept) {
  const auto count_lookups = [&](int64_t length, float last) {
    std::vector<float> labels(length, 7);
    labels.back() = last;
    const std::vector<Tensor> inputs{random_.floats({kRows})};
    const auto graph = make_graph([&](Builder& b) {
      const Val passed = gather(nonzero(greater(float_input(b, {kRows}), -2)), b.ints({kRows - 1, 3}));
      return Vals{gather_nd(b.constant(Tensor::of({length}, labels)), passed)};
    });
    rewrite(*graph, portable_rules());
    if (length >= kRows) {
      EXPECT_TRUE(identical(run_plainly(*graph, inputs)[0], Tensor::of<float>({2}, {last, 7})));
    }
    return count_ops(*graph, op::gather_nd);
  };
  EXPECT_EQ(count_lookups(kRows, 7), 0);
  EXPECT_EQ(count_lookups(kRows, 8), 1);
  EXPECT_EQ(count_lookups(kRows - 1, 7), 1);  // its index is out of range, which must be reported
}

TEST_F(Detectors, HeadsAreComputedOnlyWhereTheyAreRead) {
  for (const float share : {0.F, 0.01F, 0.1F, 1.F}) {
    const auto head = [&](Builder& b) {
      return read_head(b, {{{3, 3, 32, 32}}, {{3, 3, 32, 32}}, {{3, 3, 32, 8}}}, share, share > 0.05 ? 1 : 2);
    };
    EXPECT_EQ(count_on_demand(head), 6);
  }
  EXPECT_TRUE(kernels_.contains("winograd 4x4"));
}

TEST_F(Detectors, DemandFollowsEachWindow) {
  Window dilated = same();
  dilated.dilations = {2, 2};
  Window lopsided = Window::dense(2);
  lopsided.pads_before = {2, 0};
  lopsided.pads_after = {0, 2};
  const std::vector<Layer> layers{
      {{3, 3, 16, 16}}, {{3, 3, 16, 16}, lopsided}, {{3, 3, 16, 16}, dilated}, {{1, 2, 16, 8}}};
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(count_on_demand([&](Builder& b) { return read_head(b, layers, 0.008F); }), 8);
}

TEST_F(Detectors, DemandStopsAtOtherPixelsAndOtherReaders) {
  Window valid = Window::dense(2);
  const std::vector<Layer> shrinking{{{3, 3, 4, 4}}, {{1, 2, 4, 4}, valid}, {{3, 3, 4, 8}}};
  EXPECT_EQ(count_on_demand([&](Builder& b) { return read_head(b, shrinking, 0.02F); }), 2);
  EXPECT_EQ(count_on_demand([&](Builder& b) {
              const Val few = read_head(b, {{{3, 3, 4, 8}}}, 0.02F);
              const Val all(b, few.value()->producer()->input(0));
              return concat({reshape(few, Ints{-1}), reshape(all, Ints{-1})}, 0);
            }),
            0);
}

}  // namespace
}  // namespace thaw::core
