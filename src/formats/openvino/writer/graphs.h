#pragma once

#include "formats/export/obstacles.h"
#include "formats/openvino/writer/body.h"
#include "ir/module.h"

namespace thaw::core::openvino {

// Adds the layers of an entry that exporting::prepare has made plain, or else adds to the obstacles.
void translate_entry(const Entry& entry, Body& out, exporting::Obstacles& obstacles);

}  // namespace thaw::core::openvino
