#pragma once

#include "ir/graph.h"

namespace thaw::core {

// Finds, in a simplified graph, the arithmetic that FakeQuant and QuantizeAndDequantize are imported as, and
// puts a Quantize and a Dequantize with the same levels in its place.
void adopt_fake_quantization(Graph& graph);

}  // namespace thaw::core
