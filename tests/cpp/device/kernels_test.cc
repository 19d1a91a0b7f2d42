#include "device/conformance.h"
#include "device/conversion.h"
#include "device/launch.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layer_norm.h"
#include "ops/layout.h"
#include "ops/lrn.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/padded_pool.h"
#include "ops/pool.h"
#include "ops/positions.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/scatter.h"
#include "ops/slice.h"

namespace thaw::core::device {
namespace {

using enum DType;

constexpr DType kOfEachWidth[] = {uint8, float16, float32, int64, complex128};
constexpr double kRounding = 2e-6;

Attrs axis(int64_t number) { return {{"axis", number}}; }
Attrs gathering(int64_t axis, int64_t batch_dims = 0) { return {{"axis", axis}, {"batch_dims", batch_dims}}; }

TEST(DeviceKernels, DivideExactly) {
  Random random(1);
  for (int i = 0; i < 2000; ++i) {
    const int64_t divisor = random.between(1, kernels::kMostElements >> i % 31);
    const int64_t multiple = kernels::kMostElements / divisor * divisor;
    for (const int64_t n : {int64_t{0}, divisor - 1, divisor, multiple - 1, multiple, kernels::kMostElements})
      ASSERT_EQ(kernels::Divisor(divisor).quotient(n), n / divisor) << n << " / " << divisor;
  }
}

TEST(DeviceKernels, ConvertEveryHalfAndRoundToEven) {
  Tensor halves = Tensor::allocate(float16, {0xFFFF});
  for (int bits = 0; bits < halves.size(); ++bits) halves.data<Float16>()[bits].bits = bits;
  Tensor ties = convert(halves, float32);
  for (float& value : ties.elements<float>())
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) + 0x1000);
  Context context(test_device());
  for (const Tensor& from : {halves, ties}) {
    const DType dtype = from.dtype() == float16 ? float32 : float16;
    context.with_lane([&](Lane& lane) {
      const Tensor to = lane.allocate(dtype, from.shape());
      lane.launch(make_conversion(context.device(), from.dtype(), dtype, from.size()),
                  {lane.upload(from), to});
      EXPECT_TRUE(agree(convert(lane.download(to), float32), convert(convert(from, dtype), float32), 0));
    });
  }
}

TEST(DeviceKernels, CopyWithStrides) {
  Random random(2);
  for (const DType dtype : kOfEachWidth) {
    const Tensor x = whole(random, dtype, {3, 5, 4, 16});
    const Attrs masks = SliceMasks{.begin = 4, .ellipsis = 2, .new_axis = 8, .shrink_axis = 1}.to_attrs();
    for (const Case& node : std::initializer_list<Case>{
             {op::transpose, {x, ints({2, 0, 1, 3})}},
             {op::transpose, {x, ints({-1, 1, 0, 2})}},
             {op::slice, {x, ints({1, 0, 1, 4}), ints({2, -1, 2, 8})}},
             {op::slice, {x, ints({0, 1, 0, 3}), ints({3, 3, 4, 8})}},
             {op::strided_slice, {x, ints({2, 4, 0, 15}), ints({-9, 0, 4, 1}), ints({-1, -2, 3, -3})}},
             {op::strided_slice, {x, ints({-1, 0, 0, 0}), ints({0, 0, 8, 0}), ints({1, 1, 1, 1})}, masks},
             {op::update_slice,
              {x, ints({2, 1}), ints({0, 4}), ints({-1, 2}), whole(random, dtype, {1, 1, 2, 1, 16})}},
             {op::update_slice, {x, ints({2}), ints({2}), ints({1}), whole(random, dtype, {})}},
             {op::reverse, {x, ints({0, -2})}},
             {op::reverse, {x, ints({3})}},
             {op::tile, {x, ints({2, 1, 3, 2})}},
             {op::broadcast_to, {whole(random, dtype, {5, 1, 8}), ints({2, 5, 7, 8})}},
             {op::broadcast_to, {whole(random, dtype, {}), ints({300})}},
         }) {
      EXPECT_EQ(conform(node), "copy");
    }
    EXPECT_EQ(conform({op::slice, {x, ints({1, 2, 1, 3}), ints({1, 1, 1, 7})}}), "view");
    EXPECT_EQ(conform({op::transpose, {whole(random, dtype, {2, 33, 3, 70}), ints({0, 3, 2, 1})}}),
              element_size(dtype) <= 4 ? "transpose" : "copy");
  }
}

TEST(DeviceKernels, JoinAndSplit) {
  Random random(3);
  for (const DType dtype : kOfEachWidth) {
    for (const Ints& lengths :
         {Ints{16, 0, 48}, Ints{3, 1, 90}, Ints(2 * kernels::Join::kMostParts + 1, 2)}) {
      Case join{op::concat, {}, axis(-2), lengths.size()};
      for (const int64_t length : lengths) join.operands.push_back(whole(random, dtype, {3, length, 1}));
      EXPECT_EQ(conform(join), "join");
      const Tensor joined = evaluate(join.op, join.attrs, join.operands)[0];
      const Attrs parts{{"axis", int64_t{1}}, {"count", std::ssize(lengths)}};
      EXPECT_EQ(conform({op::split, {joined, ints(lengths)}, parts}), "split");
      EXPECT_EQ(conform({op::split, {joined.subrange(0, {1, joined.dim(1)}), ints(lengths)}, parts}), "view");
    }
    for (const int64_t along : {0, 1, -1})
      conform({op::stack, {whole(random, dtype, {50, 8}), whole(random, dtype, {50, 8})}, axis(along), 2});
  }
}

TEST(DeviceKernels, Pad) {
  Random random(4);
  for (int i = 0; i < 60; ++i) {
    const DType dtype = kOfEachWidth[i % 5];
    const char* mode = std::array{"constant", "reflect", "symmetric"}[i % 3];
    const Shape shape{i % 12 == 0 ? 0 : 3, 4, 5, random.pick({3, 8})};
    Ints margins;
    for (const int64_t dim : shape) {
      const int64_t most = dim == 0 ? 2 : random.flip() ? 0 : dim - (i % 3 == 1);
      margins.insert(margins.end(), {random.between(dim == 0, most), random.between(0, most)});
    }
    conform({op::pad,
             {whole(random, dtype, shape), ints(margins).reshaped({4, 2}), whole(random, dtype, {})},
             {{"mode", text(mode)}}});
  }
}

TEST(DeviceKernels, Gather) {
  Random random(5);
  for (const DType dtype : kOfEachWidth) {
    const Tensor x = whole(random, dtype, {3, 5, 7, 8});
    const DType index = random.pick({int32, int64});
    const Attrs strict{{"skip", text("none")}};
    for (const Case& node : std::initializer_list<Case>{
             {op::gather, {x, whole(random, index, {}, 0, 2)}, gathering(0), 2},
             {op::gather, {x, whole(random, uint8, {4, 2}, 0, 7)}, gathering(-1), 2},
             {op::gather, {x, whole(random, index, {3, 9}, 0, 6)}, gathering(2, 1), 2},
             {op::gather, {x, whole(random, index, {3, 5, 2}, 0, 6)}, gathering(2, -1), 2},
             {op::gather_nd, {x, whole(random, index, {40, 2, 3}, 0, 2)}, strict, 2},
             {op::gather_nd, {x, whole(random, index, {4}, 0, 2)}, strict, 2},
             {op::gather_nd, {x, whole(random, index, {2, 0})}, strict, 2},
             {op::gather_nd, {x, whole(random, index, {30, 2}, -1, 2)}, {{"skip", text("negative")}}, 2},
             {op::gather_nd, {x, whole(random, index, {30, 2}, -2, 6)}, {{"skip", text("out_of_range")}}, 2},
         }) {
      EXPECT_EQ(conform(node), "gather");
    }
    EXPECT_EQ(conform({op::gather, {x, one(2)}, gathering(0)}), "view");
    conform(
        {op::one_hot,
         {whole(random, index, {9, 11}, -1, 7), one(7), whole(random, dtype, {}), whole(random, dtype, {})},
         axis(random.between(-1, 1))});
  }
}

TEST(DeviceKernels, FailOnAnIndexThatIsOutOfRange) {
  const auto executable = on_device(make_graph([](Builder& b) {
    const Val x = float_input(b, {kUnknown, 2});
    return Vals{gather(x, b.parameter({int64, {2}}))};
  }));
  for (const auto& [rows, index] :
       std::vector<std::pair<int64_t, int64_t>>{{3, 3}, {3, -1}, {3, 1L << 32}, {0, 0}}) {
    try {
      executable->run({Tensor::zeros(float32, {rows, 2}), Tensor::of_ints(Ints{0, index})}, {});
      ADD_FAILURE() << index;
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::bad_input);
      EXPECT_NE(std::string(error.what()).find("an index is out of range for axis 0"), std::string::npos);
    }
  }
}

TEST(DeviceKernels, CountOutARange) {
  for (const DType dtype : {int32, int64, float32}) {
    const auto number = [&](double value) { return Tensor::of_number(value, dtype); };
    EXPECT_EQ(conform({op::range, {number(700.3), number(-300), number(-3.1)}, {}, 3}), "range");
  }
}

Attrs pooling(const char* function, const Ints& size, const Window& window) {
  Attrs attrs = window.attrs();
  attrs.set("function", text(function));
  attrs.set("size", size);
  return attrs;
}

TEST(DeviceKernels, Pool) {
  Random random(6);
  for (int i = 0; i < 48; ++i) {
    const int rank = 1 + i % 3;
    const bool pads_with_zeros = i % 4 == 0;
    Window window = Window::dense(rank);
    window.is_same = !pads_with_zeros && random.flip();
    Shape shape{2};
    Ints size;
    for (int a = 0; a < rank; ++a) {
      shape.push_back(random.between(5, 7));
      size.push_back(random.between(1, 3));
      window.strides[a] = random.between(1, 3);
      window.dilations[a] = random.between(1, 2);
      window.pads_before[a] = window.is_same ? 0 : random.between(0, size[a] - 1);
      window.pads_after[a] = window.is_same ? 0 : random.between(0, size[a] - 1);
    }
    const Tensor x = spiked(random, random.floats(shape + Shape{random.pick({3, 8})}), 50);
    conform({pads_with_zeros ? op::padded_pool : op::pool,
             {convert(x, i % 5 == 0 ? float16 : float32)},
             pooling(random.pick({"max", "average"}), size, window)});
  }
}

Attrs resizing(const char* method, bool align_corners, bool half_pixel_centers) {
  return {
      {"method", text(method)}, {"align_corners", align_corners}, {"half_pixel_centers", half_pixel_centers}};
}

TEST(DeviceKernels, ResizeToTheLastBit) {
  Random random(7);
  for (int i = 0; i < 54; ++i) {
    const Shape shape{2, random.between(1, 14), random.between(1, 14), random.pick({1, 3, 4})};
    const DType dtype = std::array{float32, float16, uint8}[i / 6 % 3];
    const Tensor x = dtype == uint8 ? whole(random, dtype, shape, 0, 255)
                                    : convert(spiked(random, random.floats(shape), 90), dtype);
    const Ints size =
        i % 13 == 0 ? Ints{shape[1], shape[2]} : Ints{random.between(1, 25), random.between(1, 25)};
    conform({op::resize, {x, ints(size)}, resizing(i % 2 ? "nearest" : "bilinear", i % 3 == 1, i % 3 == 2)});
  }
}

Attrs reducing(const char* function) { return {{"function", text(function)}, {"keep_dims", false}}; }

// Short and long lines, alone and side by side, in one pass and in several.
const std::pair<Shape, Ints> kReductions[] = {
    {{300, 3}, {-1}},          {{3, 700}, {1}},           {{20000}, {0}},
    {{2, 49, 70}, {1}},        {{9000, 3}, {0}},          {{600, 40}, {-2}},
    {{3, 4, 1, 5, 6}, {0, 3}}, {{2, 5, 7, 3}, {2, 1, 2}}, {{4, 1}, {1}},
    {{5, 0, 3}, {1}},
};

TEST(DeviceKernels, Reduce) {
  Random random(8);
  for (const auto& [shape, axes] : kReductions) {
    const Tensor x = random.floats(shape, 0.99F, 1.01F);
    for (const char* function : {"sum", "mean", "prod"}) {
      conform({op::reduce, {x, ints(axes)}, reducing(function)}, function[0] == 'p' ? 1e-4 : kRounding);
      conform({op::reduce,
               {whole(random, random.pick({int32, int64, uint8}), shape), ints(axes)},
               reducing(function)});
    }
    const char* extreme = random.pick({"min", "max"});
    conform({op::reduce, {spiked(random, random.floats(shape), 400), ints(axes)}, reducing(extreme)});
    conform({op::reduce,
             {whole(random, random.pick({int32, uint8, float16}), shape), ints(axes)},
             reducing(extreme)});
    conform({op::reduce,
             {whole(random, boolean, shape, 0, 5), ints(axes)},
             reducing(random.pick({"all", "any"}))});
  }
}

TEST(DeviceKernels, FindTheFirstExtreme) {
  Random random(9);
  for (const auto& [shape, axes] : kReductions) {
    if (shape.size() == 0) continue;
    for (const Tensor& x : {spiked(random, whole(random, float32, shape, -900, 900), 300),
                            spiked(random, random.floats(shape), 1),
                            whole(random, random.pick({int32, uint8, float16}), shape)}) {
      conform({op::arg_reduce,
               {x, one(axes[0])},
               {{"function", text(random.pick({"min", "max"}))}, {"dtype", random.pick({int32, int64})}}});
    }
  }
}

TEST(DeviceKernels, Accumulate) {
  Random random(10);
  for (int i = 0; i < 16; ++i) {
    const Tensor x =
        i % 3 ? random.floats({20, 9, 30}, 0.5, 2) : whole(random, random.pick({int32, int64}), {20, 9, 30});
    conform({op::cumulative,
             {x, one(random.between(-3, 2))},
             {{"function", text(i & 1 ? "sum" : "prod")},
              {"exclusive", (i & 2) != 0},
              {"reverse", (i & 4) != 0}}});
  }
}

Case normalising(Random& random, const Shape& shape, bool centers) {
  return {op::layer_norm,
          {random.floats(shape, 2, 6), random.floats({shape[-1]}), random.floats({shape[-1]})},
          {{"epsilon", 1e-3}, {"centers", centers}}};
}

Case responding(const Tensor& x, int64_t radius) {
  return {op::lrn, {x}, {{"radius", radius}, {"bias", 1.5}, {"alpha", 0.3}, {"beta", 0.75}}};
}

TEST(DeviceKernels, Normalise) {
  Random random(11);
  for (const Shape& shape : {Shape{300, 1}, {200, 3}, {2, 9, 64}, {5, 91}, {3, 1001}, {2, 4100}}) {
    for (const bool flag : {false, true}) {
      conform({op::softmax, {random.floats(shape, -90, 90)}, {{"log", flag}}}, kRounding);
      conform(
          {op::softmax, {spiked(random, random.floats(shape), static_cast<int>(shape[-1]))}, {{"log", flag}}},
          kRounding);
      conform(normalising(random, shape, flag), 1e-5);
    }
  }
  for (const int64_t radius : {0, 2, 99})
    conform(responding(random.floats({2, 3, 5, 13}, -3, 3), radius), kRounding);
}

TEST(DeviceKernels, ReadAndWriteHalves) {
  Random random(12);
  for (const int64_t channels : {3, 8}) {
    const Tensor x = random.floats({2, 40, 30, channels}, -3, 3), few = x.subrange(0, {2, 5, 6, channels});
    for (const Case& node : std::initializer_list<Case>{
             {op::pool, {few}, pooling("average", {2, 3}, Window::dense(2))},
             {op::resize, {few, ints({7, 4})}, resizing("bilinear", false, true)},
             {op::reduce, {x, ints({0, 2})}, reducing("mean")},
             {op::softmax, {few}, {{"log", false}}},
             normalising(random, few.shape(), false),
             responding(few, 2),
         }) {
      for (const int halves : {1, 2, 3}) conform_in_halves(node, halves & 1, halves & 2);
    }
    const Tensor margins = ints({0, 0, 1, 2, 2, 1, 0, 0}).reshaped({4, 2});
    conform_in_halves({op::pad, {few, margins, Tensor::scalar(0.7F)}, {{"mode", text("constant")}}}, true,
                      true);
    conform_in_halves({op::resize, {few, ints({7, 4})}, resizing("nearest", false, false)}, true, true);
  }
}

TEST(DeviceKernels, ListWhatIsNotZero) {
  Random random(13);
  for (const Shape& shape : {Shape{}, {1}, {1023}, {3, 700}, {4, 5, 6, 30}}) {
    for (const DType dtype : {boolean, int64, float16})
      conform({op::nonzero, {whole(random, dtype, shape, 0, 1)}});
    conform({op::nonzero, {spiked(random, Tensor::zeros(float32, shape), 300)}});
  }
  // More blocks than a block has threads, and more than one tile for each.
  conform({op::nonzero, {convert(spiked(random, Tensor::zeros(float32, {1025, 1025}), 500), boolean)}});
}

TEST(DeviceKernels, RankAsTensorFlowDoes) {
  Random random(14);
  const std::pair<Shape, int> cases[] = {{{3, 1}, 1},    {{5, 9}, 4},    {{2, 2, 30}, 30},
                                         {{3, 200}, 1},  {{4, 201}, 16}, {{2, 1025}, 300},
                                         {{4000}, 3000}, {{17000}, 7},   {{5000}, 5000}};
  for (const auto& [shape, k] : cases) {
    const auto attrs = [&](bool sorted) {
      return Attrs{{"sorted", sorted}, {"dtype", random.pick({int32, int64})}};
    };
    conform({op::top_k, {whole(random, random.pick({float32, int32}), shape), one(k)}, attrs(true)});
    if (shape[-1] > 2000) continue;
    for (const bool sorted : {false, true}) {
      conform({op::top_k, {spiked(random, whole(random, float32, shape, -9, 9), 5), one(k)}, attrs(sorted)});
      conform({op::top_k, {whole(random, int32, shape, -9, 9), one(k)}, attrs(sorted)});
    }
  }
}

}  // namespace
}  // namespace thaw::core::device
