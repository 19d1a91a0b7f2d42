// Fourier transforms and features of sound.
#include "lower/families.h"
#include "ops/audio.h"
#include "ops/fft.h"

namespace thaw::core {
namespace {

Attrs fft_attrs(std::string_view name) {
  const int64_t rank = name.ends_with('D') ? name[name.size() - 2] - '0' : 1;
  return {{"rank", rank}, {"inverse", name.find('I') != std::string_view::npos}};
}

constexpr Lowering kLowerings[] = {
    {"FFT FFT2D FFT3D IFFT IFFT2D IFFT3D BatchFFT BatchFFT2D BatchFFT3D BatchIFFT BatchIFFT2D BatchIFFT3D",
     [](Call& c) { return build(op::fft, {c[0]}, fft_attrs(c.op)); }},
    {"RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D",
     [](Call& c) { return build(op::real_fft, {c[0], c[1]}, fft_attrs(c.op)); }},
    {"AudioSpectrogram",
     [](Call& c) {
       return build(op::spectrogram, {c[0]},
                    {{"size", c.attrs.integer("window_size")},
                     {"stride", c.attrs.integer("stride")},
                     {"squared", c.flag("magnitude_squared", false)}});
     }},
    {"Mfcc",
     [](Call& c) {
       return build(op::mfcc, {c[0], c[1]},
                    {{"lowest_frequency", c.real("lower_frequency_limit", 20)},
                     {"highest_frequency", c.real("upper_frequency_limit", 4000)},
                     {"bands", c.integer("filterbank_channel_count", 40)},
                     {"coefficients", c.integer("dct_coefficient_count", 13)}});
     }},
};

}  // namespace

Family signal_lowerings() { return kLowerings; }

}  // namespace thaw::core
