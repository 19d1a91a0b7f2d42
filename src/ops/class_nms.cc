// Only rewrites make this op, from valid nodes.
#include "ops/class_nms.h"

#include <cmath>

#include "ops/nms.h"
#include "ops/rows.h"

namespace thaw::core {
namespace {

void infer_class_nms(Infer& in) {
  const Shape scores = in.shape(1, 2);
  require(compatible(in.shape(0), {scores[0], 4}), "the boxes {} do not fit the scores {}", in.shape(0),
          scores);
  const Shape kept{scores[1], in.attrs.integer("most")};
  in.result(DType::int32, kept);
  in.result(DType::float32, kept);
  in.result(DType::int32, {scores[1]});
}

void run_class_nms(KernelCall& k) {
  const auto real = [&](std::string_view name) { return static_cast<float>(k.attrs.real(name)); };
  const int64_t classes = k[1].dim(1), most = k.attrs.integer("most");
  const float entry_threshold = real("entry_threshold");
  const std::array results{&k.output(0), &k.output(1), &k.output(2)};
  for (int64_t label = 0; label < classes; ++label) {
    Ints rows;
    std::vector<float> scores;
    for (int64_t row = 0; row < k[1].dim(0); ++row) {
      if (const float score = k[1].data<float>()[row * classes + label]; score > entry_threshold) {
        rows.push_back(row);
        scores.push_back(score);
      }
    }
    std::vector<Tensor> kept = evaluate(op::nms, {{"overlaps", false}, {"pad", true}},
                                        {take_rows(k[0], rows), Tensor::of({std::ssize(scores)}, scores),
                                         Tensor::scalar(most), Tensor::scalar(real("overlap_threshold")),
                                         Tensor::scalar(real("score_threshold")), Tensor::scalar(0.0F)});
    for (int32_t& index : kept[0].elements<int32_t>().first(kept[2].item<int32_t>()))
      index = static_cast<int32_t>(rows[index]);
    for (size_t i = 0; i < results.size(); ++i)
      copy_elements(kept[i], 0, *results[i], label * kept[i].size(), kept[i].size());
  }
}

}  // namespace

const OpDef op::class_nms{"ClassNms", {2}, infer_class_nms, run_class_nms};

std::optional<Attrs> class_nms_attrs(const Node& nms, double entry_threshold) {
  const auto number = [&](size_t i) {
    const Tensor* known = nms.input(i)->type.known_value();
    return known ? known->to_number() : NAN;
  };
  const double most = number(2);
  if (nms.input(0)->type.dtype != DType::float32 || nms.attrs().flag("overlaps") ||
      !(most > 0 && most <= INT32_MAX) || std::isnan(number(3)) || std::isnan(number(4)) || number(5) != 0 ||
      std::isnan(entry_threshold)) {
    return std::nullopt;
  }
  return Attrs{{"most", static_cast<int64_t>(most)},
               {"entry_threshold", entry_threshold},
               {"overlap_threshold", number(3)},
               {"score_threshold", number(4)}};
}

}  // namespace thaw::core
