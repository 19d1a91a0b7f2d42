// Chooses a model's inputs and outputs, and lowers what lies between them.
#include "formats/onnx/reader/reader.h"

#include <climits>
#include <set>

#include "base/text.h"
#include "codecs/message.h"
#include "formats/common/options.h"
#include "formats/common/stand_in.h"
#include "formats/onnx/reader/translator.h"

namespace thaw::core::onnx {
namespace {

// Between the names in the file and those that the user sees, which lack a final ":0" where that is
// unambiguous.
class TensorNames {
 public:
  explicit TensorNames(const GraphProto& graph) {
    for (const ValueInfoProto& input : graph.input()) all_.insert(input.name());
    for (const TensorProto& weight : graph.initializer()) all_.insert(weight.name());
    for (const SparseTensorProto& weight : graph.sparse_initializer()) all_.insert(weight.values().name());
    for (const NodeProto& node : graph.node()) all_.insert(node.output().begin(), node.output().end());
    all_.erase("");
  }

  std::string shown(std::string_view name) const {
    const std::string_view plain = without_zero(name);
    return std::string(plain.empty() || all_.contains(plain) ? name : plain);
  }

  std::optional<std::string_view> find(const std::string& typed) const {
    for (const std::string& name : {typed, typed + ":0", std::string(without_zero(typed))}) {
      if (const auto found = all_.find(name); found != all_.end()) return *found;
    }
    return std::nullopt;
  }

  std::string_view stored(const std::string& typed) const {
    if (const auto found = find(typed)) return *found;
    const std::set<std::string> sorted(all_.begin(), all_.end());
    fail("there is no tensor {}; {}", quote(typed), suggest(typed, Strings(sorted.begin(), sorted.end())));
  }

  Names stored(const Strings& typed) const {
    Names names;
    for (const std::string& name : typed) {
      require(std::ranges::count(names, stored(name)) == 0, "{} is listed twice", quote(name));
      names.push_back(stored(name));
    }
    return names;
  }

 private:
  static std::string_view without_zero(std::string_view name) {
    return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
  }

  NameSet all_;
};

class EntryImporter {
 public:
  EntryImporter(ModelProto& model, TensorReader& tensors, const ImportOptions& options, ImportReport& report)
      : graph_(*model.mutable_graph()),
        tensors_(tensors),
        options_(options),
        report_(report),
        names_(graph_),
        frame_{default_opset(model.opset_import(), 0)},
        translator_(model, tensors, builder_),
        outputs_(names_.stored(options.outputs)),
        inputs_(names_.stored(options.inputs)) {
    for (const auto& [name, text] : options.set) settings_[names_.stored(name)] = text;
    std::erase_if(inputs_, [&](std::string_view name) { return settings_.contains(name); });
    NameSet listed;
    for (const ValueInfoProto& output : graph_.output()) {
      if (options.outputs.empty() && listed.insert(output.name()).second) outputs_.push_back(output.name());
    }
    require(!outputs_.empty(), "the model has no outputs; name some with --outputs");
    // Old files list every weight as an input too.
    for (const TensorProto& weight : graph_.initializer()) weights_.insert(weight.name());
    for (const SparseTensorProto& weight : graph_.sparse_initializer())
      weights_.insert(weight.values().name());
    // In Thaw's own, such an input is one with a default.
    for (const ValueInfoProto& input : graph_.input()) {
      if (model.producer_name() == "Thaw" && options.inputs.empty() && weights_.erase(input.name()) > 0)
        defaults_[input.name()] = {};
    }
    scope_.declare(graph_);
  }

  Entry import() {
    choose_inputs();
    choose_shapes();
    Entry entry{.graph = std::move(result_)};
    for (const std::string_view name : inputs_) {
      entry.input_names.push_back(names_.shown(name));
      parameters_[name] = builder_.parameter({});
    }
    translate();
    for (const std::string_view name : inputs_) entry.defaults.push_back(defaults_[name]);
    Vals results;
    for (const std::string_view name : outputs_) {
      entry.output_names.push_back(names_.shown(name));
      const Val value = scope_.find(name);
      results.push_back(
          is_object(value.dtype())
              ? refused("output", name, "a model's outputs must be tensors, not sequences", value)
              : value);
    }
    builder_.set_results(results);
    settle_problems(*entry.graph, report_.unsupported);
    return entry;
  }

 private:
  void choose_inputs() {
    NameSet given(inputs_.begin(), inputs_.end());
    for (const auto& setting : settings_) given.insert(setting.first);
    const Schedule needed = schedule(graph_.node(), outputs_, given);
    for (const NodeProto* node : needed.nodes) ++report_.op_counts[qualified_op(*node)];
    for (const ValueInfoProto& input : graph_.input()) {
      if (weights_.contains(input.name()) || !given.insert(input.name()).second) continue;
      const bool is_read = needed.tensors.contains(input.name());
      require(options_.inputs.empty() || !is_read,
              "the outputs also depend on the input {}; add it to --inputs, or give it a value with --set",
              quote(names_.shown(input.name())));
      if (options_.inputs.empty() && (is_read || options_.outputs.empty())) inputs_.push_back(input.name());
    }
  }

  void choose_shapes() {
    Strings shown;
    for (const std::string_view name : inputs_) shown.push_back(names_.shown(name));
    for (const auto& [typed, shape] : options_.shapes) {
      if (typed.empty() && inputs_.size() != 1) fail_unnamed_shape(shown);
      const std::string_view name = typed.empty() ? inputs_[0] : names_.find(typed).value_or("");
      if (std::ranges::count(inputs_, name) == 0) fail_misnamed_shape(typed, shown);
      shapes_[name] = shape;
    }
  }

  // What lies behind a cut is lowered too, to learn the cut's type, and is then dead.
  void translate() {
    Names wanted = outputs_;
    wanted.insert(wanted.end(), inputs_.begin(), inputs_.end());
    for (const auto& setting : settings_) wanted.push_back(setting.first);
    const Schedule plan = schedule(graph_.node(), wanted);
    for (const ValueInfoProto& input : graph_.input()) {
      if (!weights_.contains(input.name()) && plan.tensors.contains(input.name())) add_input(input);
    }
    const auto add_weight = [&](const std::string& name, FunctionRef<Tensor()> read) {
      if (!plan.tensors.contains(name)) return;
      if (const auto fallback = defaults_.find(name); fallback != defaults_.end()) {
        fallback->second = read();
        return;
      }
      scope_.values[name] = translator_.constant(name, read);
      cut(name);
    };
    for (TensorProto& weight : *graph_.mutable_initializer())
      add_weight(weight.name(), [&] { return tensors_.take(weight); });
    for (const SparseTensorProto& weight : graph_.sparse_initializer())
      add_weight(weight.values().name(), [&] { return tensors_.read(weight); });
    for (const NodeProto* node : plan.nodes) {
      translator_.translate(*node, scope_);
      for (const std::string& output : node->output()) cut(output);
    }
  }

  void add_input(const ValueInfoProto& input) {
    Val& value = scope_.values[input.name()];
    try {
      value = feed(input.name(), tensor_type(input.type()));
    } catch (const Error& error) {
      if (error.fault() != Fault::unsupported) throw;
      value = refused("input", input.name(), error.what());
    }
  }

  // Replaces the tensor if the user gives it. It then takes its dimensions from the feed.
  void cut(std::string_view name) {
    if (!settings_.contains(name) && !parameters_.contains(name)) return;
    Val& value = scope_.values.at(name);
    require(!is_object(value.dtype()), "{} is a sequence, which cannot be fed", quote(name));
    Type type{value.dtype(), value.shape()};
    if (const auto stated = scope_.declared.find(name);
        !type.shape.has_rank() && stated != scope_.declared.end())
      type = tensor_type(*stated->second);
    if (parameters_.contains(name) && type.shape.has_rank()) type.shape = Shape::of_rank(type.shape.rank());
    value = feed(name, type);
  }

  // A parameter, the constant that --set makes of it, or a stand-in for an input that no output needs.
  Val feed(std::string_view name, Type type) {
    if (const auto setting = settings_.find(name); setting != settings_.end()) {
      return builder_.constant(with_context([&] { return fmt::format("--set {}", printable(name)); },
                                            [&] { return parse_value(setting->second, type); }));
    }
    if (!parameters_.contains(name)) {
      const Problem unfed{Fault::bad_input, "input", names_.shown(name), "it is needed; add it to --inputs"};
      return stand_in(builder_, unfed, {}, {type.dtype})[0];
    }
    if (shapes_.contains(name)) override_shape(name, type, shapes_.at(name));
    parameters_.at(name).value()->type = type;
    return parameters_.at(name);
  }

  Val refused(std::string what, std::string_view name, std::string reason, Val value = {}) {
    const Problem problem{Fault::unsupported, std::move(what), names_.shown(name), std::move(reason), true};
    return stand_in(builder_, problem, value ? Vals{value} : Vals{}, {DType::float32})[0];
  }

  GraphProto& graph_;
  TensorReader& tensors_;
  const ImportOptions& options_;
  ImportReport& report_;
  const TensorNames names_;
  std::unique_ptr<Graph> result_ = std::make_unique<Graph>();
  Builder builder_{*result_};
  const Frame frame_;
  Scope scope_{frame_};
  Translator translator_;
  Names outputs_;
  Names inputs_;
  NameSet weights_;
  std::map<std::string_view, Tensor> defaults_;
  std::map<std::string_view, std::string> settings_;
  std::map<std::string_view, Shape> shapes_;
  std::map<std::string_view, Val> parameters_;
};

}  // namespace

Imported import_model(const std::string& file, const ImportOptions& options) {
  require(options.signature.empty() && options.tags.empty() && options.weights.empty(),
          "an ONNX model has its weights, and no signatures or tags; leave out --weights, --signature and "
          "--tags");
  const auto mapped = MappedFile::open(file);
  require(mapped->bytes().size() <= INT_MAX, "an ONNX file cannot be over 2 GB; save it with external data");
  ModelProto model;
  parse_message(*mapped, "ONNX model", model);
  require(
      model.has_graph() && model.opset_import_size() > 0,
      "the ONNX model is truncated or damaged: it lacks its graph or its opset; copy or download it again");
  TensorReader tensors(file);
  Imported imported;
  imported.report.format = fmt::format("ONNX opset {}", default_opset(model.opset_import(), 0));
  imported.module.entries.push_back(EntryImporter(model, tensors, options, imported.report).import());
  imported.report.file_bytes = std::ssize(mapped->bytes()) + tensors.external_bytes();
  return imported;
}

}  // namespace thaw::core::onnx
