#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "ir/attrs.h"

namespace thaw::core {

struct EncodedExamples {
  Strings serialized;
  std::set<std::string> unread_features;  // in the file, but not in `types`
};

// Makes a tf.Example of each line of JSON, such as {"inputs": [5, 2, 1]}, with the features' given types.
EncodedExamples encode_examples(std::string_view jsonl, const std::map<std::string, DType>& types);

}  // namespace thaw::core
