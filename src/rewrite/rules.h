#pragma once

#include "rewrite/driver.h"

namespace thaw::core {

// Simplify and recognise: what these leave is the portable graph, the same for every backend.
Rules portable_rules();

// The groups of portable_rules, one a file.
Rules folding_rules();
Rules control_rules();
Rules layout_rules();
Rules recognition_rules();

// These make ops that are no part of the portable graph, and go before fusion_rules.
Rules activation_rules();

// For backends whose convolutions and products take the ops of ops/fused.h.
Rules fusion_rules();

// Two phases after fusion, with which a detector works only on the anchors whose scores can pass.
Rules candidate_rules();
Rules demand_rules();

}  // namespace thaw::core
