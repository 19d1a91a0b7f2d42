#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <unordered_set>

#include "serve/workers.h"

// One thread does all of this, so nothing here is locked. Workers reach it only by posting their answers.

namespace thaw::core::serve {

class Connection;

// What connections share.
struct Hub {
  Service& service;
  boost::asio::io_context& io;
  Workers& workers;
  std::unordered_set<std::shared_ptr<Connection>> connections;
  bool is_draining = false;
};

// Reads a request, waits for its answer, writes that, and starts again. At most one of these is pending.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Hub& hub, boost::asio::ip::tcp::socket socket);
  ~Connection();

  void await_request();
  // Since when it has had no request that could be run; nothing if it has one.
  std::optional<Clock::time_point> useless_since() const;
  void start_draining();
  // Acts on a deadline that has passed, and on a client that has left while its request waits or runs.
  void check(Clock::time_point now);
  void close();

 private:
  enum class Phase { idle, reading, late, waiting, writing, lingering, closed };
  struct Exchange;

  void enter(Phase phase, Clock::duration limit);
  std::function<void(boost::system::error_code, size_t)> then(std::function<void(size_t)> next);
  void read(std::function<void()> next);
  void parse();
  bool admit();
  void check_length(uint64_t bytes) const;
  void take_body(std::string_view part);
  void submit();
  bool has_client_left();
  bool withdraw();
  void count(int status) const;
  void send(Response response, bool may_go_on = true);
  void write(std::string_view first, std::string_view second, std::function<void()> next);
  void linger();

  Hub& hub_;
  const Options& options_;
  boost::asio::ip::tcp::socket socket_;
  std::string buffer_;
  size_t filled_ = 0;
  std::unique_ptr<Exchange> exchange_;  // null while it lingers
  uint64_t turn_ = 0;
  Phase phase_ = Phase::idle;
  Clock::time_point since_;
  Clock::time_point deadline_;
};

}  // namespace thaw::core::serve
