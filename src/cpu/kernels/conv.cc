#include "cpu/kernels/conv.h"

#include "base/parallel.h"
#include "base/shape.h"
#include "cpu/kernels/gemm.h"

namespace thaw::core::cpu {
namespace {

// The size of the axis with the padding that the window reaches.
int64_t padded_size(const Axis& axis) {
  return axis.before + std::max(axis.input, axis.source(axis.output - 1, axis.size - 1) + 1);
}

// The input with its padding written out, so that every pixel's taps are at the same offsets. The copy is a
// small share of the work, as each element is then multiplied many times.
class PaddedInput {
 public:
  PaddedInput(const Geometry& g, const float* input, const BufferPool& scratch) : data(input) {
    int64_t size = g.in_channels;
    for (int axis = 2; axis >= 0; --axis) {
      steps[axis] = size;
      size *= padded_size(g.axes[axis]);
    }
    image_step = size;
    if (g.batch * size == g.input_pixels() * g.in_channels) return;
    copy_ = scratch.allocate(g.batch * size * sizeof(float));
    data = static_cast<float*>(copy_.get());
    parallel_ranges(g.batch * size / steps[1], steps[1] / 2, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) write_row(g, input, row);
    });
  }

  const float* data;
  std::array<int64_t, 3> steps{};
  int64_t image_step = 0;

 private:
  void write_row(const Geometry& g, const float* input, int64_t row) const {
    const auto& [depth, height, width] = g.axes;
    const int64_t plane = row / padded_size(height);
    const int64_t y = row % padded_size(height) - height.before;
    const int64_t z = plane % padded_size(depth) - depth.before;
    float* to = static_cast<float*>(copy_.get()) + row * steps[1];
    float* const end = to + steps[1];
    if (y >= 0 && y < height.input && z >= 0 && z < depth.input) {
      const int64_t length = width.input * g.in_channels;
      const float* from =
          input + ((plane / padded_size(depth) * depth.input + z) * height.input + y) * length;
      to = std::copy_n(from, length, std::fill_n(to, width.before * g.in_channels, 0.0F));
    }
    std::fill(to, end, 0.0F);
  }

  std::shared_ptr<void> copy_;
};

// The offsets of a pixel's taps. Those along a row are one segment where they are neighbours in memory.
std::vector<int64_t> find_segments(const Geometry& g, const PaddedInput& input) {
  const auto& [depth, height, width] = g.axes;
  const int64_t runs_in_row = g.groups == 1 && width.dilation == 1 ? 1 : width.size;
  std::vector<int64_t> segments;
  segments.reserve(depth.size * height.size * runs_in_row);
  for (int64_t z = 0; z < depth.size; ++z) {
    for (int64_t y = 0; y < height.size; ++y) {
      for (int64_t x = 0; x < runs_in_row; ++x) {
        segments.push_back(z * depth.dilation * input.steps[0] + y * height.dilation * input.steps[1] +
                           x * width.dilation * input.steps[2]);
      }
    }
  }
  return segments;
}

// The grid of all output pixels, over the padded input.
RowGrid pixel_grid(const Geometry& g, const PaddedInput& input) {
  RowGrid grid;
  int64_t c_step = g.out_channels;
  for (int axis = 2; axis >= 0; --axis) {
    grid.dimensions[axis + 1] = {g.axes[axis].output, g.axes[axis].stride * input.steps[axis], c_step};
    c_step *= g.axes[axis].output;
  }
  grid.dimensions[0] = {g.batch, input.image_step, c_step};
  return grid;
}

// Along one axis, the outputs of a transposed convolution that take the taps `first_tap`, `first_tap +
// stride`...
struct Phase {
  Phase(const Axis& forward, int64_t first_tap)
      : taps(ceil_div(forward.size - first_tap, forward.stride)),
        first_input(ceil_div(std::max<int64_t>(0, forward.before - first_tap), forward.stride)),
        first_output(forward.source(first_input, first_tap)),
        outputs(std::max<int64_t>(0, ceil_div(forward.input - first_output, forward.stride))) {}

  int64_t taps;
  int64_t first_input;  // what the first tap of the first output reads; later taps read earlier inputs
  int64_t first_output;
  int64_t outputs;
};

// A convolution that reaches every input, and all the padding, that some phase does.
Geometry reach_of_phases(const Geometry& forward) {
  Geometry g{forward.batch, {}, forward.out_channels, forward.in_channels, forward.groups};
  for (int i = 0; i < 3; ++i) {
    const Axis& axis = forward.axes[i];
    const int64_t taps = ceil_div(axis.size, axis.stride);
    g.axes[i] = {axis.output, ceil_div(axis.input + axis.before, axis.stride), taps, 1, 1, taps - 1};
  }
  return g;
}

// Visits each combination of first taps.
void for_each_phase(const Geometry& forward, FunctionRef<void(const std::array<int64_t, 3>&)> visit) {
  for (int64_t z = 0; z < forward.axes[0].stride; ++z) {
    for (int64_t y = 0; y < forward.axes[1].stride; ++y) {
      for (int64_t x = 0; x < forward.axes[2].stride; ++x) visit({z, y, x});
    }
  }
}

}  // namespace

bool suits_direct_conv(const Geometry& geometry) {
  double padded = 1;
  double needed = 1;
  for (const Axis& axis : geometry.axes) {
    padded *= static_cast<double>(padded_size(axis));
    needed *= static_cast<double>(axis.input + axis.output + axis.size) / 3;
  }
  return padded <= 64 * needed + 4096;
}

PackedMatrices pack_conv_filter(const Geometry& g, const float* filter, const float* scale) {
  PackedMatrices packed(g.groups, g.taps() * g.in_channels / g.groups, g.out_channels / g.groups);
  packed.pack({filter, packed.columns(), g.out_channels, 1, scale});
  return packed;
}

void direct_conv(const Geometry& g, const float* input, const PackedMatrices& filter,
                 const Epilogue& epilogue, float* output, const BufferPool& scratch) {
  const PaddedInput padded(g, input, scratch);
  const std::vector<int64_t> segments = find_segments(g, padded);
  multiply({padded.data, output, pixel_grid(g, padded), segments, g.in_channels / g.groups, epilogue},
           filter);
}

bool suits_transposed_conv(const Geometry& forward) {
  const auto has_taps_in_every_phase = [](const Axis& axis) {
    return axis.dilation == 1 && axis.size >= axis.stride;
  };
  return std::ranges::all_of(forward.axes, has_taps_in_every_phase) &&
         suits_direct_conv(reach_of_phases(forward));
}

std::vector<PackedMatrices> pack_transposed_filter(const Geometry& forward, const float* filter,
                                                   const float* scale) {
  const int64_t depth = forward.out_channels / forward.groups;
  const int64_t columns = forward.in_channels / forward.groups;
  std::vector<PackedMatrices> phases;
  for_each_phase(forward, [&](const std::array<int64_t, 3>& first_taps) {
    std::array<int64_t, 3> taps{};
    for (int i = 0; i < 3; ++i) taps[i] = Phase(forward.axes[i], first_taps[i]).taps;
    const int64_t count = taps[0] * taps[1] * taps[2];
    PackedMatrices& packed = phases.emplace_back(forward.groups, count * depth, columns);
    for (int64_t i = 0; i < count; ++i) {
      // In reverse, so that the inputs are read forwards.
      const std::array<int64_t, 3> index{i / (taps[1] * taps[2]), i / taps[2] % taps[1], i % taps[2]};
      int64_t tap = 0;
      for (int a = 0; a < 3; ++a) {
        tap = tap * forward.axes[a].size + first_taps[a] + (taps[a] - 1 - index[a]) * forward.axes[a].stride;
      }
      packed.pack({filter + tap * columns * forward.out_channels, depth, 1, forward.out_channels, scale},
                  i * depth, depth);
    }
  });
  return phases;
}

void transposed_conv(const Geometry& forward, const float* input, const std::vector<PackedMatrices>& filter,
                     const Epilogue& epilogue, float* output, const BufferPool& scratch) {
  const Geometry reach = reach_of_phases(forward);
  const PaddedInput padded(reach, input, scratch);
  auto phase_filter = filter.begin();
  for_each_phase(forward, [&](const std::array<int64_t, 3>& first_taps) {
    Geometry g = reach;
    Product product{
        .a = padded.data, .c = output, .a_matrix_step = g.in_channels / g.groups, .epilogue = epilogue};
    int64_t c_step = g.out_channels;
    for (int i = 2; i >= 0; --i) {
      const Phase phase(forward.axes[i], first_taps[i]);
      g.axes[i].size = phase.taps;
      product.a += (phase.first_input - (phase.taps - 1) + g.axes[i].before) * padded.steps[i];
      product.c += phase.first_output * c_step;
      product.rows.dimensions[i + 1] = {phase.outputs, padded.steps[i], forward.axes[i].stride * c_step};
      c_step *= forward.axes[i].input;
    }
    product.rows.dimensions[0] = {g.batch, padded.image_step, c_step};
    if (epilogue.residual) product.epilogue.residual += product.c - output;
    const std::vector<int64_t> segments = find_segments(g, padded);
    product.segments = segments;
    multiply(product, *phase_filter++);
  });
}

}  // namespace thaw::core::cpu
