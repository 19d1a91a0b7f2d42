#pragma once

#include "lower/lowering.h"
#include "ops/window.h"

namespace thaw::core {

// Reads the layout and the window of a TensorFlow node whose images have `rank` spatial axes.
class Spatial {
 public:
  Spatial(const Call& call, int rank);

  // From the node's layout to channels last, and back.
  Val enter(Val x) const;
  Val leave(Val x) const;
  bool is_channels_first() const { return is_channels_first_; }

  // The spatial part of a list that has an entry for every axis. The others must be `neutral`.
  Ints pick(const Ints& per_axis, std::string_view what, int64_t neutral = 1) const;
  // With the node's padding. The lists have an entry for every axis; no dilations mean ones.
  Window window(const Ints& strides, const Ints& dilations = {}) const;
  // All from the node's attributes.
  Window window() const;

 private:
  const Attrs& attrs_;
  int rank_;
  bool is_channels_first_;
};

}  // namespace thaw::core
