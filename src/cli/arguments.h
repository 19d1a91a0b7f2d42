#pragma once

#include <optional>
#include <string>
#include <vector>

// This header includes none of the project's, so that the slow arguments.cc is seldom rebuilt.

namespace thaw::core {

enum class Command { print, run, convert, inspect, verify, bench, serve, ops, mo, convert_plan };

// The options that only `serve` has.
struct ServeArguments {
  std::string base_path;
  std::string name = "default";
  std::string host = "127.0.0.1";
  std::optional<int> port;
  std::vector<std::string> allowed_hosts;
  std::string token_file;
  std::string max_body;
  std::optional<int> max_queue;
  std::optional<int> streams;
  bool batches = true;
  double poll_seconds = 1;
  std::optional<int> timeout_ms;
  std::vector<std::string> other_flags;  // of tensorflow_model_server, each with its value
};

// The command line, as typed.
struct Arguments {
  Command command = Command::print;
  std::string text;                // what Command::print prints: the help or the version
  std::vector<std::string> words;  // all that follows a command with a syntax of its own

  std::string model;
  std::vector<std::string> feeds;

  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> shapes;
  std::vector<std::string> values;
  std::string weights;
  std::string signature;
  std::vector<std::string> tags;
  std::string precision = "fp32";
  std::string calibrate;
  std::optional<double> max_error;
  std::string device = "cpu";
  std::string workspace;
  int threads = 0;
  std::string timeout;  // see cli/limits.h
  std::string max_memory;
  std::string detections;
  std::string anchors;

  std::string preprocess;
  std::string channels;
  std::string mean;
  std::string deviation;
  std::string resize;
  std::string orientation;

  std::string labels;
  std::optional<float> threshold;
  std::string output;
  std::string jsonl;
  std::string draw;
  std::string against;
  std::string python;
  std::string my_input;
  std::vector<std::string> record;
  std::optional<int> opset;
  std::string layout;
  bool skips_check = false;
  bool json = false;
  bool profile = false;
  bool lists_layers = false;
  std::string html;
  double seconds = 2;
  int streams = 1;
  ServeArguments serve;
};

// Fails on bad usage.
Arguments parse_arguments(int count, const char* const* words, std::string_view version);

}  // namespace thaw::core
