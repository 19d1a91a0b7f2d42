// Dense layers, embeddings, wrappers, and the layers that do nothing outside training.
#include "base/text.h"
#include "formats/keras/families.h"
#include "lower/contraction.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

Val dense(Layer& l) {
  const int64_t units = l.config["units output_dim"].integer();
  const Val kernel = l.weight("kernel", {l[0].shape()[-1], units});
  return l.activate(l.add_bias(matmul(l.floats(), kernel), units));
}

// The kernel counts only by the signs of its larger elements.
Val ternary_dense(Layer& l) {
  const int64_t units = l.config["units"].integer();
  const Val kernel = l.weight("kernel", {l[0].shape()[-1], units});
  const Val mean = reduce(Reduction::mean, abs(kernel), Ints{0, 1});
  const Config threshold = l.config["threshold"];
  const Val is_large = threshold ? greater(abs(kernel), threshold.number()) : greater(abs(kernel), mean / 2);
  const Val y = matmul(l.floats(), select(is_large, sign(kernel), 0));
  return l.activate(l.add_bias(threshold ? y : y * mean, units));
}

// The file has the bias in the shape that broadcasts.
Val einsum_dense(Layer& l) {
  Val y = einsum(l.config["equation"].text(), {l.floats(), l.weight("kernel", Shape::unranked())});
  if (l.config["bias_axes"]) y = y + l.weight("bias", Shape::unranked());
  return l.activate(y);
}

Val highway(Layer& l) {
  const Val x = l.floats();
  const int64_t size = x.shape()[-1];
  const Val kernel = l.weight("W", {size, size});
  const Val gate_kernel = l.weight("W_carry", {size, size});
  const Val y = l.activate(l.add_bias(matmul(x, kernel), size));
  const Val gate = sigmoid(l.add_bias(matmul(x, gate_kernel), size));
  return y * gate + (1 - gate) * x;
}

Val maxout(Layer& l) {
  const int64_t pieces = l.config["nb_feature"].integer();
  const int64_t units = l.config["output_dim"].integer();
  Val y = einsum("bi,piu->bpu", {l.floats(), l.weight("W", {pieces, l[0].shape()[-1], units})});
  if (l.config["bias"].flag(true)) y = y + l.weight("b", {pieces, units});
  return reduce(Reduction::max, y, Ints{1});
}

Val embed(Layer& l, Val table) {
  if (l.config["mask_zero"].flag(false)) l.output_masks = {not_equal(l[0], 0)};
  return gather(table, is_index(l[0].dtype()) ? l[0] : cast(l[0], DType::int32));
}

Val embedding_table(Layer& l) {
  if (!l.config["dtype"].is_object() && l.config["dtype"].text("") != "float64")
    l.dtype = DType::float32;  // not that of the ids
  return l.weight("embeddings", {l.config["input_dim"].integer(), l.config["output_dim"].integer()});
}

Val reversible_embedding(Layer& l) {
  const Val table = embedding_table(l);
  const bool is_tied = l.config["tie_weights"].flag(true);
  const Val kernel = is_tied ? table : l.weight("reverse_embeddings", {table.shape()[1], table.shape()[0]});
  if (!l.argument(1, "reverse").flag(false)) return embed(l, table);
  const Val logits = matmul(l.floats(), kernel, false, is_tied);
  const Config cap = l.config["logit_soft_cap"];
  return cap ? tanh(logits / cap.number()) * cap.number() : logits;
}

Vals values_of(Layer& l, const Maskeds& outputs) {
  Vals values;
  for (const Masked& output : outputs) {
    values.push_back(output.value);
    l.output_masks.push_back(output.mask);
  }
  return values;
}

// The steps become part of the batch.
Vals time_distributed(Layer& l) {
  const Val leading = slice_axis(shape_of(l[0]), 0, 0, 2);
  const auto with_leading = [](Val x, Val first, int64_t dropped) {
    return reshape(x, concat({first, slice_axis(shape_of(x), 0, dropped)}, 0));
  };
  const Val open = l.builder.ints({-1});
  Maskeds folded = l.inputs;
  for (Masked& input : folded) {
    input.value = with_leading(input.value, open, 2);
    if (input.mask) input.mask = with_leading(input.mask, open, 2);
  }
  Maskeds outputs = l.part("layer", l.config["layer"], Arguments::of(folded)).lower();
  for (Masked& output : outputs) {
    output.value = with_leading(output.value, leading, 1);
    if (l.origin.major >= 3) {
      output.mask = l.origin.is_at_least(3, 16) ? Val{} : l.mask();
    } else if (output.mask) {
      output.mask = with_leading(output.mask, leading, 1);
    } else if (l.mask()) {
      output.mask =
          reduce(Reduction::any, with_leading(l.mask(), concat({leading, open}, 0), kToEnd), Ints{2});
    }
  }
  return values_of(l, outputs);
}

// Training has left the kernel normalised.
Vals spectral_normalization(Layer& l) {
  const Maskeds outputs = l.part("layer", l.config["layer"], Arguments::of(l.inputs)).lower();
  while (l.weights_left() > 0) l.stored_weight("vector_u", Shape::unranked());
  return values_of(l, outputs);
}

Vals identity(Layer& l) {
  Vals values = values_of(l, l.inputs);
  if (l.type == "Identity" && l.origin.major < 3) l.output_masks.clear();
  return values;
}

Val noise(Layer& l) {
  if (l.argument(1, "training").flag(false) && l.config["rate stddev p sigma drop_path_rate"].number(0) != 0)
    refuse("it is called with training=True, which makes the answers random; build the model without that");
  return l[0];
}

[[noreturn]] Val refuse_namesake() {
  refuse(
      "it is not the class of this name in keras.applications; write a SavedModel with model.export(FOLDER)");
}

constexpr LayerRule kRules[] = {
    {"Dense TimeDistributedDense", [](Layer& l) { return dense(l); }, kKeepsMask},
    {"TernaryDense", [](Layer& l) { return ternary_dense(l); }, kKeepsMask},
    {"EinsumDense", [](Layer& l) { return einsum_dense(l); }},
    {"Highway", [](Layer& l) { return highway(l); }},
    {"MaxoutDense", [](Layer& l) { return maxout(l); }},
    {"Embedding", [](Layer& l) { return embed(l, embedding_table(l)); }, kAsGiven},
    {"ReversibleEmbedding", [](Layer& l) { return reversible_embedding(l); }, kAsGiven},
    {"TimeDistributed", [](Layer& l) { return time_distributed(l); }},
    {"SpectralNormalization", [](Layer& l) { return spectral_normalization(l); }},
    {"Identity ActivityRegularization", [](Layer& l) { return identity(l); }},
    {"Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D AlphaDropout GaussianDropout GaussianNoise",
     [](Layer& l) { return noise(l); }, kKeepsMask},
    // From keras.applications.
    {"StochasticDepth", [](Layer& l) { return l.config["drop_path_rate"] ? noise(l) : refuse_namesake(); }},
    {"LayerScale",
     [](Layer& l) {
       return l.config["projection_dim"] ? l[0] * l.weight("gamma", {l[0].shape()[-1]}) : refuse_namesake();
     }},
    {"CustomScaleLayer",
     [](Layer& l) { return l.count() == 2 ? l[0] + l[1] * l.config["scale"].number() : refuse_namesake(); }},
};

}  // namespace

LayerRules core_layers() { return kRules; }

}  // namespace thaw::core::keras
