#include "serve/model_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/file.h"
#include "formats/common/model_folder.h"
#include "formats/tensorflow/checkpoint.h"
#include "vision/picture_files.h"

namespace thaw::core::serve {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<fs::path>;

constexpr size_t kMostStampedFiles = 10'000;

// As nohup.out is when the server is started in the model's folder. Each load would then cause the next.
bool is_own_log(const struct stat& file) {
  struct stat log{};
  return fstat(STDERR_FILENO, &log) == 0 && log.st_dev == file.st_dev && log.st_ino == file.st_ino;
}

// Links are followed, so that pointing one elsewhere is a change.
Stamp stamp_of(Paths files) {
  Stamp stamp;
  for (size_t i = 0; i < files.size() && i < kMostStampedFiles; ++i) {
    struct stat status{};
    if (stat(files[i].c_str(), &status) != 0 || is_own_log(status)) continue;
    if (S_ISDIR(status.st_mode)) {
      std::ranges::copy(entries_of(files[i]), std::back_inserter(files));
    } else {
      stamp += fmt::format("{} {} {} {} {}.{}\n", files[i].string(), status.st_ino, status.st_mode,
                           status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
  }
  return stamp;
}

// The graph, index and shards of the checkpoint that `path` is the prefix of, or one of those files.
Paths checkpoint_parts(const fs::path& path) {
  const std::string name = path.filename();
  const std::string prefix = has_ending(path, {".meta"}) ? path.stem().string() : checkpoint_prefix(name);
  // Any other model's folder is not listed, as it may be large.
  if (std::error_code error;
      prefix == name && fs::exists(path, error) && !fs::exists(path.string() + ".meta", error))
    return {};
  Paths parts = entries_of(path.has_parent_path() ? path.parent_path() : ".");
  std::erase_if(parts, [&](const fs::path& part) {
    return checkpoint_prefix(part.filename()) != prefix && part.filename() != prefix + ".meta";
  });
  return parts;
}

// With the files that go with it by their names.
Paths with_companions(const fs::path& file) {
  if (std::error_code error; fs::is_directory(file, error)) return {file};
  const fs::path folder = file.parent_path();
  const std::string name = file.filename();
  if (has_ending(file, {".xml"}))
    return {file, fs::path(file).replace_extension(".bin"), fs::path(file).replace_extension(".BIN")};
  if (name == "saved_model.pb" || name == "saved_model.pbtxt")
    return {file, folder / "variables", folder / "assets"};
  if (name == "config.json") return {file, folder / "model.weights.h5", folder / "assets"};
  Paths files = checkpoint_parts(file);
  return files.empty() ? Paths{file} : files;
}

// Searches for the bytes of a tensor's "location" entry, which spares parsing the model and walking every
// graph in it. A chance match would only be one more file to look at.
Paths external_data_in(const fs::path& onnx) {
  constexpr std::string_view kKey = "\x0a\x08location\x12";
  const auto file = MappedFile::open(onnx);
  const std::string_view bytes = file->bytes();
  const ModelFolder folder(onnx);
  std::set<fs::path> found;
  for (size_t at = bytes.find(kKey); at != bytes.npos && found.size() < kMostStampedFiles;
       at = bytes.find(kKey, at)) {
    at += kKey.size();
    if (bytes.size() - at < 2) break;
    size_t length = static_cast<uint8_t>(bytes[at++]);
    // No path needs more than two bytes of a varint.
    if (length >= 128) length = length - 128 + 128 * size_t{static_cast<uint8_t>(bytes[at++])};
    const std::string name(bytes.substr(at, length));
    if (folder.could_hold(name)) found.insert(onnx.parent_path() / name);
  }
  return {found.begin(), found.end()};
}

}  // namespace

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

Stamp ModelFiles::stamp(const fs::path& model) {
  Stamp all = stamp_of(with_companions(model));
  if (all.empty()) return all;
  if (has_ending(model, {".onnx"})) all += stamp_of(external_data(model));
  for (const std::string& path : shared_) {
    if (!path.empty()) all += stamp_of(with_companions(path));
  }
  return all;
}

const Paths& ModelFiles::external_data(const fs::path& onnx) {
  const Stamp now = stamp_of({onnx});
  try {
    if (now != searched_) external_data_ = external_data_in(onnx);
    searched_ = now;
  } catch (const Error&) {
    // The load says what is wrong with the file.
  }
  return external_data_;
}

}  // namespace thaw::core::serve
