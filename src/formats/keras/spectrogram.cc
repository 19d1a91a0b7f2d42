// Layers that turn sound into spectrograms.
#include <cmath>
#include <numbers>

#include "base/text.h"
#include "formats/keras/arrays.h"
#include "formats/keras/families.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

constexpr double kEpsilon = 1e-7;

Val counting(const Layer& l, int64_t count) {
  return cast(range(l.builder.constant(Tensor::scalar(count))), DType::float64);
}

// Centred in a frame of `frame` samples.
Val taper(const Layer& l, int64_t frame) {
  const std::string name = l.config["window"].text();
  if (name != "hann" && name != "hamming") refuse("the window {} is not supported", quote(name));
  const int64_t length = l.config["sequence_length"].integer(frame);
  require(length > 1 && length <= frame, "its window of {} does not fit a frame of {}", length, frame);
  // TensorFlow's periodic windows are symmetric when their length is odd.
  const Val wave =
      unary(Unary::cos, counting(l, length) * (2 * std::numbers::pi / double(length - length % 2)));
  const double middle = name == "hann" ? 0.5 : 0.54;
  const int64_t before = (frame - length) / 2;
  return cast(pad(middle - wave * (1 - middle), Ints{before, frame - length - before}), l.dtype);
}

// [..., frames, frame], with the first one centred on the first sample.
Val centred_frames(const Layer& l, Val sound, int64_t frame) {
  Ints margins(2 * size_t(known_rank(sound)), 0);
  require(!margins.empty(), "it cannot take a scalar");
  margins.back() = margins[margins.size() - 2] = frame / 2;
  sound = pad(sound, margins, {}, "reflect");
  const int64_t stride = l.config["sequence_stride"].integer();
  require(stride > 0, "its stride cannot be {}", stride);
  const Val starts = range((dim(sound, -1, DType::int64) - frame) / stride + 1) * stride;
  return gather(sound, expand_dims(starts, 1) + cast(counting(l, frame), DType::int64),
                known_rank(sound) - 1);
}

Val to_mel(Val hertz) { return log1p(hertz / 700.0) * 1127.0; }

// [frequencies, bands]: triangles that are evenly spaced in mel.
Val mel_filters(const Layer& l, int64_t frequencies) {
  const double nyquist = l.config["sampling_rate"].number() / 2;
  const int64_t bands = l.config["num_mel_bins"].integer();
  const Val low = to_mel(l.builder.number(l.config["min_freq"].number(), DType::float64));
  const Val high = to_mel(l.builder.number(l.config["max_freq"].number(nyquist), DType::float64));
  const Val width = (high - low) / (bands + 1);
  const Val centres = low + (counting(l, bands) + 1) * width;
  const Val mel = expand_dims(to_mel(counting(l, frequencies) * (nyquist / double(frequencies - 1))), 1);
  return cast(maximum(1 - abs(mel - centres) / width, 0), l.dtype);
}

Val to_decibels(const Layer& l, Val power) {
  const double least = l.config["min_power"].number();
  const double reference = std::max(std::abs(l.config["ref_power"].number()), least);
  const Val decibels = log(maximum(power, least)) * (10 / std::numbers::ln10) - 10 * std::log10(reference);
  const Val loudest = reduce(Reduction::max, reshape(decibels, {-1}), Ints{0});
  return maximum(decibels, loudest - l.config["top_db"].number());
}

Val mel_spectrogram(Layer& l) {
  const int64_t frame = l.config["fft_length"].integer();
  const Val window = taper(l, frame);
  const Val spectrum =
      tensorflow_op("RFFT", {centred_frames(l, l.floats(), frame) * window, l.builder.ints({frame})})[0];
  const Val bands = matmul(pow(abs(spectrum), l.config["mag_exp"].number()), mel_filters(l, frame / 2 + 1));
  return swap_axes(l.config["power_to_db"].flag(true) ? to_decibels(l, bands) : bands, -1, -2);
}

// From [signals, time, 1] to [signals, frames, frequencies]. The transform is a convolution with the weights.
Val stft_values(Layer& l, Val signals) {
  const std::string mode = l.config["mode"].text("log");
  const int64_t length = l.config["frame_length"].integer();
  Window window = Window::dense(1);
  window.strides = {l.config["frame_step"].integer(length / 2)};
  window.is_same = l.config["padding"].text("valid") == "same";
  const auto transform = [&] { return conv(signals, l.weight("kernel", {length, 1, kUnknown}), window); };
  if (mode == "real" || mode == "imag") return transform();

  const Val real = transform();
  const Val imaginary = transform();
  if (mode == "angle") return binary(Binary::atan2, imaginary, real);
  if (mode == "stft") return concat({real, imaginary}, -1);
  const Val power = square(real) + square(imaginary);
  if (mode == "psd") return power + pad(slice_axis(power, 2, 1, -1), Ints{0, 0, 0, 0, 1, 1});
  const Val magnitude = sqrt(maximum(power, kEpsilon));
  require(mode == "magnitude" || mode == "log", "{} is not a mode", quote(mode));
  return mode == "log" ? log(magnitude) : magnitude;
}

Val stft_spectrogram(Layer& l) {
  require(l.rank() == 3, "it cannot take an input of the shape {}", l[0].shape());
  const bool is_first = l.is_channels_first();
  const Val x = is_first ? l.floats() : move_axis(l.floats(), 2, 1);
  const Val flat = stft_values(l, expand_dims(reshape(x, stack({dim(x, 0) * dim(x, 1), dim(x, 2)})), -1));
  // [batch, channels, frames, frequencies]
  const Val y = reshape(flat, concat({dims(x, 0, 2), dims(flat, 1, 3)}, 0));
  if (l.config["expand_dims"].flag(false)) return is_first ? y : move_axis(y, 1, 3);
  const Val joined = reshape(move_axis(y, 1, 2), stack({dim(y, 0), dim(y, 2), dim(y, 1) * dim(y, 3)}));
  return is_first ? move_axis(joined, 2, 1) : joined;
}

constexpr LayerRule kRules[] = {
    {"MelSpectrogram", [](Layer& l) { return mel_spectrogram(l); }},
    {"STFTSpectrogram", [](Layer& l) { return stft_spectrogram(l); }},
};

}  // namespace

LayerRules spectrogram_layers() { return kRules; }

}  // namespace thaw::core::keras
