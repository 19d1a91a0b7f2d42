#include "ops/half_range.h"

#include <algorithm>
#include <cmath>

namespace thaw::core {
namespace {

constexpr float kLargestHalf = 65504;
// Below 2^-14 a float16 loses a bit with each halving. Here it has 7 left of its 11.
constexpr float kLeastGoodHalf = 0x1p-18F;
constexpr int64_t kNarrowestEmbedding = 8;
constexpr float kLargestExactInteger = 2048;
constexpr float kNegligibleShare = 0x1p-10F;
// So few may be a picture's, which no batch norm has scaled.
constexpr int64_t kMostRawChannels = 4;

bool is_tiny(float size) { return std::isnormal(size) && size < kLeastGoodHalf; }

// Training leaves some channels of a normalised convolution dead: tiny even after their gain.
bool has_live_tiny_channel(std::span<const float> sizes, std::span<const float> gains) {
  float largest = 0;
  float largest_tiny = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    float& bound = is_tiny(sizes[i]) ? largest_tiny : largest;
    bound = std::max(bound, sizes[i] * std::fabs(gains[i]));
  }
  return largest_tiny > kNegligibleShare * largest;
}

}  // namespace

bool is_embedding(const Shape& table) { return table.rank() >= 2 && table[-1] >= kNarrowestEmbedding; }

// A channel of tiny weights may be scaled up after the sums, or meet huge inputs, so each input and each
// output channel is judged by its own largest weight.
bool is_spoiled_by_half(const Tensor& weights, std::span<const float> gains) {
  std::vector<float> of_outputs(weights.dim(-1));
  std::vector<float> of_inputs(weights.dim(-2));
  bool is_whole = true;
  for (const float *weight = weights.data<float>(), *end = weight + weights.size(); weight != end;) {
    for (float& of_input : of_inputs) {
      for (float& of_output : of_outputs) {
        const float size = std::fabs(*weight++);
        if (!(size <= kLargestHalf)) return true;
        of_output = std::max(of_output, size);
        of_input = std::max(of_input, size);
        is_whole = is_whole && size == std::floor(size);
      }
    }
  }
  // A table of whole numbers may be counting something.
  if (is_whole) return std::ranges::max(of_outputs) > kLargestExactInteger;
  if (!gains.empty() && std::ssize(of_inputs) > kMostRawChannels)
    return has_live_tiny_channel(of_outputs, gains);
  return std::ranges::any_of(of_outputs, is_tiny) || std::ranges::any_of(of_inputs, is_tiny);
}

}  // namespace thaw::core
