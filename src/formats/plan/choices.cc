#include "formats/plan/choices.h"

#include "base/text.h"
#include "formats/common/options.h"
#include "ir/builder.h"
#include "ir/infer.h"

namespace thaw::core::plan {
namespace {

constexpr std::string_view kConvertAgain = "give that option when you convert the original model";

// A name may have ":0" after it.
std::optional<size_t> position_of(std::string_view name, const Strings& names) {
  auto found = std::ranges::find(names, name);
  if (found == names.end() && name.ends_with(":0"))
    found = std::ranges::find(names, name.substr(0, name.size() - 2));
  return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
}

void choose_signature(Plan& plan, const std::string& name) {
  std::vector<Entry>& entries = plan.module.entries;
  const auto chosen = std::ranges::find(entries, name, &Entry::signature);
  require(chosen != entries.end(), "the plan has no signature {}; its signatures are [{}]", quote(name),
          printable(join(plan.report.signatures)));
  if (chosen != entries.begin()) {
    entries.front() = std::move(*chosen);
    plan.report.op_counts.clear();
    entries.front().graph->walk(
        [&](const Node& node) { ++plan.report.op_counts[std::string(node.op().name)]; });
    plan.settings.clear();
    plan.record.reset();
  }
  entries.resize(1);
}

// What followed from a fixed dimension is folded, so only an open one can change.
void fix_shape(Entry& entry, const std::string& name, const Shape& shape) {
  const Strings& names = entry.input_names;
  std::optional<size_t> input = position_of(name, names);
  if (name.empty()) {
    const auto must_be_fed = [](const Tensor& fallback) { return !fallback; };
    if (names.size() != 1 && std::ranges::count_if(entry.defaults, must_be_fed) != 1)
      fail_unnamed_shape(names);
    input =
        names.size() == 1 ? 0 : std::ranges::find_if(entry.defaults, must_be_fed) - entry.defaults.begin();
  }
  if (!input) fail_misnamed_shape(name, names);
  Type& type = entry.graph->parameter(*input)->type;
  require(compatible(type.shape, shape) && merge(type.shape, shape) == shape,
          "--shape cannot make {} {}, as the plan has it as {}; {}", quote(names[*input]), shape, type,
          kConvertAgain);
  type.shape = shape;
  Tensor& fallback = entry.defaults[*input];
  if (fallback && !compatible(fallback.shape(), shape)) fallback = {};
}

void set_input(Entry& entry, const std::string& name, const std::string& text) {
  const std::optional<size_t> input = position_of(name, entry.input_names);
  if (!input) fail("--set: the plan has no input {}; {}", quote(name), suggest(name, entry.input_names));
  Graph& old = *entry.graph;
  const Tensor value = with_context([&] { return "--set " + printable(name); },
                                    [&] { return parse_value(text, old.parameter(*input)->type); });
  auto graph = std::make_unique<Graph>();
  Builder builder(*graph);
  for (size_t i = 0; i < old.parameters().size(); ++i) {
    const Val twin = i == *input ? builder.constant(value) : builder.parameter(old.parameter(i)->type);
    old.parameter(i)->replace_with(twin.value());
  }
  while (Node* node = old.first()) graph->adopt(*node, nullptr);
  graph->set_results(old.results());
  entry.graph = std::move(graph);
  entry.input_names.erase(entry.input_names.begin() + static_cast<ptrdiff_t>(*input));
  entry.defaults.erase(entry.defaults.begin() + static_cast<ptrdiff_t>(*input));
}

void require_own_inputs(const Entry& entry, const Strings& names) {
  for (const std::string& name : names) {
    require(position_of(name, entry.input_names).has_value(),
            "--inputs cannot cut a plan at {}, as its inputs are [{}]; {}", quote(name),
            printable(join(entry.input_names)), kConvertAgain);
  }
}

void choose_outputs(Entry& entry, const Strings& wanted) {
  Strings names;
  std::vector<Value*> results;
  for (const std::string& name : wanted) {
    const std::optional<size_t> output = position_of(name, entry.output_names);
    if (!output) {
      fail("--outputs cannot cut a plan at {}, as its outputs are [{}]; {}", quote(name),
           printable(join(entry.output_names)), kConvertAgain);
    }
    require(std::ranges::count(names, entry.output_names[*output]) == 0, "--outputs names {} twice",
            quote(name));
    names.push_back(entry.output_names[*output]);
    results.push_back(entry.graph->results()[*output]);
  }
  entry.output_names = std::move(names);
  entry.graph->set_results(std::move(results));
}

}  // namespace

void apply_choices(Plan& plan, const ImportOptions& options) {
  require(options.weights.empty(), "a plan holds its own weights; leave out --weights");
  require(options.tags.empty(), "only a SavedModel has tags; leave out --tags");
  if (!options.signature.empty()) choose_signature(plan, options.signature);
  Entry& entry = plan.module.entries.front();
  require_own_inputs(entry, options.inputs);
  if (options.outputs.empty() && options.shapes.empty() && options.set.empty()) return;

  for (const auto& [name, text] : options.set) set_input(entry, name, text);
  for (const auto& [name, shape] : options.shapes) fix_shape(entry, name, shape);
  if (!options.outputs.empty()) {
    choose_outputs(entry, options.outputs);
    plan.settings.erase("detections");
    plan.settings.erase("anchors");
  }
  refresh_types(*entry.graph);
  plan.record.reset();
}

}  // namespace thaw::core::plan
