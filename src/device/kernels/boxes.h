// Non-maximum suppression. A contest is that among the boxes of one class in one image, and all run at once.
#pragma once

#include "device/kernels/elements.h"
#include "device/kernels/teamwork.h"

namespace thaw::core::device::kernels {

struct Box {
  static THAW_BODY Box of(const Quad& corners) {
    const float* at = corners.at;
    return {lesser(at[0], at[2]), lesser(at[1], at[3]), greater(at[0], at[2]), greater(at[1], at[3])};
  }
  THAW_BODY float area() const { return product(bottom - top, right - left); }

  alignas(16) float top;
  float left, bottom, right;
};

THAW_BODY float intersection_over_union(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float shared = product(greater(lesser(a.bottom, b.bottom) - greater(a.top, b.top), 0.0F),
                               greater(lesser(a.right, b.right) - greater(a.left, b.left), 0.0F));
  const float united = a.area() + b.area() - shared;
  return shared == 0 && united > 0 ? 0 : shared / united;  // most pairs are spared the division
}

// The tallies are uint32 zeros at first. The first is set if the choice is in doubt, as it depends on a step
// of the reference kernel that is not followed here. Then each contest counts its entrants, in a cache line
// of its own.
constexpr uint32_t kTallyPitch = 32;
THAW_BODY uint32_t tally_of(uint32_t contest) { return (contest + 1) * kTallyPitch; }

// (scores [images, rows, classes], tallies, entrants [contests, rows]): lists, in any order, the rows that
// pass. An index is four scores.
struct Admit {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    const uint32_t first = index * 4;
    const Quad scores = first + 4 <= count ? load<Quad>(b[0], index) : quad_of([&](uint32_t i) {
      return first + i < count ? load<float>(b[0], first + i) : threshold;
    });
    THAW_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      if (!(scores.at[i] > threshold)) continue;
      uint32_t image = first + i;
      const uint32_t label = classes.split_off(image);
      const uint32_t row = rows.split_off(image);
      const uint32_t contest = image * classes.value + label;
      store(b[2], contest * rows.value + count_atomically(b[1], tally_of(contest)), row);
    }
  }

  uint32_t count;
  Divisor rows, classes;
  float threshold;
};

// (scores, tallies, entrants, boxes [images, rows, 1 or classes], winners' Boxes [contests, most], their
// int32 rows [contests, most], their scores [contests, most], int32 counts [contests]). A block holds one
// contest.
//
// It sorts the best entrants that it has not seen, a round, and takes those in batches. All threads compare a
// batch with the winners so far and within itself, which leaves only a few bits to go through in order.
struct Suppress {
  static constexpr uint32_t kRound = 1024;
  static constexpr uint32_t kBatch = 32;
  static constexpr uint32_t kJudges = kThreads / kBatch;  // for each entrant of a batch
  enum Operand : uint32_t { scores, tallies, entrants, boxes, winners, winning_rows, winning_scores, counts };

  // What an overlap that is NaN does.
  enum class Nan : uint8_t { nothing, suppresses, raises_doubt };

  struct Shared {
    Key keys[2 * kRound];
    Box boxes[kRound];
    uint32_t filled;
    // Bit i: entrant i of the batch would suppress this one. Its own bit says that a winner does.
    uint32_t beaten_by[kBatch];
    uint32_t won;  // a bit for each of the batch
  };

  struct Contest {
    uint32_t number, image, label;
  };

  THAW_BODY float score_of(const Buffers& b, const Contest& contest, uint32_t row) const {
    return load<float>(b[scores], (contest.image * rows + row) * classes.value + contest.label);
  }

  // Sorts the best keys below `ceiling`, and gives their number. If there are more than a round, the next
  // follows.
  THAW_BODY uint32_t sort_round(const Block& block, Shared& s, const Buffers& b, const Contest& contest,
                                uint32_t count, Key ceiling) const {
    block.once([&] { s.filled = 0; });
    Key floor = 0;
    for (uint32_t first = 0; first < count; first += kRound - 1) {
      const uint32_t end = lesser(first + kRound - 1, count);
      block.each([&](uint32_t thread) {
        for (uint32_t i = first + thread; i < end; i += kThreads) {
          const auto row = load<uint32_t>(b[entrants], contest.number * rows + i);
          const Key key = key_of(order_of(score_of(b, contest, row)), row);
          if (key > floor && key < ceiling) s.keys[add_atomically(s.filled, 1)] = key;
        }
      });
      if (s.filled <= kRound + 1 && end < count) continue;
      sort_keys(block, s.keys, s.filled);
      if (s.filled <= kRound) continue;
      floor = s.keys[kRound];
      block.once([&] { s.filled = kRound + 1; });
    }
    return lesser(s.filled, uint32_t{kRound});
  }

  THAW_BODY bool suppresses(const Buffers& b, const Box& better, const Box& box) const {
    const float overlap = intersection_over_union(box, better);
    if (overlap == overlap) return overlap > threshold;
    if (nan == Nan::raises_doubt) store<uint32_t>(b[tallies], 0, 1);
    return nan == Nan::suppresses;
  }

  // Sets `s.won` for the `size` entrants from `first` on, given the `kept` winners so far.
  THAW_BODY void judge_batch(const Block& block, Shared& s, const Buffers& b, const Contest& contest,
                             uint32_t first, uint32_t size, uint32_t kept) const {
    block.each([&](uint32_t thread) {
      if (thread < kBatch) s.beaten_by[thread] = 0;
    });
    block.each([&](uint32_t thread) {
      const uint32_t entrant = thread % kBatch, judge = thread / kBatch;
      if (entrant >= size) return;
      const Box box = s.boxes[first + entrant];
      uint32_t beaten_by = 0;
      THAW_KEEP_LOOP
      for (uint32_t i = judge; i < kept + entrant; i += kJudges) {
        const Box other =
            i < kept ? load<Box>(b[winners], contest.number * most + i) : s.boxes[first + i - kept];
        if (suppresses(b, other, box)) beaten_by |= 1U << (i < kept ? entrant : i - kept);
      }
      if (beaten_by != 0) set_atomically(s.beaten_by[entrant], beaten_by);
    });
    block.once([&] {
      uint32_t won = 0;
      for (uint32_t i = 0; i < size && kept + count_ones(won) < most; ++i) {
        if ((s.beaten_by[i] & (won | 1U << i)) == 0) won |= 1U << i;
      }
      s.won = won;
    });
  }

  THAW_BODY void keep(const Shared& s, const Buffers& b, const Contest& contest, uint32_t i,
                      uint32_t place) const {
    const uint32_t row = position_in(s.keys[i]), at = contest.number * most + place;
    store(b[winners], at, s.boxes[i]);
    store(b[winning_rows], at, row);
    store(b[winning_scores], at, score_of(b, contest, row));
  }

  THAW_BODY void operator()(const Block& block, Shared& s, const Buffers& b) const {
    Contest contest{block.index, block.index, 0};
    contest.label = classes.split_off(contest.image);
    const auto count = load<uint32_t>(b[tallies], tally_of(contest.number));
    uint32_t kept = 0;
    Key ceiling = UINT64_MAX;
    for (uint32_t seen = 0; seen < count && kept < most; seen += kRound) {
      const uint32_t size = sort_round(block, s, b, contest, count, ceiling);
      block.each([&](uint32_t thread) {
        for (uint32_t i = thread; i < size; i += kThreads) {
          const uint32_t row = contest.image * rows + position_in(s.keys[i]);
          s.boxes[i] =
              Box::of(load<Quad>(b[boxes], has_boxes_per_class ? row * classes.value + contest.label : row));
        }
      });
      for (uint32_t first = 0; first < size && kept < most; first += kBatch, kept += count_ones(s.won)) {
        judge_batch(block, s, b, contest, first, lesser(size - first, uint32_t{kBatch}), kept);
        block.each([&](uint32_t thread) {
          if (thread >= kBatch || (s.won >> thread & 1) == 0) return;
          const uint32_t i = first + thread;
          keep(s, b, contest, i, kept + count_ones(s.won & ((1U << thread) - 1)));
          const bool is_tied = are_tied(s.keys[i], i > 0 ? s.keys[i - 1] : ceiling) ||
                               (i + 1 < s.filled && are_tied(s.keys[i], s.keys[i + 1]));
          if (ties_raise_doubt && is_tied) store<uint32_t>(b[tallies], 0, 1);
        });
      }
      ceiling = s.keys[size - 1];
    }
    block.each([&](uint32_t thread) {
      if (thread == 0) store(b[counts], contest.number, kept);
      THAW_KEEP_LOOP
      for (uint32_t i = kept + thread; i < most; i += kThreads) {
        store<uint32_t>(b[winning_rows], contest.number * most + i, 0);
        store(b[winning_scores], contest.number * most + i, no_score);
      }
    });
  }

  uint32_t rows;
  Divisor classes;
  bool has_boxes_per_class;
  uint32_t most;
  float threshold;
  float no_score;  // which fills up the scores
  Nan nan;
  bool ties_raise_doubt;
};

// The results of CombinedNms, from the best winners of each image, of which there is one more than is kept if
// there can be. An index is a place in the results.
struct ListDetections {
  enum Operand : uint32_t {
    best_scores,  // [images, ranked], minus infinity where there is no winner
    best_places,  // among the image's winners
    winning_rows,
    all_boxes,
    tallies,
    boxes,
    scores,
    labels,
    counts,
  };

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t image = index;
    const uint32_t place = kept.split_off(image);
    const auto score_at = [&](uint32_t i) {
      return i < ranked ? load<float>(b[best_scores], image * ranked + i) : no_score;
    };
    const float score = score_at(place), next = score_at(place + 1);
    const bool is_used = score > no_score;
    Quad box{};
    uint32_t label = 0;
    if (is_used) {
      const auto winner = load<uint32_t>(b[best_places], image * ranked + place);
      label = most.quotient(winner);
      const uint32_t row =
          image * rows + load<uint32_t>(b[winning_rows], image * classes * most.value + winner);
      box = load<Quad>(b[all_boxes], has_boxes_per_class ? row * classes + label : row);
      if (clips) box = quad_of([&](int i) { return lesser(greater(box.at[i], 0.0F), 1.0F); });
      if (score == next) store<uint32_t>(b[tallies], 0, 1);
    }
    store(b[boxes], index, box);
    store(b[scores], index, is_used ? score : 0.0F);
    store(b[labels], index, static_cast<float>(label));
    const bool is_last = is_used ? place + 1 == kept.value || next == no_score : place == 0;
    if (is_last) store<uint32_t>(b[counts], image, is_used ? place + 1 : 0);
  }

  uint32_t rows, classes, ranked;
  Divisor most, kept;
  bool has_boxes_per_class, clips;
  float no_score;
};

}  // namespace thaw::core::device::kernels
