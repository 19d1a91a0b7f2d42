#pragma once

#include <memory>

#include "serve/http.h"

namespace thaw::core::serve {

// Parses one HTTP request from bytes as they arrive.
class IncomingRequest {
 public:
  IncomingRequest();
  ~IncomingRequest();

  // Takes what it can off the front of `bytes`, and stops once at the end of the header. What it finds of the
  // body is valid as long as those bytes, and there may be more after it. Throws a Rejection on bad HTTP.
  std::string_view parse(std::string_view& bytes);

  bool has_header() const;
  bool is_complete() const;
  // These need the header. The request has no body.
  Request& request();
  bool keeps_alive() const;
  bool awaits_continue() const;
  uint64_t declared_bytes() const;  // 0 if it comes in chunks

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
};

// What every response starts with.
constexpr std::string_view kResponseStart = "HTTP/1.1 ";

// The start of a response, up to its body.
std::string response_header(const Response& response, bool keeps_alive);

}  // namespace thaw::core::serve
