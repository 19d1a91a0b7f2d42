#pragma once

#include "api/engine.h"
#include "cli/arguments.h"
#include "vision/prepare.h"

namespace thaw::core {

// Returns once the server has been told to stop.
void serve_command(const Arguments& arguments, EngineOptions engine, PictureOptions pictures);

}  // namespace thaw::core
