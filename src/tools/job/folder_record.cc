#include "tools/job/folder_record.h"

#include "base/error.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

using Json = nlohmann::json;
using Bytes = std::vector<uint8_t>;

// A string of JSON must be UTF-8, and a path need not be.
Json path_to_json(const std::string& path) {
  return is_utf8(path) ? Json(path) : Json(Bytes(path.begin(), path.end()));
}

std::string path_from_json(const Json& path) {
  if (path.is_string()) return path;
  const auto bytes = path.get<Bytes>();
  return {bytes.begin(), bytes.end()};
}

}  // namespace

std::string real_folder(const std::string& spelled) {
  std::error_code absent;
  return fs::canonical(spelled + ".", absent);
}

FolderRecord::FolderRecord(const std::string& job_file)
    : job_file_(job_file), job_folder_(real_folder(fs::path(job_file).remove_filename())) {}

void FolderRecord::load(const Json& recorded) {
  for (const Json& entry : recorded) {
    places_[path_from_json(entry.at("spelled"))] = {path_from_json(entry.at("absolute")),
                                                    path_from_json(entry.at("from_job"))};
  }
}

Json FolderRecord::to_json() const {
  Json entries = Json::array();
  for (const auto& [spelled, place] : places_) {
    entries.push_back({{"spelled", path_to_json(spelled)},
                       {"absolute", path_to_json(place.absolute)},
                       {"from_job", path_to_json(place.from_job)}});
  }
  return entries;
}

std::string FolderRecord::meaning(const std::string& spelled, const Place& place) const {
  const std::string stayed = real_folder(place.absolute + "/");
  const std::string moved = real_folder(job_folder_ / place.from_job / "");
  return moved.empty() || (!stayed.empty() && stayed == real_folder(spelled)) ? stayed : moved;
}

std::map<std::string, std::string> FolderRecord::meanings() const {
  std::map<std::string, std::string> all;
  for (const auto& [spelled, place] : places_) all[spelled] = meaning(spelled, place);
  return all;
}

void FolderRecord::add(const PictureList& pictures) {
  for (size_t i = 0; i < pictures.size(); ++i) {
    const std::string& spelled = pictures.folder(i);
    if (i > 0 && spelled == pictures.folder(i - 1)) continue;
    const std::string real = real_folder(spelled);
    const auto known = places_.find(spelled);
    if (known != places_.end() && meaning(spelled, known->second) != real) {
      fail(
          "in {}, the folder of {} is {}, and here it is {}; spell this one in another way, as by its full "
          "path, or delete {} if they have the same pictures",
          quote(job_file_), quote(pictures[i]), quote(known->second.absolute), quote(real),
          quote(job_file_ + ".job"));
    }
    if (!real.empty()) places_[spelled] = {real, fs::path(real).lexically_relative(job_folder_)};
  }
}

}  // namespace thaw::core
