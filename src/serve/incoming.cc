#include "serve/incoming.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/error.h"
#include "codecs/text_file.h"

namespace thaw::core::serve {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

// Also for the line before a chunk, and the fields after the last.
constexpr size_t kMostHeaderBytes = 16 << 10;

}  // namespace

class IncomingRequest::Parser : public http::basic_parser<true> {
 public:
  Parser() {
    header_limit(kMostHeaderBytes);
    body_limit(UINT64_MAX);  // the connection has its own
  }

  Request request;
  std::string_view found;
  bool is_old = false;
  bool has_header = false;
  size_t header_bytes = 0;

 private:
  void on_request_impl(http::verb /*verb*/, string_view method, string_view target, int version,
                       error_code& /*error*/) override {
    request.method = std::string(method);
    request.target = std::string(target);
    is_old = version < 11;
  }
  void on_field_impl(http::field /*field*/, string_view name, string_view value,
                     error_code& /*error*/) override {
    if (!has_header) request.headers.emplace_back(name, value);
  }
  void on_header_impl(error_code& /*error*/) override { has_header = true; }
  size_t on_body_impl(string_view body, error_code& /*error*/) override {
    found = {body.data(), body.size()};
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, string_view body, error_code& error) override {
    return on_body_impl(body, error);
  }
  void on_response_impl(int /*code*/, string_view /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, string_view /*extensions*/, error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}
};

IncomingRequest::IncomingRequest() : parser_(std::make_unique<Parser>()) {}
IncomingRequest::~IncomingRequest() = default;

std::string_view IncomingRequest::parse(std::string_view& bytes) {
  const bool had_header = has_header();
  parser_->found = {};
  error_code error;
  const size_t used = parser_->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  bytes.remove_prefix(used);
  if (!had_header) parser_->header_bytes += used;
  const size_t pending = error == http::error::need_more ? bytes.size() : 0;
  if (error == http::error::header_limit ||
      (had_header ? 0 : parser_->header_bytes) + pending > kMostHeaderBytes)
    throw Rejection{431, fmt::format("the header is longer than {} bytes", kMostHeaderBytes)};
  if (error && error != http::error::need_more)
    throw Rejection{
        400, fmt::format("the request is not HTTP/1.1 ({}); gRPC and TLS are not offered", error.message())};
  // Otherwise the body would be taken for the next request.
  if (!had_header && has_header() && request().header("transfer-encoding") && !parser_->chunked())
    throw Rejection{400, "the only Transfer-Encoding is chunked"};
  return parser_->found;
}

bool IncomingRequest::has_header() const { return parser_->has_header; }
bool IncomingRequest::is_complete() const { return parser_->is_done(); }
Request& IncomingRequest::request() { return parser_->request; }
bool IncomingRequest::keeps_alive() const { return parser_->keep_alive(); }
uint64_t IncomingRequest::declared_bytes() const { return parser_->content_length().value_or(0); }

bool IncomingRequest::awaits_continue() const {
  return !parser_->is_old && !is_complete() &&
         lowered(parser_->request.header("expect").value_or("")) == "100-continue";
}

std::string response_header(const Response& response, bool keeps_alive) {
  std::string header = fmt::format(
      "{}{} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n"
      "X-Content-Type-Options: nosniff\r\n",
      kResponseStart, response.status,
      std::string(http::obsolete_reason(static_cast<http::status>(response.status))), response.type,
      response.body.size(), keeps_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers) header += fmt::format("{}: {}\r\n", name, value);
  return header + "\r\n";
}

}  // namespace thaw::core::serve
