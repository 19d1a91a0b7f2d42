// Convolution and pooling.
#include "formats/onnx/reader/operation.h"
#include "formats/onnx/reader/quantization.h"
#include "lower/channels_first.h"
#include "ops/scatter.h"

namespace thaw::core::onnx {
namespace {

using channels_first::per_channel;
using channels_first::Sliding;

Sliding sliding_of(const Operation& n) {
  const std::string mode = n.text("auto_pad", "NOTSET");
  Sliding sliding{.strides = n.ints("strides"), .dilations = n.ints("dilations")};
  if (mode == "SAME_UPPER") {
    sliding.padding = Sliding::Padding::same_upper;
  } else if (mode == "SAME_LOWER") {
    sliding.padding = Sliding::Padding::same_lower;
  } else if (mode != "VALID") {
    require(mode == "NOTSET" || mode.empty(), "{} is not a way to pad", quote(mode));
    const Ints pads = n.ints("pads");
    sliding.pads_before.assign(pads.begin(), pads.begin() + std::ssize(pads) / 2);
    sliding.pads_after.assign(pads.begin() + std::ssize(pads) / 2, pads.end());
    sliding.rounds_up = n.flag("ceil_mode");
  }
  return sliding;
}

Val checked_filter(const Operation& n, Val filter) {
  const Ints size = n.ints("kernel_shape");
  if (size.empty()) return filter;
  const Shape stated = Shape::of_rank(2) + Shape(size);
  return filter.shape().is_static() && compatible(filter.shape(), stated) ? filter
                                                                          : ensure_shape(filter, stated);
}

Val convolve(const Operation& n, Val x, Val filter, Val bias) {
  const int64_t groups = n.integer("group", 1);
  require(
      x.shape()[1] == kUnknown || filter.shape()[1] == kUnknown || x.shape()[1] == filter.shape()[1] * groups,
      "the input {} and the filter {} do not make {} groups", x.shape(), filter.shape(), groups);
  const Val y = channels_first::convolve(x, checked_filter(n, filter), sliding_of(n));
  return bias ? y + per_channel(bias, y) : y;
}

Val convolve_transposed(const Operation& n) {
  const Val filter = checked_filter(n, n[1]);
  Ints size = n.ints("output_shape");
  // Some exporters give the batch and the channels too.
  if (size.size() > 2 && std::ssize(size) == filter.shape().rank())
    size.erase(size.begin(), size.begin() + 2);
  const Val y = channels_first::convolve_transposed(n[0], filter, n.integer("group", 1), sliding_of(n),
                                                    n.ints("output_padding"), size);
  return n.optional(2) ? y + per_channel(n[2], y) : y;
}

Val convolve_levels(const Operation& n, Val x, Val x_zero, Val filter, Val filter_zero, Val bias) {
  if (filter_zero) filter_zero = with_trailing_axes(filter_zero, known_rank(filter) - 1);
  return convolve(n, centred(x, x_zero), centred(filter, filter_zero), bias);
}

Val convolve_quantized(const Operation& n) {
  const Val sums = convolve_levels(n, n[0], n[2], n[3], n[5], n.optional(8));
  return to_levels(cast(sums, DType::float32) * per_channel(n[1] * n[4] / n[6], sums), n[7]);
}

Vals max_pool(const Operation& n) {
  const Ints& size = n.attrs.ints("kernel_shape");
  return {channels_first::pool_maxima(n[0], size, sliding_of(n)),
          n.wants(1) ? channels_first::pool_positions(n[0], size, sliding_of(n), n.flag("storage_order"))
                     : Val{}};
}

Val average_pool(const Operation& n) {
  return channels_first::pool_averages(n[0], n.attrs.ints("kernel_shape"), sliding_of(n),
                                       n.flag("count_include_pad"));
}

Val over_image(Reduction function, Val x) {
  return reduce(function, x,
                range(x.builder().number(2, DType::int32), rank_of(x), x.builder().number(1, DType::int32)),
                true);
}

Val lp_pool(const Operation& n) {
  const auto p = static_cast<double>(n.integer("p", 2));
  const Val powers = pow(abs(n[0]), p);
  return pow(n.op == "LpPool" ? channels_first::pool_sums(powers, n.attrs.ints("kernel_shape"), sliding_of(n))
                              : over_image(Reduction::sum, powers),
             1 / p);
}

// The list, or `idle` for each of `count` axes.
Ints filled(Ints list, size_t count, int64_t idle) {
  require(list.empty() || list.size() == count, "a list has {} entries, where {} are needed", list.size(),
          count);
  list.resize(count, idle);
  return list;
}

// The indices count in the shape that the pool's input had, or in `output_shape` if that is given.
Val max_unpool(const Operation& n) {
  const Ints& size = n.attrs.ints("kernel_shape");
  const Ints strides = filled(n.ints("strides"), size.size(), 1);
  const Ints pads = filled(n.ints("pads"), 2 * size.size(), 0);
  Vals dims{length_of(n[0], 0), length_of(n[0], 1)};
  for (int axis = 0; axis < std::ssize(size); ++axis)
    dims.push_back((length_of(n[0], axis + 2) - 1) * strides[axis] +
                   (size[axis] - pads[axis] - pads[axis + size.size()]));
  const Val shape = n.optional(2) ? n[2] : stack(dims);
  const Val empty = zeros(reduce(Reduction::prod, shape, Ints{0}, true), n[0].dtype());
  return reshape(scatter_rows(Combine::replace, empty, n[1], n[0]), shape);
}

// Adds each tap of each block into the padded image, and cuts the padding off.
Val columns_to_image(const Operation& n) {
  const int64_t rank = n[1].shape()[0];
  if (rank == kUnknown) refuse("the number of spatial axes must be known before the run");
  require(rank > 0 && rank <= kMaxRank, "an image cannot have {} axes", rank);
  const Ints strides = filled(n.ints("strides"), rank, 1);
  const Ints dilations = filled(n.ints("dilations"), rank, 1);
  const Ints pads = filled(n.ints("pads"), 2 * rank, 0);
  Val places = n.builder.constant(Tensor::zeros(DType::int64, {1, 1}));  // [taps, blocks]
  Vals lengths;
  for (int axis = 0; axis < rank; ++axis) {
    lengths.push_back(index_axis(n[1], 0, axis) + (pads[axis] + pads[axis + rank]));
    const Val taps = range(index_axis(n[2], 0, axis)) * dilations[axis];
    const Val starts = range(n.index(0), lengths.back() - index_axis(taps, 0, -1), n.index(strides[axis]));
    const Val all =
        insert_axes(places, n.indices({1, 3})) * lengths.back() + with_trailing_axes(taps, 2) + starts;
    places = reshape(all, stack({length_between(all, 0, 2), length_between(all, 2, 4)}));
  }
  const Val planes = stack({length_of(n[0], 0), length_of(n[0], 1) / length_of(places, 0)});
  const Val columns = transpose(reshape(n[0], concat({planes, dims_of(places)}, 0)), Ints{2, 3, 0, 1});
  const Val area = reduce(Reduction::prod, stack(lengths), Ints{0}, true);
  const Val sums =
      scatter_rows(Combine::add, zeros(concat({area, planes}, 0), columns.dtype()), places, columns);
  const Val padded = reshape(transpose(sums, Ints{1, 2, 0}), concat({planes, stack(lengths)}, 0));
  return slice(padded, concat({n.indices({0, 0}), n.indices({pads.begin(), pads.begin() + rank})}, 0),
               concat({planes, n[1]}, 0));
}

bool has_blocks_first(const Operation& n) {
  const std::string mode = n.text("mode", "DCR");
  require(mode == "DCR" || mode == "CRD", "its mode should be DCR or CRD");
  return mode == "DCR";
}

constexpr OpRule kRules[] = {
    {"Conv", [](Operation& n) { return convolve(n, n[0], n[1], n.optional(2)); }, OpRule::widened},
    {"ConvTranspose", [](Operation& n) { return convolve_transposed(n); }, OpRule::widened},
    {"ConvInteger",
     [](Operation& n) { return convolve_levels(n, n[0], n.optional(2), n[1], n.optional(3), {}); }},
    {"QLinearConv", [](Operation& n) { return convolve_quantized(n); }},
    {"MaxPool", [](Operation& n) { return max_pool(n); }},
    {"AveragePool", [](Operation& n) { return average_pool(n); }},
    {"LpPool GlobalLpPool", [](Operation& n) { return lp_pool(n); }, OpRule::widened},
    {"GlobalMaxPool", [](Operation& n) { return over_image(Reduction::max, n[0]); }},
    {"GlobalAveragePool", [](Operation& n) { return over_image(Reduction::mean, n[0]); }},
    {"MaxUnpool", [](Operation& n) { return max_unpool(n); }},
    {"Col2Im", [](Operation& n) { return columns_to_image(n); }},
    {"SpaceToDepth",
     [](Operation& n) {
       return channels_first::space_to_depth(n[0], n.attrs.integer("blocksize"), has_blocks_first(n));
     }},
    {"DepthToSpace",
     [](Operation& n) {
       return channels_first::depth_to_space(n[0], n.attrs.integer("blocksize"), has_blocks_first(n));
     }},
};

}  // namespace

OpRules network_rules() { return kRules; }

}  // namespace thaw::core::onnx
