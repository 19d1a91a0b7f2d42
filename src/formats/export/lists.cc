// Lists as tensors. A list is the stack of its elements. Where their shape is open, each is padded to the
// largest, and a matrix beside the stack has their shapes, with -1 for those that are not written.
#include <unordered_map>
#include <utility>

#include "formats/export/recipes.h"
#include "ops/control.h"
#include "ops/list.h"
#include "rewrite/match.h"

namespace thaw::core::exporting {
namespace {

bool is_list(const Value* value) { return value->type.dtype == DType::list; }

// What holds for all the list values that ops, loops and branches connect.
struct Family {
  std::optional<DType> dtype;
  std::optional<Shape> declared;
  std::vector<Shape> stored;
  bool grows = false;
  bool is_concatenated = false;  // which may give any length to an element that is not written
  bool is_read = false;          // more than its length
  bool is_blocked = false;       // something other than the ops below makes or reads one
  Shape shape = Shape::unranked();

  bool is_stackable() const { return !is_blocked && dtype && !is_object(*dtype) && shape.has_rank(); }
};

class Families {
 public:
  explicit Families(const Graph& graph) {
    graph.walk([&](const Node& node) { connect(node); });
    graph.walk([&](const Node& node) { describe(node); });
    for (const auto& parameter : graph.parameters()) block(parameter.get());
    for (const Value* result : graph.results()) block(result);
    for (auto& [root, family] : families_) settle(family);
  }

  bool is_empty() const { return families_.empty(); }
  Family& of(const Value* list) { return families_[root(list)]; }

 private:
  const Value* root(const Value* value) {
    const Value* top = value;
    while (parents_.contains(top)) top = parents_[top];
    while (value != top) value = std::exchange(parents_[value], top);
    return top;
  }

  void join(const Value* a, const Value* b) {
    if (is_list(a) && root(a) != root(b)) parents_[root(a)] = root(b);
  }

  void block(const Value* value) {
    if (is_list(value)) of(value).is_blocked = true;
  }

  static bool changes_list(const Node& node) {
    return node.is(op::list_set) || node.is(op::list_scatter) || node.is(op::list_resize) ||
           node.is(op::list_pop);
  }

  void connect(const Node& node) {
    if (changes_list(node)) join(node.output(), node.input(0));
    for (size_t i = 0; !node.regions().empty() && i < node.outputs().size(); ++i) {
      if (node.is(op::while_loop)) {
        for (const Value* alias : {node.input(i), node.region(0).parameter(i), node.region(1).parameter(i),
                                   node.region(1).results()[i]}) {
          join(node.output(i), alias);
        }
      } else {
        for (const auto& region : node.regions()) join(node.output(i), region->results()[i]);
      }
    }
  }

  void describe(const Node& node) {
    if (node.is(op::list_new)) {
      Family& family = of(node.output());
      const Type* element = node.output()->type.element.get();
      const Shape shape = element ? element->shape : Shape::unranked();
      family.dtype = node.attrs().dtype("dtype");
      family.declared = widen(family.declared.value_or(shape), shape);
      family.grows |= node.attrs().flag("grows");
      return;
    }
    if (!node.regions().empty()) return;
    if (node.is(op::list_set)) of(node.input(0)).stored.push_back(node.input(2)->type.shape);
    if (node.is(op::list_scatter)) of(node.input(0)).stored.push_back(node.input(1)->type.shape.slice(1));
    const bool is_known = changes_list(node) || node.is(op::list_get) || node.is(op::list_gather) ||
                          node.is(op::list_length) || node.is(op::list_concat);
    if (node.is(op::list_concat)) of(node.input(0)).is_concatenated = true;
    if (is_known && !node.is(op::list_length)) of(node.input(0)).is_read = true;
    for (size_t i = is_known ? 1 : 0; i < node.inputs().size(); ++i) block(node.input(i));
    for (size_t i = changes_list(node) ? 1 : 0; i < node.outputs().size(); ++i) block(node.output(i));
  }

  static void settle(Family& family) {
    const Shape declared = family.declared.value_or(Shape::unranked());
    std::optional<Shape> shape;
    for (const Shape& stored : family.stored) {
      const Shape known = compatible(stored, declared) ? merge(stored, declared) : Shape::unranked();
      shape = widen(shape.value_or(known), known);
    }
    family.shape = shape.value_or(family.is_read ? declared : Shape{});
    if (family.is_concatenated && family.shape.rank() > 0) family.shape.set(0, kUnknown);
  }

  std::unordered_map<const Value*, const Value*> parents_;
  std::unordered_map<const Value*, Family> families_;
};

// A value of the new graph. Only a list has a family.
struct Held {
  Val tensor;
  const Family* family = nullptr;
  Val shapes;             // unset if every element fills its place in the stack
  bool is_blank = false;  // nothing is written yet

  bool is_open() const { return family && !family->shape.is_static(); }
  int rank() const { return family->shape.rank(); }
  Val all_shapes() const { return shapes ? shapes : filled(dims(tensor, 1), {length(tensor), rank()}); }
};

Val as_number(Val number) { return as_long(reshape(number, Ints{})); }

// Pads `x` at the end of each axis to at least these sizes.
Val enlarged(Val x, Val sizes, Val value = {}) {
  const Val after = maximum(sizes - dims(x), 0);
  return pad(x, stack({zeros_like(after), after}, 1), value);
}

Val with_room(const Held& list, Val count, Val element_sizes) {
  const Val sizes = longs(list.tensor.builder(), {count, element_sizes});
  return with_shape(enlarged(list.tensor, sizes), Shape{kUnknown} + list.family->shape);
}

// The sizes in an element shape operand, with -1 for those that are open.
Val stated_sizes(Val operand, const Shape& shape) {
  const Val known = operand.builder().constant(Tensor::of_ints(shape.dims()));
  const bool is_usable = operand.shape().rank() == 0 || compatible(operand.shape(), {shape.rank()});
  return shape.is_static() || !is_usable ? known
                                         : with_shape(maximum(known, as_long(operand)), known.shape());
}

Held new_list(const Family& family, Val count, Val element_shape) {
  Builder& builder = count.builder();
  count = maximum(as_number(count), 0);
  const Val sizes = maximum(stated_sizes(element_shape, family.shape), 0);
  Held list{zeros(longs(builder, {count, sizes}), *family.dtype), &family, {}, true};
  list.tensor = with_shape(list.tensor, Shape{kUnknown} + family.shape);
  if (list.is_open()) list.shapes = filled(builder.number(-1, DType::int64), {count, list.rank()});
  return list;
}

Held resized(Held list, Val count) {
  const Val none = count.builder().number(-1, DType::int64);
  if (list.is_open()) {
    const Val shapes = enlarged(list.all_shapes(), longs(count.builder(), {count, 0}), none);
    list.shapes = with_shape(cut_axis(shapes, 0, 0, count), {kUnknown, list.rank()});
  }
  list.tensor = cut_axis(with_room(list, count, dims(list.tensor, 1)), 0, 0, count);
  return list;
}

// Whether they are 0, 1, 2 and so on.
bool counts_up(Val indices) {
  if (const Tensor* known = indices.known_value()) return known->to_ints() == axes_between(0, known->size());
  const Node* steps = indices.value()->produced_by(op::range);
  return steps && known_ints(steps->input(0)) == Ints{0} && known_ints(steps->input(2)) == Ints{1};
}

// Stores `rows` at `indices`, or from the start on.
Held stored(Held list, Val rows, Val indices, bool may_grow) {
  rows = with_shape(rows, Shape{kUnknown} + list.family->shape);
  if (list.is_blank && !list.family->is_concatenated && (!indices || counts_up(indices))) {
    // The usual way to fill a loop's input. What is not written has the shape of what is.
    const Val spare = maximum(length(list.tensor) - length(rows), 0);
    const Tensor* known = spare.known_value();
    return {known && known->to_int() == 0 ? rows : pad_axis(rows, 0, 0, spare), list.family};
  }
  indices = indices ? with_shape(as_long(indices), Shape::of_rank(1)) : positions(rows);
  if (may_grow || list.family->grows) {
    list = resized(
        list, reduce(Reduction::max, longs(rows.builder(), {indices + 1, length(list.tensor)}), Ints{0}));
  }
  if (list.is_open()) {
    const Val sizes = dims(rows, 1);
    list.shapes = scatter_rows(Combine::replace, list.all_shapes(), indices,
                               filled(sizes, {length(rows), list.rank()}));
    list.tensor = with_room(list, length(list.tensor), sizes);
    rows = with_room({rows, list.family}, length(rows), dims(list.tensor, 1));
  }
  return {scatter_rows(Combine::replace, list.tensor, indices, rows), list.family, list.shapes};
}

// The stack of the elements at `indices`, or of all. They have one shape, which those not written take too.
Val stacked(const Held& list, Val indices, Val element_shape) {
  Held part = list;
  if (indices) part.tensor = gather(list.tensor, indices);
  if (!list.shapes) return part.tensor;
  Builder& builder = list.tensor.builder();
  const Val shapes = indices ? gather(list.shapes, indices) : list.shapes;
  const Val stated = expand_dims(stated_sizes(element_shape, list.family->shape), 0);
  const Val known = reduce(Reduction::max, concat({shapes, stated}, 0), Ints{0});
  const Val sizes = select(less(known, 0), dims(list.tensor, 1), known);
  Ints axes = axes_between(0, list.rank() + 1);
  axes.erase(axes.begin());
  return cut(with_room(part, length(part.tensor), sizes), builder.ints(Ints(axes.size()), DType::int64),
             sizes, axes, Ints(axes.size(), 1));
}

Val element_at(const Held& list, Val index, Val element_shape) {
  if (!list.shapes) return gather(list.tensor, index);
  return squeeze(stacked(list, flat(index), element_shape), {0});
}

// The elements end to end, and their lengths.
Vals concatenated(const Held& list, Val element_shape, Val given_lengths) {
  if (list.rank() == 0) refuse("a list of scalars cannot be concatenated");
  const Val stated = stated_sizes(element_shape, list.family->shape);
  const Val count = length(list.tensor), written = index_axis(list.all_shapes(), 1, 0);
  const Val usual =
      select(less(index_axis(stated, 0, 0), 0), length(list.tensor, 1), index_axis(stated, 0, 0));
  const Val others = cut_axis(pad_axis(flat(as_long(given_lengths)), 0, 0, count, usual), 0, 0, count);
  const Val lengths = select(less(written, 0), others, written);
  const Val longest = reduce(Reduction::max, pad_axis(lengths, 0, 1, 0), Ints{0});
  const Val all = with_room(list, count, longs(count.builder(), {longest, slice_axis(stated, 0, 1)}));
  const Val is_inside = less(positions(all, 1), expand_dims(lengths, 1));
  const Val rows = reshaped(all, {product_of_dims(all, 0, 2), dims(all, 2)});
  return {gather(rows, true_positions(flat(is_inside))), lengths};
}

class Translator {
 public:
  Translator(Families& families, Graph& target) : families_(families), builder_(target) {}

  void translate_entry(const Graph& graph) {
    Vals parameters;
    for (const auto& parameter : graph.parameters())
      parameters.push_back(builder_.parameter(parameter->type));
    builder_.set_results(translate(graph, parameters));
  }

 private:
  const Family* family_of(const Value* value) {
    return is_list(value) && families_.of(value).is_stackable() ? &families_.of(value) : nullptr;
  }

  Vals flatten(const std::vector<Value*>& values) {
    Vals tensors;
    for (const Value* value : values) {
      const Held& held = values_.at(value);
      tensors.push_back(held.tensor);
      if (held.is_open()) tensors.push_back(held.all_shapes());
    }
    return tensors;
  }

  void bind(const std::vector<std::unique_ptr<Value>>& values, const Vals& tensors) {
    auto next = tensors.begin();
    for (const auto& value : values) {
      Held held{*next++, family_of(value.get())};
      if (held.is_open()) held.shapes = *next++;
      values_[value.get()] = held;
    }
  }

  std::vector<Type> parameter_types(const Graph& region) {
    std::vector<Type> types;
    for (const auto& parameter : region.parameters()) {
      const Held held{{}, family_of(parameter.get())};
      types.push_back(held.family ? Type{*held.family->dtype, Shape{kUnknown} + held.family->shape}
                                  : parameter->type);
      if (held.is_open()) types.push_back({DType::int64, {kUnknown, held.rank()}});
    }
    return types;
  }

  Vals translate(const Graph& graph, const Vals& parameters) {
    bind(graph.parameters(), parameters);
    for (const Node& node : graph.nodes()) {
      builder_.sources = node.sources;
      with_context([&] { return node.describe(); },
                   [&] {
                     if (!node.regions().empty() || !translate_list_op(node)) copy(node);
                   });
    }
    return flatten(graph.results());
  }

  void copy(const Node& node) {
    const Vals operands = flatten(node.inputs());
    Regions regions;
    for (const auto& region : node.regions()) {
      regions.push_back(builder_.region(
          parameter_types(*region), [&](const Vals& parameters) { return translate(*region, parameters); }));
    }
    builder_.sources = node.sources;
    bind(node.outputs(), builder_.add_all(node.op(), operands, node.attrs(), std::move(regions)));
  }

  bool translate_list_op(const Node& node) {
    const auto operand = [&](size_t i) {
      return i < node.inputs().size() ? values_.at(node.input(i)).tensor : Val();
    };
    const auto give = [&](size_t i, Val x) {
      values_[node.output(i)] = {with_shape(x, node.output(i)->type.shape)};
    };
    if (node.is(op::list_new) && family_of(node.output())) {
      values_[node.output()] = new_list(*family_of(node.output()), operand(0), operand(1));
      return true;
    }
    if (node.inputs().empty() || !family_of(node.input(0))) return false;
    const Held list = values_.at(node.input(0));
    if (node.is(op::list_set)) {
      values_[node.output()] = stored(list, expand_dims(operand(2), 0), expand_dims(as_number(operand(1)), 0),
                                      node.attrs().flag("grows"));
    } else if (node.is(op::list_scatter)) {
      values_[node.output()] = stored(list, operand(1), operand(2), node.attrs().flag("grows"));
    } else if (node.is(op::list_resize)) {
      values_[node.output()] = resized(list, as_number(operand(1)));
    } else if (node.is(op::list_pop)) {
      give(1, element_at(list, length(list.tensor) - 1, operand(1)));
      values_[node.output()] = resized(list, length(list.tensor) - 1);
    } else if (node.is(op::list_length)) {
      give(0, dim(list.tensor, 0));
    } else if (node.is(op::list_get)) {
      give(0, element_at(list, as_number(operand(2)), operand(1)));
    } else if (node.is(op::list_gather)) {
      give(0, stacked(list, operand(2) ? flat(operand(2)) : Val(), operand(1)));
    } else {
      const Vals results = concatenated(list, operand(1), operand(2));
      give(0, results[0]);
      give(1, results[1]);
    }
    return true;
  }

  Families& families_;
  Builder builder_;
  std::unordered_map<const Value*, Held> values_;
};

// Equal new lists have been merged, although each may come to hold elements of another shape.
void unshare_new_lists(Graph& graph) {
  for (Node* node = graph.first(); node; node = graph.after(*node)) {
    for (const auto& region : node->regions()) unshare_new_lists(*region);
    if (!node->is(op::list_new)) continue;
    Builder builder(graph, node);
    builder.sources = node->sources;
    while (node->output()->users().size() > 1) {
      Node& user = *node->output()->users().back();
      std::vector<Value*> inputs = user.inputs();
      *std::ranges::find(inputs, node->output()) =
          builder.add(op::list_new, inputs_of(*node, builder), node->attrs()).value();
      user.set_inputs(std::move(inputs));
    }
  }
}

}  // namespace

std::unique_ptr<Graph> without_lists(const Graph& graph) {
  std::unique_ptr<Graph> unshared = graph.clone();
  unshare_new_lists(*unshared);
  Families families(*unshared);
  if (families.is_empty()) return unshared;
  auto result = std::make_unique<Graph>();
  Translator(families, *result).translate_entry(*unshared);
  return result;
}

}  // namespace thaw::core::exporting
