// Finds a checkpoint from whatever part of it the user named.
#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "checkpoint.pb.h"
#include "codecs/message.h"
#include "formats/common/model_folder.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/sorted_table.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDataShard = ".data-#####-of-#####";

// `path` without an ending that has this form, in which '#' stands for a digit or a '?'; else empty.
std::string without_ending(std::string_view path, std::string_view form) {
  const auto fits = [](char given, char wanted) {
    return wanted == '#' ? (given >= '0' && given <= '9') || given == '?' : given == wanted;
  };
  if (path.size() <= form.size()) return {};
  const size_t stem = path.size() - form.size();
  return std::ranges::equal(path.substr(stem), form, fits) ? std::string(path.substr(0, stem)) : "";
}

// A link may lead out of the folder, so a search does not look into one.
bool is_link(const fs::path& file) {
  std::error_code error;
  return fs::is_symlink(file, error);
}

bool is_regular(const fs::path& file) {
  std::error_code error;
  return fs::is_regular_file(file, error);
}

// With the links to anything that exists, so that the caller checks where each one leads.
Strings files_in(const fs::path& folder) {
  Strings files;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored) || (entry->is_symlink(ignored) && entry->exists(ignored)))
      files.push_back(folder / entry->path().filename());
  }
  std::ranges::sort(files);
  return files;
}

// The checkpoint that a Saver's "checkpoint" file calls the latest. Its folder is the training machine's, so
// only the name counts.
std::string latest_checkpoint(const fs::path& state_file) {
  if (!is_regular(state_file)) return {};
  const auto file = MappedFile::open(state_file);
  if (!is_text(file->bytes()) || !contains(file->bytes(), "model_checkpoint_path")) return {};
  proto::CheckpointState state;
  parse_message(*file, "list of checkpoints", state);
  const std::string& recorded = state.model_checkpoint_path();
  const std::string prefix =
      checkpoint_prefix(state_file.parent_path() / recorded.substr(recorded.find_last_of("/\\") + 1));
  return is_checkpoint(prefix) ? prefix : "";
}

std::string checkpoint_in(const fs::path& folder) {
  if (const fs::path state_file = folder / "checkpoint"; !is_link(state_file)) {
    if (std::string latest = latest_checkpoint(state_file); !latest.empty()) return latest;
  }
  if (std::string own = own_checkpoint(folder / "saved_model.pb"); !own.empty()) return own;
  const Strings found = checkpoints_in(folder);
  require(!found.empty(), "the folder {} holds no checkpoint", quote(folder.string()));
  require(found.size() == 1, "the folder {} holds several checkpoints; choose one with --weights: {}",
          quote(folder.string()), printable(join(found)));
  return found.front();
}

}  // namespace

std::string checkpoint_prefix(const std::string& file) {
  for (const char* form : {".index", kDataShard, "-#####-of-#####"}) {
    if (std::string prefix = without_ending(file, form); !prefix.empty()) return prefix;
  }
  return file;
}

bool is_data_shard(std::string_view file) { return !without_ending(file, kDataShard).empty(); }

Strings checkpoints_in(const std::string& folder) {
  std::set<std::string> found;
  for (const std::string& file : files_in(folder)) {
    if (checkpoint_prefix(file) != file || (!is_link(file) && SortedTable::is_table(file)))
      found.insert(checkpoint_prefix(file));
  }
  return {found.begin(), found.end()};
}

Strings checkpoint_files(const std::string& prefix) {
  const fs::path path(prefix);
  Strings files = files_in(path.parent_path());
  std::erase_if(files, [&](const std::string& file) {
    return fs::path(checkpoint_prefix(file)).filename() != path.filename();
  });
  // A V1 checkpoint in one file has no ending. A link of that name is taken for it unless there are other
  // parts.
  const bool is_alone = files.size() == 1;
  std::erase_if(files, [&](const std::string& file) {
    if (checkpoint_prefix(file) != file) return false;
    return is_link(file) ? !is_alone || !is_regular(file) : !SortedTable::is_table(file);
  });
  return files;
}

bool is_single_file(const Strings& files) {
  return files.size() == 1 && checkpoint_prefix(files[0]) == files[0];
}

bool is_checkpoint(const std::string& prefix) { return !checkpoint_files(prefix).empty(); }

std::string own_checkpoint(const std::string& saved_model_file) {
  const fs::path prefix = fs::path(saved_model_file).parent_path() / kOwnCheckpoint;
  // A folder that is a link is checked before it is listed.
  return ModelFolder(saved_model_file).holds(fs::path(kOwnCheckpoint).parent_path()) && is_checkpoint(prefix)
             ? prefix
             : "";
}

std::string find_checkpoint(const std::string& path) {
  for (const std::string& prefix : {checkpoint_prefix(path), path, without_ending(path, ".meta")}) {
    const Strings files = prefix.empty() ? Strings() : checkpoint_files(prefix);
    // The user's own path is followed wherever it leads.
    if (prefix == path && is_single_file(files) ? SortedTable::is_table(path) : !files.empty()) return prefix;
  }
  std::error_code error;
  if (fs::is_directory(path, error)) return checkpoint_in(path);
  if (std::string latest = latest_checkpoint(path); !latest.empty()) return latest;
  require(!fs::exists(path, error), "{} is not a TensorFlow checkpoint, or it is cut short", quote(path));
  fail("there is no checkpoint at {}: neither {} nor a V1 file of that name exists", quote(path),
       quote(path + ".index"));
}

}  // namespace thaw::core
