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

// A bar on stderr, if that is a terminal. It stays until it is hidden or something else is written.
void show_progress(size_t done, size_t total);
// The same, but a line every ten seconds where stderr is no terminal.
void show_or_log_progress(size_t done, size_t total);
void hide_progress();

// Fails, before any work is done, if `save` could not create the file.
void check_can_save(const std::string& path);

// A signal such as Ctrl-C's still ends the process, but leaves no part of the file behind.
void save(const std::string& path, const NamedArrays& arrays);
// Once the last file of a command is there, --timeout and --max-memory no longer end it.
void save(const std::string& path, std::string_view bytes, bool is_last = true);

}  // namespace thaw::core
