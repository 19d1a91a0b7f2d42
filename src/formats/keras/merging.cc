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

// The axis of each input that a product sums over.
Ints summed_axes(const Layer& l) {
  require(l.count() == 2, "it takes 2 inputs, and is given {}", l.count());
  Ints axes = l.config["axes dot_axes"].ints(2, -1);
  for (size_t i = 0; i < 2; ++i) {
    if (l.rank(i) > 3 && !l.origin.is_at_least(2, 3) && !l.origin.is_tf_keras) {
      refuse(
          "before Keras 2.3, its product of more than 3 axes depends on the release; load the model in the "
          "Keras whose answers you want, and write a SavedModel or freeze it");
    }
    axes[i] = l[i].shape().normalize_axis(axes[i]);
    require(axes[i] > 0, "it cannot sum over the batch");
  }
  return axes;
}

Val batch_dot(const Vals& factors, const Ints& axes) {
  constexpr int64_t kBatch = 0;
  constexpr int64_t kSummed = 1;
  std::vector<Labelled> operands(2);
  Ints result = {kBatch};
  for (size_t i = 0; i < 2; ++i) {
    operands[i] = {factors[i], {kBatch}};
    for (int axis = 1; axis < factors[i].shape().rank(); ++axis) {
      if (axis != axes[i]) result.push_back(kSummed + std::ssize(result));
      operands[i].labels.push_back(axis == axes[i] ? kSummed : result.back());
    }
  }
  const Val y = contract(operands, result);
  return result.size() == 1 ? expand_dims(y, 1) : y;
}

Val dot(const Layer& l) {
  const Ints axes = summed_axes(l);
  Vals factors = {l.floats(0), l.floats(1)};
  for (size_t i = 0; i < 2 && l.config["normalize"].flag(false); ++i)
    factors[i] = unit_length(factors[i], {axes[i]}, l.origin.major < 3 ? 1e-12 : 1e-14);
  return batch_dot(factors, axes);
}

// It divides by each input's products with itself, which are its lengths only if it is one vector.
Val keras1_cosine(const Layer& l) {
  const Ints axes = summed_axes(l);
  const auto product = [&](size_t i, size_t j) { return batch_dot({l.floats(i), l.floats(j)}, axes); };
  return expand_dims(product(0, 1) / maximum(sqrt(relu(product(0, 0) * product(1, 1))), 1e-7), 1);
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
  if (mode.text() == "dot") return dot(l);
  if (mode.text() == "cos") return keras1_cosine(l);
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
    {"Dot", [](Layer& l) { return dot(l); }},
    {"Merge", [](Layer& l) { return keras1_merge(l); }},
};

}  // namespace

LayerRules merging_layers() { return kRules; }

}  // namespace thaw::core::keras
