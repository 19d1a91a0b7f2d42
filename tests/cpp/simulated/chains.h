#pragma once

#include "device/device.h"

namespace thaw::core::device::simulated {

// Interprets the steps, with the functions that the source calls. Two variables are for
// scripts/test-generated: THAW_RECORD_CHAINS names a folder that gets each source as NAME.chain, and
// THAW_COMPILED_CHAINS a library whose function NAME, compiled from that file, runs in place of the
// interpreter.
RoutinePtr make_chain(const Chain& chain);

}  // namespace thaw::core::device::simulated
