// Attention layers.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/keras/arrays.h"
#include "formats/keras/families.h"
#include "lower/contraction.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/matmul.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

constexpr double kMaskedScore = -1e9;

// Either may be unset.
Val both(Val a, Val b) { return a && b ? logical_and(a, b) : (a ? a : b); }

// [1, queries, keys]: how far each key lies before each query.
Val distances(Val queries, Val keys) { return expand_dims(expand_dims(range(queries), 1) - range(keys), 0); }

// Over the last `axes` axes. The versions differ only in what a query gets when all its keys are masked.
Val attention_weights(const Layer& l, Val scores, Val mask, int axes, bool zeroes_masked) {
  if (mask) {
    scores = l.origin.major >= 3 ? select(mask, scores, kMaskedScore)
                                 : scores + cast(logical_not(mask), scores.dtype()) * kMaskedScore;
  }
  Ints last_axes;
  for (int axis = -axes; axis < 0; ++axis) last_axes.push_back(axis);
  const Val weights = axes == 1 ? softmax(scores) : exp(scores - log_sum_exp(scores, last_axes, true));
  return mask && zeroes_masked ? select(mask, weights, 0) : weights;
}

// MultiHeadAttention, and GroupedQueryAttention, in which several heads share their keys and values.
class MultiHead {
 public:
  explicit MultiHead(Layer& layer)
      : l_(layer),
        heads_(layer.config["num_heads num_query_heads"].integer()),
        key_heads_(layer.config["num_key_value_heads"].integer(heads_)),
        key_size_(layer.config["key_dim head_dim"].integer()),
        value_size_(layer.config["value_dim"].integer(key_size_)),
        query_(operand(0, "query")),
        value_(operand(1, "value")),
        key_(layer.argument(2, "key") ? operand(2, "key") : Masked{value_.value}),
        rank_(known_rank(query_.value)) {
    require(key_heads_ > 0 && heads_ > 0 && heads_ % key_heads_ == 0 && key_size_ > 0,
            "it cannot have {} heads of size {} for {} heads of keys", heads_, key_size_, key_heads_);
    read_axes();
  }

  Vals lower() {
    const bool returns_scores = argument(7, 4, "return_attention_scores").flag(false);
    const bool has_dropout = l_.config["dropout"].number(0) > 0;
    if (has_dropout) require_inference(l_);

    const Val query = project("query", query_.value, heads_, key_size_) * (1 / std::sqrt(double(key_size_)));
    const Val key = for_each_head(project("key", key_.value, key_heads_, key_size_));
    const Val gate =
        l_.config["use_gate"].flag(false) ? project("gate", query_.value, heads_, value_size_) : Val{};
    const Val value = for_each_head(project("value", value_.value, key_heads_, value_size_));

    const Val scores = contract({{query, labels(false)}, {key, labels(true)}}, score_labels());
    // Keras 3 has a short path for the common case, which does not zero the masked weights.
    const Val weights =
        attention_weights(l_, scores, mask(scores), static_cast<int>(axes_.size()),
                          l_.origin.is_at_least(3, 11) && (returns_scores || has_dropout || rank_ != 3));
    const Val mixed = contract({{weights, score_labels()}, {value, labels(true)}}, labels(false));
    const Val output = combine_heads(gate ? mixed * sigmoid(gate) : mixed);
    l_.output_masks = {query_.mask};
    take_masks();
    return returns_scores ? Vals{output, weights} : Vals{output};
  }

 private:
  Config argument(int position, int position_in_keras2, std::string_view keyword) const {
    return l_.argument(l_.origin.major >= 3 ? position : position_in_keras2, keyword);
  }

  Masked operand(int position, const std::string& name) const {
    const Config given = l_.argument(position, name);
    require(bool{given}, "it is called without a {}", name);
    Masked tensor = given.is_reference() ? l_.tensors(given).at(0) : Masked{l_.tensor(given)};
    if (const Val mask = l_.tensor(argument(position + 3, -1, name + "_mask"))) tensor.mask = truth(mask);
    // The masks of its inputs count since Keras 2.10.
    if (!l_.origin.is_at_least(2, 10)) tensor.mask = {};
    return {cast(tensor.value, l_.dtype), tensor.mask};
  }

  // Since Keras 3.8, MultiHeadAttention deletes the masks of its inputs, for their later users too.
  void take_masks() const {
    if (l_.type != "MultiHeadAttention" || !l_.origin.is_at_least(3, 8)) return;
    for (const Masked& input : {query_, value_, key_}) l_.origin.unmasked.insert(input.value.value());
  }

  void read_axes() {
    const Config given = l_.config["attention_axes"];
    for (int axis = 1; !given && axis < rank_ - 1; ++axis) axes_.push_back(axis);
    for (const int64_t axis : given.ints()) {
      // Keras 2 counts a negative axis on the projections, which have one more.
      axes_.push_back(axis >= 0 ? axis : axis + rank_ + (l_.origin.major < 3 ? 1 : 0));
      require(axes_.back() >= 0 && axes_.back() < rank_ - 1 && std::ranges::count(axes_, axes_.back()) == 1,
              "it cannot attend along the axis {}", axis);
    }
    require(!axes_.empty(), "it has no axis to attend along");
  }

  // A dense layer from the last axes of `x`, as many as `from` has, to those of `to`.
  Val dense(std::string_view name, Val x, const Shape& from, const Shape& to) const {
    Layer part = l_.part(fmt::format("{0}_dense _{0}_dense", name));
    const Val kernel = part.weight(fmt::format("{} kernel", name), from + to);
    const Ints result(to.begin(), to.end());
    const Val leading = dims(x, 0, -from.rank());
    const Val flat_kernel = reshape(kernel, {-1, to.size()});
    Val y = matmul(reshape(x, concat({leading, l_.builder.ints({flat_kernel.shape()[0]})}, 0)), flat_kernel);
    if (l_.config["use_bias"].flag(true))
      y = y + reshape(part.weight(fmt::format("{} bias", name), to), {-1});
    return reshape(y, concat({leading, l_.builder.ints(result)}, 0));
  }

  Val project(std::string_view name, Val x, int64_t heads, int64_t size) const {
    require(known_rank(x) == rank_, "its {} has the shape {}, and its query {}", name, x.shape(),
            query_.value.shape());
    return dense(name, x, {x.shape()[-1]}, {heads, size});
  }

  Val for_each_head(Val x) const {
    if (key_heads_ == heads_) return x;
    return gather(x, range(l_.builder.number(double(heads_), DType::int32)) / (heads_ / key_heads_),
                  rank_ - 1);
  }

  Val combine_heads(Val x) const {
    const Config given = l_.config["output_shape"];
    const Shape shape = given ? Shape(given.ints()) : Shape{query_.value.shape()[-1]};
    if (!shape.is_static()) refuse("the size of its output must be known");
    return dense("output", x, {heads_, value_size_}, shape);
  }

  // Of a projection's axes. The keys and values have their own along which to attend.
  Ints labels(bool is_key) const {
    Ints labels;
    for (int axis = 0; axis <= rank_; ++axis) labels.push_back(axis);
    for (const int64_t axis : axes_) labels[axis] += is_key ? rank_ + 1 : 0;
    return labels;
  }

  Ints score_labels() const {
    Ints result;
    for (int axis = 0; axis < rank_; ++axis) {
      if (std::ranges::count(axes_, axis) == 0) result.push_back(axis);
    }
    for (const bool is_key : {false, true}) {
      for (const int64_t axis : axes_) result.push_back(labels(is_key)[axis]);
    }
    return result;
  }

  Val mask(Val scores) const {
    Val mask = query_.mask ? expand_dims(query_.mask, -1) : Val{};
    for (const Val keys : {value_.mask, key_.mask}) {
      if (keys) mask = both(mask, expand_dims(keys, -2));
    }
    const auto distance = [&] { return distances(dim(query_.value, 1), dim(value_.value, 1)); };
    if (argument(9, 6, "use_causal_mask").flag(false)) mask = both(mask, greater_equal(distance(), 0));
    if (const Config window = l_.config["sliding_window"])
      mask = both(mask, less(abs(distance()), window.integer()));
    if (const Val given = l_.tensor(argument(6, 3, "attention_mask"))) mask = both(mask, truth(given));
    while (mask && known_rank(mask) < known_rank(scores))
      mask = expand_dims(mask, -2 * std::ssize(axes_) - 1);
    return mask;
  }

  Layer& l_;
  int64_t heads_, key_heads_, key_size_, value_size_;
  Masked query_, value_, key_;
  int rank_;
  Ints axes_;
};

Val single_head_scores(Layer& l, Val query, Val key) {
  const bool is_additive = l.type == "AdditiveAttention";
  const Shape scale_shape = is_additive ? Shape{query.shape()[-1]} : Shape{};
  const Val scale = l.config["use_scale"].flag(is_additive) ? l.weight("scale", scale_shape) : Val{};
  const auto scaled = [&](Val x) { return scale ? x * scale : x; };
  const auto pairs = [&] { return expand_dims(query, -2) + expand_dims(key, -3); };
  if (is_additive) return reduce(Reduction::sum, scaled(tanh(pairs())), Ints{-1});

  const std::string mode = l.config["score_mode"].text("dot");
  if (mode == "dot") return scaled(matmul(query, key, false, true));
  require(mode == "concat", "{} is not a score mode", quote(mode));
  return l.weight("score weight", {}) * reduce(Reduction::sum, tanh(scaled(pairs())), Ints{-1});
}

// Attention and AdditiveAttention, of [query, value] or [query, value, key].
Vals single_head(Layer& l) {
  require(l.count() == 2 || l.count() == 3, "it takes two or three inputs, not {}", l.count());
  if (l.config["dropout"].number(0) > 0) require_inference(l);
  const Config masks = l.argument(1, "mask");
  const auto mask_of = [&](size_t i) {
    const Val mask = masks ? l.tensor(masks.at(i)) : l.mask(i);
    return mask ? truth(mask) : mask;
  };
  const Val query_mask = mask_of(0);
  const Val scores = single_head_scores(l, l.floats(0), l.floats(l.count() - 1));

  Val mask = mask_of(1);
  if (mask) mask = expand_dims(mask, -2);
  if (l.config["causal"].flag(false) || l.argument(4, "use_causal_mask").flag(false))
    mask = both(mask, greater_equal(distances(dim(scores, -2), dim(scores, -1)), 0));
  const Val weights = attention_weights(l, scores, mask, 1, l.origin.is_at_least(3, 16));
  Val output = matmul(weights, l.floats(1));
  if (query_mask) output = select(expand_dims(query_mask, -1), output, 0);
  l.output_masks = {query_mask};
  return l.argument(3, "return_attention_scores").flag(false) ? Vals{output, weights} : Vals{output};
}

constexpr LayerRule kRules[] = {
    {"MultiHeadAttention GroupedQueryAttention GroupQueryAttention",
     [](Layer& l) { return MultiHead(l).lower(); }},
    {"Attention AdditiveAttention", [](Layer& l) { return single_head(l); }},
};

}  // namespace

LayerRules attention_layers() { return kRules; }

}  // namespace thaw::core::keras
