// Non-maximum suppression. The kernels leave two rare cases to the reference kernel, and flag them: an
// overlap that is NaN where it sends a box back into the queue, and equal scores in CombinedNms, whose order
// is that of a heap and an unstable sort.
#include "device/choosers/own.h"
#include "device/choosers/tables.h"
#include "ops/class_nms.h"
#include "ops/nms.h"

namespace thaw::core::device {
namespace {

using kernels::Divisor;
using kernels::Suppress;

float real(const Tensor& scalar) { return static_cast<float>(scalar.to_number()); }

// A NaN overlap multiplies the score by zero.
Suppress::Nan nan_for(float score_threshold) {
  return score_threshold >= 0 ? Suppress::Nan::suppresses : Suppress::Nan::raises_doubt;
}

struct Winners {
  Tensor rows, scores, counts;
  Tensor doubt;
};

// Of the boxes and scores that are operands 0 and 1.
class Contests {
 public:
  // Nothing if they are empty, or too large.
  static std::optional<Contests> of(const Site& site, int64_t images, float entry_threshold,
                                    const Suppress& suppress) {
    const int64_t count = images * suppress.classes.value, scores = site.shape(1).size();
    const int64_t room = std::max<int64_t>(suppress.most, kernels::kTallyPitch);
    if (!is_indexable(site) || scores == 0 || suppress.most == 0 ||
        (count + 1) * room > kernels::kMostElements / 2)
      return std::nullopt;
    const kernels::Admit admit{narrow(scores), Divisor(suppress.rows), suppress.classes, entry_threshold};
    const int64_t tallies = (count + 1) * kernels::kTallyPitch;
    return Contests{make_clearing(site.device, tallies),
                    site.device.make({admit, ceil_div(scores, 4)}),
                    site.device.make({suppress, count}),
                    tallies,
                    {count, suppress.most}};
  }

  Winners hold(Call& call) const {
    Lane& lane = call.lane;
    const Tensor tallies = lane.allocate(DType::int32, {tally_count});
    const Tensor entrants = lane.allocate(DType::int32, call[1].shape());
    Winners winners{lane.allocate(DType::int32, kept), lane.allocate(DType::float32, kept),
                    lane.allocate(DType::int32, {kept[0]}), tallies.subrange(0, {})};
    lane.launch(clear, {tallies});
    lane.launch(admit, {call[1], tallies, entrants});
    lane.launch(suppress,
                {call[1], tallies, entrants, call[0], lane.allocate(DType::float32, kept + Shape{4}),
                 winners.rows, winners.scores, winners.counts});
    return winners;
  }

  RoutinePtr clear, admit, suppress;
  int64_t tally_count;
  Shape kept;
};

// Sets the results by the reference kernel.
std::function<void(Call&)> settler_of_doubt(const Site& site) {
  std::vector<Tensor> operands;
  for (const Type& type : site.inputs) operands.push_back(type.value);
  return [&node = site.node, operands](Call& call) {
    std::vector<Tensor> on_host = operands;
    for (const size_t i : {0, 1}) on_host[i] = call[i];
    call.lane.download_all(on_host);
    size_t i = 0;
    for (const Tensor& result : evaluate(node.op(), node.attrs(), on_host)) call.set_output(i++, result);
  };
}

bool is_set(Lane& lane, const Tensor& flag) { return lane.download(flag).to_int() != 0; }

bool takes_nms(const Node& node) {
  const Tensor* sigma = node.input(5)->constant();
  return node.input(0)->type.dtype == DType::float32 && !node.attrs().flag("overlaps") &&
         (!sigma || real(*sigma) == 0);
}

DeviceKernel choose_nms(const Site& site) {
  const bool pads = site.node.attrs().flag("pad");
  const int64_t rows = site.shape(1)[0], given = site.value(2).to_int(),
                most = pads ? given : std::min(given, rows);
  if (most < 0 || real(site.value(5)) != 0) return {};
  const float threshold = real(site.value(4));
  const Suppress suppress{narrow(rows),      Divisor(1), false, narrow(most), real(site.value(3)), 0,
                          nan_for(threshold)};
  const auto contests = Contests::of(site, 1, threshold, suppress);
  if (!contests) return {};
  const bool waits = !pads || suppress.nan == Suppress::Nan::raises_doubt;
  return {"nms", [contests, pads, most, waits, settle = settler_of_doubt(site)](Call& call) {
            const Winners winners = contests->hold(call);
            std::array news{winners.doubt, winners.counts};
            if (waits) call.lane.download_all(news);
            if (waits && news[0].to_int() != 0) return settle(call);
            const Shape kept{pads ? most : news[1].to_int()};
            call.set_output(0, winners.rows.subrange(0, kept));
            call.set_output(1, winners.scores.subrange(0, kept));
            call.set_output(2, news[1].reshaped({}));
          }};
}

DeviceKernel choose_class_nms(const Site& site) {
  const Attrs& attrs = site.node.attrs();
  const auto threshold = [&](std::string_view name) { return static_cast<float>(attrs.real(name)); };
  const Suppress suppress{narrow(site.shape(1)[0]),
                          Divisor(site.shape(1)[1]),
                          false,
                          narrow(attrs.integer("most")),
                          threshold("overlap_threshold"),
                          0,
                          nan_for(threshold("score_threshold"))};
  const auto contests =
      Contests::of(site, 1, std::max(threshold("entry_threshold"), threshold("score_threshold")), suppress);
  if (!contests) return {};
  const bool may_doubt = suppress.nan == Suppress::Nan::raises_doubt;
  return {"nms", [contests, may_doubt, settle = settler_of_doubt(site)](Call& call) {
            const Winners winners = contests->hold(call);
            if (may_doubt && is_set(call.lane, winners.doubt)) return settle(call);
            call.set_output(0, winners.rows);
            call.set_output(1, winners.scores);
            call.set_output(2, winners.counts);
          }};
}

DeviceKernel choose_combined_nms(const Site& site) {
  const int64_t images = site.shape(1)[0], rows = site.shape(1)[1], classes = site.shape(1)[2];
  const int64_t most = std::min(site.value(2).to_int(), rows), kept = site.outputs[1].shape[1];
  const Suppress suppress{narrow(rows),        Divisor(classes), site.shape(0)[2] > 1,   narrow(most),
                          real(site.value(4)), -INFINITY,        Suppress::Nan::nothing, true};
  const auto contests = Contests::of(site, images, real(site.value(5)), suppress);
  if (!contests || kept == 0) return {};
  const Shape best{images, std::min(kept + 1, classes * most)};
  const TopK rank(site.device, {true, kernels::Element::int32, narrow(classes * most), narrow(best[1])},
                  images);
  const kernels::ListDetections list{narrow(rows),
                                     narrow(classes),
                                     narrow(best[1]),
                                     Divisor(most),
                                     Divisor(kept),
                                     suppress.has_boxes_per_class,
                                     site.node.attrs().flag("clip_boxes"),
                                     suppress.no_score};
  return {"nms", [contests, rank, best, list = site.device.make({list, images * kept}),
                  settle = settler_of_doubt(site)](Call& call) {
            Lane& lane = call.lane;
            const Winners winners = contests->hold(call);
            std::vector buffers{lane.allocate(DType::float32, best), lane.allocate(DType::int32, best),
                                winners.rows, call[0], winners.doubt};
            rank.run(lane, winners.scores, buffers[0], buffers[1]);
            for (size_t i = 0; i < 4; ++i) buffers.push_back(call.output(i));
            lane.launch(list, buffers);
            if (is_set(lane, winners.doubt)) settle(call);
          }};
}

}  // namespace

DeviceOps box_ops() {
  return {
      {&op::nms, takes_nms, choose_nms, 0b111100},
      {&op::class_nms, nullptr, choose_class_nms, 0, Halves::never, true},
      {&op::combined_nms, nullptr, choose_combined_nms, 0b111100},
  };
}

}  // namespace thaw::core::device
