// What the threads of a block work out together. The order of the steps is fixed, and so is every rounding.
#pragma once

#include "device/kernels/body.h"

namespace thaw::core::device::kernels {

constexpr uint32_t kGroup =
    16;  // the values that one thread takes in a step, so that two steps cover a block

// A block as teams of 2^shift threads, its lanes.
struct Teams {
  THAW_BODY uint32_t lanes() const { return 1U << shift; }
  THAW_BODY uint32_t count() const { return kThreads >> shift; }
  THAW_BODY uint32_t team(uint32_t thread) const {
    return interleaves ? thread & (count() - 1) : thread >> shift;
  }
  THAW_BODY uint32_t lane(uint32_t thread) const {
    return interleaves ? (thread << shift) / kThreads : thread & (lanes() - 1);
  }

  uint32_t shift;
  bool interleaves;  // neighbouring threads are in neighbouring teams, rather than in one
};

// In shared memory.
template <typename T>
struct Totals {
  // Combines `value(team, lane)` over the lanes of each team.
  template <typename Value, typename Combine>
  THAW_BODY void fold(const Block& block, const Teams& teams, const Value& value, const Combine& combine) {
    const uint32_t pitch = teams.interleaves ? teams.count() : 1;
    const auto fold_lanes = [&](uint32_t thread, uint32_t count, uint32_t step) {
      T total = partial[thread];
      THAW_UNROLL_BY_4
      for (uint32_t i = 1; i < count; ++i) total = combine(total, partial[thread + i * step * pitch]);
      return total;
    };
    block.each([&](uint32_t thread) { partial[thread] = value(teams.team(thread), teams.lane(thread)); });
    if (teams.lanes() > kGroup) {
      block.each([&](uint32_t thread) {
        if (teams.lane(thread) < kGroup) partial[thread] = fold_lanes(thread, teams.lanes() / kGroup, kGroup);
      });
    }
    block.each([&](uint32_t thread) {
      if (teams.lane(thread) == 0)
        of[teams.team(thread)] = fold_lanes(thread, lesser(teams.lanes(), kGroup), 1);
    });
  }

  T of[kThreads];  // each team
  T partial[kThreads];
};

// In shared memory: the running sum of one count for each thread.
struct RunningSum {
  template <typename Count>
  THAW_BODY void add_up(const Block& block, const Count& count) {
    block.each([&](uint32_t thread) { in_group[thread] = count(thread); });
    block.each([&](uint32_t group) {
      if (group >= kThreads / kGroup) return;
      uint32_t sum = 0;
      for (uint32_t i = group * kGroup; i < (group + 1) * kGroup; ++i) {
        const uint32_t own = in_group[i];
        in_group[i] = sum;
        sum += own;
      }
      groups[group + 1] = sum;
    });
    block.once([&] {
      groups[0] = 0;
      for (uint32_t group = 0; group < kThreads / kGroup; ++group) groups[group + 1] += groups[group];
    });
  }
  THAW_BODY uint32_t before(uint32_t thread) const { return groups[thread / kGroup] + in_group[thread]; }
  THAW_BODY uint32_t total() const { return groups[kThreads / kGroup]; }

  uint32_t in_group[kThreads];
  uint32_t groups[kThreads / kGroup + 1];
};

// A value with its position, as one number: the larger value has the larger key, and then the earlier one.
// No two are equal, so all ways of sorting agree; and none is zero.
using Key = uint64_t;

THAW_BODY uint32_t order_of(int32_t value) { return static_cast<uint32_t>(value) ^ 0x80000000U; }
// The zeros are equal, and NaN is above all.
THAW_BODY uint32_t order_of(float value) {
  if (value != value) return UINT32_MAX;
  const uint32_t bits = value == 0 ? 0 : bits_of(value);
  return bits >> 31 ? ~bits : bits | 0x80000000U;
}
THAW_BODY Key key_of(uint32_t order, uint32_t position) { return Key{order} << 32 | ~position; }
THAW_BODY uint32_t position_in(Key key) { return ~static_cast<uint32_t>(key); }
THAW_BODY bool are_tied(Key a, Key b) { return a >> 32 == b >> 32; }

// A bitonic sort in shared memory, the largest first. There must be room up to the next power of two.
THAW_BODY void sort_keys(const Block& block, Key* keys, uint32_t count) {
  uint32_t size = 1;
  while (size < count) size *= 2;
  block.each([&](uint32_t thread) {
    THAW_KEEP_LOOP
    for (uint32_t i = count + thread; i < size; i += kThreads) keys[i] = 0;
  });
  for (uint32_t run = 2; run <= size; run *= 2) {
    for (uint32_t gap = run / 2; gap > 0; gap /= 2) {
      block.each([&](uint32_t thread) {
        THAW_KEEP_LOOP
        for (uint32_t pair = thread; pair < size / 2; pair += kThreads) {
          const uint32_t i = 2 * pair - (pair & (gap - 1));
          const Key first = keys[i], second = keys[i + gap];
          if ((first < second) == ((i & run) == 0)) {
            keys[i] = second;
            keys[i + gap] = first;
          }
        }
      });
    }
  }
}

}  // namespace thaw::core::device::kernels
