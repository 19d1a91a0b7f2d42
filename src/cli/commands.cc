#include "cli/commands.h"

#include <charconv>
#include <cmath>
#include <filesystem>

#include "api/frozen_graph.h"
#include "base/text.h"
#include "cli/compat.h"
#include "cli/drawings.h"
#include "cli/limits.h"
#include "cli/output.h"
#include "cli/serve.h"
#include "codecs/text_file.h"
#include "tools/job/job.h"
#include "tools/json.h"
#include "tools/page/page.h"
#include "tools/summary.h"

namespace thaw::core {
namespace {

// "1, 2, 3", also in brackets as Python and `inspect` print it. `open` stands for "?" and "None".
template <typename Number>
std::vector<Number> parse_numbers(std::string_view typed, std::string_view option,
                                  std::optional<Number> open = std::nullopt) {
  std::string_view text = trimmed(typed);
  if ((text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'))) {
    text = trimmed(text.substr(1, text.size() - 2));
  }
  std::vector<Number> numbers;
  while (!text.empty()) {
    const size_t length = std::min(text.find(','), text.size());
    const std::string_view word = trimmed(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
    if (open && (word == "?" || word == "None")) {
      numbers.push_back(*open);
      continue;
    }
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
    require(error == std::errc() && end == word.data() + word.size(),
            "{} takes {}numbers with commas between them, not {}", option,
            std::is_integral_v<Number> ? "whole " : "", quote(typed));
  }
  return numbers;
}

Strings trimmed_names(const Strings& names) {
  Strings result;
  for (const std::string& name : names) result.emplace_back(trimmed(name));
  return result;
}

PictureOptions given_picture_options(const Arguments& arguments) {
  return {
      {lowered(arguments.preprocess), lowered(arguments.channels),
       parse_numbers<float>(arguments.mean, "--mean"), parse_numbers<float>(arguments.deviation, "--std")},
      lowered(arguments.resize),
      lowered(arguments.orientation)};
}

PictureOptions picture_options(const Arguments& arguments) {
  PictureOptions options = given_picture_options(arguments);
  // They may be meant for calibration alone.
  options.is_stored = !arguments.calibrate.empty();
  return options;
}

EngineOptions engine_options(const Arguments& arguments) {
  ImportOptions import{.inputs = trimmed_names(arguments.inputs),
                       .outputs = trimmed_names(arguments.outputs),
                       .weights = arguments.weights,
                       .signature = arguments.signature,
                       .tags = trimmed_names(arguments.tags)};
  for (const std::string_view text : arguments.shapes) {
    const size_t equals = text.rfind('=');
    const std::string name(equals == text.npos ? "" : trimmed(text.substr(0, equals)));
    const Ints dims = parse_numbers<int64_t>(text.substr(equals + 1), "--shape", kUnknown);
    const Shape shape = with_context([] { return "--shape"; }, [&] { return Shape(dims); });
    require(import.shapes.emplace(name, shape).second, "--shape is given twice for one input");
  }
  for (const std::string_view text : arguments.values) {
    const size_t equals = text.find('=');
    require(equals != text.npos && equals > 0, "--set takes NAME=VALUE, not {}", quote(text));
    const std::string name(trimmed(text.substr(0, equals)));
    require(import.set.emplace(name, text.substr(equals + 1)).second, "--set is given twice for {}",
            quote(name));
  }
  return {.import = import,
          .precision = lowered(arguments.precision),
          .device = lowered(arguments.device),
          .threads = arguments.threads,
          .detections = {lowered(arguments.detections), arguments.anchors},
          .calibration = {arguments.calibrate, arguments.max_error, given_picture_options(arguments)},
          .workspace = given_size(arguments.workspace, "--workspace")};
}

// Those of several pictures are named "PICTURE/OUTPUT".
NamedArrays arrays_to_save(const Results& results, bool is_one_run) {
  NamedArrays arrays;
  for (const Result& result : results.results) {
    const std::string prefix = is_one_run ? "" : result.file + "/";
    for (const auto& [name, tensor] : result.outputs) arrays.push_back({prefix + name, tensor});
  }
  return arrays;
}

void print_results(const Arguments& arguments, const Engine& engine, const Feeds& feeds,
                   const std::optional<Drawings>& drawings) {
  const bool saves = !arguments.output.empty();
  require(!saves || !feeds.is_stream(), "-o cannot hold a stream of frames; redirect the JSON lines instead");
  Results kept{.is_of_pictures = feeds.picture_input().has_value()};
  const auto show = [&](Result& result) {
    if (drawings) drawings->save(result);
    result.drawing.reset();
    if (feeds.is_stream()) return print(to_json(result));
    if (!arguments.json) print(to_string(result));
    if (!saves && !has_outputs_in_json(result)) result.outputs.clear();
    if (saves || arguments.json) kept.results.push_back(std::move(result));
  };
  const auto report = [&](const Failure& failure) {
    if (feeds.is_single_picture()) fail("{}", failure.message);
    notify(failure.message);
    kept.failures.push_back(failure);
  };
  const auto progress = [](size_t done, size_t total) { show_progress(done, total); };
  run_feeds(engine, feeds, {arguments.labels, arguments.threshold, drawings.has_value()},
            {notify, show, report, progress});
  hide_progress();
  if (arguments.json && !feeds.is_stream()) print(to_json(kept));
  if (saves && !kept.results.empty()) {
    save(arguments.output, arrays_to_save(kept, !kept.is_of_pictures || feeds.is_single_picture()));
  }
  require(kept.failures.empty(), "{} of {} pictures failed", kept.failures.size(), feeds.pictures().size());
}

void write_lines(const Arguments& arguments, const Engine& engine, const Feeds& feeds,
                 const std::optional<Drawings>& drawings) {
  const auto draw = [&](const Result& result) {
    if (drawings) drawings->save(result);
  };
  const auto lacks_drawing = [&](const std::string& picture) { return drawings && !drawings->has(picture); };
  const auto progress = [](size_t done, size_t total) { show_or_log_progress(done, total); };
  const JobTotals totals =
      run_job(arguments.jsonl, engine, feeds, {arguments.labels, arguments.threshold, drawings.has_value()},
              {notify, draw, lacks_drawing, progress});
  notify(fmt::format("{} has a line for each picture: {} in all, {} new", quote(arguments.jsonl),
                     totals.pictures, totals.added));
  require(totals.failed == 0,
          "{} of {} pictures failed; to try them again, delete their lines, which have an \"error\"",
          totals.failed, totals.pictures);
}

void run_command(const Arguments& arguments) {
  const bool saves = !arguments.output.empty();
  const bool writes_lines = !arguments.jsonl.empty();
  std::error_code absent;
  require(!std::filesystem::equivalent(arguments.output, arguments.model, absent),
          "-o names the model itself; choose another file");
  require(!arguments.threshold || !std::isnan(*arguments.threshold), "--threshold takes a number");
  require(!writes_lines || (!saves && !arguments.json),
          "-o and --json hold every result until the end, and --jsonl holds none; choose one");
  require(arguments.jsonl != "-",
          "--jsonl takes a file, which it reads to resume; --json prints the results");
  if (saves) check_can_save(arguments.output);

  EngineOptions options = engine_options(arguments);
  options.finds_best_score = true;
  const Engine engine(arguments.model, options);
  const Feeds feeds(engine, arguments.feeds, picture_options(arguments), notify);
  std::optional<Drawings> drawings;
  if (!arguments.draw.empty()) drawings.emplace(arguments.draw, feeds);
  (writes_lines ? write_lines : print_results)(arguments, engine, feeds, drawings);
}

bool convert_command(const Arguments& arguments) {
  const ExportOptions format{arguments.opset, is_channels_first(arguments.layout)};
  if (!is_export_name(arguments.output) && !is_frozen_graph_name(arguments.output))
    require_plan_name(arguments.output, format);
  const bool records = !arguments.record.empty();
  require(arguments.feeds.empty() || !records, "there is one sample; put --record before each of its feeds");
  require(arguments.feeds.empty() || !arguments.skips_check,
          "a FEED is for the check; leave out it or --no-check");
  check_can_save(arguments.output);
  const Conversion result =
      convert_model(arguments.model, engine_options(arguments),
                    {arguments.output, picture_options(arguments), arguments.labels,
                     records ? arguments.record : arguments.feeds, !arguments.skips_check, records, format},
                    notify);
  print(arguments.json ? to_json(result) : to_string(result));
  return result.differences.empty();
}

void inspect_command(const Arguments& arguments) {
  const bool writes_page = !arguments.html.empty();
  require(arguments.feeds.empty() || arguments.profile, "a FEED is for --profile; add that, or leave it out");
  std::error_code absent;
  require(!std::filesystem::equivalent(arguments.html, arguments.model, absent),
          "--html names the model itself; choose another file");
  if (writes_page) check_can_save(arguments.html);

  const EngineOptions options = engine_options(arguments);
  Inspection inspection =
      inspect(arguments.model, options, writes_page || arguments.lists_layers || arguments.profile);
  std::optional<Diagram>& diagram = inspection.diagram;
  if (diagram && inspection.report.unsupported.empty()) {
    const Diagram::Timing timing{arguments.feeds, picture_options(arguments), notify};
    diagram->add_run(arguments.model, options, arguments.profile ? &timing : nullptr);
  }
  if (writes_page) save(arguments.html, to_html(inspection));
  std::string text = arguments.json ? to_json(inspection) : to_string(inspection);
  if (diagram && !arguments.json) {
    if (arguments.lists_layers) text += "\n" + to_string(*diagram);
    if (!diagram->profile.empty()) text += "\n" + to_string(diagram->profile);
  }
  print(text);
  if (diagram && diagram->failure) throw Error(*diagram->failure);
  with_context([&] { return printable(arguments.model); }, [&] { require_supported(inspection.report); });
}

void bench_command(const Arguments& arguments) {
  require(arguments.seconds >= 0 && std::isfinite(arguments.seconds), "--seconds takes a number from 0 up");
  const Benchmark result =
      benchmark(arguments.model, engine_options(arguments), arguments.feeds, picture_options(arguments),
                {arguments.seconds, arguments.profile, arguments.streams}, notify);
  print(arguments.json ? to_json(result) : to_string(result));
}

bool verify_command(const Arguments& arguments) {
  const Verification result =
      verify(arguments.model, engine_options(arguments), arguments.feeds, picture_options(arguments),
             {arguments.against, arguments.python, arguments.my_input}, notify);
  print(arguments.json ? to_json(result) : to_string(result));
  return result.agrees();
}

}  // namespace

bool execute(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::print:
      print(arguments.text);
      break;
    case Command::run:
      run_command(arguments);
      break;
    case Command::convert:
      return convert_command(arguments);
    case Command::inspect:
      inspect_command(arguments);
      break;
    case Command::verify:
      return verify_command(arguments);
    case Command::bench:
      bench_command(arguments);
      break;
    case Command::serve:
      serve_command(arguments, engine_options(arguments), picture_options(arguments));
      break;
    case Command::mo:
      mo_command(arguments.words);
      break;
    case Command::convert_plan:
      return convert_plan_command(arguments.words);
    case Command::ops:
      print(join(supported_tensorflow_ops(), "\n") + "\n");
  }
  return true;
}

}  // namespace thaw::core
