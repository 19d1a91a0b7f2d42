#include "serve/access.h"

#include <arpa/inet.h>

#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core::serve {
namespace {

// Its time depends on the length of the guess alone.
bool is_secret(std::string_view guess, std::string_view secret) {
  volatile size_t differences = guess.size() ^ secret.size();
  for (size_t i = 0; i < guess.size(); ++i)
    differences = differences | static_cast<uint8_t>(guess[i] ^ secret[i % secret.size()]);
  return differences == 0;
}

// Of "name", "name:80" or "[::1]:80".
std::string without_port(std::string_view host) {
  return lowered(host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':')));
}

// No site can make an address, or a name under localhost, its own.
bool cannot_be_rebound(const std::string& name) {
  in6_addr address;
  return name == "localhost" || name.ends_with(".localhost") ||
         inet_pton(AF_INET, name.c_str(), &address) == 1 || inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

bool is_allowed(const std::string& name, const Options& options) {
  return std::ranges::count(options.allowed_hosts, name) > 0;
}

}  // namespace

bool is_loopback(std::string_view host) { return host.starts_with("127.") || host == "::1"; }

void check_token(const Request& request, const Options& options) {
  if (options.token.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = request.header("authorization").value_or("");
  if (lowered(given.substr(0, kScheme.size())) != kScheme ||
      !is_secret(trimmed(given.substr(kScheme.size())), options.token)) {
    throw Rejection{401, "this server needs its token, in the header 'Authorization: Bearer TOKEN'"};
  }
}

void check_site(const Request& request, const Options& options) {
  if (!options.token.empty()) return;
  const std::string host = lowered(request.header("host").value_or("localhost"));
  const std::string name = without_port(host);
  if (is_loopback(options.host) && !cannot_be_rebound(name) && !is_allowed(name, options)) {
    throw Rejection{403, fmt::format("this server does not answer to the name {}; start it with --allow-host "
                                     "or --token-file",
                                     quote(name))};
  }
  const std::optional<std::string_view> origin = request.header("origin");
  if (!origin) return;
  const size_t scheme = origin->find("://");
  const std::string site = scheme == origin->npos ? "" : lowered(origin->substr(scheme + 3));
  if (site.empty() || (site != host && !is_allowed(without_port(site), options))) {
    throw Rejection{403, fmt::format("this server does not answer the pages of {}; start it with "
                                     "--allow-host or --token-file",
                                     quote(*origin))};
  }
}

}  // namespace thaw::core::serve
