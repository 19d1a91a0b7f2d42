#include "ops/control.h"

#include "ir/infer.h"

namespace thaw::core {
namespace {

void require_scalar(const Type& type, bool has_right_dtype, std::string_view what) {
  require(has_right_dtype && compatible(type.shape.size(), 1), "{} cannot be {}", what, type);
}

std::vector<Type> types_of(const std::vector<Value*>& values) {
  std::vector<Type> types(values.size());
  std::ranges::transform(values, types.begin(), &Value::type);
  return types;
}

// Widens `types` to hold for the region's results too, and says whether any changed.
bool widen_to_results(std::vector<Type>& types, const Graph& region) {
  require(region.results().size() == types.size(), "one path gives {} values and another {}", types.size(),
          region.results().size());
  bool changed = false;
  for (size_t i = 0; i < types.size(); ++i) {
    Type widened = widen(types[i], region.results()[i]->type);
    changed |= widened != types[i];
    types[i] = std::move(widened);
  }
  return changed;
}

std::vector<Type> infer_branches(Node& node) {
  for (const auto& region : node.regions()) refresh_types(*region);
  std::vector<Type> types = types_of(node.region(0).results());
  for (const auto& region : node.regions()) widen_to_results(types, *region);
  return types;
}

std::vector<Type> infer_if(Node& node) {
  const Type& condition = node.input(0)->type;
  require_scalar(condition, condition.dtype == DType::boolean, "a condition");
  return infer_branches(node);
}

std::vector<Type> infer_case(Node& node) {
  const Type& index = node.input(0)->type;
  require_scalar(index, is_integer(index.dtype), "a branch index");
  return infer_branches(node);
}

void retype_region(Graph& region, const std::vector<Type>& parameters) {
  for (size_t i = 0; i < parameters.size(); ++i) region.parameter(i)->type = parameters[i];
  refresh_types(region);
}

// What holds for any value of that dtype.
Type widest(const Type& type) { return is_object(type.dtype) ? Type{type.dtype, {}} : Type{type.dtype}; }

// How many loops deep the node is, counting itself.
int loop_depth(const Node& node) {
  int inner = 0;
  for (const auto& region : node.regions()) {
    for (const Node& other : region->nodes()) inner = std::max(inner, loop_depth(other));
  }
  return inner + (node.is(op::while_loop) ? 1 : 0);
}

// Starts from the initial types, and widens them until the body keeps them. The elements are forgotten first:
// a counter never keeps its own, and finding that out would cost another pass at each level of nesting.
std::vector<Type> infer_while(Node& node) {
  // The passes of nested loops multiply, so the outer loops of a deep nest take just one.
  constexpr int kMostRetypedDepth = 5;
  const bool is_deep = loop_depth(node) > kMostRetypedDepth;
  std::vector<Type> types = types_of(node.inputs());
  for (Type& type : types) type = is_deep ? widest(type) : type.without_value();
  do {
    retype_region(node.region(1), types);
  } while (widen_to_results(types, node.region(1)));
  retype_region(node.region(0), types);
  const Type& goes_on = node.region(0).results().at(0)->type;
  require_scalar(goes_on, goes_on.dtype == DType::boolean, "a loop's condition");
  return types;
}

Regions build_branches(Builder& builder, int count, FunctionRef<Vals(int)> branch) {
  Regions regions;
  for (int i = 0; i < count; ++i)
    regions.push_back(builder.region({}, [&](const Vals&) { return branch(i); }));
  return regions;
}

}  // namespace

const OpDef op::if_else{.name = "If", .operands = {1}, .infer_regions = infer_if};
const OpDef op::select_case{.name = "Case", .operands = {1}, .infer_regions = infer_case};
const OpDef op::while_loop{.name = "While", .operands = {0, Arity::kAny}, .infer_regions = infer_while};

Vals if_else(Val condition, FunctionRef<Vals()> then_branch, FunctionRef<Vals()> else_branch) {
  Builder& builder = condition.builder();
  return builder.add_all(op::if_else, {condition}, {}, build_branches(builder, 2, [&](int i) {
                           return i == 0 ? then_branch() : else_branch();
                         }));
}

Vals select_case(Val index, int count, FunctionRef<Vals(int)> branch) {
  require(count > 0, "a Case has no branches");
  return index.builder().add_all(op::select_case, {index}, {},
                                 build_branches(index.builder(), count, branch));
}

size_t branch_index(const Node& node, const Tensor& selector) {
  if (node.is(op::if_else)) return selector.item<bool>() ? 0 : 1;
  return std::min(static_cast<size_t>(selector.to_int()), node.regions().size() - 1);
}

Vals while_loop(Builder& builder, const Vals& initial, FunctionRef<Val(const Vals&)> condition,
                FunctionRef<Vals(const Vals&)> body, std::vector<Type> types) {
  for (size_t i = types.size(); i < initial.size(); ++i) types.push_back(widest(initial[i].type()));
  Regions regions;
  regions.push_back(builder.region(types, [&](const Vals& values) { return Vals{condition(values)}; }));
  regions.push_back(builder.region(types, body));
  return builder.add_all(op::while_loop, initial, {}, std::move(regions));
}

}  // namespace thaw::core
