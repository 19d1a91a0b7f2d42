#include "serve/server.h"

#include <sys/resource.h>

#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/text.h"
#include "serve/access.h"
#include "serve/connection.h"
#include "serve/incoming.h"

namespace thaw::core::serve {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kMostConnections = 1024;
constexpr size_t kSpareDescriptors = 64;  // for loading a version
constexpr std::chrono::milliseconds kSweepInterval{50};

size_t most_connections() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<size_t>(limit.rlim_cur, 2 * kSpareDescriptors, kMostConnections + kSpareDescriptors) -
         kSpareDescriptors;
}

// Accepts connections, holds them to their deadlines, and drains them.
class Listener {
 public:
  Listener(Hub& hub, tcp::acceptor& acceptor)
      : hub_(hub), acceptor_(acceptor), timer_(hub.io), signals_(hub.io, SIGTERM, SIGINT) {
    acceptor_.non_blocking(true);
    signals_.async_wait([this](error_code /*error*/, int /*signal*/) { drain(); });
    sweep();
  }

 private:
  // False if it stopped for another reason than that nobody waits, such as a lack of descriptors.
  bool accept_waiting() {
    for (size_t i = 0; i < kMostConnections; ++i) {
      error_code error;
      tcp::socket socket(hub_.io);
      acceptor_.accept(socket, error);
      if (error) return error == asio::error::would_block;
      socket.set_option(tcp::no_delay(true), error);
      if (hub_.connections.size() >= most_ && !make_room()) {
        const Response full = error_response(503, "the server has all the connections that it can");
        const std::string text = response_header(full, false) + full.body;
        ::send(socket.native_handle(), text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        continue;
      }
      const auto connection = std::make_shared<Connection>(hub_, std::move(socket));
      hub_.connections.insert(connection);
      hub_.service.metrics().connections = std::ssize(hub_.connections);
      connection->await_request();
    }
    return true;
  }

  void listen() {
    is_listening_ = true;
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](error_code error) {
      is_listening_ = false;
      if (!error && accept_waiting()) listen();
    });
  }

  // So that connections which send nothing cannot keep others out.
  bool make_room() {
    Connection* oldest = nullptr;
    for (const auto& each : hub_.connections) {
      if (each->useless_since() && (!oldest || each->useless_since() < oldest->useless_since()))
        oldest = each.get();
    }
    if (oldest) oldest->close();
    return oldest != nullptr;
  }

  void sweep() {
    timer_.expires_after(kSweepInterval);
    timer_.async_wait([this](error_code /*error*/) { sweep(); });
    if (!is_listening_ && !hub_.is_draining) listen();
    const Clock::time_point now = Clock::now();
    for (const auto& each : std::vector(hub_.connections.begin(), hub_.connections.end())) each->check(now);
    if (hub_.is_draining && hub_.connections.empty()) hub_.io.stop();
  }

  void drain() {
    signals_.async_wait([this](error_code /*error*/, int /*signal*/) { hub_.io.stop(); });
    hub_.is_draining = true;
    accept_waiting();  // to their clients these are open already
    acceptor_.close();
    for (const auto& each : hub_.connections) each->start_draining();
    hub_.service.options().log("stopping once the requests in hand are answered");
  }

  Hub& hub_;
  tcp::acceptor& acceptor_;
  asio::steady_timer timer_;
  asio::signal_set signals_;
  size_t most_ = most_connections();
  bool is_listening_ = false;
};

tcp::acceptor bind_port(asio::io_context& io, Options& options) {
  error_code error;
  const auto address =
      asio::ip::make_address(options.host == "localhost" ? "127.0.0.1" : options.host, error);
  require(!error, "--host takes an address, such as 127.0.0.1, 0.0.0.0 or ::, not {}", quote(options.host));
  options.host = address.to_string();
  tcp::acceptor acceptor(io);
  const tcp::endpoint endpoint(address, static_cast<uint16_t>(options.port));
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(endpoint, error);
  require(!error, "cannot listen on {} port {}: {}; choose with --host and --rest_api_port", options.host,
          options.port, error.message());
  return acceptor;
}

}  // namespace

void run_server(Options options, FunctionRef<void(const std::string& url)> on_ready) {
  std::signal(SIGPIPE, SIG_IGN);  // a log that nobody reads any more is no reason to stop
  // In this order, as jobs point at the service and post to `io`, and pending handlers hold connections.
  std::optional<Service> service;
  asio::io_context io(1);
  // A port that is taken shows before a long load, and nobody can connect until the model is warm.
  tcp::acceptor acceptor = bind_port(io, options);
  if (!is_loopback(options.host) && options.token.empty())
    options.log("warning: whoever reaches this address can use the model; see --token-file");
  service.emplace(std::move(options));
  error_code error;
  acceptor.listen(tcp::acceptor::max_listen_connections, error);
  require(!error, "cannot listen: {}; choose another port with --rest_api_port", error.message());

  Workers workers(*service);
  Hub hub{*service, io, workers};
  Listener listener(hub, acceptor);
  const tcp::endpoint bound = acceptor.local_endpoint();
  const std::string host = bound.address().to_string();
  on_ready(fmt::format("http://{}:{}", bound.address().is_v6() ? "[" + host + "]" : host, bound.port()));
  while (!io.stopped()) {
    try {
      io.run();
    } catch (const std::bad_alloc&) {
      // The connection that it befell ends at its deadline.
    }
  }
}

}  // namespace thaw::core::serve
