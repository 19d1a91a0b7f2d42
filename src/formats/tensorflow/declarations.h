#pragma once

#include <map>
#include <string>
#include <vector>

namespace thaw::core {

// What a SavedModel says of a signature that running it does not need.
struct Declaration {
  std::string method;
  std::map<std::string, std::string> inputs;  // from each key to its tensor in the graph
  std::map<std::string, std::string> outputs;
};
using Declarations = std::map<std::string, Declaration>;

// Of the SavedModel at `path`, a file or a folder.
Declarations read_declarations(const std::string& path, const std::vector<std::string>& tags);

}  // namespace thaw::core
