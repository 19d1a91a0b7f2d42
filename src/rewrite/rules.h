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

// These make ops that are no part of the portable graph, out of several that are. They go before
// fusion_rules.
Rules compound_rules();

// The groups of compound_rules, one a file.
Rules activation_rules();
Rules layer_norm_rules();
Rules attention_rules();
Rules recurrence_rules();
Rules indexing_rules();

// For backends whose convolutions and products take the ops of ops/fused.h.
Rules fusion_rules();

// For a backend that has run fusion_rules.
Replacement move_stride_into_producer(Node& node, Builder& builder);  // of a FusedConv
// For a backend that has a kernel for PaddedPool.
Replacement fold_padding_into_pool(Node& node, Builder& builder);
// For one that has a kernel for ScaledConv.
Replacement fuse_scaled_conv(Node& node, Builder& builder);  // of a Conv or a FusedConv

// Two phases after fusion, with which a detector works only on the anchors whose scores can pass.
Rules candidate_rules();
Rules demand_rules();

// For a backend that has a kernel for ClassNms.
Rules class_nms_rules();

// These go last, as a formula hides its steps from other rules.
Rules formula_rules();

// Whether the graph, or the one that it is a region of, will be optimised again for the shapes of its inputs.
bool awaits_shapes(const Graph& graph);

}  // namespace thaw::core
