// The layers that make one tensor of several.
#include <numeric>

#include "base/text.h"
#include "formats/keras/families.h"
#include "lower/contraction.h"
#include "lower/recipes.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace thaw::core::keras {
namespace {

// Of one type and rank: an input of lower rank gets axes after its batch.
Vals aligned_inputs(const Layer& l) {
  int rank = l[0].shape().rank();
  bool has_floats = false;
  for (const Masked& input : l.inputs) {
    rank = std::max(rank, input.value.shape().rank());
    has_floats |= is_float(input.value.dtype());
  }
  Vals values;
  for (size_t i = 0; i < l.count(); ++i) {
    Val x = has_floats ? l.floats(i) : l[i];
    while (x.shape().rank() > 0 && x.shape().rank() < rank) x = expand_dims(x, 1);
    values.push_back(x);
  }
  return values;
}

// Since Keras 3.4 a merge keeps a step that any input has; before, one that no input masks.
bool unites_masks(const Layer& l) { return l.origin.is_at_least(3, 4); }

Val merged_mask(const Layer& l) {
  Val merged;
  for (const Masked& input : l.inputs) {
    if (!input.mask && unites_masks(l)) return {};
    if (input.mask)
      merged = merged ? binary(unites_masks(l) ? Binary::logical_or : Binary::logical_and, merged, input.mask)
                      : input.mask;
  }
  return merged;
}

Val fold(Layer& l, Binary function) {
  const Vals values = aligned_inputs(l);
  l.output_masks = {merged_mask(l)};
  return std::accumulate(values.begin() + 1, values.end(), values[0],
                         [&](Val a, Val b) { return binary(function, a, b); });
}

Val average(Layer& l) { return cast(fold(l, Binary::add), l.dtype) / l.count(); }

// With united masks, a masked step takes no part in a product, a maximum or a minimum.
Val fold_unmasked(Layer& l, Binary function) {
  if (!unites_masks(l)) return fold(l, function);
  const Vals values = aligned_inputs(l);
  Val y = values[0];
  Val has_y = l.mask() ? expand_dims(l.mask(), -1) : Val{};
  for (size_t i = 1; i < values.size(); ++i) {
    const Val has_x = l.mask(i) ? expand_dims(l.mask(i), -1) : Val{};
    Val next = binary(function, y, values[i]);
    if (has_x) next = select(has_x, next, y);
    y = has_y ? select(has_y, next, has_x ? select(has_x, values[i], y) : values[i]) : next;
    has_y = has_x && has_y ? logical_or(has_x, has_y) : Val{};
  }
  l.output_masks = {merged_mask(l)};
  return has_y && function == Binary::mul ? select(has_y, y, 0) : y;
}

Val concatenate(Layer& l) {
  const int64_t axis = l.config["axis concat_axis"].integer(-1);
  const Vals values = aligned_inputs(l);
  if (std::ranges::any_of(l.inputs, [](const Masked& input) { return static_cast<bool>(input.mask); })) {
    Vals masks;
    for (const Masked& input : l.inputs) {
      Val mask = input.mask ? input.mask : l.builder.number(1, DType::boolean);
      if (mask.shape().rank() < input.value.shape().rank()) mask = expand_dims(mask, -1);
      masks.push_back(broadcast_to(mask, shape_of(input.value)));
    }
    l.output_masks = {
        reduce(unites_masks(l) ? Reduction::any : Reduction::all, concat(masks, axis), Ints{-1})};
  }
  return concat(values, axis);
}

Val dot(Layer& l, bool is_cosine) {
  require(l.count() == 2, "it takes 2 inputs, and is given {}", l.count());
  const Ints axes = l.config["axes dot_axes"].ints(2, -1);
  constexpr int64_t kBatch = 0;
  constexpr int64_t kSummed = 1;
  std::vector<Labelled> operands(2);
  Ints result = {kBatch};
  for (size_t i = 0; i < 2; ++i) {
    const int rank = l.rank(i);
    const int summed = l[i].shape().normalize_axis(axes[i]);
    require(summed > 0, "it cannot sum over the batch");
    operands[i] = {
        is_cosine ? unit_length(l.floats(i), {summed}, l.origin.major < 3 ? 1e-12 : 1e-14) : l.floats(i),
        {kBatch}};
    for (int axis = 1; axis < rank; ++axis) {
      if (axis != summed) result.push_back(kSummed + std::ssize(result));
      operands[i].labels.push_back(axis == summed ? kSummed : result.back());
    }
  }
  const Val y = contract(operands, result);
  return result.size() == 1 ? expand_dims(y, 1) : y;
}

Val keras1_merge(Layer& l) {
  const Config mode = l.config["mode"];
  if (!mode.is_text() || l.config["mode_type"].text("raw") != "raw")
    refuse("it holds Python code, which Thaw never runs; freeze the model in the Keras that saved it");
  if (mode.text() == "sum") return fold(l, Binary::add);
  if (mode.text() == "mul") return fold(l, Binary::mul);
  if (mode.text() == "max") return fold(l, Binary::maximum);
  if (mode.text() == "ave") return average(l);
  if (mode.text() == "concat") return concatenate(l);
  if (mode.text() == "dot") return dot(l, false);
  if (mode.text() == "cos") return expand_dims(dot(l, true), 1);
  fail("{} is not a way to merge", quote(mode.text()));
}

constexpr LayerRule kRules[] = {
    {"Add", [](Layer& l) { return fold(l, Binary::add); }},
    {"Subtract", [](Layer& l) { return fold(l, Binary::sub); }},
    {"Average", [](Layer& l) { return average(l); }},
    {"Multiply", [](Layer& l) { return fold_unmasked(l, Binary::mul); }},
    {"Maximum", [](Layer& l) { return fold_unmasked(l, Binary::maximum); }},
    {"Minimum", [](Layer& l) { return fold_unmasked(l, Binary::minimum); }},
    {"Concatenate", [](Layer& l) { return concatenate(l); }},
    {"Dot", [](Layer& l) { return dot(l, l.config["normalize"].flag(false)); }},
    {"Merge", [](Layer& l) { return keras1_merge(l); }},
};

}  // namespace

LayerRules merging_layers() { return kRules; }

}  // namespace thaw::core::keras
