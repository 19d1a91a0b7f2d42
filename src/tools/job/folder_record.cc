#include "tools/job/folder_record.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/plan/container.h"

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

// Empty for a picture that cannot be read.
std::string checksum_of(const fs::path& picture) {
  try {
    return fmt::format("{:016x}", plan::checksum(MappedFile::open(picture)->bytes()));
  } catch (const Error&) {
    return "";
  }
}

// Just past the pictures from `first` on that share its folder.
size_t end_of_folder(const PictureList& pictures, size_t first) {
  size_t end = first + 1;
  while (end < pictures.size() && pictures.folder(end) == pictures.folder(first)) ++end;
  return end;
}

}  // namespace

std::string real_folder(const std::string& spelled) {
  std::error_code absent;
  return fs::canonical(spelled + ".", absent);
}

FolderRecord::FolderRecord(const std::string& job_file, const PictureList& pictures)
    : job_file_(job_file),
      job_folder_(real_folder(fs::path(job_file).remove_filename())),
      pictures_(pictures) {
  for (size_t first = 0; first < pictures.size(); first = end_of_folder(pictures, first))
    fed_folders_.insert(real_folder(pictures.folder(first)));
  fed_folders_.erase("");
  new_folders_ = fed_folders_;
}

void FolderRecord::load(const Json& recorded) {
  for (const Json& entry : recorded) {
    const std::string spelled = path_from_json(entry.at("spelled"));
    Place& place = recorded_[spelled];
    place = {path_from_json(entry.at("absolute")), path_from_json(entry.at("from_job"))};
    for (const Json& witness : entry.at("witnesses"))
      place.witnesses[path_from_json(witness.at(0))] = witness.at(1).get<std::string>();
    new_folders_.erase(found_[spelled] = find(spelled, place));
  }
}

std::string FolderRecord::find(const std::string& spelled, const Place& place) const {
  std::string same_place = real_folder(place.absolute + "/");
  if (fed_folders_.contains(same_place)) return same_place;
  // It may have been moved or copied, with the job's file or with the working folder. Its pictures tell.
  for (const std::string& other : {real_folder(job_folder_ / place.from_job / ""), real_folder(spelled)}) {
    const auto is_there = [&](const auto& witness) {
      return checksum_of(fs::path(other) / witness.first) == witness.second;
    };
    if (fed_folders_.contains(other) && !place.witnesses.empty() &&
        std::ranges::all_of(place.witnesses, is_there))
      return other;
  }
  // A folder that has lost its pictures counts as gone.
  const bool has_pictures = std::ranges::any_of(place.witnesses, [&](const auto& witness) {
    std::error_code absent;
    return fs::exists(fs::path(place.absolute) / witness.first, absent);
  });
  return has_pictures ? same_place : "";
}

const std::string& FolderRecord::folder_of_line(const std::string& spelled) {
  const auto [entry, is_new] = of_lines_.try_emplace(spelled);
  if (is_new) entry->second = found_.contains(spelled) ? found_.at(spelled) : real_folder(spelled);
  return entry->second;
}

FolderRecord::Place FolderRecord::place_of(const std::string& real, Witnesses witnesses) const {
  return {real, fs::path(real).lexically_relative(job_folder_), std::move(witnesses)};
}

Json FolderRecord::updated() const {
  std::map<std::string, Place> places;
  for (const auto& [spelled, real] : of_lines_) {
    if (const auto known = recorded_.find(spelled); known != recorded_.end())
      places[spelled] = real.empty() ? known->second : place_of(real, known->second.witnesses);
  }
  for (size_t first = 0, end = 0; first < pictures_.size(); first = end) {
    end = end_of_folder(pictures_, first);
    const std::string& spelled = pictures_.folder(first);
    const std::string real = real_folder(spelled);
    if (real.empty()) continue;
    if (of_lines_.contains(spelled) && of_lines_.at(spelled) != real && recorded_.contains(spelled)) {
      fail(
          "in {}, the folder of {} is {}, and here it is {}; give this one by its full path, or choose "
          "another "
          "file for --jsonl",
          quote(job_file_), quote(pictures_[first]), quote(recorded_.at(spelled).absolute), quote(real));
    }
    Witnesses witnesses;
    for (const size_t i : {first, (first + end) / 2, end - 1}) {
      if (const std::string sum = checksum_of(pictures_[i]); !sum.empty())
        witnesses.emplace(pictures_.name(i), sum);
    }
    places[spelled] = place_of(real, std::move(witnesses));
  }

  Json entries = Json::array();
  for (const auto& [spelled, place] : places) {
    Json witnesses = Json::array();
    for (const auto& [name, sum] : place.witnesses)
      witnesses.push_back(Json::array({path_to_json(name), sum}));
    entries.push_back({{"spelled", path_to_json(spelled)},
                       {"absolute", path_to_json(place.absolute)},
                       {"from_job", path_to_json(place.from_job)},
                       {"witnesses", std::move(witnesses)}});
  }
  return entries;
}

}  // namespace thaw::core
