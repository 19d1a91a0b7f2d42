// Pooling, and the other ops that slide a window without multiplying.
#include "ops/pool.h"

#include "lower/families.h"
#include "lower/spatial.h"
#include "ops/elementwise.h"
#include "ops/patches.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

// The channels become a third spatial axis.
Val pool_channels(const Call& c, int64_t size, int64_t stride) {
  require(size == stride, "pooling across channels needs a stride equal to its size");
  Window window = Window::dense(3);
  window.strides[2] = stride;
  return squeeze(max_pool(expand_dims(c[0], -1), {1, 1, size}, window), {-1});
}

Val lower_pool(const Call& c, const Ints& size, const Ints& strides) {
  const Spatial spatial(c, c.op.ends_with("3D") ? 3 : 2);
  const bool is_max = c.op.starts_with("Max");
  const auto is_across_channels = [](const Ints& list) {
    return list.size() == 4 && list == Ints{1, 1, 1, list[3]};
  };
  if (is_max && !spatial.is_channels_first() && is_across_channels(size) && size[3] > 1 &&
      is_across_channels(strides))
    return pool_channels(c, size[3], strides[3]);
  const auto pool = is_max ? max_pool : average_pool;
  return spatial.leave(pool(spatial.enter(c[0]), spatial.pick(size, "a window"), spatial.window(strides)));
}

// The window of a node that calls its dilations rates, with the size in the attribute `size_name`.
Attrs sized_window(const Call& c, int rank, std::string_view size_name) {
  const Spatial spatial(c, rank);
  Attrs attrs = spatial.window(c.attrs.ints("strides"), c.attrs.get_or<Ints>("rates", {})).attrs();
  attrs.set("size", spatial.pick(c.attrs.ints(size_name), "a window"));
  return attrs;
}

constexpr Lowering kLowerings[] = {
    {"MaxPool MaxPool3D AvgPool AvgPool3D",
     [](Call& c) { return lower_pool(c, c.attrs.ints("ksize"), c.attrs.ints("strides")); }},
    {"MaxPoolV2",
     [](Call& c) { return lower_pool(c, c.known(1, "ksize").to_ints(), c.known(2, "strides").to_ints()); }},
    {"MaxPoolWithArgmax",
     [](Call& c) {
       Attrs attrs = sized_window(c, 2, "ksize");
       attrs.set("counts_batch", c.flag("include_batch_in_index", false));
       const Vals found = c.builder.add_all(op::arg_max_pool, {c[0]}, attrs);
       return Vals{found[0], cast(found[1], c.dtype("Targmax", DType::int64))};
     }},
    {"ExtractImagePatches", [](Call& c) { return build(op::patches, {c[0]}, sized_window(c, 2, "ksizes")); }},
    {"ExtractVolumePatches",
     [](Call& c) { return build(op::patches, {c[0]}, sized_window(c, 3, "ksizes")); }},
    {"Dilation2D",
     [](Call& c) {
       const Window window = Spatial(c, 2).window(c.attrs.ints("strides"), c.attrs.ints("rates"));
       return build(op::dilate, {c[0], c[1]}, window.attrs());
     }},
};

}  // namespace

Family pool_lowerings() { return kLowerings; }

}  // namespace thaw::core
