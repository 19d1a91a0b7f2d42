#pragma once

#include <vector>

#include "base/dtype.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/packed.h"
#include "cpu/kernels/simd/narrow.h"

namespace thaw::core::cpu {

// A convolution of uint8 levels with int8 weights, or of floats with float16 weights, as a product that reads
// its taps in place. No tensor is empty, and the geometry suits a direct convolution.
class NarrowConv {
 public:
  static NarrowConv of_levels(const Geometry& geometry, int zero_point);
  static NarrowConv of_halves(const Geometry& geometry) { return {geometry, simd::Step::halves, 0}; }

  simd::Step step() const { return step_; }
  // With the step and the groups, this decides the packing.
  int64_t segment_length() const { return segment_length_; }

  // From [taps, in_channels / groups, out_channels], or its transpose. The matrices hold words, not floats.
  PackedMatrices pack(const int8_t* filter) const;
  PackedMatrices pack(const Float16* filter, bool is_transposed) const;

  void run(const std::byte* input, const PackedMatrices& filter, const simd::NarrowEpilogue& epilogue,
           const BufferPool& scratch) const;

 private:
  NarrowConv(const Geometry& geometry, simd::Step step, int zero_point);

  void prepare_row(const std::byte* input, int64_t row, std::byte* prepared) const;
  void find_rows(int64_t first, int64_t count, int64_t* offsets) const;

  Geometry g_;
  simd::Step step_;
  int zero_point_;
  // The input as the product reads it: with its padding written out, and its elements as the step needs them.
  int64_t element_bytes_;
  std::array<int64_t, 3> padded_{};
  std::array<int64_t, 4> pitches_{};  // in bytes: of images, planes, rows and pixels
  bool copies_input_;
  // A row of A is these runs of elements, each read in whole words. B has zeros for what is read too much.
  std::vector<int64_t> segments_;
  int64_t segment_length_;
  int64_t segment_steps_;
};

// Padding takes no part.
void pool_levels(const Geometry& geometry, bool averages, const uint8_t* input, uint8_t* output);

}  // namespace thaw::core::cpu
