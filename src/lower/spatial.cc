#include "lower/spatial.h"

#include "base/text.h"
#include "ops/layout.h"

namespace thaw::core {

Spatial::Spatial(const Call& call, int rank) : attrs_(call.attrs), rank_(rank) {
  const std::string format = call.text("data_format", "NHWC");
  is_channels_first_ = format == "NCHW" || format == "NCDHW" || format == "CHANNELS_FIRST";
  if (!is_channels_first_ && format != "NHWC" && format != "NDHWC" && format != "CHANNELS_LAST")
    refuse("the data format {} is not supported", quote(format));
}

Val Spatial::enter(Val x) const { return is_channels_first_ ? to_channels_last(x, rank_ + 2) : x; }
Val Spatial::leave(Val x) const { return is_channels_first_ ? to_channels_first(x, rank_ + 2) : x; }

Ints Spatial::pick(const Ints& per_axis, std::string_view what, int64_t neutral) const {
  require(std::ssize(per_axis) == rank_ + 2, "{} should have an entry for each of {} axes", what, rank_ + 2);
  if (per_axis[0] != neutral || per_axis[is_channels_first_ ? 1 : rank_ + 1] != neutral)
    refuse("{} along the batch or the channels is not supported", what);
  const auto first = per_axis.begin() + (is_channels_first_ ? 2 : 1);
  return {first, first + rank_};
}

Window Spatial::window(const Ints& strides, const Ints& dilations) const {
  Window window = Window::dense(rank_);
  window.strides = pick(strides, "a stride");
  if (!dilations.empty()) window.dilations = pick(dilations, "a dilation");
  const std::string& padding = attrs_.text("padding");
  window.is_same = padding == "SAME";
  if (padding == "EXPLICIT") {
    const Ints& pairs = attrs_.ints("explicit_paddings");
    Ints sides[2];
    for (size_t i = 0; i < pairs.size(); ++i) sides[i % 2].push_back(pairs[i]);
    window.pads_before = pick(sides[0], "padding", 0);
    window.pads_after = pick(sides[1], "padding", 0);
  } else if (!window.is_same && padding != "VALID") {
    fail("the padding should be SAME, VALID or EXPLICIT, and is {}", quote(padding));
  }
  return window;
}

Window Spatial::window() const {
  return window(attrs_.ints("strides"), attrs_.get_or<Ints>("dilations", {}));
}

}  // namespace thaw::core
