#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Requests and responses, apart from any socket.

namespace thaw::core::serve {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  // `name` is in lower case, and matches any.
  std::optional<std::string_view> header(std::string_view name) const;

  std::string method;
  std::string target;
  Headers headers;
  std::string body;
};

struct Response {
  int status = 200;
  std::string body;
  std::string_view type = "application/json";
  Headers headers;
};

// Thrown for a status that no Fault stands for.
struct Rejection {
  int status;
  std::string message;
};

// {"error": message}.
Response error_response(int status, std::string_view message);
// Of the exception that is being handled.
Response current_error();

// Fails on a '%' without two hexadecimal digits.
std::string percent_decoded(std::string_view text);
// Leaves only letters, digits, '-', '_' and '.' as they are.
std::string percent_encoded(std::string_view text);

// Undoes the request's Content-Encoding, for a body of at most `most_bytes`.
void decompress(Request& request, size_t most_bytes);

}  // namespace thaw::core::serve
