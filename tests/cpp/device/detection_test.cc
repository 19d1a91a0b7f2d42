#include "lower/detection.h"

#include "device/conformance.h"
#include "device/picture.h"
#include "ops/class_nms.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/nms.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::device {
namespace {

using enum DType;

Tensor real(float value) { return Tensor::scalar(value); }

// On a coarse grid, so that some are equal or empty and some overlaps are just the threshold.
Tensor boxes(Random& random, const Shape& shape, int side = 8) {
  return whole(random, float32, shape + Shape{4}, 0, side);
}

Case suppressing(const Tensor& boxes, const Tensor& scores, int most, float overlap, float threshold,
                 bool pad) {
  return {op::nms,
          {boxes, scores, one(most), real(overlap), real(threshold), real(0)},
          {{"overlaps", false}, {"pad", pad}},
          2};
}

Case combining(const Tensor& boxes, const Tensor& scores, int per_class, int most, float threshold,
               bool flags) {
  return {op::combined_nms,
          {boxes, scores, one(per_class), one(most), real(0.4F), real(threshold)},
          {{"pad_per_class", flags}, {"clip_boxes", flags}},
          2};
}

// What a run of the graph costs on the simulated device.
struct Traffic {
  int64_t waits, launches;
  int class_nms;
};

Traffic traffic_of(FunctionRef<Vals(Builder&)> body, const std::vector<Tensor>& inputs) {
  const auto device = std::make_shared<simulated::SimulatedDevice>();
  const auto executable = on_device(make_graph(body), device);
  executable->run(inputs, {});
  return {device->counts.waits, device->counts.launches, count_ops(executable->graph(), op::class_nms)};
}

TEST(DeviceNms, ChoosesWhatTheReferenceDoes) {
  Random random(1);
  for (const int64_t count : {1, 31, 33, 300, 1024, 1025, 3300}) {
    for (const bool pad : {false, true}) {
      const Tensor scores = spiked(random, whole(random, float32, {count}, -20, 50), 40);
      conform(suppressing(boxes(random, {count}), scores, pad ? 40 : 2, 0.5, pad ? 0 : -INFINITY, pad));
    }
    // Few survive, so all rounds are needed.
    conform(suppressing(random.floats({count, 4}), random.floats({count}), 1 << 30, 0.1F, -2, false));
  }
  conform(suppressing(boxes(random, {50}), random.floats({50}), 9, 0.5, 5, false));
  conform(suppressing(boxes(random, {50}), random.floats({50}), 9, -1, -1, true));
}

TEST(DeviceNms, TreatsOverlapsThatAreNanAsTheReferenceDoes) {
  Random random(2);
  for (const float threshold : {-INFINITY, -0.5F, 0.0F}) {
    const Tensor corners = spiked(random, boxes(random, {90}), 9);
    for (const bool pad : {false, true})
      conform(suppressing(corners, random.floats({90}), 70, 0.3F, threshold, pad));
    conform(combining(corners.reshaped({1, 90, 1, 4}), random.floats({1, 90, 2}), 30, 40, threshold, true));
    conform({op::class_nms,
             {corners, random.floats({90, 3})},
             {{"most", int64_t{70}},
              {"entry_threshold", -0.7},
              {"overlap_threshold", 0.3},
              {"score_threshold", double{threshold}}},
             2});
  }
}

TEST(DeviceNms, CombinesClasses) {
  Random random(3);
  for (int i = 0; i < 24; ++i) {
    const int64_t count = random.pick({3, 70, 400}), classes = random.pick({1, 5});
    const Shape shape{2, count, classes};
    const Tensor scores = i % 3 == 0 ? whole(random, float32, shape, -9, i * 40 + 2) : random.floats(shape);
    conform(combining(random.floats({2, count, i % 2 ? classes : 1, 4}, -0.2F, 1.2F), scores,
                      random.pick({2, 50}), random.pick({1, 10, 300}), random.pick({-5.0F, 0.5F, 0.999F}),
                      random.flip()));
  }
}

TEST(DeviceNms, LeavesOnlyTiesToTheHost) {
  Random random(4);
  const auto downloads_for = [&](const Tensor& scores) {
    const Case node = combining(random.floats({1, 99, 1, 4}), scores, 20, 30, 0, false);
    const auto device = std::make_shared<simulated::SimulatedDevice>();
    const auto body = [&](Builder& b) {
      Vals operands{b.constant(node.operands[0]), float_input(b, scores.shape())};
      for (size_t i = 2; i < node.operands.size(); ++i) operands.push_back(b.constant(node.operands[i]));
      return b.add_all(node.op, operands, node.attrs);
    };
    on_device(make_graph(body), device)->run({scores}, {});
    return device->counts.downloads.load();
  };
  // The flag, and then either the four results or the two operands.
  EXPECT_EQ(downloads_for(random.floats({1, 99, 3})), 1 + 4);
  EXPECT_EQ(downloads_for(whole(random, float32, {1, 99, 3}, 0, 5)), 1 + 2);
}

// The (row, label) pairs that keras-retinanet keeps. `change` departs from its pattern in one class.
Val chains(Val all_boxes, Val all_scores, int change) {
  Builder& b = all_boxes.builder();
  Vals pairs;
  for (int label = 0; label < all_scores.shape()[1]; ++label) {
    const auto is = [&](int number) { return label == 1 && change == number; };
    const Val scores = index_axis(all_scores, 1, is(1) ? 0 : label);
    const Val passed = nonzero(is(2) ? greater_equal(scores, 2) : greater(scores, is(3) ? 5 : 2));
    const Val best =
        b.add(op::nms,
              {gather_nd(is(4) ? all_boxes * all_boxes : all_boxes, passed),
               index_axis(gather(is(5) ? 0 - scores : scores, passed), 1, 0), b.number(is(6) ? 3 : 20, int32),
               b.number(is(7) ? 0.1 : 0.5, float32), b.number(-INFINITY, float32), b.number(0, float32)},
              {{"overlaps", false}, {"pad", false}});
    const Val kept = index_axis(gather(passed, best), 1, 0);
    pairs.push_back(stack({kept, broadcast_to(b.number(is(8) ? 7 : label, int64), shape_of(kept))}, 1));
  }
  return concat(pairs, 0);
}

TEST(DeviceNms, RunsTheChainsOfAllClassesAtOnce) {
  Random random(5);
  for (int change = 0; change <= 8; ++change) {
    const int64_t classes = change == 0 ? 12 : 3;
    const std::vector inputs{boxes(random, {150}), whole(random, float32, {150, classes}, -30, 9)};
    const auto body = [&](Builder& b) {
      const Val all_boxes = float_input(b, inputs[0].shape());
      return Vals{chains(all_boxes, float_input(b, inputs[1].shape()), change)};
    };
    check(body, {.inputs = inputs, .tolerance = 0});
    const Traffic traffic = traffic_of(body, inputs);
    EXPECT_EQ(traffic.class_nms, change == 0) << change;
    if (change > 0) continue;
    EXPECT_LE(traffic.waits, 4);
    check(body, {.inputs = {inputs[0], Tensor::zeros(float32, inputs[1].shape())}, .may_use_host = true});
  }
}

TEST(DeviceNms, RunsTheLoopOverClassesAtOnce) {
  Random random(6);
  const std::vector inputs{boxes(random, {2, 150}), whole(random, float32, {2, 150, 40}, -300, 9)};
  for (const DetectionFilter& filter :
       {DetectionFilter{.most = 100}, {.is_per_class = false}, {.suppresses = false, .most = 9}}) {
    const auto body = [&](Builder& b) {
      const Val all_boxes = float_input(b, inputs[0].shape());
      return filter_detections(all_boxes, float_input(b, inputs[1].shape()), filter);
    };
    const auto kernels = check(body, {.inputs = inputs, .tolerance = 0, .may_use_host = true});
    if (!filter.is_per_class || !filter.suppresses) continue;
    EXPECT_TRUE(kernels.contains("nms"));
    const Traffic traffic = traffic_of(body, inputs);
    EXPECT_EQ(traffic.class_nms, 1);
    EXPECT_LT(traffic.launches, 60);
  }
}

TEST(DevicePictures, ArePreparedToTheLastBit) {
  Random random(7);
  Context context(test_device());
  const Shape shapes[] = {
      {1, 20, 31, 3}, {1, 3, 20, 31}, {20, 31, 1}, {1, 20, 31}, {1, kUnknown, kUnknown, 3}};
  for (int i = 0; i < 60; ++i) {
    const Shape& shape = shapes[i % 5];
    const DType dtype = std::array{float32, float16, uint8, int32}[i % 4];
    PictureOptions options{.resize = shape.is_static() ? std::array{"stretch", "crop", "letterbox"}[i % 3]
                                                       : "24:40"};
    const bool is_grey = shape.rank() == 3;
    if (is_float(dtype)) options.recipe.preprocess = is_grey ? "tf" : random.pick({"caffe", "torch"});
    const PicturePreparer preparer(options, dtype, shape);
    const Tensor picture = whole(random, uint8, {random.between(1, 50), random.between(1, 50), 3}, 0, 255);
    const Tensor input = prepare_picture(context, preparer, picture);
    EXPECT_EQ(is_on_device(input), dtype != int32);
    EXPECT_TRUE(identical(context.on_host(input), preparer.prepare(picture))) << preparer.describe();
  }
}

}  // namespace
}  // namespace thaw::core::device
