#pragma once

#include "formats/tensorflow/entry.h"

namespace thaw::core {

// Where import cuts a graph, once the request and the options are applied.
struct Boundary {
  struct End {
    std::string name;
    Port port;
    Type type;
    Tensor fallback;  // what an input is when it is not fed
  };

  std::vector<End> inputs;
  std::vector<End> outputs;
  std::map<Port, Tensor> constants;  // from --set, and the paths of assets
  std::unique_ptr<Graph> lowered;    // with its variables unbound
};

Boundary find_boundary(const SourceModel& model, const EntryRequest& request, const ImportOptions& options,
                       ImportReport& report);

}  // namespace thaw::core
