#include "ops/lrn.h"

#include <cmath>

#include "base/parallel.h"
#include "ops/function_table.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

void infer_lrn(Infer& in) {
  require_kind(in.dtype(0), kFloats, "local response normalisation");
  require(in.attrs.integer("radius") >= 0, "the radius cannot be {}", in.attrs.integer("radius"));
  in.result(in.dtype(0), in.shape(0, 4));
}

void run_lrn(KernelCall& k) {
  const Tensor input = widened(k[0]);
  const int64_t channels = input.dim(-1);
  const int64_t radius = std::min(k.attrs.integer("radius"), channels);
  write_widened(FloatTypes{}, k.output(), [&]<typename T>(T* output) {
    const auto bias = static_cast<T>(k.attrs.real("bias"));
    const auto alpha = static_cast<T>(k.attrs.real("alpha"));
    const auto beta = static_cast<T>(k.attrs.real("beta"));
    const int64_t pixels = channels == 0 ? 0 : input.size() / channels;
    parallel_ranges(pixels, channels * (4 * radius + 20), [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        const T* x = input.data<T>() + pixel * channels;
        for (int64_t c = 0; c < channels; ++c) {
          T sum = 0;
          const int64_t last = std::min(c + radius, channels - 1);
          for (int64_t i = std::max<int64_t>(c - radius, 0); i <= last; ++i) sum += x[i] * x[i];
          output[pixel * channels + c] = x[c] * std::pow(bias + alpha * sum, -beta);
        }
      }
    });
  });
}

}  // namespace

const OpDef op::lrn{.name = "LRN", .operands = {1}, .infer = infer_lrn, .reference = run_lrn};

}  // namespace thaw::core
