#pragma once

#include "cpu/kernels/conv.h"
#include "cpu/kernels/winograd.h"
#include "cpu/weight_cache.h"

namespace thaw::core::cpu {

// A convolution by Winograd's method or directly, whichever should be faster.
class DenseConv {
 public:
  explicit DenseConv(const Geometry& geometry) : g_(geometry), tile_(choose_winograd_tile(geometry)) {}

  bool is_possible() const { return tile_ != 0 || suits_direct_conv(g_); }

  // These two are the key of its filter in a WeightCache.
  std::string_view name() const {
    return tile_ == 0 ? "direct" : tile_ == 2 ? "winograd 2x2" : "winograd 4x4";
  }
  Ints layout() const { return {g_.groups}; }

  Packed pack(const float* filter, const float* scale) const {
    return {tile_ == 0 ? pack_conv_filter(g_, filter, scale)
                       : pack_winograd_filter(g_, tile_, filter, scale)};
  }

  // `wanted` is as for winograd_conv; the direct convolution writes every pixel.
  void run(const float* input, const Packed& filter, const Epilogue& epilogue, float* output,
           const BufferPool& scratch, std::span<const uint8_t> wanted = {}) const {
    if (tile_ == 0) return direct_conv(g_, input, filter.front(), epilogue, output, scratch);
    winograd_conv(g_, tile_, input, filter.front(), epilogue, output, wanted);
  }

 private:
  Geometry g_;
  int tile_;  // 0 for the direct convolution
};

}  // namespace thaw::core::cpu
