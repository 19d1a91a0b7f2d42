#include "formats/common/words.h"
#include "formats/keras/layer.h"

namespace thaw::core::keras {
namespace {

int64_t one_if(const Config& setting, bool fallback = true) { return setting.flag(fallback) ? 1 : 0; }

WeightCount sum_of(const std::vector<Config>& parts, const Origin& origin) {
  WeightCount sum;
  for (const Config& part : parts) {
    const WeightCount count = count_weights(part, origin);
    sum.trainable += count.trainable;
    sum.fixed += count.fixed;
  }
  return sum;
}

WeightCount count_normalization(const std::string& type, const Config& config, const Origin& origin) {
  const int64_t affine = one_if(config["scale"]) + one_if(config["center"]);
  if (is_one_of(type, "BatchNormalization BatchNormalizationV1 SyncBatchNormalization"))
    return {affine, 2 + 3 * one_if(config["renorm"], false)};
  if (is_one_of(type, "LayerNormalization GroupNormalization"))
    return {config["rms_scaling"].flag(false) ? 1 : affine};
  if (type == "RMSNormalization") return {1};
  if (type == "Normalization") return {0, config["mean"] ? 0 : 3};
  if (type != "SpectralNormalization") return {};
  const WeightCount inner = count_weights(config["layer"], origin);
  return {inner.trainable, inner.fixed + 1};
}

}  // namespace

WeightCount count_weights(const Config& spec, const Origin& origin) {
  const std::string type = class_of(spec);
  const Config config = spec["config"];
  if (type.find("Normalization") != std::string::npos) return count_normalization(type, config, origin);
  const auto bias = [&] { return one_if(config["use_bias bias"]); };
  const auto starts = [&](std::string_view prefixes) {
    return std::ranges::any_of(words(prefixes),
                               [&](std::string_view prefix) { return type.starts_with(prefix); });
  };
  if (!is_built_in(spec, origin) && !type.ends_with("Cell") && !type.ends_with("Cells")) return {};
  if (origin.major == 1 && is_one_of(type, "LSTM GRU ConvLSTM2D") && config["consume_less"].text("") != "gpu")
    return {type == "GRU" ? 9 : 12};
  if (starts("SimpleRNN LSTM GRU CuDNN ConvLSTM SeparableConv Highway"))
    return {(type == "Highway" ? 2 + 2 * bias() : 2 + bias())};
  if (starts("Dense TernaryDense Conv Deconv Atrous DepthwiseConv LocallyConnected TimeDistributedDense "
             "MaxoutDense"))
    return {1 + bias()};
  if (type == "EinsumDense") return {config["bias_axes"] ? 2 : 1};
  if (is_one_of(type, "Embedding PReLU LayerScale")) return {1};
  if (type == "ReversibleEmbedding") return {2 - one_if(config["tie_weights"])};
  if (is_one_of(type, "MultiHeadAttention GroupedQueryAttention GroupQueryAttention"))
    return {(4 + one_if(config["use_gate"], false)) * (1 + bias())};
  if (type == "Attention")
    return {one_if(config["use_scale"], false) + (config["score_mode"].text("") == "concat" ? 1 : 0)};
  if (type == "AdditiveAttention") return {one_if(config["use_scale"])};
  if (type == "STFTSpectrogram") return {is_one_of(config["mode"].text(""), "real imag") ? 1 : 2};
  if (type == "RNN") return count_weights(config["cell"], origin);
  if (type == "StackedRNNCells") return sum_of(config["cells"].items(), origin);
  if (type == "Bidirectional") {
    const WeightCount forward = count_weights(config["layer"], origin);
    const WeightCount backward =
        config["backward_layer"] ? count_weights(config["backward_layer"], origin) : forward;
    return {forward.trainable + backward.trainable, forward.fixed + backward.fixed};
  }
  return {};
}

}  // namespace thaw::core::keras
