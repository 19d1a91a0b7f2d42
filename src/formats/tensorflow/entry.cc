#include "formats/tensorflow/entry.h"

#include "base/text.h"
#include "formats/common/options.h"
#include "formats/tensorflow/boundary.h"
#include "formats/tensorflow/found.h"
#include "formats/tensorflow/input_types.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/outline.h"
#include "formats/tensorflow/translator.h"
#include "formats/tensorflow/variables.h"
#include "ir/infer.h"

namespace thaw::core {
namespace {

constexpr std::string_view kPipelineAsInput = "What queues and iterators would give is fed instead";
constexpr std::string_view kTrainingSetAside =
    "The outputs were found with the losses, gradients and updates set aside";
constexpr std::string_view kTrainingSwitch = "Inputs that switch training on are false unless they are given";
constexpr std::string_view kOtherShape =
    "--shape changes dimensions that the model fixes, but not the constants that were worked out from them";

// Their attribute T is not the type of their first input.
constexpr std::string_view kOpsWithOtherFirstInput =
    "Select SelectV2 Fill Split Concat OneHot ScatterNd SparseToDense DynamicStitch Conv2DBackpropInput "
    "Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput";

using Endpoint = Boundary::End;

class EntryImporter {
 public:
  EntryImporter(const SourceModel& model, const EntryRequest& request, const ImportOptions& options)
      : graph_(model.graph()),
        request_(request),
        options_(options),
        library_(model, repairs_),
        supplied_(request.supplied) {}

  Entry import(ImportReport& report) {
    apply_settings();
    const bool finds_inputs = options_.inputs.empty() && !request_.inputs;
    inputs_ = finds_inputs ? candidates() : listed(options_.inputs, request_.inputs);
    std::erase_if(inputs_, [&](const Endpoint& input) { return is_set_.contains(input.port); });
    choose_outputs();
    if (finds_inputs) keep_needed_inputs();
    type_inputs();
    apply_shapes();
    turn_training_off(finds_inputs);
    Entry entry = lower(report);
    for (std::string& sentence : to_sentences(repairs_)) {
      if (std::ranges::count(report.repairs, sentence) == 0) report.repairs.push_back(std::move(sentence));
    }
    return entry;
  }

  Boundary boundary(ImportReport& report) {
    Entry entry = import(report);
    Boundary boundary{inputs_, lowered_outputs_, {}, std::move(entry.graph)};
    Graph scratch;
    Builder builder(scratch);
    for (const auto& [port, supplier] : supplied_)
      boundary.constants[port] = *supplier(builder).known_value();
    return boundary;
  }

 private:
  // A name of the request's, or of any tensor.
  Endpoint resolve(const std::string& name, const std::optional<std::vector<NamedTensor>>& known) const {
    Strings known_names;
    for (const NamedTensor& tensor : known.value_or(std::vector<NamedTensor>{})) {
      if (tensor.name == name) return {name, graph_.port(tensor.tensor)};
      known_names.push_back(tensor.name);
    }
    const Port port = graph_.port(name, std::move(known_names));
    require(!port.is_control(), "{} is not a tensor", quote(name));
    return {graph_.name_of(port), port};
  }

  std::vector<Endpoint> listed(const Strings& typed,
                               const std::optional<std::vector<NamedTensor>>& known) const {
    std::vector<Endpoint> endpoints;
    for (const std::string& name : typed) {
      Endpoint endpoint = resolve(name, known);
      require(std::ranges::count(endpoints, endpoint.name, &Endpoint::name) == 0, "{} is listed twice",
              quote(name));
      endpoints.push_back(std::move(endpoint));
    }
    if (typed.empty()) {
      for (const NamedTensor& tensor : *known) endpoints.push_back({tensor.name, graph_.port(tensor.tensor)});
    }
    return endpoints;
  }

  std::vector<Endpoint> candidates() const {
    std::vector<Endpoint> endpoints;
    for (const Port port : possible_inputs(graph_)) {
      if (!supplied_.contains(port)) endpoints.push_back({graph_.name_of(port), port});
    }
    return endpoints;
  }

  void apply_settings() {
    for (const auto& [name, text] : options_.set) {
      const Port port = resolve(name, request_.inputs).port;
      supply(port, with_context([&] { return fmt::format("--set {}", printable(name)); },
                                [&] { return parse_value(text, type_of(port)); }));
      is_set_.insert(port);
    }
  }

  void supply(Port port, const Tensor& value) {
    supplied_[port] = [value](Builder& builder) { return builder.constant(value); };
  }

  void choose_outputs() {
    if (!options_.outputs.empty() || request_.outputs) {
      outputs_ = listed(options_.outputs, request_.outputs);
      return;
    }
    for (const Port port : find_outputs(graph_, ports_of(inputs_)))
      outputs_.push_back({graph_.name_of(port), port});
    for (int node = 0; node < graph_.size(); ++node) {
      if (is_optimizer(graph_[node].op)) repairs_[kTrainingSetAside].insert(graph_[node].name);
    }
    require(!outputs_.empty(), "no output can be found in the graph; name one with --outputs");
  }

  static std::vector<Port> ports_of(const std::vector<Endpoint>& endpoints) {
    std::vector<Port> ports(endpoints.size());
    std::ranges::transform(endpoints, ports.begin(), &Endpoint::port);
    return ports;
  }

  std::vector<Port> cuts(const std::vector<Endpoint>& inputs) const {
    std::vector<Port> ports = ports_of(inputs);
    for (const auto& entry : supplied_) ports.push_back(entry.first);
    return ports;
  }

  std::vector<Port> results() const {
    std::vector<Port> ports = ports_of(outputs_);
    for (const std::string& target : request_.targets)
      ports.push_back({graph_.port(target).node, Port::kControl});
    return ports;
  }

  // The tensors of `inputs`, and of placeholders, that the results read; and the results.
  std::set<Port> read_by(const std::vector<Port>& results, const std::vector<Endpoint>& inputs) const {
    std::set<Port> read(results.begin(), results.end());
    std::vector<bool> is_input(graph_.size());
    for (const Endpoint& input : inputs) is_input[input.port.node] = true;
    for (const int node : needed_nodes(graph_, cuts(inputs), results)) {
      for (const Port port : graph_[node].inputs) {
        if (is_input[port.node] || graph_[port.node].op.starts_with("Placeholder")) read.insert(port);
      }
    }
    return read;
  }

  // A placeholder whose default is computed from the model's inputs is no input itself, unless it is listed.
  void keep_needed_inputs() {
    const auto has_default = [&](const Endpoint& input) {
      return graph_[input.port.node].op == "PlaceholderWithDefault";
    };
    std::vector<Endpoint> plain = inputs_;
    std::erase_if(plain, has_default);
    std::set<Port> read = read_by(results(), plain);
    for (Endpoint& input : inputs_) {
      if (has_default(input) && read.contains(input.port)) input.fallback = constant_value(input.port);
    }
    std::erase_if(inputs_, [&](const Endpoint& input) { return has_default(input) && !input.fallback; });
    if (inputs_.size() != plain.size()) read = read_by(results(), inputs_);
    std::erase_if(inputs_, [&](const Endpoint& input) { return !read.contains(input.port); });
  }

  void type_inputs() {
    for (Endpoint& input : inputs_) {
      const SourceNode& node = graph_[input.port.node];
      input.type = type_of(input.port);
      if (is_object(input.type.dtype))
        fail("{} is a {}, which cannot be fed", quote(input.name), input.type.dtype);
      if (node.op == "PlaceholderWithDefault" && !input.fallback) input.fallback = constant_value(input.port);
      if (is_one_of(node.op, kPipelineOps)) repairs_[kPipelineAsInput].insert(node.name);
      // A tensor in the middle of the graph takes its shape from the feed.
      const bool is_cut = !options_.inputs.empty() && !node.op.starts_with("Placeholder");
      if (is_cut && input.type.shape.has_rank()) input.type.shape = Shape::of_rank(input.type.shape.rank());
    }
  }

  void apply_shapes() {
    for (const auto& [name, shape] : options_.shapes) {
      Endpoint& input = name.empty() ? only_input() : input_called(name);
      const Shape before = input.type.shape;
      override_shape(input.name, input.type, shape);
      for (int axis = 0; axis < before.rank(); ++axis) {
        if (before[axis] != kUnknown && before[axis] != input.type.shape[axis])
          repairs_[kOtherShape].insert(graph_[input.port.node].name);
      }
      if (input.fallback && !compatible(input.fallback.shape(), shape)) input.fallback = {};
    }
  }

  Strings input_names() const {
    Strings names(inputs_.size());
    std::ranges::transform(inputs_, names.begin(), &Endpoint::name);
    return names;
  }

  Endpoint& only_input() {
    const auto is_required = [](const Endpoint& input) { return !input.fallback; };
    if (inputs_.size() == 1) return inputs_[0];
    if (std::ranges::count_if(inputs_, is_required) != 1) fail_unnamed_shape(input_names());
    return *std::ranges::find_if(inputs_, is_required);
  }

  Endpoint& input_called(const std::string& name) {
    const auto found = std::ranges::find_if(inputs_, [&](const Endpoint& input) {
      return name == input.name ||
             name == fmt::format("{}:{}", graph_[input.port.node].name, input.port.index);
    });
    if (found == inputs_.end()) fail_misnamed_shape(name, input_names());
    return *found;
  }

  void turn_training_off(bool finds_inputs) {
    std::set<Port> read;
    for (const Endpoint& candidate : candidates()) {
      const Port port = candidate.port;
      if (!is_one_of(graph_[port.node].op, kPlaceholderOps) || declared_dtype(graph_, port) != DType::boolean)
        continue;
      const auto input = std::ranges::find(inputs_, port, &Endpoint::port);
      const bool is_listed = input != inputs_.end();
      if (read.empty()) read = read_by(results(), inputs_);
      if ((is_listed && !finds_inputs) || !read.contains(port) || !is_training_switch(graph_, port)) continue;
      repairs_[kTrainingSwitch].insert(graph_[port.node].name);
      const Tensor off = parse_value("false", type_of(port));
      if (is_listed) {
        input->fallback = off;
      } else {
        supply(port, off);
      }
    }
  }

  // Lowers `results`. The graph's parameters are `inputs`.
  std::vector<Vals> translate(Builder& builder, Library& library, const Schedule& schedule,
                              const std::vector<Endpoint>& inputs) const {
    Vals parameters;
    for (const Endpoint& input : inputs) {
      parameters.push_back(builder.parameter(input.type));
      parameters.back().value()->marks = {
          fmt::format("{}:{}", graph_[input.port.node].name, input.port.index)};
    }
    const std::vector<Port> ports = cuts(inputs);
    library.expanded_size(schedule);
    return Translator(builder, library, request_.intercept).run(schedule, [&](int cut) {
      return cut < std::ssize(parameters) ? parameters[cut] : supplied_.at(ports[cut])(builder);
    });
  }

  // Lowers one tensor into a graph that is then thrown away.
  Value* try_out(Graph& scratch, Port port, const std::vector<Endpoint>& inputs) const {
    Repairs unreported;
    Library library(graph_.model(), unreported);
    Builder builder(scratch);
    const Schedule schedule = make_schedule(prune(graph_, cuts(inputs), {&port, 1}, unreported));
    return translate(builder, library, schedule, inputs)[0][0].value();
  }

  // Empty unless the tensor follows from constants alone.
  Tensor constant_value(Port port) const {
    const std::vector<int> nodes = needed_nodes(graph_, cuts({}), {&port, 1});
    const auto is_input = [&](int node) {
      return node != port.node && graph_[node].op.starts_with("Placeholder");
    };
    if (std::ranges::any_of(nodes, is_input)) return {};
    Graph scratch;
    const Value* value = try_out(scratch, port, {});
    evaluate_known_nodes(scratch);
    return value->type.known_value() ? value->type.value : Tensor{};
  }

  Type type_of(Port port) const {
    const auto where = [&] { return fmt::format("input {}", quote(graph_.name_of(port))); };
    if (const auto declared = with_context(where, [&] { return declared_type(graph_, port); }))
      return *declared;
    try {
      if (const std::optional<Type> computed = computed_type(port)) return *computed;
    } catch (const Error& error) {
      // What is wrong before a cut does not matter.
      if (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported) throw;
    }
    const std::optional<DType> dtype = dtype_read_as(port);
    return {dtype.value_or(declared_dtype(graph_, port).value_or(DType::float32))};
  }

  std::optional<Type> computed_type(Port port) const {
    std::vector<Endpoint> inputs = candidates();
    const std::set<Port> read = read_by({port}, inputs);
    std::erase_if(inputs, [&](const Endpoint& input) { return !read.contains(input.port); });
    for (Endpoint& input : inputs) input.type = declared_type(graph_, input.port).value_or(Type{});
    Graph scratch;
    const Value* value = try_out(scratch, port, inputs);
    return is_stand_in(*value) ? std::nullopt : std::optional(value->type.without_value());
  }

  // What the nodes that read a tensor say of it.
  std::optional<DType> dtype_read_as(Port port) const {
    for (int node = 0; node < graph_.size(); ++node) {
      if (graph_[node].inputs.empty() || graph_[node].inputs[0] != port) continue;
      if (is_one_of(graph_[node].op, kOpsWithOtherFirstInput)) continue;
      for (const std::string_view name : {"SrcT", "Tparams", "T"}) {
        if (graph_.attr(node, name)) return graph_.attrs(node).dtype(name);
      }
    }
    return std::nullopt;
  }

  Entry lower(ImportReport& report) {
    Entry entry{
        .signature = request_.signature, .input_names = input_names(), .graph = std::make_unique<Graph>()};
    Builder builder(*entry.graph);
    const Schedule schedule = make_schedule(prune(graph_, cuts(inputs_), results(), repairs_));
    const std::vector<Vals> values = translate(builder, library_, schedule, inputs_);
    Vals outputs;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      for (int j = 0; j < std::ssize(values[i]); ++j) {
        entry.output_names.push_back(j == 0 ? outputs_[i].name : graph_.name_of({outputs_[i].port.node, j}));
        outputs.push_back(values[i][j]);
        const Port port = outputs_[i].port;
        lowered_outputs_.push_back({entry.output_names.back(),
                                    port.index == kMainOutputs ? Port{port.node, j} : port,
                                    {values[i][j].dtype()}});
      }
    }
    builder.set_results(outputs);
    place_reads(*entry.graph);
    settle_problems(*entry.graph, report.unsupported);
    count_ops(schedule.graph, report.op_counts);
    library_.count_ops(report.op_counts);
    if (options_.outlines) report.outline = outline(schedule.graph, library_, repairs_);
    entry.defaults = defaults(*entry.graph);
    return entry;
  }

  // An input that only a dropped branch would have read need not be fed, unless no input is read at all.
  std::vector<Tensor> defaults(const Graph& graph) const {
    const auto is_read = [](const auto& parameter) { return !parameter->users().empty(); };
    const bool reads_any = std::ranges::any_of(graph.parameters(), is_read);
    std::vector<Tensor> values;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Type& type = inputs_[i].type;
      const bool is_spare = reads_any && !is_read(graph.parameters()[i]) && !inputs_[i].fallback;
      values.push_back(is_spare ? parse_value("0", type) : inputs_[i].fallback);
    }
    return values;
  }

  const SourceGraph& graph_;
  const EntryRequest& request_;
  const ImportOptions& options_;
  Repairs repairs_;
  Library library_;
  std::map<Port, Supplier> supplied_;
  std::set<Port> is_set_;
  std::vector<Endpoint> inputs_;
  std::vector<Endpoint> outputs_;
  std::vector<Endpoint> lowered_outputs_;  // one for each tensor, where an output is a whole node
};

}  // namespace

Entry import_entry(const SourceModel& model, const EntryRequest& request, const ImportOptions& options,
                   ImportReport& report) {
  return EntryImporter(model, request, options).import(report);
}

Boundary find_boundary(const SourceModel& model, const EntryRequest& request, const ImportOptions& options,
                       ImportReport& report) {
  return EntryImporter(model, request, options).boundary(report);
}

}  // namespace thaw::core
