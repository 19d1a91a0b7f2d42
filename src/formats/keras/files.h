#pragma once

#include <optional>

#include "formats/import.h"

// The three ways in which Keras saves a model. Each takes the weights from `options.weights` if that is
// given.

namespace thaw::core::keras {

Imported import_hdf5(std::string_view bytes, const ImportOptions& options);
Imported import_archive(std::string_view bytes, const ImportOptions& options);
Imported import_json(const std::string& path, std::string_view bytes, const ImportOptions& options);

// The JSON file, if `path` is a folder with the content of a .keras archive.
std::optional<std::string> config_in_folder(const std::string& path);

}  // namespace thaw::core::keras
