#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace thaw::core::serve {

// By their numbers, the highest first.
using VersionFolders = std::map<int64_t, std::string, std::greater<>>;

VersionFolders numbered_folders(const std::string& base);
// Not for a model's own folder that merely has another with a name such as 2024.
bool has_versions(const std::string& base);
// The one model file of a version's folder; else the folder, as for a SavedModel or a checkpoint. Fails if
// there are several.
std::string model_in(const std::string& folder);

}  // namespace thaw::core::serve
