// What NVIDIA's libraries leave undone of convolutions, products and attention, and all of it if they
// decline.
#pragma once

#include "device/kernels/moves.h"
#include "device/kernels/reductions.h"

namespace thaw::core::device::kernels {

// A FusedActivation.
struct Activation {
  // clang-format off
  enum Kind : uint8_t {
    none, clamp, leaky_relu, sigmoid, tanh, swish, hard_swish, gelu, gelu_tanh, elu, selu, softplus, exp, log, erf,
    sqrt, rsqrt, square, neg, abs,
  };
  // clang-format on

  THAW_BODY static float clamped(float x, float least, float most) { return lesser(greater(x, least), most); }

  // Kinds that share a costly function share its code.
  THAW_BODY float of(float x) const {
    if (kind == sigmoid || kind == swish || kind == gelu_tanh) {
      const float gate = kind == gelu_tanh ? x * (x * x * 0.044715F + 1) * 1.5957691216F : x;
      return (kind == sigmoid ? 1 : x) / (1 + expf(-gate));
    }
    if (kind == elu || kind == selu) {
      const float unit = x < 0 ? expm1f(x) * (kind == selu ? 1.6732632424F : 1) : x;
      return kind == selu ? unit * 1.0507009874F : unit;
    }
    if (kind == sqrt || kind == rsqrt) return kind == sqrt ? sqrtf(x) : 1 / sqrtf(x);
    if (kind == leaky_relu) return x > 0 ? x : x * a;
    if (kind == hard_swish) return x * (clamped(x + 3, 0, 6) / 6);
    if (kind == gelu) return x * (erfcf(x * -0.7071067812F) * 0.5F);
    if (kind == softplus) return greater(x, 0.0F) + log1pf(expf(-fabsf(x)));
    if (kind == tanh) return tanhf(x);
    if (kind == exp) return expf(x);
    if (kind == log) return logf(x);
    if (kind == erf) return erff(x);
    return kind == square ? x * x : kind == neg ? -x : fabsf(x);
  }

  THAW_BODY Quad operator()(Quad x) const {
    if (kind == none) return x;
    if (kind == clamp) return quad_of([&](int c) { return clamped(x.at[c], a, b); });
    // The elements go round, so that they stay in registers although the loop is kept.
    THAW_KEEP_LOOP
    for (int c = 0; c < 4; ++c) x = {{x.at[1], x.at[2], x.at[3], of(x.at[0])}};
    return x;
  }

  Kind kind;
  float a, b;
};

// The buffers of a layer's kernels.
enum LayerBuffer : uint8_t { filter_buffer, x_buffer, scale_buffer, bias_buffer, residual_buffer, y_buffer };

// y = activation(sums * scale + bias + residual), for one element or a pack of them.
struct Finishing {
  THAW_BODY void write(const Buffers& b, uint32_t place, uint32_t channel, Quad sums) const {
    const Floats per_channel{Element::float32, y.is_packed};
    if (has_scale) {
      const Quad scale = per_channel.read(b[scale_buffer], channel);
      sums = quad_of([&](int c) { return product(sums.at[c], scale.at[c]); });
    }
    if (has_bias) sums = plus(sums, per_channel.read(b[bias_buffer], channel));
    if (has_residual) sums = plus(sums, residual.read(b[residual_buffer], place));
    y.write(b[y_buffer], place, activation(sums));
  }
  THAW_BODY static Quad plus(const Quad& left, const Quad& right) {
    return quad_of([&](int c) { return left.at[c] + right.at[c]; });
  }

  bool has_scale, has_bias, has_residual;
  Floats residual, y;
  Divisor channels;  // in packs, if y is packed
  Activation activation;
};

// (none, sums, scale, bias, residual, y). The sums may be y.
struct FinishLayer {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t row = index;
    finishing.write(b, index, finishing.channels.split_off(row), sums.read(b[x_buffer], index));
  }

  Floats sums;
  Finishing finishing;
};

// (float32 filter, x, scale, bias, residual, y), as the graph has them. An index is an element or a pack of
// y.
struct PlainConvolution {
  struct Axis {
    // Where in x a tap falls; `sources` or more if that is outside it.
    THAW_BODY uint32_t source(uint32_t position, uint32_t tap, bool is_transposed) const {
      if (!is_transposed) return position * stride.value + tap * dilation - before;
      const uint32_t distance = position + before - tap * dilation;
      const uint32_t steps = stride.quotient(distance);
      return distance <= kMostElements && steps * stride.value == distance ? steps : sources;
    }

    Divisor positions, stride;
    uint32_t sources, taps, dilation, before;
  };

  THAW_BODY Quad add_tap(const Buffers& b, uint32_t from, uint32_t weight, const Quad& sums) const {
    const Floats filter{Element::float32, finishing.y.is_packed};
    Quad part{};
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < group_in; ++i) {
      const Quad in = x.read(b[x_buffer], from + i), w = filter.read(b[filter_buffer], weight + i * in_step);
      part = quad_of([&](int c) { return fmaf(x.is_packed ? in.at[c] : in.at[0], w.at[c], part.at[c]); });
    }
    return Finishing::plus(sums, part);
  }

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t rest = index;
    const uint32_t channel = finishing.channels.split_off(rest);
    const uint32_t column = axes[2].positions.split_off(rest), row = axes[1].positions.split_off(rest);
    const uint32_t plane = axes[0].positions.split_off(rest);
    uint32_t group = channel;
    const uint32_t within = group_out.split_off(group), first_weight = group * group_step + within * out_step;
    Quad sums{};
    THAW_KEEP_LOOP
    for (uint32_t d = 0; d < axes[0].taps; ++d) {
      const uint32_t z = axes[0].source(plane, d, is_transposed);
      if (z >= axes[0].sources) continue;
      THAW_KEEP_LOOP
      for (uint32_t h = 0; h < axes[1].taps; ++h) {
        const uint32_t v = axes[1].source(row, h, is_transposed);
        if (v >= axes[1].sources) continue;
        const uint32_t line = ((rest * axes[0].sources + z) * axes[1].sources + v) * axes[2].sources;
        const uint32_t first_tap = (d * axes[1].taps + h) * axes[2].taps;
        THAW_KEEP_LOOP
        for (uint32_t w = 0; w < axes[2].taps; ++w) {
          const uint32_t u = axes[2].source(column, w, is_transposed);
          if (u >= axes[2].sources) continue;
          sums = add_tap(b, (line + u) * in_channels + group * group_in,
                         (first_tap + w) * tap_step + first_weight, sums);
        }
      }
    }
    finishing.write(b, index, channel, sums);
  }

  Axis axes[3];
  bool is_transposed;
  Floats x;  // packed only if the convolution is depthwise, and then a pack is a group
  uint32_t in_channels, group_in;
  Divisor group_out;
  uint32_t tap_step, group_step, in_step, out_step;  // through the filter
  Finishing finishing;
};

// The buffers of a Product with no epilogue. An index is an element of d.
struct PlainProduct {
  static constexpr uint32_t kMostLoops = 12;
  static constexpr uint32_t kStretch = 256;  // is summed apart, which keeps long sums accurate
  struct Loop {
    Divisor count;
    uint32_t a, b, d;
  };

  THAW_BODY void operator()(uint32_t index, const Buffers& buffers) const {
    uint32_t a = 0, b = 0, d = 0;
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < loop_count; ++i) {
      const uint32_t step = loops[i].count.split_off(index);
      a += step * loops[i].a;
      b += step * loops[i].b;
      d += step * loops[i].d;
    }
    float sum = 0;
    THAW_KEEP_LOOP
    for (uint32_t start = 0; start < depth; start += kStretch) {
      float part = 0;
      THAW_KEEP_LOOP
      for (uint32_t k = start; k < lesser(depth, start + kStretch); ++k) {
        part = fmaf(load_float(buffers[0], factors, a + k * a_step),
                    load_float(buffers[1], factors, b + k * b_step), part);
      }
      sum += part;
    }
    store_float(buffers[4], result, d, sum);
  }

  Element factors, result;
  uint32_t depth, a_step, b_step;
  uint32_t loop_count;
  Loop loops[kMostLoops];  // the innermost first
};

// (float32 scores, mask, weights): the softmax of each row of scaled and masked scores, for one team.
struct MaskedSoftmax {
  enum Masking : uint8_t { unmasked, adds, fills };
  struct Shared {
    Totals<float> largest, sum;
  };

  // Calls `visit(place, score)` for a lane's share of its team's row.
  template <typename Visit>
  THAW_BODY void walk(const Block& block, const Buffers& b, uint32_t team, uint32_t lane,
                      const Visit& visit) const {
    const uint32_t row = block.index * teams.count() + team;
    if (row >= row_count) return;
    const Nest::Places start = rows.at(row);
    THAW_KEEP_LOOP
    for (uint32_t column = lane; column < length; column += teams.lanes()) {
      const float score = product(load<float>(b[0], start.from + column * steps.from), scale);
      const float mask = masking == unmasked ? 0 : load_float(b[1], masks, start.to + column * steps.to);
      visit(row * length + column, masking != fills ? score + mask : mask != 0 ? score : fill);
    }
  }

  THAW_BODY void operator()(const Block& block, Shared& s, const Buffers& b) const {
    const auto fold = [&](Fold how, Totals<float>& totals, float start, const auto& term) {
      const auto of_lane = [&](uint32_t team, uint32_t lane) {
        float total = start;
        walk(block, b, team, lane,
             [&](uint32_t /*place*/, float x) { total = folded(how, total, term(team, x)); });
        return total;
      };
      totals.fold(block, teams, of_lane, [how](float left, float right) { return folded(how, left, right); });
    };
    const auto weight = [&](uint32_t team, float x) { return expf(x - s.largest.of[team]); };
    fold(Fold::max, s.largest, -INFINITY, [](uint32_t /*team*/, float x) { return x; });
    fold(Fold::sum, s.sum, 0, weight);
    block.each([&](uint32_t thread) {
      const uint32_t team = teams.team(thread);
      const float norm = 1 / s.sum.of[team];
      walk(block, b, team, teams.lane(thread),
           [&](uint32_t place, float x) { store_float(b[2], weights, place, weight(team, x) * norm); });
    });
  }

  Nest rows;           // `from` is in the scores, and `to` in the mask
  Nest::Places steps;  // along a row
  Teams teams;
  uint32_t row_count, length;
  float scale, fill;
  Masking masking;
  Element masks, weights;
};

// (x, y): Quantize if y is uint8, and else Dequantize.
struct Requantize {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    const float x = load_float(b[0], from, index);
    if (to != Element::uint8) return store_float(b[1], to, index, (x - zero_point) * scale);
    const float level = rintf(x / scale) + zero_point;
    store(b[1], index, static_cast<uint8_t>(level > 0 ? lesser(level, 255.0F) : 0));
  }

  Element from, to;
  float scale, zero_point;
};

}  // namespace thaw::core::device::kernels
