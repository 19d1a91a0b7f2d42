#include "cli/serve.h"

#include <fstream>

#include "base/budget.h"
#include "base/text.h"
#include "cli/limits.h"
#include "cli/output.h"
#include "cli/serving_flags.h"
#include "codecs/text_file.h"
#include "serve/http.h"
#include "serve/server.h"

namespace thaw::core {
namespace {

constexpr size_t kLongestToken = 4096;
constexpr size_t kLargestBody = size_t{2} << 30;
constexpr double kLongestWait = 1e7;  // seconds, so that no deadline overflows

serve::Clock::duration duration_of(double seconds) {
  return std::chrono::ceil<serve::Clock::duration>(
      std::chrono::duration<double>(std::min(seconds, kLongestWait)));
}

void log_line(std::string_view message) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  notify(message);
}

void review_other_flags(const ServeArguments& arguments) {
  for (const std::string_view given : arguments.other_flags) {
    const std::string_view name = given.substr(0, given.find('='));
    const std::string value = lowered(given.substr(name.size() + 1));
    const std::string_view refusal =
        std::ranges::find(kServingFlags, name.substr(2), &ServingFlag::name)->refusal;
    if (name == "--port") {
      require(arguments.port.has_value(), "--port is for gRPC, which is not offered; use --rest_api_port");
      notify("warning: --port has no effect, as gRPC is not offered");
    } else if (refusal.empty() || value.empty() || value == "false" || value == "0") {
      notify(fmt::format("warning: {} has no effect", name));
    } else {
      refuse("{} is not supported; {}", name, refusal);
    }
  }
}

// As a stream, so that the file may be a pipe.
std::string read_token(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kLongestToken + 1, '\0');
  file.read(text.data(), std::ssize(text));
  require(file.is_open() && !file.bad(), "cannot read the token's file {}", quote(path));
  text.resize(file.gcount());
  const std::string token(
      trimmed(with_context([&] { return printable(path); }, [&] { return decode_text(text); })));
  require(!token.empty() && text.size() <= kLongestToken &&
              std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }),
          "{} must hold one word of at most {} ASCII characters, such as `openssl rand -hex 32` prints",
          quote(path), kLongestToken);
  return token;
}

void set_limits(const Arguments& arguments, serve::Options& options) {
  const ServeArguments& own = arguments.serve;
  if (!own.max_body.empty())
    options.body_bytes = with_context([] { return "--max-body"; }, [&] { return parse_size(own.max_body); });
  require(options.body_bytes <= kLargestBody, "--max-body is at most 2G");
  require(own.max_queue.value_or(1) >= 1, "--max-queue takes a number from 1 up");
  if (own.max_queue) options.queue_length = *own.max_queue;
  options.streams =
      own.streams.value_or(std::max(1, (arguments.threads ? arguments.threads : usable_cores()) / 4));
  require(options.streams >= 1 && options.streams <= ThreadPool::kMaxThreads,
          "--streams takes a number from 1 to {}", ThreadPool::kMaxThreads);

  require(!own.timeout_ms || arguments.timeout.empty(),
          "give --timeout or --rest_api_timeout_in_ms, not both");
  require(own.timeout_ms.value_or(0) >= 0, "--rest_api_timeout_in_ms takes a number from 0 up");
  if (own.timeout_ms)
    options.timeout = duration_of(*own.timeout_ms > 0 ? *own.timeout_ms / 1e3 : kLongestWait);
  if (!arguments.timeout.empty())
    options.timeout = options.transfer_timeout = duration_of(given_limits(arguments).seconds);
  options.poll_interval = own.poll_seconds > 0 ? std::optional(duration_of(own.poll_seconds)) : std::nullopt;
}

}  // namespace

void serve_command(const Arguments& arguments, EngineOptions engine, PictureOptions pictures) {
  const ServeArguments& own = arguments.serve;
  review_other_flags(own);
  check_options(engine);
  require(arguments.model.empty() != own.base_path.empty(),
          "name one model, as MODEL or with --model_base_path; see `thaw serve --help`");
  require(!arguments.threshold || !std::isnan(*arguments.threshold), "--threshold takes a number");
  serve::Options options{.path = arguments.model + own.base_path,
                         .name = own.name,
                         .engine = std::move(engine),
                         .pictures = std::move(pictures),
                         .labels_path = arguments.labels,
                         .threshold = arguments.threshold,
                         .host = own.host,
                         .token = own.token_file.empty() ? "" : read_token(own.token_file),
                         .batches = own.batches,
                         .log = log_line};
  options.port = own.port.value_or(options.port);
  require(options.port >= 0 && options.port <= UINT16_MAX, "--rest_api_port takes a number from 0 to 65535");
  for (const std::string& name : own.allowed_hosts) options.allowed_hosts.push_back(lowered(name));
  set_limits(arguments, options);
  serve::run_server(std::move(options), [&](const std::string& url) {
    const std::string model = fmt::format("{}/v1/models/{}", url, serve::percent_encoded(own.name));
    print(arguments.json ? fmt::format("{{\"model\": \"{}\", \"page\": \"{}/\"}}\n", model, url)
                         : fmt::format("serving {}\ntry a picture at {}/\n", model, url));
  });
}

}  // namespace thaw::core
