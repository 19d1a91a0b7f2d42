#pragma once

#include <array>
#include <cstdint>

namespace thaw::core {

// The Philox4x32-10 generator of Salmon et al. (2011): each value of a 128-bit counter is enciphered with a
// key into a block of four words.
class Philox {
 public:
  Philox(uint64_t key, uint64_t counter_low, uint64_t counter_high)
      : key_(key), low_(counter_low), high_(counter_high) {}

  std::array<uint64_t, 3> state() const { return {key_, low_, high_}; }

  void skip(uint64_t blocks) { high_ += __builtin_add_overflow(low_, blocks, &low_); }

  uint32_t next32() {
    if (used_ == block_.size()) refill();
    return block_[used_++];
  }

  uint64_t next64() {
    const uint64_t low = next32();
    return low | uint64_t{next32()} << 32;
  }

 private:
  static uint32_t lower(uint64_t x) { return static_cast<uint32_t>(x); }
  static uint32_t upper(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

  void refill() {
    block_ = {lower(low_), upper(low_), lower(high_), upper(high_)};
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t first = uint64_t{0xD2511F53} * block_[0];
      const uint64_t second = uint64_t{0xCD9E8D57} * block_[2];
      block_ = {upper(second) ^ block_[1] ^ (lower(key_) + round * 0x9E3779B9), lower(second),
                upper(first) ^ block_[3] ^ (upper(key_) + round * 0xBB67AE85), lower(first)};
    }
    used_ = 0;
    skip(1);
  }

  uint64_t key_;
  uint64_t low_;
  uint64_t high_;
  std::array<uint32_t, 4> block_{};
  size_t used_ = 4;
};

}  // namespace thaw::core
