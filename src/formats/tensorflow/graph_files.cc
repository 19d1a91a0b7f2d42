// Finds the graph in a folder, or beside a checkpoint.
#include <filesystem>

#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/saved_model.h"
#include "formats/tensorflow/signatures.h"
#include "formats/tensorflow/sorted_table.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

// The file of the SavedModel or the session bundle that is this very folder; else empty.
std::string export_in(const fs::path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt", "export.meta"}) {
    if (is_there(folder / name)) return folder / name;
  }
  if (is_there(folder / "saved_model.cpb"))
    refuse("a SavedModel in chunks (saved_model.cpb) is not supported");
  return {};
}

std::string newest_export_in(const fs::path& folder) {
  Strings numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.find_first_not_of("0123456789") == std::string::npos && !export_in(entry->path()).empty())
      numbers.push_back(name);
  }
  return numbers.empty() ? "" : export_in(folder / std::ranges::max(numbers, is_naturally_before));
}

std::string graph_beside(const std::string& prefix) {
  require(
      is_there(prefix + ".meta"),
      "it is a checkpoint, which holds only weights; name the graph as the model, and this with --weights");
  return prefix + ".meta";
}

}  // namespace

std::string find_graph_file(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) {
    if (std::string file = export_in(path); !file.empty()) return file;
    if (std::string file = newest_export_in(path); !file.empty()) return file;
    require(!checkpoints_in(path).empty(),
            "the folder holds no saved_model.pb, numbered export or checkpoint; name the model's own file or "
            "folder");
    return graph_beside(find_checkpoint(path));
  }
  // Only a shard of raw bytes cannot be told by its content.
  if (fs::is_regular_file(path, error) && !is_data_shard(path) && !SortedTable::is_table(path)) return path;
  return is_checkpoint(checkpoint_prefix(path)) ? graph_beside(checkpoint_prefix(path)) : path;
}

}  // namespace thaw::core
