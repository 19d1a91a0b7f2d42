// The layers of the keras-retinanet package, which do not save whether their channels come first.
#include "formats/keras/families.h"
#include "lower/detection.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace thaw::core::keras {
namespace {

std::vector<double> numbers(const Config& setting, std::vector<double> fallback) {
  if (!setting) return fallback;
  const Tensor values = setting.tensor(DType::float64);
  return {values.elements<double>().begin(), values.elements<double>().end()};
}

Val image(const Layer& l, size_t input) {
  return l.origin.has_channels_first ? to_channels_last(l[input], 4) : l[input];
}

Val anchors(Layer& l) {
  AnchorLevel level{l.config["size"].number(), l.config["stride"].number()};
  level.ratios = numbers(l.config["ratios"], level.ratios);
  level.scales = numbers(l.config["scales"], level.scales);
  const Val features = image(l, 0);
  const Val boxes = cast(anchor_boxes(dim(features, 1), dim(features, 2), level), l.dtype);
  return tile(expand_dims(boxes, 0), concat({stack({dim(features, 0)}), l.builder.ints({1, 1})}, 0));
}

Val upsample_like(Layer& l) {
  const Val target = image(l, 1);
  const Val y = resize(image(l, 0), stack({dim(target, 1), dim(target, 2)}), "nearest", false, false);
  return l.origin.has_channels_first ? to_channels_first(y, 4) : y;
}

Val regress_boxes(Layer& l) {
  const BoxCoding usual;
  return decode_boxes(l[0], l[1],
                      {numbers(l.config["mean"], usual.mean), numbers(l.config["std"], usual.deviation)});
}

Vals filter(Layer& l) {
  const DetectionFilter usual;
  Vals others;
  for (size_t i = 2; i < l.count(); ++i) others.push_back(l[i]);
  return filter_detections(l[0], l[1],
                           {.suppresses = l.config["nms"].flag(usual.suppresses),
                            .is_per_class = l.config["class_specific_filter"].flag(usual.is_per_class),
                            .overlap_threshold = l.config["nms_threshold"].number(usual.overlap_threshold),
                            .score_threshold = l.config["score_threshold"].number(usual.score_threshold),
                            .most = l.config["max_detections"].integer(usual.most)},
                           others);
}

constexpr LayerRule kRules[] = {
    {"Anchors", [](Layer& l) { return anchors(l); }},
    {"UpsampleLike", [](Layer& l) { return upsample_like(l); }},
    {"RegressBoxes", [](Layer& l) { return regress_boxes(l); }},
    // Version 1.0, the first for tf.keras, stops a pixel short.
    {"ClipBoxes",
     [](Layer& l) {
       return clip_boxes(l[1], image(l, 0), l.origin.is_tf_keras || l.origin.major >= 3 ? 1 : 0);
     }},
    {"FilterDetections", [](Layer& l) { return filter(l); }},
};

}  // namespace

LayerRules retinanet_layers() { return kRules; }

}  // namespace thaw::core::keras
