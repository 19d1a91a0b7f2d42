#pragma once

#include "formats/export/obstacles.h"
#include "formats/onnx/writer/emitter.h"
#include "ir/module.h"

namespace thaw::core::onnx {

// Fills the emitter's graph with an entry that is in the plain form. What it cannot write joins the
// obstacles.
void translate_entry(const Entry& entry, Emitter& out, exporting::Obstacles& obstacles);

}  // namespace thaw::core::onnx
