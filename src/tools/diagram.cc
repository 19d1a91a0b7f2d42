#include "tools/diagram.h"

#include <chrono>
#include <set>

#include "base/text.h"
#include "formats/common/words.h"
#include "ir/print.h"
#include "tools/generate.h"
#include "tools/table.h"

namespace thaw::core {
namespace {

using Numbers = Diagram::Numbers;

constexpr std::chrono::milliseconds kTimedFor{500};
constexpr size_t kMostAttributeBytes = 200;
constexpr size_t kMostOpsListed = 4;
constexpr std::string_view kForwardingOps = "Identity ReadVariableOp Enter RefEnter";

std::string node_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind(':')); }

template <typename T>
void add_once(std::vector<T>& all, const T& item) {
  if (std::ranges::count(all, item) == 0) all.push_back(item);
}

// For a format that gives none: each source node that the graph's nodes name, with their ops as its own.
std::vector<SavedNode> outline_of(const Entry& entry) {
  std::vector<SavedNode> outline;
  std::unordered_map<const Value*, Strings> origins;
  for (size_t i = 0; i < entry.input_names.size(); ++i) {
    const Value* parameter = entry.graph->parameter(i);
    outline.push_back(
        {parameter->marks.empty() ? entry.input_names[i] : node_of(parameter->marks[0]), "Input"});
    origins[parameter] = {outline.back().name};
  }
  entry.graph->walk([&](const Node& node) {
    if (node.is(op::constant)) return;
    SavedNode saved{node.sources.empty() ? fmt::format("#{}", outline.size()) : node.sources[0],
                    std::string(node.op().name)};
    for (const Value* input : node.inputs())
      std::ranges::copy(origins[input], std::back_inserter(saved.inputs));
    for (const auto& output : node.outputs()) origins[output.get()] = {saved.name};
    for (const auto& region : node.regions()) {
      for (const auto& parameter : region->parameters()) origins[parameter.get()] = {saved.name};
    }
    outline.push_back(std::move(saved));
  });
  return outline;
}

std::vector<LayerProfile> time_layers(const Engine& engine, const Diagram::Timing& timing) {
  const Feeds given(engine, timing.feeds, timing.pictures, timing.notify);
  const Signature& signature = engine.signature();
  std::vector<Tensor> feeds =
      given.pictures().empty() ? given.fixed() : given.with_picture(given.pictures()[0]);
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (!feeds[i] && !signature.inputs[i].has_fallback()) feeds[i] = generate_input(signature.inputs[i]);
  }
  engine.run(signature, feeds);  // which packs the weights
  Profiler profiler;
  int64_t runs = 0;
  const auto end = std::chrono::steady_clock::now() + kTimedFor;
  for (; runs == 0 || std::chrono::steady_clock::now() < end; ++runs)
    engine.run(signature, feeds, {.observer = &profiler});
  return profiler.layers(runs);
}

const Graph& outermost(const Node& node) {
  const Graph* graph = &node.graph();
  while (graph->parent()) graph = &graph->parent()->graph();
  return *graph;
}

Diagram::Run describe(const Node& node) {
  Diagram::Run run{node.sources.empty() ? "" : node.sources[0], std::string(node.op().name)};
  for (const Value* input : node.inputs())
    run.operands.push_back(to_string(input->type) + (input->constant() ? " constant" : ""));
  for (const auto& output : node.outputs()) run.outputs.push_back(to_string(output->type));
  for (const Attrs::Entry& entry : node.attrs().entries()) {
    run.attributes.push_back(show_attribute(entry).substr(0, kMostAttributeBytes));
    const auto* function = entry.first == "function" ? std::get_if<std::string>(&entry.second) : nullptr;
    if (function) run.op += " " + *function;
  }
  return run;
}

}  // namespace

Diagram::Diagram(const Entry& entry, const ImportReport& report) {
  add_saved(report.outline.empty() ? outline_of(entry) : report.outline);
  describe_saved(entry);
  for (const Unsupported& unsupported : report.unsupported) {
    for (const std::string& name : unsupported.nodes) {
      if (!find(name)) add_saved({{name, unsupported.op}});
      find(name)->op = unsupported.op;
      find(name)->problem = unsupported.reason.empty() ? "this op is not supported" : unsupported.reason;
    }
  }
  mark_constants();
}

Diagram::Saved* Diagram::find(const std::string& name) {
  const auto found = numbers_.find(name);
  return found == numbers_.end() ? nullptr : &saved[found->second];
}

// A name that comes again, as a shared layer's does, is one node with all the edges.
void Diagram::add_saved(const std::vector<SavedNode>& outline) {
  for (const SavedNode& node : outline) {
    if (numbers_.emplace(node.name, saved.size()).second)
      saved.push_back({.name = node.name, .op = node.op, .repairs = node.repairs});
  }
  std::set<std::pair<size_t, size_t>> edges;
  for (const SavedNode& node : outline) {
    const size_t to = numbers_.at(node.name);
    for (const std::string& input : node.inputs) {
      const auto from = numbers_.find(input);
      if (from != numbers_.end() && from->second != to && edges.emplace(from->second, to).second)
        saved[to].inputs.push_back(from->second);
    }
  }
}

void Diagram::describe_saved(const Entry& entry) {
  const auto note_type = [&](const Value& value) {
    // What follows an unsupported node is a guess, but has no rank either.
    const std::string type = value.type.shape.has_rank() ? to_string(value.type) : "?";
    for (const std::string& mark : value.marks) {
      if (Saved* node = find(node_of(mark)))
        node->outputs.insert(mark.ends_with(":0") ? node->outputs.begin() : node->outputs.end(), type);
    }
  };
  for (size_t i = 0; i < entry.input_names.size(); ++i) {
    const Value& parameter = *entry.graph->parameter(i);
    note_type(parameter);
    if (Saved* node = find(parameter.marks.empty() ? entry.input_names[i] : node_of(parameter.marks[0])))
      node->is_input = true;
  }
  std::set<const std::byte*> counted;
  entry.graph->walk([&](const Node& node) {
    for (const auto& output : node.outputs()) note_type(*output);
    Saved* reader = node.sources.empty() ? nullptr : find(node.sources[0]);
    for (const Value* input : node.inputs()) {
      const Tensor* weights = input->constant();
      if (reader && weights && weights->rank() > 0 && is_float(weights->dtype()) &&
          counted.insert(weights->bytes()).second) {
        reader->weights += weights->size();
      }
    }
  });
  for (const Value* result : entry.graph->results()) {
    if (Saved* node = result->marks.empty() ? nullptr : find(node_of(result->marks.back())))
      node->is_output = true;
  }
}

void Diagram::mark_constants() {
  const auto is_plain = [](const Saved& node) {
    return !node.is_input && !node.is_output && node.problem.empty() && node.repairs.empty();
  };
  std::vector<Numbers> readers(saved.size());
  Numbers pending;
  for (size_t i = 0; i < saved.size(); ++i) {
    if (!is_plain(saved[i])) continue;
    if (saved[i].inputs.empty() || saved[i].op == "Const") pending.push_back(i);
    if (saved[i].inputs.size() == 1 && is_one_of(saved[i].op, kForwardingOps))
      readers[saved[i].inputs[0]].push_back(i);
  }
  while (!pending.empty()) {
    const size_t next = pending.back();
    pending.pop_back();
    saved[next].is_constant = true;
    std::ranges::copy(readers[next], std::back_inserter(pending));
  }
}

void Diagram::add_run(const std::string& path, EngineOptions options, const Timing* timing) {
  options.import.takes_any_signature = true;
  options.will_run = timing != nullptr;
  std::optional<Engine> engine;
  try {
    engine.emplace(path, options);
  } catch (const Error& error) {
    failure = error;
    return;
  }
  if (timing) profile = time_layers(*engine, *timing);
  // The graph that ran is specialised for the shapes of the feeds.
  add_graph(profile.empty() ? engine->graph(engine->signature()) : outermost(*profile[0].node),
            engine->signature());
  for (LayerProfile& layer : profile) layer.node = nullptr;
}

void Diagram::add_graph(const Graph& graph, const Signature& signature) {
  std::unordered_map<const Node*, size_t> timings;
  for (size_t i = 0; i < profile.size(); ++i) timings[profile[i].node] = i;
  std::unordered_map<const Value*, size_t> producers;
  std::unordered_map<const Node*, size_t> numbers;
  const auto read = [&](size_t reader, const Value* value) {
    const auto found = producers.find(value);
    if (found != producers.end() && found->second != reader) run[reader].inputs.push_back(found->second);
  };
  const auto link = [&](const std::string& name) {
    Saved* source = find(name);
    if (!source || source->is_constant || (!source->runs.empty() && source->runs.back() == run.size() - 1))
      return;
    source->runs.push_back(run.size() - 1);
    run.back().sources.push_back(numbers_.at(name));
  };
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Value* parameter = graph.parameter(i);
    producers[parameter] = run.size();
    run.push_back({.name = signature.inputs[i].name, .op = "Input", .outputs = {to_string(parameter->type)}});
    link(parameter->marks.empty() ? run.back().name : node_of(parameter->marks[0]));
  }
  graph.walk([&](const Node& node) {
    if (node.is(op::constant)) return;
    const size_t number = numbers[&node] = run.size();
    run.push_back(describe(node));
    if (const Node* owner = node.graph().parent()) run.back().owner = numbers.at(owner);
    if (timings.contains(&node)) run.back().timing = timings.at(&node);
    for (const std::string& source : node.sources) link(source);
    for (const Value* input : node.inputs()) read(number, input);
    for (const auto& output : node.outputs()) producers[output.get()] = number;
    for (const auto& region : node.regions()) {
      for (const auto& parameter : region->parameters()) producers[parameter.get()] = number;
    }
  });
  graph.walk([&](const Node& node) {
    for (const auto& region : node.regions()) {
      for (const Value* result : region->results()) read(numbers.at(&node), result);
    }
  });
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const Value* result = graph.results().at(i);
    run.push_back({.name = signature.outputs[i].name, .op = "Output", .outputs = {to_string(result->type)}});
    read(run.size() - 1, result);
  }
}

std::vector<const Diagram::Saved*> Diagram::layers() const {
  std::vector<const Saved*> ordered;
  std::vector<bool> is_seen(saved.size());
  std::vector<std::pair<size_t, size_t>> path;  // a node, and how many of its inputs are seen
  for (size_t start = 0; start < saved.size(); ++start) {
    if (!is_seen[start]) path.emplace_back(start, 0);
    while (!path.empty()) {
      const Saved& node = saved[path.back().first];
      is_seen[path.back().first] = true;
      if (path.back().second < node.inputs.size()) {
        const size_t input = node.inputs[path.back().second++];
        if (!is_seen[input] && !saved[input].op.ends_with("NextIteration")) path.emplace_back(input, 0);
        continue;
      }
      if (!node.is_constant) ordered.push_back(&node);
      path.pop_back();
    }
  }
  return ordered;
}

std::string Diagram::runs_as(const Saved& node) const {
  if (!node.problem.empty()) return "UNSUPPORTED";
  Strings ways;
  for (const size_t number : node.runs) {
    const Run& worker = run[number];
    const bool is_own = worker.name == node.name || worker.sources.size() == 1;
    add_once(ways, is_own ? worker.op : "fused into " + worker.name);
    if (ways.size() <= kMostOpsListed) continue;
    ways.back() = "...";
    break;
  }
  return join(ways);
}

std::string to_string(const Diagram& diagram) {
  Table table("<<<><");
  table.add({"name", "op", "output", "weights", diagram.run.empty() ? "" : "runs as"});
  int64_t weights = 0;
  for (const Diagram::Saved* layer : diagram.layers()) {
    const size_t count = layer->outputs.size();
    table.add({printable(layer->name), printable(layer->op),
               count == 0 ? "" : layer->outputs[0] + (count > 1 ? fmt::format(" +{}", count - 1) : ""),
               layer->weights > 0 ? std::to_string(layer->weights) : "",
               printable(diagram.runs_as(*layer)) + (layer->repairs.empty() ? "" : " (repaired)")});
    weights += layer->weights;
  }
  table.add({"all", "", "", std::to_string(weights)});
  return "layers\n" + table.text("  ");
}

}  // namespace thaw::core
