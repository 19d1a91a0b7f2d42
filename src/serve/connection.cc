#include "serve/connection.h"

#include <poll.h>

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>

#include "serve/incoming.h"

namespace thaw::core::serve {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

constexpr size_t kHeaderBlock = 2 << 10;
constexpr size_t kBodyBlock = 64 << 10;
constexpr auto kLongestIdle = 120s;  // longer than proxies keep an idle connection
constexpr auto kLongestLinger = 5s;
constexpr auto kGraceOfIdle = 250ms;  // in a drain, for a request that is on its way
constexpr int kClientLeft = 499;      // only in the metrics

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

}  // namespace

// One request and its answer.
struct Connection::Exchange {
  explicit Exchange(Metrics& metrics) : body_charge(std::make_shared<Charge>(metrics)), charge(metrics) {}

  IncomingRequest incoming;
  Admission admission;
  bool is_head = false;
  std::string body;
  size_t body_bytes = 0;  // also of a body that is not kept
  std::shared_ptr<Charge> body_charge;
  std::weak_ptr<Job> job;
  std::shared_ptr<const std::atomic<bool>> has_started;  // the job may be gone before its answer is here
  std::string header;
  size_t sent_ahead = 0;  // bytes of the header
  Response response;
  Charge charge;
};

Connection::Connection(Hub& hub, tcp::socket socket)
    : hub_(hub), options_(hub.service.options()), socket_(std::move(socket)) {}

Connection::~Connection() = default;

void Connection::await_request() {
  exchange_ = std::make_unique<Exchange>(hub_.service.metrics());
  enter(Phase::idle, hub_.is_draining ? Clock::duration(kGraceOfIdle) : kLongestIdle);
  parse();
}

std::optional<Clock::time_point> Connection::useless_since() const {
  const bool is_useless = phase_ == Phase::idle || phase_ == Phase::lingering ||
                          (phase_ == Phase::reading && !exchange_->admission.version);
  return is_useless ? std::optional(since_) : std::nullopt;
}

void Connection::start_draining() {
  if (phase_ == Phase::idle || phase_ == Phase::lingering) enter(phase_, kGraceOfIdle);
}

void Connection::check(Clock::time_point now) {
  if (phase_ == Phase::waiting && has_client_left()) {
    withdraw();
    count(kClientLeft);
    return close();
  }
  if (now < deadline_) return;
  if (phase_ == Phase::reading) {
    // The pending read then ends, and sends the answer.
    enter(Phase::late, kLongestLinger);
    error_code ignored;
    socket_.cancel(ignored);
  } else if (phase_ == Phase::waiting) {
    send(withdraw() ? error_response(504, "the request passed its timeout")
                    : error_response(503, "the request waited in the queue for all its timeout"));
  } else {
    close();
  }
}

void Connection::close() {
  const auto self = shared_from_this();
  phase_ = Phase::closed;
  deadline_ = Clock::time_point::max();
  error_code ignored;
  socket_.close(ignored);
  hub_.connections.erase(self);
  hub_.service.metrics().connections = std::ssize(hub_.connections);
}

void Connection::enter(Phase phase, Clock::duration limit) {
  phase_ = phase;
  since_ = Clock::now();
  deadline_ = since_ + limit;
}

// The handler of a read or a write. Whatever goes wrong in `next` ends this connection alone.
std::function<void(error_code, size_t)> Connection::then(std::function<void(size_t)> next) {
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

void Connection::read(std::function<void()> next) {
  const bool is_in_body = phase_ == Phase::lingering || exchange_->incoming.has_header();
  buffer_.resize(std::max(buffer_.size(), filled_ + (is_in_body ? kBodyBlock : kHeaderBlock)));
  socket_.async_read_some(asio::buffer(buffer_) + filled_, then([this, next = std::move(next)](size_t bytes) {
                            filled_ += bytes;
                            next();
                          }));
}

void Connection::parse() {
  Exchange& exchange = *exchange_;
  if (phase_ == Phase::idle && filled_ > 0) enter(Phase::reading, options_.transfer_timeout);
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
bool Connection::admit() {
  Exchange& exchange = *exchange_;
  exchange.is_head = exchange.incoming.request().method == "HEAD";
  exchange.admission = hub_.service.admit(exchange.incoming.request());
  check_length(exchange.incoming.declared_bytes());
  return exchange.incoming.awaits_continue();
}

void Connection::check_length(uint64_t bytes) const {
  if (bytes > options_.body_bytes)
    throw Rejection{413, fmt::format("the body is more than {} bytes; see --max-body", options_.body_bytes)};
}

// The body of a request that has its answer is read all the same, as clients read only once they have sent.
void Connection::take_body(std::string_view part) {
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

void Connection::submit() {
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
  exchange.has_started = job->has_started;
  if (!hub_.workers.submit(job)) send(error_response(503, "the queue is full; try again later"));
}

// A client that has closed looks like one that has only finished sending, until it is sent something: then
// it resets the connection. So it is sent the bytes that any answer would start with.
bool Connection::has_client_left() {
  pollfd state{socket_.native_handle(), POLLRDHUP, 0};
  if (poll(&state, 1, 0) <= 0) return false;
  if (state.revents & (POLLERR | POLLHUP)) return true;
  if (exchange_->sent_ahead == 0) {
    exchange_->sent_ahead = std::max<ssize_t>(
        0, ::send(state.fd, kResponseStart.data(), kResponseStart.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
  }
  return false;
}

// Whether the request had begun to run.
bool Connection::withdraw() {
  if (const std::shared_ptr<Job> job = exchange_->job.lock()) hub_.workers.withdraw(job);
  return *exchange_->has_started;
}

void Connection::count(int status) const {
  hub_.service.metrics().count(exchange_->admission.route.api, status,
                               std::chrono::duration<double>(Clock::now() - since_).count());
}

void Connection::send(Response response, bool may_go_on) {
  Exchange& exchange = *exchange_;
  // Clients that do not read must not pile answers up. Short ones are bounded by the connections.
  if (response.body.size() > kBodyBlock &&
      Charge(hub_.service.metrics()).add(response.body.size()) > 2 * options_.buffer_bytes()) {
    response = error_response(503, "the server holds all the answers that it can");
  }
  exchange.charge.add(response.body.size());
  count(response.status);
  const bool goes_on = may_go_on && !hub_.is_draining && exchange.incoming.keeps_alive();
  exchange.header = response_header(response, goes_on);
  exchange.response = std::move(response);
  enter(Phase::writing, std::max<Clock::duration>(options_.transfer_timeout, kLongestLinger));
  write(std::string_view(exchange.header).substr(exchange.sent_ahead),
        exchange.is_head ? std::string_view() : exchange.response.body,
        [this, goes_on] { goes_on ? await_request() : linger(); });
}

void Connection::write(std::string_view first, std::string_view second, std::function<void()> next) {
  asio::async_write(socket_, std::array{asio::buffer(first), asio::buffer(second)},
                    then([next = std::move(next)](size_t /*bytes*/) { next(); }));
}

// Closing with bytes unread would reset the connection, and the client could lose the answer.
void Connection::linger() {
  if (phase_ != Phase::lingering) {
    exchange_.reset();
    enter(Phase::lingering, hub_.is_draining ? Clock::duration(kGraceOfIdle) : kLongestLinger);
    error_code ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
  }
  filled_ = 0;
  read([this] { linger(); });
}

}  // namespace thaw::core::serve
