#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "vision/picture_files.h"

namespace thaw::core {

// The real path of a folder that is spelled as in a PictureList. Empty if it is not there.
std::string real_folder(const std::string& spelled);

// Where the folders in a job's lines are. A line spells its folder as the user did, and that may since have
// come to lead elsewhere, as from another working folder.
class FolderRecord {
 public:
  // `pictures` are those of this run, and must outlive it.
  FolderRecord(const std::string& job_file, const PictureList& pictures);

  // Throws a nlohmann::json::exception for anything that `updated` does not give.
  void load(const nlohmann::json& recorded);
  // Whether this run has a folder that no earlier one had.
  bool has_new_folder() const { return !new_folders_.empty(); }
  // The real path of the folder that a line spells so; empty if that is gone.
  const std::string& folder_of_line(const std::string& spelled);
  // Of the lines' folders and this run's. Fails if one spelling would stand for two folders.
  nlohmann::json updated() const;

 private:
  using Witnesses = std::map<std::string, std::string>;  // the checksums of a few pictures, by their names
  struct Place {
    std::string absolute;
    std::string from_job;
    Witnesses witnesses;
  };

  std::string find(const std::string& spelled, const Place& place) const;
  Place place_of(const std::string& real, Witnesses witnesses) const;

  std::string job_file_;
  std::filesystem::path job_folder_;
  const PictureList& pictures_;
  std::set<std::string> fed_folders_;  // real paths, as are the next
  std::set<std::string> new_folders_;
  // All three by spelling.
  std::map<std::string, Place> recorded_;
  std::map<std::string, std::string> found_;
  std::map<std::string, std::string> of_lines_;
};

}  // namespace thaw::core
