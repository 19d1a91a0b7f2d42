#include "ops/audio.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/fft.h"

namespace thaw::core {
namespace {

constexpr double kPi = std::numbers::pi;

int64_t fft_length(int64_t size) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size))); }

void infer_spectrogram(Infer& in) {
  if (in.dtype(0) != DType::float32) refuse_dtype(in.dtype(0));
  const int64_t size = in.attrs.integer("size");
  const int64_t stride = in.attrs.integer("stride");
  require(size >= 2 && size <= std::numeric_limits<int32_t>::max() && stride >= 1,
          "a window cannot have the size {} and the stride {}", size, stride);
  const Shape samples = in.shape(0, 2);
  int64_t frames = kUnknown;
  if (samples[0] != kUnknown) frames = samples[0] < size ? 0 : (samples[0] - size) / stride + 1;
  in.result(DType::float32, {samples[1], frames, fft_length(size) / 2 + 1});
}

void run_spectrogram(KernelCall& k) {
  Tensor& result = k.output();
  if (result.size() == 0) return;
  const int64_t size = k.attrs.integer("size");
  const int64_t channels = result.dim(0);
  std::vector<double> hann(size);
  for (int64_t i = 0; i < size; ++i)
    hann[i] = 0.5 - 0.5 * std::cos(2 * kPi * static_cast<double>(i) / static_cast<double>(size));

  Tensor frames = Tensor::allocate(DType::float64, {channels, result.dim(1), size});
  double* to = frames.data<double>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t frame = 0; frame < result.dim(1); ++frame) {
      const float* from = k[0].data<float>() + frame * k.attrs.integer("stride") * channels + channel;
      for (int64_t i = 0; i < size; ++i) *to++ = from[i * channels] * hann[i];
    }
  }
  const Tensor spectra = real_fft(frames, fft_length(size));
  const bool is_squared = k.attrs.flag("squared");
  std::ranges::transform(spectra.elements<Complex128>(), result.data<float>(), [&](Complex128 z) {
    const auto power = static_cast<float>(z.real() * z.real() + z.imag() * z.imag());
    return is_squared ? power : std::sqrt(power);
  });
}

void infer_mfcc(Infer& in) {
  constexpr int64_t kMostBands = 4096;
  if (in.dtype(0) != DType::float32) refuse_dtype(in.dtype(0));
  const Shape spectrogram = in.shape(0, 3);
  in.shape(1, 0);
  const int64_t bands = in.attrs.integer("bands");
  const int64_t coefficients = in.attrs.integer("coefficients");
  const double lowest = in.attrs.real("lowest_frequency");
  const double highest = in.attrs.real("highest_frequency");
  if (bands > kMostBands) refuse("it has {} bands, and the limit is {}", bands, kMostBands);
  require(coefficients >= 1 && coefficients <= bands, "{} bands cannot give {} coefficients", bands,
          coefficients);
  require(lowest >= 0 && highest > lowest, "the frequencies cannot go from {} to {}", lowest, highest);
  require(spectrogram[2] == kUnknown || spectrogram[2] >= 2, "the spectrogram {} has too few frequencies",
          spectrogram);
  in.result(DType::float32, {spectrogram[0], spectrogram[1], coefficients});
}

// Triangular bands, evenly spaced on the mel scale: each frequency is shared between the two nearest.
class MelBands {
 public:
  MelBands(const Attrs& attrs, int64_t frequencies, double rate) : count_(attrs.integer("bands")) {
    const auto mel = [](double hertz) { return 1127 * std::log1p(hertz / 700); };
    const double lowest = attrs.real("lowest_frequency");
    const double highest = attrs.real("highest_frequency");
    const double hertz_per_bin = 0.5 * rate / static_cast<double>(frequencies - 1);
    require(rate > 0 && highest / hertz_per_bin < static_cast<double>(frequencies),
            "{} samples a second do not reach the upper frequency limit of {}", rate, highest);
    const double spacing = (mel(highest) - mel(lowest)) / static_cast<double>(count_ + 1);
    const auto last = static_cast<int64_t>(highest / hertz_per_bin);
    for (auto bin = static_cast<int64_t>(1.5 + lowest / hertz_per_bin); bin <= last; ++bin) {
      const double position = (mel(static_cast<double>(bin) * hertz_per_bin) - mel(lowest)) / spacing;
      const double below = std::clamp(std::floor(position), 0.0, static_cast<double>(count_));
      shares_.push_back({bin, static_cast<int64_t>(below), position - below});
    }
  }

  std::vector<double> logarithms(const float* powers) const {
    std::vector<double> sums(count_ + 2);  // the first and the last are the feet of the outermost bands
    for (const auto& [bin, below, fraction] : shares_) {
      const double magnitude = std::sqrt(static_cast<double>(powers[bin]));
      sums[below] += magnitude * (1 - fraction);
      sums[below + 1] += magnitude * fraction;
    }
    for (int64_t i = 0; i < count_; ++i) sums[i] = std::log(std::max(sums[i + 1], 1e-12));
    sums.resize(count_);
    return sums;
  }

 private:
  struct Share {
    int64_t bin, below;
    double fraction;
  };
  int64_t count_;
  std::vector<Share> shares_;
};

// The first rows of the matrix of a DCT-II.
std::vector<double> cosine_rows(int64_t rows, int64_t size) {
  const auto n = static_cast<double>(size);
  std::vector<double> cosines;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < size; ++j)
      cosines.push_back(std::sqrt(2 / n) * std::cos(kPi / n * static_cast<double>(i * (2 * j + 1)) / 2));
  }
  return cosines;
}

void run_mfcc(KernelCall& k) {
  Tensor& result = k.output();
  if (result.size() == 0) return;
  const int64_t frequencies = k[0].dim(2);
  const MelBands bands(k.attrs, frequencies, k[1].to_number());
  const std::vector<double> cosines = cosine_rows(result.dim(2), k.attrs.integer("bands"));
  float* to = result.data<float>();
  for (int64_t at = 0; at < k[0].size(); at += frequencies) {
    const std::vector<double> levels = bands.logarithms(k[0].data<float>() + at);
    for (size_t row = 0; row < cosines.size(); row += levels.size())
      *to++ = static_cast<float>(std::inner_product(levels.begin(), levels.end(), &cosines[row], 0.0));
  }
}

}  // namespace

const OpDef op::spectrogram{
    .name = "Spectrogram", .operands = {1}, .infer = infer_spectrogram, .reference = run_spectrogram};
const OpDef op::mfcc{.name = "Mfcc", .operands = {2}, .infer = infer_mfcc, .reference = run_mfcc};

}  // namespace thaw::core
