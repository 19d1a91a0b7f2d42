#include "formats/keras/function.h"

#include <algorithm>

#include <numeric>

#include "base/text.h"
#include "formats/common/words.h"
#include "formats/keras/arrays.h"
#include "lower/contraction.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/order.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

Config bind_arguments(const Arguments& arguments, const Config& settings, std::string_view parameters) {
  std::vector<std::pair<std::string, Config>> bound;
  for (const std::string_view name : words(parameters)) {
    // "*" takes the rest of the positional arguments.
    if (name == "*") {
      const std::vector<Config>& all = arguments.positional.items();
      bound.emplace_back(name, Config::of_list({all.begin() + std::ssize(bound), all.end()}));
      continue;
    }
    Config value = parameters.starts_with('*') ? Config{} : arguments.positional.at(bound.size());
    if (!value) value = arguments.keywords[name] ? arguments.keywords[name] : settings[name];
    bound.emplace_back(name, value);
  }
  if (!parameters.starts_with('*') && arguments.positional.size() > bound.size())
    refuse("a call with {} arguments is not supported", arguments.positional.size());
  return Config::of_members(std::move(bound));
}

// An argument that is None or False is as good as left out.
void refuse_others(const Config& given, std::string_view parameters, std::string_view harmless) {
  for (size_t i = 0; i < given.keys().size(); ++i) {
    const std::string& name = given.keys()[i];
    const Config value = given.at(i);
    if (value && !(value.is_flag() && !value.flag()) && !is_one_of(name, parameters) &&
        !is_one_of(name, harmless))
      refuse("its argument {} is not supported", quote(name));
  }
}

// One entry of a subscript.
struct Entry {
  Val begin, end, stride;
};

Entry read_entry(const Invocation& f, const Config& item, int64_t bit, SliceMasks& masks) {
  const auto index = [&](const Config& given, int fallback) {
    const Val value = given ? f.tensor(given) : f.builder.number(fallback, DType::int32);
    if (!is_integer(value.dtype()) || value.shape().rank() != 0)
      refuse("indexing with {} is not supported", value.type().without_value());
    return cast(value, DType::int64);
  };
  if (item && !item.is_object()) {
    masks.shrink_axis |= bit;
    const Val position = index(item, 0);
    return {position, position + 1, index({}, 1)};
  }
  const Config slice = item["class_name"] ? item["config"] : item;
  if (!item) {
    masks.new_axis |= bit;
  } else if (item["class_name"].text("") == "__ellipsis__") {
    masks.ellipsis |= bit;
  } else {
    if (item["class_name"].text("__slice__") != "__slice__")
      refuse("indexing with an array is not supported");
    masks.begin |= slice["start"] ? 0 : bit;
    masks.end |= slice["stop"] ? 0 : bit;
  }
  return {index(slice["start"], 0), index(slice["stop"], 0), index(slice["step"], 1)};
}

}  // namespace

Invocation::Invocation(Layer& layer, std::string_view op, Config arguments)
    : layer(layer), builder(layer.builder), op(op), arguments_(std::move(arguments)) {}

Vals Invocation::lower(Layer& layer, Functions functions, std::string_view name, const Config& settings) {
  for (const Function& function : functions) {
    for (const std::string_view entry : words(function.names)) {
      if (entry.substr(0, entry.find(':')) != name) continue;
      refuse_others(layer.arguments.keywords, function.parameters, "name");
      refuse_others(settings, function.parameters, "name dtype");
      Invocation invocation(layer, entry.substr(entry.find(':') + 1),
                            bind_arguments(layer.arguments, settings, function.parameters));
      return function.lower(invocation);
    }
  }
  refuse("the function {} is not supported; export the model as a SavedModel", quote(name));
}

Val Invocation::tensor(const Config& argument, std::optional<DType> dtype) const {
  require(bool{argument}, "an argument is missing");
  if (argument.is_list() && !layer.tensors(argument).empty()) return stack(tensors(argument));
  return layer.tensor(argument, dtype);
}

Vals Invocation::tensors(const Config& list) const {
  require(list.size() > 0, "it should be given a list of tensors");
  const Maskeds found = layer.tensors(list);
  const auto dtype = found.empty() ? std::nullopt : std::optional(found[0].value.dtype());
  Vals values;
  for (const Config& item : list.items()) values.push_back(tensor(item, dtype));
  return values;
}

Val Invocation::vector(std::string_view parameter) const {
  return reshape(tensor((*this)[parameter], DType::int32), {-1});
}

Ints Invocation::axes(Val x) const {
  if ((*this)["axis"]) return (*this)["axis"].ints();
  Ints all(known_rank(x));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Val Invocation::reduced(Reduction function, Val x) const {
  const bool keeps_dims = (*this)["keepdims keep_dims"].flag(false);
  return function == Reduction::logsumexp ? log_sum_exp(x, axes(x), keeps_dims)
                                          : reduce(function, x, axes(x), keeps_dims);
}

Val Invocation::variance(Val x) const {
  return reduced(Reduction::mean, square(abs(x - reduce(Reduction::mean, x, axes(x), true))));
}

Val Invocation::apply(const Vals& inputs, const Attrs& attrs) const {
  return tensorflow_op(op, inputs, attrs).at(0);
}

Val subscript(const Invocation& f, Val x, const Config& key) {
  const std::vector<Config> items = key.is_list() ? key.items() : std::vector{key};
  if (items.empty()) return x;
  require(std::ssize(items) <= 2 * int64_t{kMaxRank}, "its subscript has {} entries", items.size());
  SliceMasks masks;
  Vals begins, ends, strides;
  for (size_t i = 0; i < items.size(); ++i) {
    const Entry entry = read_entry(f, items[i], int64_t{1} << i, masks);
    begins.push_back(entry.begin);
    ends.push_back(entry.end);
    strides.push_back(entry.stride);
  }
  return strided_slice(x, stack(begins), stack(ends), stack(strides), masks);
}

Val along_axis(Val x, int64_t axis, FunctionRef<Val(Val)> along_last) {
  return axis == -1 ? along_last(x) : move_axis(along_last(move_axis(x, axis, -1)), -1, axis);
}

Val repeat(Val x, const Config& count, const Config& axis) {
  if (!count.is_number()) refuse("only one constant count of repeats is supported");
  require(count.integer() >= 0, "it cannot repeat {} times", count.integer());
  if (!axis) x = reshape(x, {-1});
  const int64_t along = axis.integer(0);
  return gather(
      x, range(dim(x, along, DType::int64) * count.integer()) / std::max<int64_t>(count.integer(), 1), along);
}

Val tensordot(Val a, Val b, const Config& axes) {
  Labelled left{a, Ints(known_rank(a))};
  Labelled right{b, Ints(known_rank(b))};
  std::iota(left.labels.begin(), left.labels.end(), 0);
  std::iota(right.labels.begin(), right.labels.end(), kMaxRank);
  Ints result = left.labels;
  result.insert(result.end(), right.labels.begin(), right.labels.end());

  const auto pair_up = [&](int64_t of_a, int64_t of_b) {
    int64_t& label = right.labels[b.shape().normalize_axis(of_b)];
    std::erase(result, label);
    label = a.shape().normalize_axis(of_a);
    std::erase(result, label);
  };
  if (axes.is_list()) {
    const Ints of_a = axes.at(0).ints();
    const Ints of_b = axes.at(1).ints(static_cast<int>(of_a.size()), 0);
    for (size_t i = 0; i < of_a.size(); ++i) pair_up(of_a[i], of_b[i]);
  } else {
    for (int64_t i = 0; i < axes.integer(2); ++i) pair_up(i - axes.integer(2), i);
  }
  return contract({left, right}, result);
}

Vals sorted_along(Val x, int64_t axis, bool is_descending) {
  x = move_axis(x, axis, -1);
  // The complement reverses the order of integers, and cannot overflow.
  const Val keys = is_descending ? x : (is_integer(x.dtype()) ? unary(Unary::bitwise_not, x) : -x);
  const Val order = top_k(keys, dim(x, -1))[1];
  const int last = known_rank(x) - 1;
  return {move_axis(gather(x, order, last, last), -1, axis), move_axis(order, -1, axis)};
}

}  // namespace thaw::core::keras
