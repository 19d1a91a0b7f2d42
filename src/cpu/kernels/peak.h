#pragma once

namespace thaw::core::cpu {

// The most float32 operations a second that this many threads do together, with all operands in registers.
// Measuring takes about a tenth of a second.
double measure_peak_flops(int threads);

}  // namespace thaw::core::cpu
