#pragma once

#include <string>

#include "tools/run.h"

namespace thaw::core {

// Where --draw writes: a file for one picture, and otherwise a folder.
class Drawings {
 public:
  // Fails, before any work is done, if a drawing would replace a picture or another drawing.
  Drawings(std::string path, const Feeds& feeds);

  bool has(const std::string& picture) const;
  void save(const Result& result) const;

 private:
  void check_targets(const PictureList& pictures) const;
  std::string path_for(const std::string& picture) const;

  std::string path_;
  bool is_folder_;
};

}  // namespace thaw::core
