#pragma once

#include <map>
#include <optional>

#include "formats/openvino/reader/network.h"

namespace thaw::core::openvino {

// A tensor goes by each name on its port, with or without a final ":0", and by its layer's name, with ":1" or
// ".1" for the second output.
class TensorNames {
 public:
  // Version 10 knows a tensor by its layer, and version 11 by the names on its port.
  TensorNames(const Network& network, int64_t ir_version);

  // The one to show, of a tensor and of what a Result layer reads.
  std::string shown(Port port) const;
  std::string of_result(size_t layer) const;
  // As the user typed it, less a final ":0".
  std::string shown(const std::string& typed) const;
  std::optional<Port> find(const std::string& typed) const;
  Port stored(const std::string& typed) const;  // fails, with the nearest names, if there is none

 private:
  // It is `preferred` if that is among them.
  std::string choose(Port port, const Strings& names, const std::string& preferred) const;
  std::string layer_name(Port port, char separator) const;

  const Network& network_;
  bool prefers_layers_;
  std::map<std::string, Port> ports_;
};

}  // namespace thaw::core::openvino
