// Lowers single nodes: by their rule, or by inlining the functions that they run.
#include "formats/tensorflow/translator.h"

#include "base/text.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/regions.h"
#include "lower/variable.h"
#include "ops/custom.h"

namespace thaw::core {
namespace {

// While it lives, the values that are not constants are known by their dtypes alone.
class ForgetShapes {
 public:
  explicit ForgetShapes(const Vals& values) {
    for (const Val value : values) {
      if (value.known_value() || is_object(value.dtype())) continue;
      saved_.emplace_back(value.value(), value.type());
      value.value()->type = {value.dtype()};
    }
  }
  ~ForgetShapes() {
    for (; !saved_.empty(); saved_.pop_back()) saved_.back().first->type = saved_.back().second;
  }
  ForgetShapes(const ForgetShapes&) = delete;
  ForgetShapes& operator=(const ForgetShapes&) = delete;

 private:
  std::vector<std::pair<Value*, Type>> saved_;
};

constexpr Lowering kCustomLowering{"", [](Call& call) {
                                     Attrs attrs = call.attrs;
                                     attrs.set(kCustomOpName, std::string(call.op));
                                     return call.builder.add_all(op::custom, call.inputs, std::move(attrs));
                                   }};

Attrs readable_attrs(const SourceGraph& graph, int node) {
  try {
    return graph.attrs(node);
  } catch (const Error&) {
    return {};
  }
}

// A refusal that speaks of an attribute is not the fault of the inputs.
bool mentions_attribute(std::string_view reason, const Attrs& attrs) {
  return std::ranges::any_of(attrs.entries(), [&](const Attrs::Entry& entry) {
    const auto* text = std::get_if<std::string>(&entry.second);
    return (entry.first.size() > 1 && contains(reason, entry.first)) ||
           (text && !text->empty() && contains(reason, *text));
  });
}

bool is_returned_unchanged(const Subgraph& body, size_t i) {
  if (i >= body.results.size() || body.tasks[body.results[i]].data_count() == 0) return false;
  const Task& origin = body.tasks[without_identities(body, body.tasks[body.results[i]].inputs[0]).node];
  return origin.role == Role::argument && std::cmp_equal(origin.index, i);
}

}  // namespace

std::optional<DType> declared_dtype(const SourceGraph& graph, Port port) {
  const Attrs attrs = readable_attrs(graph, port.node);
  for (const std::string_view name :
       {"Tout", "output_types", "component_types", "out_type", "output_type", "DstT", "dtype", "T"}) {
    const auto entry = std::ranges::find(attrs.entries(), name, &Attrs::Entry::first);
    if (entry == attrs.entries().end()) continue;
    if (const auto* dtype = std::get_if<DType>(&entry->second)) return *dtype;
    const auto* list = std::get_if<std::vector<DType>>(&entry->second);
    if (list && port.index < std::ssize(*list)) return (*list)[port.index];
  }
  return std::nullopt;
}

Problem Translator::Site::problem() const {
  return {.op = std::string(graph[task.source].op), .node = name, .is_awaited = task.is_awaited};
}

Vals Translator::or_stand_in(const Site& site, const Vals& inputs, FunctionRef<Vals()> work) {
  Problem problem = site.problem();
  try {
    return work();
  } catch (const Overrun&) {
    throw;
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported) {
      throw Error(error.fault(),
                  fmt::format("node {} ({}): {}", quote(problem.node), printable(problem.op), error.what()));
    }
    problem.fault = error.fault();
    problem.reason = error.what();
  }
  problem.is_certain = problem.reason.empty() || problem.reason == why_never_run(problem.op) ||
                       mentions_attribute(problem.reason, readable_attrs(site.graph, site.task.source));
  const DType fallback = inputs.empty() ? DType::float32 : inputs[0].dtype();
  std::vector<DType> dtypes(std::max(site.task.outputs_used, 1));
  for (int i = 0; i < std::ssize(dtypes); ++i) {
    const int output = site.task.role == Role::argument ? site.task.cut_output : i;
    dtypes[i] = declared_dtype(site.graph, {site.task.source, output}).value_or(fallback);
  }
  return stand_in(builder_, problem, inputs, dtypes);
}

Vals Translator::lower_node(const Site& site, const Vals& inputs) {
  return or_stand_in(site, inputs, [&] {
    builder_.sources = {site.name};
    Attrs attrs = site.graph.attrs(site.task.source);
    if (site.task.updates_constant) attrs.set(kUpdatesConstant, true);
    Vals outputs = lower_op(site, attrs, inputs);
    require(site.task.outputs_used <= std::ssize(outputs), "its output {} is asked for, but it has only {}",
            site.task.outputs_used - 1, outputs.size());
    return outputs;
  });
}

Vals Translator::lower_op(const Site& site, const Attrs& attrs, const Vals& inputs) {
  const int node = site.task.source;
  const std::string_view op = site.task.op;
  const auto call_function = [&](std::string_view attribute, const Vals& arguments) {
    return call(site.graph.functions(node, attribute).front(), arguments, site.name);
  };
  Call view{builder_, op, site.name, inputs, attrs, call_function};
  if (intercept_ && op == plain_twin(site.graph[node].op)) {
    if (std::optional<Vals> outputs = intercept_(site.graph, node, view)) return std::move(*outputs);
  }
  // A user's op comes first, so that it keeps its meaning when a later release has one of that name.
  if (find_custom_op(op)) return lower_with_rule(kCustomLowering, view);
  if (const Lowering* lowering = find_lowering(op)) return lower_with_rule(*lowering, view);
  if (op == "PlaceholderWithDefault") return {view[0]};
  if (const auto functions = functions_run_by(site.graph, node); !functions.empty())
    return lower_functional(site, functions, view.inputs);
  require(!is_one_of(op, kPlaceholderOps) && !is_one_of(op, kPipelineOps),
          "the outputs need this input too; add it to --inputs, or give it a value with --set");
  refuse("{}", why_never_run(op));
}

// A node whose shapes do not fit is an error only if it runs, and a branch often exists to avoid just that.
Vals Translator::lower_with_rule(const Lowering& lowering, Call& call) {
  try {
    return lowering.lower(call);
  } catch (const Overrun&) {
    throw;
  } catch (const Error& error) {
    if (conditional_depth_ == 0 || error.fault() != Fault::bad_input) throw;
    const ForgetShapes forgetting(call.inputs);
    try {
      return lowering.lower(call);
    } catch (const Error&) {
      throw error;
    }
  }
}

Vals Translator::lower_functional(const Site& site, const std::vector<FunctionName>& functions,
                                  const Vals& inputs) {
  const std::string_view op = site.task.op;
  if (is_one_of(op, kWhileOps)) return lower_while(site, functions, inputs);
  if (!is_one_of(op, kIfOps) && !is_one_of(op, kCaseOps)) return call(functions[0], inputs, site.name);
  require(!inputs.empty(), "it has no inputs");
  const Val selector = is_one_of(op, kIfOps) ? to_bool(inputs[0]) : inputs[0];
  require(is_one_of(op, kIfOps) || is_integer(selector.dtype()), "a branch index cannot be {}",
          selector.type());
  const Vals arguments(inputs.begin() + 1, inputs.end());
  const auto branch = [&](int i) {
    const Conditional scope(*this, selector);
    return NodeValues{call(functions[i], arguments, site.name)};
  };
  return *build_choice(selector, static_cast<int>(functions.size()), branch, site.problem())[0];
}

Vals Translator::lower_while(const Site& site, const std::vector<FunctionName>& functions,
                             const Vals& inputs) {
  std::vector<bool> is_invariant;
  for (size_t i = 0; i < inputs.size(); ++i)
    is_invariant.push_back(is_returned_unchanged(library_.schedule(functions[1]).graph, i));
  const auto condition = [&](const Vals& values) {
    const Vals results = call(functions[0], values, site.name);
    require(results.size() == 1, "its condition gives {} values", results.size());
    return to_bool(results[0]);
  };
  const auto body = [&](const Vals& values) { return call(functions[1], values, site.name); };
  const Conditional scope(*this);
  return build_loop(builder_, inputs, is_invariant, condition, body, site.problem());
}

Val Translator::to_bool(Val value) {
  // A condition that is not known to be a scalar nearly always is one, and the run fails if it is not.
  if (value.dtype() == DType::boolean && value.shape().rank() <= 0) return value;
  const Attrs none;
  const auto no_functions = [](std::string_view, const Vals&) { return Vals{}; };
  Call view{builder_, "ToBool", "", {value}, none, no_functions};
  return find_lowering(view.op)->lower(view)[0];
}

Vals Translator::call(const FunctionName& function, const Vals& arguments, const std::string& caller) {
  const Schedule& body = library_.schedule(function);
  if (std::ranges::count(callers_, &body) > 0) refuse("the function {} calls itself", quote(function.name));
  const size_t wanted = body.graph.source->arguments.size();
  require(arguments.size() == wanted, "the function {} takes {} inputs, and is given {}",
          quote(function.name), wanted, arguments.size());
  callers_.push_back(&body);
  const struct Return {
    Translator& translator;
    Strings sources;
    ~Return() {
      translator.callers_.pop_back();
      translator.builder_.sources = std::move(sources);
    }
  } afterwards{*this, builder_.sources};
  Vals results;
  for (const Vals& values : run(body, [&](int cut) { return arguments[cut]; }, caller + "/"))
    results.insert(results.end(), values.begin(), values.end());
  return results;
}

}  // namespace thaw::core
