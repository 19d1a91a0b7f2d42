#pragma once

#include "formats/import.h"
#include "formats/keras/network.h"

namespace thaw::core::keras {

// The layers of a model, with those of each inner model under its name. An inner model reads its own last
// layers, and its input layers read what it is given.
std::vector<SavedNode> outline(const Network& network, const Origin& origin);

}  // namespace thaw::core::keras
