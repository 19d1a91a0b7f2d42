#include "cpu/every_target.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/pool.h"

namespace thaw::core {
namespace {

using Kernels = std::set<std::string_view>;

class Products : public EveryTarget {
 protected:
  // A window, with the sizes of its taps and of an input that it fits.
  struct Sweep {
    Window window;
    Shape taps;
    Shape pixels;
  };

  Sweep random_sweep(int64_t most_dilation) {
    const auto rank = static_cast<int>(random_.pick({1, 2, 2, 3}));
    Sweep sweep{Window::dense(rank), {}, {random_.between(1, 2)}};
    sweep.window.is_same = random_.flip();
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t size = random_.between(1, 6 - rank);
      sweep.window.strides[axis] = random_.pick({1, 1, 2, 3});
      sweep.window.dilations[axis] = random_.between(1, most_dilation);
      if (!sweep.window.is_same) {
        sweep.window.pads_before[axis] = random_.between(0, size - 1);
        sweep.window.pads_after[axis] = random_.between(0, size - 1);
      }
      sweep.taps.push_back(size);
      sweep.pixels.push_back((size - 1) * sweep.window.dilations[axis] +
                             random_.between(1, 40 / (rank * rank)));
    }
    return sweep;
  }

  Val weights(Builder& b, const Shape& shape) {
    return random_.between(0, 4) ? constant(b, shape) : input(b, shape);
  }

  Val with_epilogue(Val y) {
    Builder& b = y.builder();
    if (random_.flip()) y = y * constant(b, {y.shape()[-1]});
    if (random_.flip()) y = y + constant(b, {y.shape()[-1]});
    if (random_.flip()) y = y + input(b, y.shape());
    return random_.pick({y, relu(y), relu(y), maximum(y, -1), leaky_relu(y, 0.1), y * sigmoid(y)});
  }
};

TEST_F(Products, Convolution) {
  for (int i = 0; i < 120; ++i) {
    check([&](Builder& b) {
      const Sweep s = random_sweep(2);
      const int64_t groups = random_.pick({1, 1, 1, 2, 3});
      const int64_t depth = random_.between(1, 12);
      const Val x = input(b, s.pixels + Shape{depth * groups});
      return with_epilogue(
          conv(x, weights(b, s.taps + Shape{depth, random_.between(2, 70) * groups}), s.window));
    });
  }
  EXPECT_TRUE(kernels_.contains("direct"));
  EXPECT_FALSE(kernels_.contains("reference"));
}

TEST_F(Products, ConvolutionDeeperThanOnePass) {
  for (const int64_t depth : {100, 200, 700}) {
    check([&](Builder& b) {
      Window window = Window::dense(2);
      window.strides = {2, 2};
      return with_epilogue(conv(input(b, {1, 7, 9, depth}), constant(b, {3, 3, depth, 37}), window));
    });
  }
}

TEST_F(Products, ShallowOrNarrowConvolution) {
  for (int i = 0; i < 60; ++i) {
    check([&](Builder& b) {
      const int64_t size = i % 6 == 0 ? 3 : 1;
      const int64_t depth = size == 3 ? 3 : 8 * random_.between(1, i % 2 ? 8 : 33);
      const int64_t columns = i % 2 || size == 3 ? 16 * random_.between(1, 7) : random_.between(2, 25);
      const Val x = input(b, {1, random_.between(3, 12), random_.between(3, 25), depth});
      return with_epilogue(conv(x, constant(b, {size, size, depth, columns}), Window::dense(2)));
    });
  }
}

TEST_F(Products, ConvolutionOfJoinedAndScaledParts) {
  for (int i = 0; i < 40; ++i) {
    kernels_.clear();
    check([&](Builder& b) {
      const Shape pixels{random_.between(1, 3), random_.between(2, 12), random_.between(1, 12)};
      const auto part = [&] { return input(b, pixels + Shape{random_.between(2, 40)}); };
      Val x = part();
      for (int join = 0; join < i % 4; ++join)
        x = concat(random_.flip() ? Vals{x, part()} : Vals{part(), x}, i % 3 ? 3 : -1);
      const int64_t depth = x.shape()[-1];
      if (random_.flip()) x = x - constant(b, {depth});
      x = random_.flip() ? x * constant(b, {depth}) : input(b, {pixels[0], 1, 1, depth}, 9) * x;
      if (random_.flip()) x = x + constant(b, {depth});
      x = random_.pick({x, relu(x), relu6(x)});
      return with_epilogue(conv(x, constant(b, {1, 1, depth, random_.between(1, 70)}), Window::dense(2)));
    });
    EXPECT_TRUE(kernels_.contains("scaled direct"));
    EXPECT_FALSE(kernels_.contains("reference"));
  }
}

TEST_F(Products, ScalingOfAReversedDifference) {
  check([&](Builder& b) {
    const Val x = (constant(b, {4}) - input(b, {1, 3, 4})) * constant(b, {4});
    return conv(x, constant(b, {1, 4, 5}), Window::dense(1));
  });
}

TEST_F(Products, ScalingStaysApartUnlessItIsByChannelBeforeOneTap) {
  const auto scaled = [&](const Shape& factor, const Shape& filter, int64_t padding) {
    check([&](Builder& b) {
      Window window = Window::dense(2);
      window.pads_before = {padding, 0};
      return conv(input(b, {2, 2, 4, 4}) * input(b, factor) + constant(b, {4}), constant(b, filter), window);
    });
  };
  scaled({2, 1, 4}, {1, 1, 4, 6}, 0);
  scaled({4, 1}, {1, 1, 4, 6}, 0);
  scaled({4}, {1, 2, 2, 6}, 0);
  scaled({4}, {1, 1, 4, 6}, 1);
  EXPECT_FALSE(kernels_.contains("scaled direct"));
}

TEST_F(Products, Winograd) {
  for (int i = 0; i < 40; ++i) {
    check([&](Builder& b) {
      Window window = Window::dense(2);
      window.pads_before = {random_.between(0, 3), random_.between(0, 1)};
      window.pads_after = {random_.between(0, 1), random_.between(0, 7)};
      const bool is_wide = i % 8 == 0;
      const int64_t depth = random_.between(24, 70);
      const int64_t side = is_wide ? 10 : 22;
      const Val x =
          input(b, {random_.between(1, 2), random_.between(3, side), random_.between(3, side), depth});
      const int64_t columns = is_wide ? random_.between(250, 330) : random_.between(17, 70);
      return with_epilogue(conv(x, weights(b, {3, 3, depth, columns}), window));
    });
  }
  EXPECT_TRUE(kernels_.contains("winograd 2x2"));
  EXPECT_TRUE(kernels_.contains("winograd 4x4"));
}

TEST_F(Products, WinogradDilatedOrInThreeDimensions) {
  for (int i = 0; i < 16; ++i) {
    kernels_.clear();
    check([&](Builder& b) {
      const bool is_deep = i % 2 == 0;
      const Ints dilations{random_.between(1, 2), random_.between(1, 4), random_.between(1, 3)};
      const Window window{{random_.between(1, 2), 1, 1}, dilations, true, {0, 0, 0}, {0, 0, 0}};
      const int64_t depth = is_deep ? 32 : random_.between(33, 50);
      const Val x = input(b, {random_.between(1, 2), is_deep ? 3 : 1, random_.between(12, 17),
                              random_.between(12, 15), depth});
      return with_epilogue(
          conv(x, constant(b, {is_deep ? random_.between(2, 3) : 1, 3, 3, depth, 30}), window));
    });
    EXPECT_TRUE(kernels_.contains("winograd 2x2") || kernels_.contains("winograd 4x4"));
  }
}

TEST_F(Products, DepthwiseAndSmallGroupsInStrips) {
  for (int i = 0; i < 80; ++i) {
    check([&](Builder& b) {
      const int64_t group_size = random_.pick({1, 1, 1, 2, 4, 8, 16});
      const int64_t taps = group_size == 1 ? random_.pick({3, 5, 7}) : 3;
      const int64_t channels = group_size * (random_.between(32, i % 8 ? 60 : 220) / group_size);
      const int64_t stride = random_.between(1, 2);
      Window window{{random_.between(1, 2), stride},
                    {random_.between(1, 2), stride == 1 ? random_.between(1, 3) : 1},
                    false,
                    {random_.between(2, 6), random_.between(0, 8)},
                    {2, taps * 3}};
      if (random_.flip()) window = {window.strides, window.dilations, true, {0, 0}, {0, 0}};
      const Val x =
          input(b, {random_.between(1, 2), random_.between(1, 6), random_.between(1, 36), channels});
      return with_epilogue(conv(x, weights(b, {random_.between(1, 3), taps, group_size, channels}), window));
    });
  }
  EXPECT_TRUE(kernels_.contains("depthwise"));
}

TEST_F(Products, Depthwise) {
  for (int i = 0; i < 100; ++i) {
    check([&](Builder& b) {
      const Sweep s = random_sweep(3);
      const int64_t channels = random_.between(1, 100);
      return with_epilogue(
          conv(input(b, s.pixels + Shape{channels}), weights(b, s.taps + Shape{1, channels}), s.window));
    });
  }
  EXPECT_EQ(kernels_, Kernels{"depthwise"});
}

TEST_F(Products, Bottleneck) {
  for (int i = 0; i < 16; ++i) {
    kernels_.clear();
    check([&](Builder& b) {
      const auto stage = [&](Val x, const Shape& filter, int64_t stride, int64_t dilation) {
        const Window window{{stride, stride}, {dilation, dilation}, true, {0, 0}, {0, 0}};
        return conv(x, constant(b, filter), window) + constant(b, {filter[-1]});
      };
      const int64_t wide = random_.between(50, 70);
      const int64_t taps = random_.pick({1, 3, 5});
      const int64_t stride = random_.between(1, 2);
      const Val x = input(b, {random_.between(1, 2), random_.between(75, 90), 36, 3});
      const Val expanded =
          relu6(i % 4 ? stage(x, {1, 1, 3, wide}, 1, 1) : stage(x, {3, 3, 3, 4 * wide}, 2, 1));
      const int64_t channels = expanded.shape()[-1];
      const Val mixed =
          relu(stage(expanded, {taps, taps, 1, channels}, stride, stride == 1 ? random_.between(1, 3) : 1));
      return with_epilogue(stage(mixed, {1, 1, channels, random_.between(2, 20)}, 1, 1));
    });
    EXPECT_EQ(kernels_, Kernels{"bottleneck"});
  }
}

TEST_F(Products, Transposed) {
  for (int i = 0; i < 150; ++i) {
    check([&](Builder& b) {
      const Sweep s = random_sweep(1);
      const int64_t groups = random_.pick({1, 1, 2});
      const int64_t columns = random_.between(1, 40);
      const int64_t channels = random_.between(1, 10) * groups;
      const Shape result = s.pixels + Shape{columns * groups};
      const Val x = input(b, s.window.output_shape(result, s.taps.dims(), channels));
      return with_epilogue(conv_transpose(x, weights(b, s.taps + Shape{columns, channels}),
                                          b.ints({result.begin(), result.end()}), s.window));
    });
  }
  EXPECT_TRUE(kernels_.contains("transposed"));
}

TEST_F(Products, Pooling) {
  for (int i = 0; i < 100; ++i) {
    check([&](Builder& b) {
      const Sweep s = random_sweep(1);
      const Val x = input(b, s.pixels + Shape{random_.between(1, 100)});
      return (i % 2 ? max_pool : average_pool)(x, {s.taps.begin(), s.taps.end()}, s.window);
    });
  }
  EXPECT_EQ(kernels_, Kernels{"pool"});
}

TEST_F(Products, PoolingOverZeros) {
  for (int i = 0; i < 20; ++i) {
    check([&](Builder& b) {
      const Val x = input(b, {2, random_.between(2, 7), random_.between(3, 16), random_.between(1, 40)});
      const Val padded =
          pad(x, Ints{0, 0, random_.between(0, 4), 1, random_.between(0, 4), random_.between(0, 2), 0, 0});
      Window window = Window::dense(2);
      window.strides = {random_.between(1, 2), random_.between(1, 2)};
      return (i % 2 ? max_pool : average_pool)(padded, {3, random_.between(1, 3)}, window);
    });
  }
  EXPECT_EQ(kernels_, Kernels{"pool"});
}

TEST_F(Products, Matrices) {
  for (int i = 0; i < 150; ++i) {
    check([&](Builder& b) {
      const int64_t rows = random_.between(1, i % 10 == 0 ? 400 : 14);
      const int64_t depth = random_.between(1, i % 10 == 1 ? 1200 : 40);
      const int64_t columns = random_.between(1, i % 10 == 2 ? 1200 : 80);
      const bool flips_a = random_.flip();
      const bool flips_b = random_.flip();
      const Val left = input(b, random_.pick<Shape>({{}, {}, {3}, {2, 1}}) +
                                    (flips_a ? Shape{depth, rows} : Shape{rows, depth}));
      const Val right = weights(b, random_.pick<Shape>({{}, {}, {1}, {3}}) +
                                       (flips_b ? Shape{columns, depth} : Shape{depth, columns}));
      return with_epilogue(matmul(left, right, flips_a, flips_b));
    });
  }
  EXPECT_EQ(kernels_, Kernels{"product"});
}

TEST_F(Products, SharedWeightsKeepTheirOwnScales) {
  check([&](Builder& b) {
    const Val shared = constant(b, {5, 7});
    const Val first = matmul(input(b, {3, 5}), shared) * 2;
    return first * (matmul(input(b, {3, 5}), shared) * 3);
  });
}

TEST_F(Products, ReluKeepsNaN) {
  check([&](Builder& b) {
    return relu(matmul(input(b, Tensor::of<float>({2, 1}, {NAN, 1})), constant(b, {1, 20})));
  });
}

}  // namespace
}  // namespace thaw::core
