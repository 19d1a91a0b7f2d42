#include "ops/nms.h"

#include <cmath>
#include <queue>

#include "base/convert.h"
#include "base/parallel.h"

namespace thaw::core {
namespace {

struct Box {
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])),
        area((bottom - top) * (right - left)) {}
  float top, left, bottom, right, area;
};

float intersection_over_union(const Box& a, const Box& b) {
  if (a.area <= 0 || b.area <= 0) return 0;
  const float shared = std::max(std::min(a.bottom, b.bottom) - std::max(a.top, b.top), 0.0F) *
                       std::max(std::min(a.right, b.right) - std::max(a.left, b.left), 0.0F);
  return shared / (a.area + b.area - shared);
}

// The overlaps of boxes whose corners are `pitch` floats apart.
struct BoxOverlap {
  const float* boxes;
  int64_t pitch;
  float operator()(int64_t i, int64_t j) const {
    return intersection_over_union(Box(boxes + i * pitch), Box(boxes + j * pitch));
  }
};

struct Candidate {
  int32_t index;
  float score;
  int32_t compared = 0;  // with this many of the selected
};

struct Selector {
  int64_t most;
  float overlap_threshold;  // early versions of TensorFlow took any, so models have ones outside 0 to 1
  float score_threshold;
  float sigma = 0;
  // TensorFlow's combined op leaves equal scores in the order that the heap gives.
  bool prefers_earlier = true;

  // Lowers the candidate's score by the boxes selected since it was last seen; false if they drop it.
  template <typename Overlap>
  bool survives(Candidate& candidate, const std::vector<Candidate>& selected, const Overlap& overlap) const {
    // The latest are the likeliest to overlap it, as their scores are nearest.
    for (int64_t j = std::ssize(selected) - 1; j >= candidate.compared; --j) {
      const float shared = overlap(candidate.index, selected[j].index);
      if (sigma > 0) {
        candidate.score *= std::exp(-0.5F / sigma * shared * shared);
      } else if (shared > overlap_threshold) {
        return false;
      } else if (std::isnan(shared) && prefers_earlier) {
        candidate.score *= 0;
      }
    }
    candidate.compared = static_cast<int32_t>(selected.size());
    return candidate.score > score_threshold;
  }

  template <typename Overlap>
  std::vector<Candidate> select(const float* scores, int64_t count, int64_t pitch,
                                const Overlap& overlap) const {
    const auto is_worse = [this](const Candidate& a, const Candidate& b) {
      return a.score < b.score || (prefers_earlier && a.score == b.score && a.index > b.index);
    };
    std::priority_queue<Candidate, std::vector<Candidate>, decltype(is_worse)> queue(is_worse);
    for (int32_t i = 0; i < count; ++i) {
      if (scores[i * pitch] > score_threshold) queue.push({i, scores[i * pitch]});
    }
    std::vector<Candidate> selected;
    while (std::ssize(selected) < most && !queue.empty()) {
      Candidate best = queue.top();
      queue.pop();
      const float score = best.score;
      if (!survives(best, selected, overlap)) continue;
      if (best.score == score) {
        selected.push_back(best);
      } else {
        queue.push(best);
      }
    }
    return selected;
  }
};

void require_boxes(const Infer& in, int64_t count) {
  if (!is_float(in.common_dtype(0, 2))) refuse_dtype(in.dtype(0));
  require(count <= std::numeric_limits<int32_t>::max(), "there are too many boxes: {}", count);
  for (int i = 2; i < in.count(); ++i) in.shape(i, 0);
}

int64_t checked_limit(int64_t most) {
  require(most >= 0, "the number of boxes to keep cannot be {}", most);
  return most;
}

int64_t known_limit(Infer& in, int operand) {
  const std::optional<int64_t> most = in.integer(operand);
  return most ? checked_limit(*most) : kUnknown;
}

float to_float(const Tensor& scalar) { return static_cast<float>(scalar.to_number()); }

void infer_nms(Infer& in) {
  const int64_t count = in.shape(1, 1)[0];
  const Shape expected{count, in.attrs.flag("overlaps") ? count : 4};
  require(compatible(in.shape(0), expected), "the boxes should have the shape {}, and have {}", expected,
          in.shape(0));
  require_boxes(in, count);
  const Shape kept{in.attrs.flag("pad") ? known_limit(in, 2) : kUnknown};
  in.result(DType::int32, kept);
  in.result(in.dtype(1), kept);
  in.result(DType::int32, {});
}

void run_nms(KernelCall& k) {
  const Tensor boxes = convert(k[0], DType::float32);
  const Tensor scores = convert(k[1], DType::float32);
  const int64_t count = scores.size();
  const bool has_matrix = k.attrs.flag("overlaps");
  const Selector selector{checked_limit(k[2].to_int()), to_float(k[3]), to_float(k[4]), to_float(k[5])};
  require(selector.sigma >= 0, "soft_nms_sigma cannot be {}", selector.sigma);
  const float* given = boxes.data<float>();
  const auto look_up = [&](int64_t i, int64_t j) { return given[i * count + j]; };
  const std::vector<Candidate> selected =
      has_matrix ? selector.select(scores.data<float>(), count, 1, look_up)
                 : selector.select(scores.data<float>(), count, 1, BoxOverlap{given, 4});

  const Shape shape{k.attrs.flag("pad") ? selector.most : std::ssize(selected)};
  Tensor indices = Tensor::zeros(DType::int32, shape);
  Tensor kept_scores = Tensor::zeros(DType::float32, shape);
  std::ranges::transform(selected, indices.data<int32_t>(), &Candidate::index);
  std::ranges::transform(selected, kept_scores.data<float>(), &Candidate::score);
  k.set_output(0, indices);
  k.set_output(1, convert(kept_scores, k[1].dtype()));
  *k.output(2).data<int32_t>() = static_cast<int32_t>(selected.size());
}

void infer_combined_nms(Infer& in) {
  const Shape boxes = in.shape(0, 4);
  const Shape scores = in.shape(1, 3);
  const int64_t classes = scores[2];
  require(compatible(boxes, {scores[0], scores[1], boxes[2] == 1 ? 1 : classes, 4}),
          "the boxes {} do not fit the scores {}", boxes, scores);
  require_boxes(in, scores[1]);
  if (in.dtype(0) != DType::float32) refuse_dtype(in.dtype(0));
  const int64_t per_class = known_limit(in, 2);
  int64_t kept = known_limit(in, 3);
  if (in.attrs.flag("pad_per_class")) kept = std::min(kept, Shape{per_class, classes}.size());
  const int64_t batch = std::max(boxes[0], scores[0]);
  in.result(DType::float32, {batch, kept, 4});
  in.result(DType::float32, {batch, kept});
  in.result(DType::float32, {batch, kept});
  in.result(DType::int32, {batch});
}

struct Detection {
  const float* box = nullptr;
  float score = -std::numeric_limits<float>::infinity();
  int64_t label = 0;
};

// The detections of one image, best first, and then entries without a box.
std::vector<Detection> detect(const Selector& selector, const Tensor& boxes, const Tensor& scores) {
  const int64_t count = scores.dim(0);
  const int64_t classes = scores.dim(1);
  const int64_t pitch = boxes.dim(1) * 4;
  const int64_t slots = std::min(selector.most, count);
  std::vector<Detection> detections(slots * classes);
  parallel_for(slots > 0 ? classes : 0, [&](int64_t label) {
    const float* first = boxes.data<float>() + (pitch == 4 ? 0 : label * 4);
    Detection* slot = detections.data() + label * slots;
    for (const Candidate& kept :
         selector.select(scores.data<float>() + label, count, classes, BoxOverlap{first, pitch}))
      *slot++ = {first + kept.index * pitch, kept.score, label};
  });
  // Sorting with the empty slots in place puts equal scores in TensorFlow's order.
  std::sort(detections.begin(), detections.end(),
            [](const Detection& a, const Detection& b) { return a.score > b.score; });
  return detections;
}

void run_combined_nms(KernelCall& k) {
  const Selector selector{k[2].to_int(), to_float(k[4]), to_float(k[5]), 0, false};
  const bool clips = k.attrs.flag("clip_boxes");
  const int64_t kept = k.output(1).dim(1);
  for (const int i : {0, 1, 2}) std::ranges::fill(k.output(i).elements<float>(), 0);
  const std::span<int32_t> counts = k.output(3).elements<int32_t>();
  for (int64_t image = 0; image < std::ssize(counts); ++image) {
    counts[image] = 0;
    for (const auto& [box, score, label] : detect(selector, k[0].row(image), k[1].row(image))) {
      if (!box || counts[image] == kept) break;
      const int64_t slot = image * kept + counts[image]++;
      std::transform(box, box + 4, k.output(0).data<float>() + slot * 4,
                     [&](float edge) { return clips ? std::clamp(edge, 0.0F, 1.0F) : edge; });
      k.output(1).data<float>()[slot] = score;
      k.output(2).data<float>()[slot] = static_cast<float>(label);
    }
  }
}

}  // namespace

const OpDef op::nms{.name = "Nms", .operands = {6}, .infer = infer_nms, .reference = run_nms};
const OpDef op::combined_nms{
    .name = "CombinedNms", .operands = {6}, .infer = infer_combined_nms, .reference = run_combined_nms};

}  // namespace thaw::core
