#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/serving_flags.h"

namespace thaw::core {
namespace {

using Words = std::vector<std::string>;

constexpr int kHelpColumn = 32;
constexpr const char* kFeedHelp =
    "A FEED is an .npz of named arrays, NAME=FILE or, for a model with one input, an .npy, a JPEG or PNG\n"
    "picture, a folder of pictures, or a .jsonl with one tf.Example a line. A string input takes any other\n"
    "file's bytes. For video, - reads PPM frames from stdin, and `run` prints a JSON line for each.";
constexpr const char* kMainHelp =
    "Examples:\n"
    "  thaw inspect model.pb\n"
    "  thaw run model.pb photo.jpg --preprocess tf --labels names.txt\n"
    "  thaw run retinanet.h5 street.jpg --labels classes.csv --draw out.png\n"
    "  thaw run saved_model/ inputs.npz -o outputs.npz\n"
    "  thaw convert saved_model/ -o model.thaw\n"
    "  thaw serve saved_model/\n\n"
    "`thaw COMMAND --help` lists a command's options.\n"
    "Exit status: 0 done; 1 a check found a difference; 2 bad usage, file or input; 3 unsupported;\n"
    "4 a fault of Thaw's or of the machine.";

// The options under one heading of a command's help.
struct Section {
  template <typename T>
  CLI::Option* add(const char* name, const char* placeholder, T& target, const char* help) const {
    CLI::Option* option = command.add_option(name, target, help)->option_text(placeholder)->group(heading);
    // Each use of a list option takes one word, or it would swallow the feeds after it.
    return option->allow_extra_args(false)->check(
        [](const std::string& value) { return value.empty() ? "its value is empty" : ""; });
  }

  CLI::App& command;
  const char* heading;
};

CLI::App& add_model_command(CLI::App& app, const char* name, const char* help, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("MODEL", arguments.model, "A TensorFlow, Keras, ONNX or OpenVINO model, or a plan")
      ->required()
      ->option_text(" ");
  command.add_flag("--json", arguments.json, "Print JSON");
  const Section section{command, "Model"};
  section.add("--inputs", "A,B", arguments.inputs, "Cut the graph at these tensors")->delimiter(',');
  section.add("--outputs", "X,Y", arguments.outputs, "Compute these tensors")->delimiter(',');
  section.add("--shape", "[NAME=]1,480,-1,3", arguments.shapes,
              "Fix an input's dimensions; -1 leaves one open");
  section.add("--set", "NAME=VALUE", arguments.values, "Make an input a constant, as in is_training=false");
  section.add("--weights", "PATH", arguments.weights, "The checkpoint of a graph that has no weights");
  section.add("--signature", "KEY", arguments.signature, "Of a SavedModel; default: serving_default");
  section.add("--tags", "A,B", arguments.tags, "Which graph of a SavedModel")->delimiter(',');
  section.add("--precision", "fp32|fp16|int8", arguments.precision,
              "Of the weights and, for int8, the layers; default: fp32");
  section.add("--calibrate", "FOLDER|NPZ", arguments.calibrate, "For int8: typical pictures or inputs");
  section.add("--max-error", "SHARE", arguments.max_error,
              "For int8: keep layers in fp32 until the error is within this, such as 0.02");
  section.add("--device", "cpu|cuda[:N]", arguments.device, "Where to run");
  section.add("--workspace", "SIZE", arguments.workspace,
              "On a GPU, the most scratch memory of one layer; default: 1G");
  section.add("--threads", "N", arguments.threads, "Default: the cores that this process may use");
  section.add("--timeout", "SECONDS", arguments.timeout, "Give up after this long, loading included");
  section.add("--max-memory", "SIZE", arguments.max_memory, "Give up on needing more, such as 512M or 2G");
  section.add("--detections", "boxes|table", arguments.detections,
              "Give a detector these outputs, decoding raw heads");
  section.add("--anchors", "CONFIG.ini", arguments.anchors,
              "Those that a RetinaNet's raw heads were trained with");
  return command;
}

void add_picture_options(CLI::App& command, Arguments& arguments) {
  const Section section{command, "Pictures"};
  section.add("--preprocess", "RECIPE", arguments.preprocess,
              "tf, caffe or torch as in Keras; unit (0 to 1); raw (0 to 255)");
  section.add("--channels", "rgb|bgr", arguments.channels, "Override the recipe's order of channels");
  section.add("--mean", "M[,M,M]", arguments.mean, "Override what the recipe subtracts");
  section.add("--std", "S[,S,S]", arguments.deviation, "Override what the recipe then divides by");
  section.add("--resize", "HOW", arguments.resize,
              "stretch, crop, letterbox, none, or MIN:MAX for the two sides");
  section.add("--orientation", "stored|exif", arguments.orientation,
              "Whether to turn pictures upright; default: stored");
}

void add_feeds(CLI::App& command, Arguments& arguments) {
  command.add_option("FEED", arguments.feeds, "The inputs; see below")->option_text("...");
  command.footer(kFeedHelp);
  add_picture_options(command, arguments);
}

void define_serve(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_model_command(app, "serve", "Answer TensorFlow Serving's REST API", arguments);
  command.get_option("MODEL")->required(false)->description("A model, or a folder of numbered versions");
  command.get_option("--timeout")->description("For each request; default: 30");
  command.get_option("--max-memory")->description("Fail a request that needs more, such as 512M or 2G");
  add_picture_options(command, arguments);
  const Section pictures{command, "Pictures"};
  pictures.add("--labels", "FILE", arguments.labels, "Class names: one a line, name,id rows, or JSON");
  pictures.add("--threshold", "T", arguments.threshold,
               "The lowest score to give; default for detections: 0.5");

  ServeArguments& own = arguments.serve;
  const Section server{command, "Server"};
  server.add("--host", "ADDRESS", own.host, "Default: 127.0.0.1; 0.0.0.0 for other machines too");
  server.add("--token-file", "FILE", own.token_file, "Requests must have its content as a bearer token");
  server.add("--allow-host", "NAME", own.allowed_hosts,
             "Without a token: a name that a proxy gives the server");
  server.add("--max-body", "SIZE", own.max_body, "Of a request; default: 64M");
  server.add("--max-queue", "N", own.max_queue, "How many requests may wait; default: 128");
  server.add("--streams", "N", own.streams, "How many run at once; default: one for every 4 threads");

  const Section serving{command, "As in tensorflow_model_server"};
  serving.add("--model_base_path", "PATH", own.base_path, "The same as MODEL");
  serving.add("--model_name", "NAME", own.name, "In /v1/models/NAME; default: default");
  serving.add("--rest_api_port", "N", own.port, "Default: 8501; 0 for any that is free");
  serving.add("--rest_api_timeout_in_ms", "MS", own.timeout_ms, "In place of --timeout");
  serving.add("--file_system_poll_wait_seconds", "S", own.poll_seconds,
              "Between looks for versions; 0 for none");
  command.add_flag("--enable_batching", own.batches, "On, unless given as --enable_batching=false")
      ->group(serving.heading);
  const Section hidden{command, ""};
  hidden.add("--saved_model_tags", "", arguments.tags, "")->delimiter(',');
  // In this order, so that the second wins.
  for (const char* name : {"--tensorflow_session_parallelism", "--tensorflow_intra_op_parallelism"}) {
    const auto set_threads = [&arguments](int threads) {
      if (threads != 0) arguments.threads = threads;
    };
    command.add_option_function<int>(name, set_threads)->group("");
  }
  for (const ServingFlag& flag : kServingFlags) {
    const std::string name = fmt::format("--{}", flag.name);
    const auto note = [&own, name](const std::string& value) {
      own.other_flags.push_back(name + "=" + value);
    };
    if (flag.is_switch) {
      command.add_flag(name)->each(note)->group("");
    } else {
      command.add_option_function<std::string>(name, note)->expected(0, 1)->group("");
    }
  }
}

void define_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& run = add_model_command(app, "run", "Run a model", arguments);
  add_feeds(run, arguments);
  const Section results{run, "Results"};
  results.add("-o,--output", "OUT.npz", arguments.output, "Save every output by name");
  results.add("--jsonl", "OUT", arguments.jsonl, "Write a line for each picture; run again to resume");
  results.add("--labels", "FILE", arguments.labels, "Class names: one a line, name,id rows, or JSON");
  results.add("--threshold", "T", arguments.threshold,
              "The lowest score to show; default for detections: 0.5");
  results.add("--draw", "PATH", arguments.draw, "Draw the results into a .png or .jpg, or a folder of them");

  CLI::App& convert =
      add_model_command(app, "convert", "Write a plan, ONNX, OpenVINO IR or a frozen graph", arguments);
  add_feeds(convert, arguments);
  const Section plan{convert, "Plan"};
  plan.add("-o,--output", "OUT", arguments.output, "The file to write: .thaw, .onnx, .xml or .pb")
      ->required();
  plan.add("--labels", "FILE", arguments.labels, "Class names to store");
  plan.add("--record", "FEED", arguments.record, "Store this sample and its answers, for `thaw verify`");
  convert.add_flag("--no-check", arguments.skips_check, "Do not check the plan on a sample")->group("Plan");
  const Section other{convert, "Other formats"};
  other.add("--opset", "N", arguments.opset, "ONNX's opset, from 11 to 23; default 18");
  other.add("--layout", "nchw|nhwc", arguments.layout,
            "nchw takes the inputs of 4 and 5 dimensions channels-first");

  CLI::App& inspect = add_model_command(
      app, "inspect", "Show a model's inputs, outputs, repairs and unsupported operations", arguments);
  add_feeds(inspect, arguments);
  inspect.add_flag("--layers", arguments.lists_layers, "List each layer, and what it runs as");
  Section{inspect, "Options"}.add("--html", "OUT.html", arguments.html,
                                  "Write a page with the graph as saved and as run");
  inspect.add_flag("--profile", arguments.profile, "Run the model, on any FEED, and time each layer");

  CLI::App& verify =
      add_model_command(app, "verify", "Check the answers, and name the first node that differs", arguments);
  add_feeds(verify, arguments);
  const Section checks{verify, "Checks"};
  checks.add("--against", "WHAT", arguments.against,
             "reference (default), tensorflow, an .npz of answers, or another model");
  checks.add("--python", "PATH", arguments.python, "The Python that has TensorFlow; default: python3");
  checks.add("--my-input", "FILE.npy", arguments.my_input, "What your own code made of the picture");

  CLI::App& bench =
      add_model_command(app, "bench", "Measure load time, latency, throughput and memory", arguments);
  add_feeds(bench, arguments);
  bench.add_flag("--profile", arguments.profile, "Also time each layer");
  Section{bench, "Options"}.add("--seconds", "S", arguments.seconds, "How long to measure; default: 2");
  Section{bench, "Options"}.add("--streams", "N", arguments.streams, "How many callers at once; default: 1");

  define_serve(app, arguments);
  app.add_subcommand("ops", "List the supported TensorFlow operations");
  app.add_subcommand("mo", "Write OpenVINO IR, with Model Optimizer's options");
  app.add_subcommand("convert-plan", "Write a plan, with the arguments of NVIDIA's convert_plan.py");
}

// Removes an option of Thaw's from the words of another program's syntax, and returns its value.
std::string take_option(Words& words, const std::string& name) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word != name && !word->starts_with(name + "=")) continue;
    const bool is_apart = *word == name && word + 1 != words.end();
    const std::string value = is_apart ? word[1] : word->substr(std::min(name.size() + 1, word->size()));
    require(!value.empty(), "{} needs a value", name);
    words.erase(word, word + (is_apart ? 2 : 1));
    return value;
  }
  return "";
}

// In reverse, as CLI11 takes them. It reads `--name=` as `--name`, which would turn a switch on, and take
// the next word for any other option's value.
Words words_to_parse(const CLI::App& app, std::span<const char* const> given) {
  const auto is_chosen = [&](const CLI::App* command) { return command->get_name() == given[0]; };
  const auto chosen = given.empty() ? std::vector<const CLI::App*>() : app.get_subcommands(is_chosen);
  bool has_options = !chosen.empty();
  Words words;
  for (const std::string word : given) {
    has_options = has_options && word != "--";
    const std::string name = word.substr(0, word.find('='));
    const CLI::Option* option = has_options && name.starts_with("--") && word == name + "="
                                    ? chosen[0]->get_option_no_throw(name)
                                    : nullptr;
    if (option == nullptr) {
      words.push_back(word);
    } else if (option->get_expected_max() == 0) {
      words.push_back(word + "false");
    } else {
      require(option->get_expected_min() == 0, "{} needs a value", name);
      words.insert(words.end(), {name, ""});
    }
  }
  std::ranges::reverse(words);
  return words;
}

// CLI11 names neither the nearest command nor the nearest option.
[[noreturn]] void fail_usage(CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen[0];
  const std::string advice =
      fmt::format("see `thaw {}--help`", chosen.empty() ? "" : command.get_name() + " ");
  const Words unknown = app.remaining(true);
  if (unknown.empty()) fail("{}; {}", printable(error.what()), advice);

  const std::string word = unknown[0].substr(0, unknown[0].find('='));
  Words known;
  if (word.starts_with('-')) {
    for (const CLI::Option* option : command.get_options()) {
      if (option->nonpositional()) known.push_back(option->get_name());
    }
    fail("there is no option {}; {}", quote(word), suggest(word, known));
  }
  require(chosen.empty(), "did not expect {}; {}", quote(unknown[0]), advice);
  for (const CLI::App* each : app.get_subcommands({})) known.push_back(each->get_name());
  fail("there is no command {}; the commands are {}", quote(word), join(known));
}

}  // namespace

Arguments parse_arguments(int count, const char* const* words, std::string_view version) {
  const std::string_view first = count > 1 ? words[1] : "";
  if (first == "mo" || first == "convert-plan") {
    Arguments own{.command = first == "mo" ? Command::mo : Command::convert_plan,
                  .words = {words + 2, words + count}};
    own.timeout = take_option(own.words, "--timeout");
    own.max_memory = take_option(own.words, "--max-memory");
    return own;
  }
  Arguments arguments;
  CLI::App app("Thaw runs a TensorFlow model as it was saved, without TensorFlow.", "thaw");
  app.get_formatter()->column_width(kHelpColumn);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.set_version_flag("--version", fmt::format("thaw {}", version), "Print the version and exit");
  app.require_subcommand(1);
  app.group("Commands");
  define_commands(app, arguments);
  app.footer(kMainHelp);
  try {
    app.parse(words_to_parse(app, {words + std::min(count, 1), words + count}));
  } catch (const CLI::CallForVersion& request) {
    return {.text = fmt::format("{}\n", request.what())};
  } catch (const CLI::CallForHelp&) {
    return {.text = app.help()};
  } catch (const CLI::ParseError& error) {
    require(count > 1, "name a command\n\n{}", app.help());
    fail_usage(app, error);
  }
  const std::string name = app.get_subcommands()[0]->get_name();
  if (name == "run") arguments.command = Command::run;
  if (name == "convert") arguments.command = Command::convert;
  if (name == "inspect") arguments.command = Command::inspect;
  if (name == "verify") arguments.command = Command::verify;
  if (name == "bench") arguments.command = Command::bench;
  if (name == "serve") arguments.command = Command::serve;
  if (name == "ops") arguments.command = Command::ops;
  return arguments;
}

}  // namespace thaw::core
