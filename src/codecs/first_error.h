#pragma once

#include <google/protobuf/io/tokenizer.h>

#include "base/error.h"
#include "base/text.h"

namespace thaw::core {

// Keeps what protobuf's text parser would otherwise log.
struct FirstError final : google::protobuf::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, printable(message));
  }
  std::string text;
};

}  // namespace thaw::core
