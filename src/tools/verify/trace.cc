#include "tools/verify/trace.h"

#include <map>
#include <unordered_map>
#include <unordered_set>

namespace thaw::core {
namespace {

constexpr int64_t kMostSteps = 1000;  // of a tensor in a loop

// The times that one side has computed a tensor.
class Occurrences {
 public:
  // Returns the number of earlier ones.
  int64_t add(const Value* value) {
    if (count_ == 0) {
      value_ = value;
      const Node* node = value ? value->producer() : nullptr;
      const Node* owner = node ? node->graph().parent() : nullptr;
      is_regular_ = value && !(owner && owner->graph().parent());
    }
    is_regular_ &= value == value_;
    return count_++;
  }

  int64_t count() const { return count_; }

  // Whether the nth of these belongs to the same step as the nth of the other's. Counts differ when the
  // answers do, but also when only one side has found a value invariant, which in nested regions shifts them.
  bool lines_up_with(const Occurrences& other) const {
    return count_ == other.count_ || (is_regular_ && other.is_regular_);
  }

 private:
  int64_t count_ = 0;
  const Value* value_ = nullptr;
  bool is_regular_ = false;
};

// One mark, on both sides.
struct Track {
  TensorDifference facts;
  size_t bytes = 0;
  std::vector<int64_t> moments;  // for each step, the position among all the subject's sightings
  Occurrences ours;
  Occurrences theirs;
  int64_t differing_step = -1;
};

class Tracer {
 public:
  Tracer(const Side& subject, const TraceOptions& options) : subject_(subject), options_(options) {}

  Trace run(const Side& other) {
    Trace result;
    result.got = record(0, [&](const Sighting& sighting, int64_t moment) { enrol(sighting, moment); });
    std::vector<WantedTensor> wanted;
    for (const Track* track : order_) wanted.push_back({track->facts.mark, track->bytes});
    result.expected = other(wanted, [&](const Sighting& sighting) { check(sighting); });
    conclude(result);
    return result;
  }

 private:
  bool is_wanted(const std::string& mark) const { return !options_.only || options_.only->contains(mark); }

  // Runs the subject, and keeps as many tensors as fit from the moment `first` on.
  NamedArrays record(int64_t first, FunctionRef<void(const Sighting&, int64_t moment)> also) {
    kept_.clear();
    size_t bytes = 0;
    int64_t moment = -1;
    return subject_({}, [&](const Sighting& sighting) {
      if (std::ranges::none_of(sighting.marks, [&](const auto& mark) { return is_wanted(mark); })) return;
      also(sighting, ++moment);
      if (moment < first || (bytes >= options_.most_bytes && !kept_.empty())) return;
      bytes += sighting.tensor.byte_size() + sizeof(Tensor);
      kept_.emplace(moment, sighting.tensor.clone());
    });
  }

  void enrol(const Sighting& sighting, int64_t moment) {
    for (const std::string& mark : sighting.marks) {
      if (!is_wanted(mark)) continue;
      Track& track = tracks_[mark];
      const int64_t step = track.ours.add(sighting.value);
      if (step < kMostSteps) track.moments.push_back(moment);
      if (step > 0) continue;
      const Node* node = sighting.value->producer();
      track.facts = {.mark = mark,
                     .is_given = !node || node->is(op::constant),
                     .sources = node ? node->sources : Strings{},
                     .kernel = std::string(sighting.kernel)};
      track.bytes = sighting.tensor.byte_size();
      order_.push_back(&track);
    }
  }

  void check(const Sighting& sighting) {
    for (const std::string& mark : sighting.marks) {
      const auto found = tracks_.find(mark);
      if (found == tracks_.end()) continue;
      Track& track = found->second;
      const int64_t step = track.theirs.add(sighting.value);
      if (step >= std::ssize(track.moments) || track.differing_step >= 0) continue;
      const int64_t moment = track.moments[step];
      if (!kept_.contains(moment)) record(moment, [](const Sighting&, int64_t) {});
      // Random numbers can send a run down another path.
      if (!kept_.contains(moment)) continue;
      track.facts.agreement = compare(kept_.at(moment), sighting.tensor);
      if (!track.facts.agreement.holds) track.differing_step = step;
    }
  }

  void conclude(Trace& result) const {
    std::multimap<int64_t, TensorDifference> by_moment;
    for (const Track* track : order_) {
      if (track->theirs.count() == 0 || !track->ours.lines_up_with(track->theirs)) continue;
      if (track->differing_step < 0) {
        result.agreed.insert(track->facts.mark);
        continue;
      }
      const auto added = by_moment.emplace(track->moments[track->differing_step], track->facts);
      if (track->ours.count() > 1) added->second.step = track->differing_step + 1;
    }
    for (auto& entry : by_moment) result.differences.push_back(std::move(entry.second));
  }

  const Side& subject_;
  const TraceOptions& options_;
  std::unordered_map<std::string, Track> tracks_;
  std::vector<Track*> order_;  // as first seen
  std::unordered_map<int64_t, Tensor> kept_;
};

}  // namespace

void MarkObserver::show(const Value& value, const Tensor& tensor, std::string_view kernel) const {
  if (!value.marks.empty() && !is_object(tensor.dtype())) visit_({value.marks, tensor, &value, kernel});
}

void MarkObserver::show_given(const Graph& graph, std::span<const Tensor> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) show(*graph.parameter(i), inputs[i], "");
  for (const Node& node : graph.nodes()) {
    if (node.is(op::constant)) show(*node.output(), *node.output()->constant(), "");
  }
}

void MarkObserver::on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> /*inputs*/,
                           std::span<Tensor* const> outputs, double /*seconds*/) {
  for (size_t i = 0; i < outputs.size(); ++i) show(*node.output(i), *outputs[i], kernel);
}

void MarkObserver::on_regions_done(const Node& node, std::span<Tensor* const> outputs) {
  on_node(node, "", {}, outputs, 0);
}

Trace trace(const Side& subject, const Side& other, const TraceOptions& options) {
  return Tracer(subject, options).run(other);
}

std::vector<const Value*> values_behind(const Graph& graph, const std::string& mark, const Marks& agreed) {
  std::vector<const Value*> found;
  std::unordered_set<const Value*> seen;
  const auto follow = [&](const Value* value) {
    const bool has_agreed =
        std::ranges::any_of(value->marks, [&](const auto& own) { return agreed.contains(own); });
    if (!has_agreed && seen.insert(value).second) found.push_back(value);
  };
  graph.walk([&](const Node& node) {
    for (const auto& output : node.outputs()) {
      if (std::ranges::count(output->marks, mark) > 0) follow(output.get());
    }
  });
  for (size_t i = 0; i < found.size(); ++i) {
    const Node* node = found[i]->producer();
    if (!node) continue;
    std::ranges::for_each(node->inputs(), follow);
    for (const auto& region : node->regions()) std::ranges::for_each(region->results(), follow);
  }
  return found;
}

Marks unconditional_marks(const Graph& graph) {
  Marks outside;
  Marks inside;
  for (const auto& parameter : graph.parameters())
    outside.insert(parameter->marks.begin(), parameter->marks.end());
  graph.walk([&](const Node& node) {
    for (const auto& output : node.outputs())
      (node.graph().parent() ? inside : outside).insert(output->marks.begin(), output->marks.end());
  });
  std::erase_if(outside, [&](const std::string& mark) { return inside.contains(mark); });
  return outside;
}

}  // namespace thaw::core
