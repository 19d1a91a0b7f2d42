#pragma once

#include "rewrite/driver.h"

namespace thaw::core::device {

// Make one DecodeBoxes of the dozens of nodes that take boxes apart, compute on their edges and join them.
Rules box_decoding_rules();

}  // namespace thaw::core::device
