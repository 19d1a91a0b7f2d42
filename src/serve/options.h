#pragma once

#include <chrono>
#include <functional>

#include "api/engine.h"
#include "vision/prepare.h"

namespace thaw::core::serve {

using Clock = std::chrono::steady_clock;

struct Options {
  // For all bodies and answers that are held at once, and so for one answer too.
  size_t buffer_bytes() const { return std::max(4 * body_bytes, size_t{256} << 20); }

  std::string path;  // a model, or a folder of numbered versions
  std::string name = "default";
  EngineOptions engine;
  PictureOptions pictures;
  std::string labels_path;
  std::optional<float> threshold;

  std::string host = "127.0.0.1";
  int port = 8501;        // 0 for any that is free
  Strings allowed_hosts;  // in lower case
  std::string token;      // empty for none

  size_t body_bytes = size_t{64} << 20;
  size_t queue_length = 128;
  int streams = 2;
  bool batches = true;
  Clock::duration timeout = std::chrono::seconds(30);  // to wait and run
  Clock::duration transfer_timeout = timeout;          // to send a request, and to read its answer
  std::optional<Clock::duration> poll_interval = std::chrono::seconds(1);

  // Called from any thread.
  std::function<void(std::string_view)> log = [](std::string_view /*message*/) {};
};

}  // namespace thaw::core::serve
