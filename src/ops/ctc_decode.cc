#include <cmath>
#include <deque>
#include <map>

#include "base/budget.h"
#include "base/convert.h"
#include "base/parallel.h"
#include "ops/ctc.h"

namespace thaw::core {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

void infer_paths(Infer& in, int64_t paths) {
  const Shape logits = ctc_logits_shape(in);
  for (const Shape& shape : {Shape{kUnknown, 2}, Shape{kUnknown}, Shape{2}}) {
    for (int64_t path = 0; path < paths; ++path) in.result(DType::int64, shape);
  }
  in.result(in.dtype(0), {logits[1], paths});
}

// Sets the three outputs of one of the paths.
void write_path(KernelCall& k, int path, const std::vector<Ints>& sequences) {
  Ints indices;
  Ints values;
  int64_t longest = 0;
  for (int64_t row = 0; row < std::ssize(sequences); ++row) {
    const Ints& labels = sequences[row];
    for (int64_t i = 0; i < std::ssize(labels); ++i) indices.insert(indices.end(), {row, i});
    values.insert(values.end(), labels.begin(), labels.end());
    longest = std::max(longest, std::ssize(labels));
  }
  const int paths = k.output_count() / 3;
  k.set_output(path, Tensor::of<int64_t>({std::ssize(values), 2}, indices));
  k.set_output(paths + path, Tensor::of_ints(values));
  k.set_output(2 * paths + path, Tensor::of_ints(Ints{std::ssize(sequences), longest}));
}

void run_greedy(KernelCall& k) {
  const Tensor logits = convert(k[0], DType::float64);
  const Ints lengths = ctc_lengths(k);
  const int64_t classes = logits.dim(2);
  int64_t blank = k.attrs.integer("blank");
  require(blank >= -classes && blank < classes, "the blank cannot be class {} of {}", blank, classes);
  if (blank < 0) blank += classes;
  const bool merges = k.attrs.flag("merge_repeated");
  std::vector<Ints> sequences(lengths.size());
  Tensor costs = Tensor::zeros(DType::float64, {logits.dim(1), 1});
  for (int64_t i = 0; i < logits.dim(1); ++i) {
    for (int64_t t = 0, previous = blank; t < lengths[i]; ++t) {
      const double* step = logits.data<double>() + (t * logits.dim(1) + i) * classes;
      const int64_t best = std::max_element(step, step + classes) - step;
      costs.data<double>()[i] -= step[best];
      if (best != blank && !(merges && best == previous)) sequences[i].push_back(best);
      previous = best;
    }
  }
  write_path(k, 0, sequences);
  k.set_output(3, convert(costs, k[0].dtype()));
}

// The log probabilities that the steps so far spell a prefix, and that they do so ending in a blank or a
// label.
struct Odds {
  double total = kNever;
  double blank = kNever;
  double label = kNever;
};

struct Prefix {
  Prefix* parent = nullptr;
  int64_t label = -1;
  Odds before;  // the step
  Odds now;     // kNever once the prefix has left the beam
  std::map<int64_t, Prefix*> children;

  // The odds of what `next` can follow as a new label: a repeated one needs a blank between.
  double extension_odds(int64_t next) const { return next == label ? before.blank : before.total; }

  Ints labels(bool merges) const {
    Ints spelled;
    for (const Prefix* prefix = this; prefix->parent; prefix = prefix->parent)
      spelled.push_back(prefix->label);
    if (merges) spelled.erase(std::unique(spelled.begin(), spelled.end()), spelled.end());
    return {spelled.rbegin(), spelled.rend()};
  }
};

// Prefix beam search. It prunes in TensorFlow's order, which decides the answers when the beam is narrow.
class Beam {
 public:
  explicit Beam(int64_t width) : width_(width), prefixes_(1), heap_{&prefixes_[0]} {
    prefixes_[0].now = {0, 0, kNever};
  }

  void step(const std::vector<double>& classes) {
    const std::vector<Prefix*> ranked = best_first();
    for (Prefix* prefix : ranked) prefix->before = prefix->now;
    for (Prefix* prefix : ranked) stay(*prefix, classes);
    std::ranges::make_heap(heap_, is_better);
    for (Prefix* prefix : ranked) {
      if (!has_room_for(prefix->before.total)) continue;
      for (int64_t label = 0; label + 1 < std::ssize(classes); ++label)
        extend(*prefix, label, classes[label] + prefix->extension_odds(label));
    }
  }

  std::vector<Prefix*> best_first() const {
    std::vector<Prefix*> ranked = heap_;
    std::ranges::sort(ranked, is_better);
    return ranked;
  }

 private:
  static bool is_better(const Prefix* a, const Prefix* b) { return a->now.total > b->now.total; }

  bool has_room_for(double odds) const {
    return odds > kNever && (std::ssize(heap_) < width_ || odds > heap_[0]->now.total);
  }

  static void stay(Prefix& prefix, const std::vector<double>& classes) {
    Odds& odds = prefix.now;
    if (prefix.parent) {
      if (prefix.parent->now.total != kNever)
        odds.label = log_add(odds.label, prefix.parent->extension_odds(prefix.label));
      odds.label += classes[prefix.label];
    }
    odds.blank = prefix.before.total + classes.back();
    odds.total = log_add(odds.blank, odds.label);
  }

  void extend(Prefix& parent, int64_t label, double odds) {
    const auto found = parent.children.find(label);
    Prefix* child = found == parent.children.end() ? nullptr : found->second;
    if (child && child->now.total != kNever) return;
    if (!has_room_for(odds)) {
      if (child) child->before = {};
      return;
    }
    if (!child) child = add_prefix(parent, label);
    if (std::ssize(heap_) == width_) {
      std::ranges::pop_heap(heap_, is_better);
      heap_.back()->now = {};
      heap_.pop_back();
    }
    child->now = {odds, kNever, odds};
    heap_.push_back(child);
    std::ranges::push_heap(heap_, is_better);
  }

  // A beam that is wide enough never prunes, and grows by the number of classes with each step.
  Prefix* add_prefix(Prefix& parent, int64_t label) {
    constexpr size_t kChargedAtOnce = 1024;
    if (prefixes_.size() % kChargedAtOnce == 0)
      charges_.push_back(MemoryBudget::charge(kChargedAtOnce * sizeof(Prefix)));
    return parent.children[label] = &prefixes_.emplace_back(Prefix{&parent, label});
  }

  int64_t width_;
  std::vector<std::shared_ptr<void>> charges_;
  std::deque<Prefix> prefixes_;  // all that were ever in the beam; the empty one first
  std::vector<Prefix*> heap_;    // the beam, with its worst on top
};

void infer_beam_search(Infer& in) {
  constexpr int64_t kMostPaths = 1 << 12;
  const int64_t paths = in.attrs.integer("paths");
  if (paths > kMostPaths) refuse("it asks for {} paths, and the limit is {}", paths, kMostPaths);
  require(paths >= 1 && paths <= in.attrs.integer("beam_width"), "a beam of width {} cannot give {} paths",
          in.attrs.integer("beam_width"), paths);
  infer_paths(in, paths);
}

void run_beam_search(KernelCall& k) {
  const Tensor logits = convert(k[0], DType::float64);
  const Ints lengths = ctc_lengths(k);
  const auto count = static_cast<int>(k.attrs.integer("paths"));
  std::vector<std::vector<Ints>> paths(count, std::vector<Ints>(lengths.size()));
  Tensor odds = Tensor::allocate(DType::float64, {logits.dim(1), count});
  parallel_for(logits.dim(1), [&](int64_t i) {
    Beam beam(k.attrs.integer("beam_width"));
    for (int64_t t = 0; t < lengths[i]; ++t) beam.step(log_probabilities(logits, t, i));
    const std::vector<Prefix*> best = beam.best_first();
    require(std::ssize(best) >= count, "sequence {} has only {} of the {} paths asked for", i, best.size(),
            count);
    for (int path = 0; path < count; ++path) {
      paths[path][i] = best[path]->labels(k.attrs.flag("merge_repeated"));
      odds.data<double>()[i * count + path] = best[path]->now.total;
    }
  });
  for (int path = 0; path < count; ++path) write_path(k, path, paths[path]);
  k.set_output(3 * count, convert(odds, k[0].dtype()));
}

}  // namespace

const OpDef op::ctc_greedy{.name = "CtcGreedy",
                           .operands = {2},
                           .infer = [](Infer& in) { infer_paths(in, 1); },
                           .reference = run_greedy};
const OpDef op::ctc_beam_search{
    .name = "CtcBeamSearch", .operands = {2}, .infer = infer_beam_search, .reference = run_beam_search};

}  // namespace thaw::core
