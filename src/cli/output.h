#pragma once

#include <string>
#include <string_view>

#include "codecs/npz.h"

// Everything that the command writes.

namespace thaw::core {

// To stdout; fails if that cannot take it.
void print(std::string_view text);

// To stderr, as a line.
void notify(std::string_view message);

// Fails, before any work is done, if `save` could not create the file.
void check_can_save(const std::string& path);

// A signal such as Ctrl-C's still ends the process, but leaves no part of the file behind.
void save(const std::string& path, const NamedArrays& arrays);

}  // namespace thaw::core
