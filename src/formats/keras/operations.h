#pragma once

#include "formats/keras/function.h"

// The nodes of keras.ops, by their classes. Each of these is the table of one source file.

namespace thaw::core::keras {

Functions arithmetic_operations();
Functions array_operations();
Functions network_operations();

}  // namespace thaw::core::keras
