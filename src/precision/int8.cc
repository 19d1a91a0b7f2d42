#include "precision/int8.h"

#include <map>

#include "base/parallel.h"
#include "base/thread_pool.h"
#include "ops/candidates.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "precision/equalize.h"
#include "precision/fake_quant.h"
#include "precision/layout.h"
#include "precision/outcomes.h"
#include "rewrite/cleanup.h"
#include "runtime/executable.h"

namespace thaw::core {
namespace {

using Layers = std::unordered_set<const Node*>;
using Samples = std::vector<int64_t>;

constexpr int64_t kTestedShare = 4;  // one sample in so many is kept from calibration
constexpr size_t kMostTestSamples = 64;
constexpr size_t kMostRankingSamples = 3;

// Shows its operand to an Observer, and keeps it from being fused away.
const OpDef kProbe{.name = "Probe",
                   .operands = {1},
                   .infer = [](Infer&) {},
                   .reference = [](KernelCall&) {},
                   .effects = kMayFail};

class Collector : public Observer {
 public:
  void on_node(const Node& node, std::string_view /*kernel*/, std::span<Tensor* const> inputs,
               std::span<Tensor* const> /*outputs*/, double /*seconds*/) override {
    if (node.is(kProbe)) statistics.at(node.attrs().integer("index"))->add(*inputs[0]);
  }

  std::vector<Statistics*> statistics;
};

Samples spread_over(const Samples& all, size_t most) {
  Samples some(std::min(all.size(), most));
  for (size_t i = 0; i < some.size(); ++i) some[i] = all[i * all.size() / some.size()];
  return some;
}

// `verify` finds the 8-bit tensors by these.
void mark_levels(const Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes()) {
    if (node.is(op::quantize))
      node.output()->marks = {
          fmt::format("{}/int8_{}:0", node.sources.empty() ? "input" : node.sources.back(), count++)};
  }
}

class Quantizer {
 public:
  Quantizer(Graph& graph, const Int8Job& job) : graph_(graph), job_(job), outcomes_(graph) {
    const int64_t count = job.sample_count;
    const int64_t tested = count < 2 ? 0 : std::clamp<int64_t>(count / kTestedShare, 1, kMostTestSamples);
    for (int64_t i = 0; i < count; ++i)
      ((i + 1) * tested / count > i * tested / count ? tests_ : calibration_).push_back(i);
  }

  std::unique_ptr<Graph> run(Int8Report& report) {
    if (!calibration_.empty()) {
      calibrate();
      equalize_channels(graph_, outcomes_.layers, statistics_);
      find_sparse_layers();
    }
    Layers allowed = outcomes_.layers;
    if (job_.max_error) allowed = allowed_within(*job_.max_error);
    const Int8Layout layout = lay_out(allowed);
    report.quantized = std::ssize(layout.layers());
    report.kept_for_error = std::ssize(outcomes_.layers) - std::ssize(allowed);
    const Int8Layout regardless(graph_, allowed, has_range_, [](const Node&, bool) { return true; });
    report.kept_for_speed = std::ssize(regardless.layers()) - report.quantized;
    report.calibration_samples = std::ssize(calibration_);
    report.test_samples = std::ssize(tests_);
    report.precedes_choices = outcomes_.precedes_choices;
    if (!calibration_.empty()) report.error = measure(layout, tests_.empty() ? calibration_ : tests_).largest;
    GraphCopy copy = build_graph(layout);
    remove_dead_nodes(*copy.graph);
    merge_equal_nodes(*copy.graph);
    remove_dead_nodes(*copy.graph);
    mark_levels(*copy.graph);
    return std::move(copy.graph);
  }

 private:
  std::vector<Tensor> run_on(const Executable& executable, std::vector<Tensor> feeds,
                             Observer* observer = nullptr) const {
    if (job_.should_stop && job_.should_stop()) throw Error(Fault::interrupted, "interrupted");
    State state = job_.initial_state ? job_.initial_state() : State();
    return executable.run(std::move(feeds), {ThreadPool::current(), &state, observer, job_.should_stop});
  }

  // With every layer in 8 bits, the tensors that are include those of any other layout.
  void calibrate() {
    const Int8Layout widest(
        graph_, outcomes_.layers, [](const Value*) { return true; }, [](const Node&, bool) { return true; });
    GraphCopy copy(graph_);
    Collector collector;
    for (const Value* tensor : widest.tensors()) {
      Builder builder(*copy.graph, copy.after(copy[tensor]));
      builder.add_all(kProbe, {Val(builder, copy[tensor])},
                      {{"index", int64_t{std::ssize(collector.statistics)}}});
      collector.statistics.push_back(&statistics_[tensor]);
    }
    copy.graph->set_results({});
    const Executable executable(std::move(copy.graph), job_.backend);
    for (const int64_t index : calibration_) run_on(executable, job_.sample(index), &collector);
  }

  // In float32, the backend may compute a detector's box head only where there are candidates.
  void find_sparse_layers() {
    if (!outcomes_.precedes_choices) return;
    std::unique_ptr<Graph> shaped = graph_.clone();
    const std::vector<Tensor> feeds = job_.sample(calibration_[0]);
    for (size_t i = 0; i < feeds.size(); ++i) shaped->parameter(i)->type.shape = feeds[i].shape();
    const Executable optimised(std::move(shaped), job_.backend);
    for (const Node& node : optimised.graph().nodes()) {
      if (node.is(op::conv_on_demand)) sparse_weights_.insert(node.input(1)->constant()->bytes());
    }
  }

  Int8Layout lay_out(const Layers& allowed) const {
    return {graph_, allowed, has_range_, [&](const Node& layer, bool comes_in_8_bits) {
              if (sparse_weights_.contains(layer.input(1)->constant()->bytes())) return false;
              const Value* input = layer.input(0);
              return is_faster_in_int8(
                  layer, has_range_(input) ? statistics_.at(input).first_shape() : input->type.shape,
                  comes_in_8_bits);
            }};
  }

  const Int8Weights& weights_of(const Node& layer) {
    return weights_.try_emplace({layer.input(1), is_transposed(layer)}, layer).first->second;
  }

  // Empty if the input's means are not known.
  const Tensor& correction_of(const Node& layer) {
    const auto [entry, is_new] = corrections_.try_emplace(&layer);
    if (is_new && has_range_(layer.input(0))) {
      const Statistics& input = statistics_.at(layer.input(0));
      if (std::ssize(input.channels()) == input.first_shape()[-1])
        entry->second = weights_of(layer).bias_correction(input);
    }
    return entry->second;
  }

  void narrow_weights(const Node& layer, Node& copy) {
    const Int8Weights& weights = weights_of(layer);
    Builder builder(copy.graph(), &copy);
    builder.sources = copy.sources;
    const Val x(builder, copy.input(0));
    const Val filter =
        build(op::widen_weights, {builder.constant(weights.weights), builder.constant(weights.scales)});
    Val result = layer.is(op::conv) ? build(op::conv, {x, filter}, layer.attrs()) : matmul(x, filter);
    if (const Tensor& correction = correction_of(layer)) result = result + builder.constant(correction);
    copy.output()->replace_with(result.value());
  }

  // `measures` makes the outcomes its results.
  GraphCopy build_graph(const Int8Layout& layout, bool measures = false) {
    GraphCopy copy(graph_);
    if (measures) {
      std::vector<Value*> results;
      for (const Value* value : outcomes_.values) results.push_back(copy[value]);
      copy.graph->set_results(results);
    }
    layout.apply(statistics_, copy);
    for (const Node* layer : layout.layers()) narrow_weights(*layer, *copy[layer->output()]->producer());
    return copy;
  }

  // The worst of the samples. It stops at the first that is past `enough`.
  Deviation measure(const Int8Layout& layout, const Samples& samples, double enough = INFINITY) {
    Deviation worst;
    if (layout.layers().empty()) return worst;
    if (!exact_) exact_.emplace(build_graph(lay_out({}), true).graph, job_.backend);
    const Executable narrow(build_graph(layout, true).graph, job_.backend);
    for (size_t i = 0; i < samples.size() && worst.largest <= enough; ++i) {
      const std::vector<Tensor> feeds = job_.sample(samples[i]);
      const std::vector<Tensor> got = run_on(narrow, feeds);
      const auto kept = answers_.find(samples[i]);
      const std::vector<Tensor> expected = kept == answers_.end() ? run_on(*exact_, feeds) : kept->second;
      if (samples.size() <= kMostRankingSamples) answers_[samples[i]] = expected;
      for (size_t output = 0; output < got.size(); ++output) {
        const Deviation deviation = Deviation::of(got[output], expected[output]);
        worst = {std::max(worst.largest, deviation.largest), std::max(worst.typical, deviation.typical)};
      }
    }
    return worst;
  }

  // The most harmful first, by the error that each makes alone.
  std::vector<const Node*> ranked(const std::vector<const Node*>& layers) {
    const Samples samples = spread_over(calibration_, kMostRankingSamples);
    std::multimap<double, const Node*, std::greater<>> by_error;
    for (const Node* layer : layers) {
      const Int8Layout alone(graph_, {layer}, has_range_, [](const Node&, bool) { return true; });
      by_error.emplace(measure(alone, samples).typical, layer);
    }
    std::vector<const Node*> order;
    for (const auto& entry : by_error) order.push_back(entry.second);
    return order;
  }

  // Bisects on the number of layers that stay in float32. With all of them there is no error.
  Layers allowed_within(double max_error) {
    Samples samples = tests_;
    std::ranges::copy(spread_over(calibration_, kMostTestSamples), std::back_inserter(samples));
    const auto holds = [&](const Layers& allowed) {
      return measure(lay_out(allowed), samples, max_error).largest <= max_error;
    };
    if (holds(outcomes_.layers)) return outcomes_.layers;
    const std::vector<const Node*> order = ranked(lay_out(outcomes_.layers).layers());
    const auto without_first = [&](size_t count) {
      Layers allowed = outcomes_.layers;
      for (size_t i = 0; i < count; ++i) allowed.erase(order[i]);
      return allowed;
    };
    size_t too_few = 0;
    size_t enough = order.size();
    while (too_few + 1 < enough) {
      const size_t middle = (too_few + enough) / 2;
      (holds(without_first(middle)) ? enough : too_few) = middle;
    }
    return without_first(enough);
  }

  Graph& graph_;
  const Int8Job& job_;
  const Outcomes outcomes_;
  Samples calibration_;
  Samples tests_;
  StatisticsByValue statistics_;
  const std::function<bool(const Value*)> has_range_ = [this](const Value* value) {
    return statistics_.contains(value) && statistics_.at(value).has_range();
  };
  std::unordered_set<const void*> sparse_weights_;
  std::map<std::pair<const Value*, bool>, Int8Weights> weights_;
  std::unordered_map<const Node*, Tensor> corrections_;
  std::optional<Executable> exact_;
  std::map<int64_t, std::vector<Tensor>> answers_;  // of the few samples that rank the layers
};

}  // namespace

Int8Report quantize_graph(std::unique_ptr<Graph>& graph, const Int8Job& job) {
  adopt_fake_quantization(*graph);
  Int8Report report;
  graph->walk([&](const Node& node) {
    const bool multiplies = node.is(op::conv) || node.is(op::conv_transpose) || node.is(op::matmul);
    report.layers += multiplies && node.input(1)->constant();
  });
  std::unique_ptr<Graph> narrow = Quantizer(*graph, job).run(report);
  graph = std::move(narrow);
  return report;
}

}  // namespace thaw::core
