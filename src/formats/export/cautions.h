#pragma once

#include <functional>
#include <map>
#include <set>

#include "ir/graph.h"

namespace thaw::core::exporting {

// Where a written model does not do all that its source does, though it is still worth writing.
class Cautions {
 public:
  // With those that every format has for this portable graph.
  explicit Cautions(const Graph& graph);

  void add(std::string_view caution, const std::string& name);
  // One message for each kind. `warn` may be empty.
  void report(const std::function<void(std::string_view)>& warn) const;

 private:
  std::map<std::string, std::set<std::string>> names_;
};

}  // namespace thaw::core::exporting
