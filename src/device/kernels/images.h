// Kernels on images, whose channels come last. Neighbouring threads take neighbouring channels.
#pragma once

#include "device/kernels/elements.h"

namespace thaw::core::device::kernels {

// (x, y)
struct Pool {
  struct Axis {
    // A position in the padding wraps around to one beyond the input.
    THAW_BODY uint32_t source(uint32_t position, uint32_t tap) const {
      return position * stride + tap * dilation - before;
    }

    Divisor output;
    uint32_t input = 1, size = 1, stride = 1, dilation = 1, before = 0;
  };

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t image = index;
    const uint32_t channel = channels.split_off(image);
    const uint32_t column = across.output.split_off(image);
    const uint32_t row = down.output.split_off(image);
    const uint32_t layer = deep.output.split_off(image);
    Quad total{{start, start, start, start}};
    uint32_t inside = 0;
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < deep.size; ++i) {
      THAW_KEEP_LOOP
      for (uint32_t j = 0; j < down.size; ++j) {
        const uint32_t z = deep.source(layer, i), y = down.source(row, j);
        if (z >= deep.input || y >= down.input) continue;
        const uint32_t first = ((image * deep.input + z) * down.input + y) * across.input;
        for (uint32_t k = 0; k < across.size; ++k) {
          const uint32_t x = across.source(column, k);
          if (x >= across.input) continue;
          const Quad next = from.read(b[0], (first + x) * channels.value + channel);
          total = quad_of(
              [&](int c) { return is_max ? greater(total.at[c], next.at[c]) : total.at[c] + next.at[c]; });
          ++inside;
        }
      }
    }
    const uint32_t taps = pads_with_zeros ? deep.size * down.size * across.size : inside;
    to.write(b[1], index, quad_of([&](int c) {
               if (!is_max) return total.at[c] / static_cast<float>(taps);
               return inside < taps ? greater(total.at[c], 0.0F) : total.at[c];
             }));
  }

  Floats from, to;
  bool is_max;
  bool pads_with_zeros;
  float start;
  Divisor channels;
  Axis deep, down, across;
};

THAW_BODY float blend(float low, float high, float fraction) { return low + product(high - low, fraction); }

// In TensorFlow's float32 steps, whose last bit decides which pixel is read.
struct ResizedAxis {
  struct Neighbours {
    uint32_t low, high;
    float fraction;
  };

  THAW_BODY float scaled(uint32_t position) const {
    return product(static_cast<float>(position) + half, scale);
  }
  THAW_BODY uint32_t inside(float at) const {
    return lesser(static_cast<uint32_t>(greater(at, 0.0F)), input - 1);
  }
  THAW_BODY uint32_t nearest(uint32_t position) const {
    return inside(rounds ? roundf(scaled(position)) : scaled(position));
  }
  THAW_BODY Neighbours neighbours(uint32_t position) const {
    const float at = scaled(position) - half;
    return {inside(floorf(at)), inside(ceilf(at)), at - floorf(at)};
  }

  uint32_t input;
  Divisor output;
  float scale;
  float half;  // of a pixel if that is where its centre is, and else 0
  bool rounds;
};

// (x, y), in units of `width` bytes.
struct ResizeNearest {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t image = index;
    const uint32_t within = pixel.split_off(image);
    const uint32_t x = across.nearest(across.output.split_off(image));
    const uint32_t y = down.nearest(down.output.split_off(image));
    const uint32_t source = ((image * down.input + y) * across.input + x) * pixel.value + within;
    store_unit(b[1], width, index, load_unit(b[0], width, source));
  }

  uint32_t width;
  Divisor pixel;
  ResizedAxis down, across;
};

// (x, y)
struct ResizeBilinear {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    // Blending an infinity with itself would give NaN.
    if (keeps_size) return to.write(b[1], index, from.read(b[0], index));
    uint32_t image = index;
    const uint32_t channel = channels.split_off(image);
    const auto x = across.neighbours(across.output.split_off(image));
    const auto y = down.neighbours(down.output.split_off(image));
    const auto along = [&](uint32_t row) {
      const uint32_t first = (image * down.input + row) * across.input;
      const Quad left = from.read(b[0], (first + x.low) * channels.value + channel);
      const Quad right = from.read(b[0], (first + x.high) * channels.value + channel);
      return quad_of([&](int c) { return blend(left.at[c], right.at[c], x.fraction); });
    };
    const Quad top = along(y.low), bottom = along(y.high);
    to.write(b[1], index, quad_of([&](int c) { return blend(top.at[c], bottom.at[c], y.fraction); }));
  }

  Floats from, to;
  bool keeps_size;
  Divisor channels;
  ResizedAxis down, across;
};

// (x, y)
struct Lrn {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t pixel = index;
    const uint32_t channel = channels.split_off(pixel);
    const uint32_t last = index + lesser(radius, channels.value - 1 - channel);
    float sum = 0;
    for (uint32_t i = index - lesser(radius, channel); i <= last; ++i) {
      const float x = load_float(b[0], from, i);
      sum += x * x;
    }
    store_float(b[1], to, index, load_float(b[0], from, index) * powf(bias + alpha * sum, -beta));
  }

  Element from, to;
  Divisor channels;
  uint32_t radius;
  float bias, alpha, beta;
};

// (uint8 RGB pixels, a model's input), with the very steps of PicturePreparer. An index is a pixel of the
// input.
struct PreparePicture {
  struct Axis {
    THAW_BODY ResizedAxis::Neighbours neighbours(uint32_t position) const {
      const double centre = (static_cast<double>(position) + cut + 0.5) / scale - 0.5;
      const double at = lesser(greater(centre, 0.0), static_cast<double>(length - 1));
      const auto low = static_cast<uint32_t>(at);
      return {low, lesser(low + 1, length - 1), static_cast<float>(at - low)};
    }

    double scale, cut;
    uint32_t length, covered;
  };

  THAW_BODY float sample(const Bytes& pixels, uint32_t y, uint32_t x, uint32_t channel) const {
    const auto part = [&](uint32_t c) {
      return uint32_t{load<uint8_t>(pixels, (y * across.length + x) * 3 + c)};
    };
    if (channels == 3) return static_cast<float>(part(is_bgr ? 2 - channel : channel));
    return static_cast<float>((19595 * part(0) + 38470 * part(1) + 7471 * part(2) + 0x8000) >> 16);
  }

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t row = index;
    const uint32_t column = width.split_off(row);
    const auto y = down.neighbours(row), x = across.neighbours(column);
    THAW_KEEP_LOOP
    for (uint32_t c = 0; c < channels; ++c) {
      const auto along = [&](uint32_t line) {
        return blend(sample(b[0], line, x.low, c), sample(b[0], line, x.high, c), x.fraction);
      };
      float value = 0;
      if (row < down.covered && column < across.covered)
        value = (blend(along(y.low), along(y.high), y.fraction) / divisor - mean[c]) / deviation[c];
      const uint32_t at = index * pixel_stride + c * channel_stride;
      if (to == Element::uint8) {
        store(b[1], at, static_cast<uint8_t>(static_cast<int32_t>(roundf(value))));
      } else {
        store_float(b[1], to, at, value);
      }
    }
  }

  Axis down, across;
  Divisor width;
  Element to;
  uint32_t channels, pixel_stride, channel_stride;
  bool is_bgr;
  float divisor, mean[3], deviation[3];
};

}  // namespace thaw::core::device::kernels
