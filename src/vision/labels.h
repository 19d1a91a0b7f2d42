#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace thaw::core {

// The names of a model's classes.
struct Labels {
  std::map<int64_t, std::string> names;
  bool is_numbered = false;  // by the file itself, rather than by the order of the names

  // These labels for a model with that many classes. With 1,001 classes and 1,000 names, class 0 is the
  // background. Fails on any other mismatch, except that numbered names may leave classes out.
  Labels fitted_to(int64_t classes) const;
};

// One name a line; a table of names and numbers, in either order; or JSON: a list of names, or an object from
// numbers to names or from names to numbers; or the Object Detection API's label map.
Labels parse_labels(std::string_view bytes);

}  // namespace thaw::core
