#pragma once

#include <unordered_set>

#include "precision/statistics.h"

namespace thaw::core {

// A tensor has one scale, so a channel with small values gets few levels. This amplifies such channels in the
// layers that make them, and takes that back in the weights of the `layers` that read them, wherever all that
// lies between is indifferent to scale. The graph's results stay the same, and the statistics true.
void equalize_channels(Graph& graph, const std::unordered_set<const Node*>& layers,
                       StatisticsByValue& statistics);

}  // namespace thaw::core
