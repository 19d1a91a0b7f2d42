#include "serve/version_folders.h"

#include <charconv>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/keras/files.h"
#include "formats/plan/container.h"
#include "formats/recognise.h"
#include "serve/model_files.h"
#include "vision/picture_files.h"

namespace thaw::core::serve {
namespace {

namespace fs = std::filesystem;

bool is_model_folder(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / "saved_model.pb", error) || fs::exists(folder / "saved_model.pbtxt", error) ||
         keras::config_in_folder(folder);
}

bool has_model_ending(const fs::path& file) {
  return has_ending(file, {".thaw", ".onnx", ".xml", ".h5", ".hdf5", ".keras", ".pb"});
}

// It goes with a model, and would pass for one.
bool is_companion(const fs::path& file) {
  const std::string name = lowered(file.filename().string());
  return name == "fingerprint.pb" || name == "keras_metadata.pb" || name.ends_with(".weights.h5");
}

bool holds_model(const fs::path& file) {
  try {
    const auto mapped = MappedFile::open(file);
    if (!plan::has_magic(mapped->bytes())) recognise(mapped->bytes());
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

VersionFolders numbered_folders(const std::string& base) {
  VersionFolders folders;
  for (const fs::path& entry : entries_of(base)) {
    const std::string name = entry.filename();
    int64_t number = 0;
    std::error_code error;
    if (name.find_first_not_of("0123456789") == name.npos && fs::is_directory(entry, error) &&
        std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc()) {
      folders[number] = entry;
    }
  }
  return folders;
}

bool has_versions(const std::string& base) {
  const VersionFolders folders = numbered_folders(base);
  if (!is_model_folder(base)) return !folders.empty();
  return std::ranges::any_of(folders, [](const auto& version) { return is_model_folder(version.second); });
}

std::string model_in(const std::string& folder) {
  std::vector<fs::path> files = entries_of(folder);
  const auto is_meta_graph = [](const fs::path& file) { return has_ending(file, {".meta"}); };
  if (is_model_folder(folder) || std::ranges::any_of(files, is_meta_graph)) return folder;
  std::erase_if(files, is_companion);
  // Endings come first, so that a damaged model gets its own message and raw weights are not taken for one.
  if (std::ranges::any_of(files, has_model_ending)) std::erase_if(files, std::not_fn(has_model_ending));
  if (files.size() != 1 || !has_model_ending(files[0])) std::erase_if(files, std::not_fn(holds_model));
  Strings names;
  for (const fs::path& file : files) names.push_back(file.filename());
  require(names.size() <= 1, "the folder holds several models, and a version is one: {}",
          printable(join(names)));
  return names.empty() ? folder : (fs::path(folder) / names[0]).string();
}

}  // namespace thaw::core::serve
