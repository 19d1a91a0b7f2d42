#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "vision/picture_files.h"

namespace thaw::core {

// The real path of a folder that is spelled as in a PictureList. Empty if it is not there.
std::string real_folder(const std::string& spelled);

// Where the folders in a job's lines are. A line spells its folder as the user did, and that may since have
// come to lead elsewhere, as from another working folder.
class FolderRecord {
 public:
  explicit FolderRecord(const std::string& job_file);

  // Throws a nlohmann::json::exception for anything that `to_json` does not give.
  void load(const nlohmann::json& recorded);
  nlohmann::json to_json() const;

  // For each spelling, the real path of the folder that it stood for; empty if that is gone.
  std::map<std::string, std::string> meanings() const;
  // Fails if the list has a spelling that stands for another folder, as the lines would be ambiguous.
  void add(const PictureList& pictures);

 private:
  // By the second, a folder is known after it was moved or copied together with the job's file.
  struct Place {
    std::string absolute;
    std::string from_job;
  };

  std::string meaning(const std::string& spelled, const Place& place) const;

  std::string job_file_;
  std::filesystem::path job_folder_;
  std::map<std::string, Place> places_;
};

}  // namespace thaw::core
