#include "serve/server.h"

#include <sys/resource.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <unordered_set>

#include "base/text.h"
#include "serve/access.h"
#include "serve/incoming.h"
#include "serve/workers.h"

// One thread does all of this, so nothing here is locked. Workers reach it only by posting their answers.

namespace thaw::core::serve {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

constexpr size_t kMostConnections = 1024;
constexpr size_t kSpareDescriptors = 64;  // for loading a version
constexpr size_t kHeaderBlock = 2 << 10;
constexpr size_t kBodyBlock = 64 << 10;
constexpr auto kSweepInterval = 50ms;
constexpr auto kLongestIdle = 120s;  // longer than proxies keep an idle connection
constexpr auto kLongestLinger = 5s;
constexpr auto kGraceOfIdle = 250ms;  // in a drain, for a request that is on its way

// Counts bytes for as long as they are held, on whichever thread that ends.
class Charge {
 public:
  explicit Charge(Metrics& metrics) : total_(metrics.buffered_bytes) {}
  ~Charge() { total_ -= bytes_; }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  // Gives the total of all charges.
  size_t add(size_t bytes) {
    bytes_ += static_cast<int64_t>(bytes);
    return total_ += static_cast<int64_t>(bytes);
  }

 private:
  std::atomic<int64_t>& total_;
  int64_t bytes_ = 0;
};

class Connection;

// What connections share.
struct Hub {
  Service& service;
  asio::io_context& io;
  Workers& workers;
  std::unordered_set<std::shared_ptr<Connection>> connections;
  bool is_draining = false;
};

// Reads a request, waits for its answer, writes that, and starts again. At most one of these is pending.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Hub& hub, tcp::socket socket)
      : hub_(hub), options_(hub.service.options()), socket_(std::move(socket)) {}

  void await_request() {
    exchange_ = std::make_unique<Exchange>(hub_.service.metrics());
    enter(Phase::idle, hub_.is_draining ? Clock::duration(kGraceOfIdle) : kLongestIdle);
    parse();
  }

  // Since when it has had no request that could be run; nothing if it has one.
  std::optional<Clock::time_point> useless_since() const {
    const bool is_useless = phase_ == Phase::idle || phase_ == Phase::lingering ||
                            (phase_ == Phase::reading && !exchange_->admission.version);
    return is_useless ? std::optional(since_) : std::nullopt;
  }

  void start_draining() {
    if (phase_ == Phase::idle || phase_ == Phase::lingering) enter(phase_, kGraceOfIdle);
  }

  void check_deadline(Clock::time_point now) {
    if (now < deadline_) return;
    if (phase_ == Phase::reading) {
      // The pending read then ends, and sends the answer.
      enter(Phase::late, kLongestLinger);
      error_code ignored;
      socket_.cancel(ignored);
    } else if (phase_ == Phase::waiting) {
      const std::shared_ptr<Job> job = exchange_->job.lock();
      send(job && job->has_started
               ? error_response(504, "the request passed its timeout")
               : error_response(503, "the request waited in the queue for all its timeout"));
    } else {
      close();
    }
  }

  void close() {
    const auto self = shared_from_this();
    phase_ = Phase::closed;
    deadline_ = Clock::time_point::max();
    error_code ignored;
    socket_.close(ignored);
    hub_.connections.erase(self);
    hub_.service.metrics().connections = std::ssize(hub_.connections);
  }

 private:
  enum class Phase { idle, reading, late, waiting, writing, lingering, closed };

  // One request and its answer.
  struct Exchange {
    explicit Exchange(Metrics& metrics) : body_charge(std::make_shared<Charge>(metrics)), charge(metrics) {}

    IncomingRequest incoming;
    Admission admission;
    bool is_head = false;
    std::string body;
    size_t body_bytes = 0;  // also of a body that is not kept
    std::shared_ptr<Charge> body_charge;
    std::weak_ptr<Job> job;
    std::string header;
    Response response;
    Charge charge;
  };

  void enter(Phase phase, Clock::duration limit) {
    phase_ = phase;
    since_ = Clock::now();
    deadline_ = since_ + limit;
  }

  // The handler of a read or a write. Whatever goes wrong in `next` ends this connection alone.
  std::function<void(error_code, size_t)> then(std::function<void(size_t)> next) {
    return [self = shared_from_this(), next = std::move(next)](error_code error, size_t bytes) {
      try {
        if (self->phase_ == Phase::late)
          return self->send(error_response(408, "the request came too slowly"), false);
        if (error || self->phase_ == Phase::closed) return self->close();
        next(bytes);
      } catch (const std::exception&) {
        self->close();
      }
    };
  }

  void read(std::function<void()> next) {
    const bool is_in_body = phase_ == Phase::lingering || exchange_->incoming.has_header();
    buffer_.resize(std::max(buffer_.size(), filled_ + (is_in_body ? kBodyBlock : kHeaderBlock)));
    socket_.async_read_some(asio::buffer(buffer_) + filled_,
                            then([this, next = std::move(next)](size_t bytes) {
                              filled_ += bytes;
                              next();
                            }));
  }

  void parse() {
    Exchange& exchange = *exchange_;
    if (phase_ == Phase::idle && filled_ > 0) enter(Phase::reading, options_.timeout);
    std::string_view bytes(buffer_.data(), filled_);
    bool must_invite = false;
    try {
      for (size_t before = SIZE_MAX;
           !bytes.empty() && bytes.size() < before && !exchange.incoming.is_complete();) {
        before = bytes.size();
        const bool had_header = exchange.incoming.has_header();
        take_body(exchange.incoming.parse(bytes));
        if (!had_header && exchange.incoming.has_header()) must_invite = admit();
      }
    } catch (const Rejection&) {
      return send(exchange.admission.response.value_or(current_error()), false);
    }
    std::memmove(buffer_.data(), bytes.data(), filled_ = bytes.size());
    if (exchange.incoming.is_complete()) return submit();
    if (!must_invite) return read([this] { parse(); });
    if (exchange.admission.response) return send(*exchange.admission.response, false);
    static constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
    write(kContinue, {}, [this] { parse(); });
  }

  // Whether the client waits for a word before it sends the body.
  bool admit() {
    Exchange& exchange = *exchange_;
    exchange.is_head = exchange.incoming.request().method == "HEAD";
    exchange.admission = hub_.service.admit(exchange.incoming.request());
    check_length(exchange.incoming.declared_bytes());
    return exchange.incoming.awaits_continue();
  }

  void check_length(uint64_t bytes) const {
    if (bytes > options_.body_bytes)
      throw Rejection{413,
                      fmt::format("the body is more than {} bytes; see --max-body", options_.body_bytes)};
  }

  // The body of a request that has its answer is read all the same, as clients read only once they have sent.
  void take_body(std::string_view part) {
    Exchange& exchange = *exchange_;
    check_length(exchange.body_bytes += part.size());
    if (part.empty() || exchange.admission.response) return;
    if (exchange.body_charge->add(part.size()) > options_.buffer_bytes()) {
      exchange.admission.response = error_response(503, "the server holds all the bodies that it can");
      std::string().swap(exchange.body);
      exchange.body_charge.reset();
      return;
    }
    // A client that only declares a long body gets little room.
    exchange.body.reserve(std::min<uint64_t>(exchange.incoming.declared_bytes(), 16 * kBodyBlock));
    exchange.body += part;
  }

  void submit() {
    Exchange& exchange = *exchange_;
    if (exchange.admission.response) return send(std::move(*exchange.admission.response));
    enter(Phase::waiting, options_.timeout);
    const auto job = std::make_shared<Job>();
    job->admission = {exchange.admission.route, {}, std::move(exchange.admission.version)};
    job->request = std::move(exchange.incoming.request());
    job->request.body = std::move(exchange.body);
    job->deadline = deadline_;
    job->answer = [&io = hub_.io, weak = weak_from_this(), turn = ++turn_,
                   charge = std::move(exchange.body_charge)](Response response) {
      asio::post(io, [weak, turn, response = std::move(response)]() mutable {
        const std::shared_ptr<Connection> self = weak.lock();
        // Otherwise the deadline has answered it.
        if (self && self->phase_ == Phase::waiting && self->turn_ == turn) self->send(std::move(response));
      });
    };
    exchange.job = job;
    if (!hub_.workers.submit(job)) send(error_response(503, "the queue is full; try again later"));
  }

  void send(Response response, bool may_go_on = true) {
    Exchange& exchange = *exchange_;
    // Clients that do not read must not pile answers up. Short ones are bounded by the connections.
    if (response.body.size() > kBodyBlock &&
        Charge(hub_.service.metrics()).add(response.body.size()) > 2 * options_.buffer_bytes()) {
      response = error_response(503, "the server holds all the answers that it can");
    }
    exchange.charge.add(response.body.size());
    hub_.service.metrics().count(exchange.admission.route.api, response.status,
                                 std::chrono::duration<double>(Clock::now() - since_).count());
    const bool goes_on = may_go_on && !hub_.is_draining && exchange.incoming.keeps_alive();
    exchange.header = response_header(response, goes_on);
    exchange.response = std::move(response);
    enter(Phase::writing, std::max<Clock::duration>(options_.timeout, kLongestLinger));
    write(exchange.header, exchange.is_head ? std::string_view() : exchange.response.body,
          [this, goes_on] { goes_on ? await_request() : linger(); });
  }

  void write(std::string_view first, std::string_view second, std::function<void()> next) {
    asio::async_write(socket_, std::array{asio::buffer(first), asio::buffer(second)},
                      then([next = std::move(next)](size_t /*bytes*/) { next(); }));
  }

  // Closing with bytes unread would reset the connection, and the client could lose the answer.
  void linger() {
    if (phase_ != Phase::lingering) {
      exchange_.reset();
      enter(Phase::lingering, hub_.is_draining ? Clock::duration(kGraceOfIdle) : kLongestLinger);
      error_code ignored;
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
    }
    filled_ = 0;
    read([this] { linger(); });
  }

  Hub& hub_;
  const Options& options_;
  tcp::socket socket_;
  std::string buffer_;
  size_t filled_ = 0;
  std::unique_ptr<Exchange> exchange_;  // null while it lingers
  uint64_t turn_ = 0;
  Phase phase_ = Phase::idle;
  Clock::time_point since_;
  Clock::time_point deadline_;
};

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
    for (const auto& each : std::vector(hub_.connections.begin(), hub_.connections.end()))
      each->check_deadline(now);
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
