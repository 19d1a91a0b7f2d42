#include "serve/http.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <isa-l/igzip_lib.h>

#include <charconv>
#include <memory>

#include "base/text.h"
#include "codecs/text_file.h"
#include "serve/json_writer.h"

namespace thaw::core::serve {
namespace {

constexpr size_t kLongestMessage = 2000;

int status_of(Fault fault) {
  if (fault == Fault::bad_input) return 400;
  if (fault == Fault::unsupported) return 501;
  return fault == Fault::interrupted ? 504 : 500;
}

std::string gunzip(std::string_view packed, size_t most_bytes) {
  const auto state = std::make_unique<inflate_state>();
  isal_inflate_init(state.get());
  state->crc_flag = ISAL_GZIP;
  state->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(packed.data()));
  state->avail_in = static_cast<uint32_t>(packed.size());
  std::string bytes;
  std::string block(size_t{1} << 16, '\0');
  do {
    state->next_out = reinterpret_cast<uint8_t*>(block.data());
    state->avail_out = static_cast<uint32_t>(block.size());
    require(isal_inflate(state.get()) == ISAL_DECOMP_OK, "the body is not valid gzip");
    bytes.append(block, 0, block.size() - state->avail_out);
    if (bytes.size() > most_bytes)
      throw Rejection{413, fmt::format("the body unpacks to more than {} bytes; see --max-body", most_bytes)};
  } while (state->block_state != ISAL_BLOCK_FINISH && state->avail_out == 0);
  require(state->block_state == ISAL_BLOCK_FINISH, "the body's gzip stream is cut short");
  require(state->avail_in == 0, "the body goes on after its gzip stream; send one stream");
  return bytes;
}

}  // namespace

std::optional<std::string_view> Request::header(std::string_view name) const {
  for (const auto& [key, value] : headers) {
    if (absl::EqualsIgnoreCase(key, {name.data(), name.size()})) return value;
  }
  return std::nullopt;
}

Response error_response(int status, std::string_view message) {
  Response response{status, "{\"error\": "};
  write_text(response.body, message.substr(0, kLongestMessage));
  response.body += "}\n";
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

Response current_error() {
  try {
    throw;
  } catch (const Rejection& rejection) {
    return error_response(rejection.status, rejection.message);
  } catch (const Error& error) {
    if (error.fault() == Fault::interrupted) return error_response(504, "the request passed its timeout");
    return error_response(status_of(error.fault()), error.what());
  } catch (const std::bad_alloc&) {
    return error_response(503, "the server is out of memory");
  } catch (const std::exception& error) {
    return error_response(500, fmt::format("internal error: {}", error.what()));
  }
}

std::string percent_decoded(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%') {
      const std::string_view digits = text.substr(i + 1, 2);
      require(
          std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data() == 2,
          "{} has a '%' without two hexadecimal digits", quote(text));
      i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool is_plain = absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
    encoded += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return encoded;
}

void decompress(Request& request, size_t most_bytes) {
  const std::string encoding = lowered(trimmed(request.header("content-encoding").value_or("")));
  if (encoding.empty() || encoding == "identity") return;
  if (encoding != "gzip" && encoding != "x-gzip")
    throw Rejection{415, fmt::format("the encoding {} is not supported; use gzip or none", quote(encoding))};
  request.body = gunzip(request.body, most_bytes);
}

}  // namespace thaw::core::serve
