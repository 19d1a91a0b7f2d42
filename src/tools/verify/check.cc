#include "tools/verify/check.h"

#include "base/text.h"
#include "tools/verify/matching.h"

namespace thaw::core {
namespace {

constexpr size_t kMostNamesShown = 4;

// "'a', 'b' and 3 more".
template <typename Names>
std::string some_of(const Names& names) {
  Strings shown;
  for (const std::string& name : names) {
    if (shown.size() < kMostNamesShown) shown.push_back(quote(without_index_zero(name)));
  }
  return join(shown) +
         (names.size() > shown.size() ? fmt::format(" and {} more", names.size() - shown.size()) : "");
}

Marks compared_marks(const Trace& traced) {
  Marks marks = traced.agreed;
  for (const TensorDifference& difference : traced.differences) marks.insert(difference.mark);
  return marks;
}

class Checker {
 public:
  Checker(ModelPair& model, Counterpart& counterpart, const Trial& trial)
      : model_(model), counterpart_(counterpart), trial_(trial), answers_(counterpart.answers(trial)) {}

  Check run() {
    check_.feed = trial_.picture;
    const Trace fast =
        trace(engine_side(model_.fast(), trial_.feeds), counterpart_.side(trial_, false, check_.notes));
    compare_outputs(fast.got, fast.expected);
    absorb(fast);
    if (!fast.differences.empty()) check_.first = fast.differences[0];
    if (!counterpart_.is_own_import) look_closer();
    check_.inner_tensors = compared_.size();
    if (check_.agrees) {
      note_harmless_difference();
    } else {
      explain_difference();
    }
    note_unused_answers();
    return std::move(check_);
  }

 private:
  const Graph& imported() { return model_.plain().graph(model_.plain().signature()); }

  template <typename... Args>
  void note(fmt::format_string<Args...> format, Args&&... args) {
    check_.notes.push_back(fmt::format(format, std::forward<Args>(args)...));
  }

  void compare_outputs(const NamedArrays& outputs, const NamedArrays& known) {
    NamedArrays expected;
    for (const NamedArray& output : outputs) {
      const auto found = std::ranges::find(known, output.name, &NamedArray::name);
      expected.push_back({output.name, found == known.end() ? Tensor() : found->tensor});
    }
    const Detector* detector = model_.fast().detector(model_.fast().signature());
    const NamedArrays got = detector ? in_matching_order(*detector, outputs, expected) : outputs;
    for (size_t i = 0; i < got.size(); ++i) {
      const Tensor& tensor = got[i].tensor;
      OutputCheck& output =
          check_.outputs.emplace_back(OutputCheck{{got[i].name, tensor.dtype(), tensor.shape()}});
      if (expected[i].tensor) output.agreement = compare(tensor, expected[i].tensor);
      check_.agrees &= !output.agreement || output.agreement->holds;
      is_reordered_ |= !identical(tensor, outputs[i].tensor);
    }
    if (is_reordered_) note("The detections come in another order, and were matched by overlap.");
    if (detector && detector->gives_boxes() && check_.agrees && best_score(*detector, outputs) == 0) {
      note("Nothing was detected, so the outputs show little; feed a picture with objects in it.");
    }
  }

  void absorb(const Trace& traced) {
    compared_.merge(compared_marks(traced));
    agreed_.insert(traced.agreed.begin(), traced.agreed.end());
    for (const TensorDifference& difference : traced.differences)
      check_.agrees &= !answers_.contains(difference.mark);
  }

  Marks unused_answers() const {
    Marks unused = answers_;
    std::erase_if(unused, [&](const std::string& mark) { return compared_.contains(mark); });
    return unused;
  }

  // The optimised graph has lost the tensors inside its fused nodes, and the imported one has them all.
  void look_closer() {
    Marks wanted = unused_answers();
    if (check_.first && (!check_.agrees || !wanted.empty())) {
      wanted.insert(check_.first->mark);
      for (const Value* value : values_behind(imported(), check_.first->mark, agreed_))
        wanted.insert(value->marks.begin(), value->marks.end());
    }
    if (wanted.empty()) return;
    const Trace plain = trace(engine_side(model_.plain(), trial_.feeds),
                              counterpart_.side(trial_, true, check_.notes), {.only = &wanted});
    is_optimisation_wrong_ = check_.first && plain.agreed.contains(check_.first->mark);
    if (is_optimisation_wrong_) return;
    absorb(plain);
    std::optional<TensorDifference> first;
    for (const TensorDifference& difference : plain.differences) {
      if (difference.is_given) differing_constants_.push_back(difference.mark);
      if (!first || (first->is_given && !difference.is_given)) first = difference;
    }
    if (!first) return;
    is_import_affected_ = true;
    if (!first->is_given || !check_.first) check_.first = first;
  }

  void note_harmless_difference() {
    if (check_.first && !is_reordered_) {
      note("The outputs agree although {} does not ({}); another input may show more.",
           quote(without_index_zero(check_.first->mark)), check_.first->agreement.description);
    }
    check_.first.reset();
  }

  // No inner tensor tells more than the first wrong output does.
  void blame_output() {
    const auto is_wrong = [](const OutputCheck& output) {
      return output.agreement && !output.agreement->holds;
    };
    const auto wrong = std::ranges::find_if(check_.outputs, is_wrong);
    const Strings& marks = imported().results()[wrong - check_.outputs.begin()]->marks;
    const std::string own = to_mark(wrong->output.name);
    const bool is_own = marks.empty() || std::ranges::count(marks, own) > 0;
    check_.first = TensorDifference{is_own ? own : marks[0], *wrong->agreement};
  }

  void explain_difference() {
    if (!check_.first) blame_output();
    const TensorDifference& first = *check_.first;
    if (!differing_constants_.empty() && !first.is_given) {
      note("Of the constants and inputs that it is computed from, these differ: {}.",
           some_of(differing_constants_));
    }
    if (imported().effects() & kRandom) {
      note("The model draws random numbers, so two right runs may differ.");
    } else if (counterpart_.is_own_import || is_optimisation_wrong_) {
      if (first.sources.size() > 1)
        note("One kernel, {}, does the work of {}.", quote(first.kernel), some_of(first.sources));
      note(
          "The difference comes from Thaw's optimisations: a fault of Thaw's, or rounding that the model "
          "magnifies.");
    } else {
      note_gap(first.mark);
      if (is_import_affected_)
        note("Thaw's reference kernels differ there too, so its optimisations are not the cause.");
    }
  }

  void note_gap(const std::string& mark) {
    Strings unchecked;
    for (const Value* value : values_behind(imported(), mark, agreed_)) {
      if (value->producer() && !value->constant() && !value->marks.empty() &&
          std::ranges::count(value->marks, mark) == 0)
        unchecked.push_back(value->marks[0]);
    }
    if (!unchecked.empty()) {
      note("The cause may be earlier, as there was nothing to compare with {}.", some_of(unchecked));
    }
  }

  void note_unused_answers() {
    const Marks unused = unused_answers();
    if (unused.empty() || is_optimisation_wrong_) return;
    note("Not compared, as no one tensor of the model has such a name: {}.", some_of(unused));
    const bool has_outputs =
        std::ranges::any_of(check_.outputs, [](const auto& output) { return output.agreement.has_value(); });
    require(has_outputs || !compared_.empty(), "nothing could be compared with {}", counterpart_.name);
  }

  ModelPair& model_;
  Counterpart& counterpart_;
  const Trial& trial_;
  const Marks answers_;
  Check check_;
  Marks compared_;
  Marks agreed_;
  Strings differing_constants_;
  bool is_reordered_ = false;
  bool is_optimisation_wrong_ = false;
  bool is_import_affected_ = false;
};

}  // namespace

Check check_trial(ModelPair& model, Counterpart& counterpart, const Trial& trial) {
  return Checker(model, counterpart, trial).run();
}

}  // namespace thaw::core
