#include <charconv>
#include <filesystem>

#include "base/text.h"
#include "cli/compat.h"
#include "cli/output.h"
#include "codecs/text_file.h"
#include "formats/common/words.h"
#include "tools/convert.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUsage =
    "thaw convert-plan GRAPH.pb OUT.plan INPUT HEIGHT WIDTH OUTPUT MAX_BATCH WORKSPACE float|half";
constexpr size_t kWordCount = 9;
constexpr int64_t kMebibyte = 1 << 20;

int64_t whole_number(std::string_view word, std::string_view name, int64_t least) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  require(error == std::errc() && end == word.data() + word.size() && number >= least,
          "{} must be a whole number from {} up, not {}; usage: {}", name, least, quote(word), kUsage);
  return number;
}

struct Request {
  explicit Request(const Strings& words)
      : graph(words[0]),
        plan(words[1]),
        input(words[2]),
        height(whole_number(words[3], "HEIGHT", 1)),
        width(whole_number(words[4], "WIDTH", 1)),
        output(words[5]),
        max_batch(whole_number(words[6], "MAX_BATCH", 1)),
        workspace(whole_number(words[7], "WORKSPACE", 0)),
        is_half(lowered(words[8]) == "half") {
    require(is_half || lowered(words[8]) == "float", "the last argument must be float or half, not {}",
            quote(words[8]));
  }

  std::string graph;
  std::string plan;
  std::string input;
  int64_t height;
  int64_t width;
  std::string output;
  int64_t max_batch;
  int64_t workspace;  // in bytes
  bool is_half;
};

// The graph's input, with the size that was asked for.
struct SizedInput {
  explicit SizedInput(const Request& request) {
    const Plan plan = open_model(request.graph, {.inputs = {request.input}, .outputs = {request.output}});
    const Entry& entry = plan.module.entries.at(0);
    const ArraySpec own = Signature::of(entry, *entry.graph).inputs.at(0);
    require(!own.shape.has_rank() || own.shape.rank() == 4, "{} is {}, which is not a batch of pictures",
            quote(own.name), describe_type(own));
    const auto is_channels = [](int64_t dim) { return dim == 1 || dim == 3; };
    name = own.name;
    is_channels_first = is_channels(own.shape[1]) && !is_channels(own.shape[3]);
    channels = own.shape[is_channels_first ? 1 : 3];
    if (channels == kUnknown) channels = 3;
    const int64_t batch = request.max_batch == 1 ? 1 : kUnknown;
    shape = is_channels_first ? Shape{batch, channels, request.height, request.width}
                              : Shape{batch, request.height, request.width, channels};
  }

  std::string name;
  bool is_channels_first = false;
  int64_t channels = 0;
  Shape shape;
};

std::string for_shell(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::ranges::count(std::string_view("_-./:=,"), c) > 0;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : printable(word)) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string tensorrt_commands(const Request& request, const SizedInput& input) {
  const auto beside_plan = [&](const char* ending) {
    return for_shell(fs::path(request.plan).replace_extension(ending));
  };
  std::string text = fmt::format(
      "  thaw convert {} --inputs {} --outputs {} --shape={}{} -o {}\n  trtexec --onnx={} --saveEngine={}",
      for_shell(request.graph), for_shell(request.input), for_shell(request.output),
      join(input.shape.dims(), ","), input.is_channels_first ? "" : " --layout nchw", beside_plan(".onnx"),
      beside_plan(".onnx"), beside_plan(".engine"));
  if (request.max_batch > 1) {
    // trtexec wants a name with a colon in quotes of its own.
    const std::string name = input.name.find(':') == input.name.npos ? input.name : "'" + input.name + "'";
    for (const std::string_view bound : {"min", "opt", "max"}) {
      const Ints dims{bound == "min" ? 1 : request.max_batch, input.channels, request.height, request.width};
      text += " " + for_shell(fmt::format("--{}Shapes={}:{}", bound, name, join(dims, "x")));
    }
  }
  if (request.workspace > 0)
    text += fmt::format(" --memPoolSize=workspace:{}", (request.workspace - 1) / kMebibyte + 1);
  return text + (request.is_half ? " --fp16\n" : "\n");
}

}  // namespace

bool convert_plan_command(const Strings& words) {
  if (std::ranges::any_of(words, [](const std::string& word) { return is_one_of(word, "-h --help"); })) {
    print(fmt::format("Write a Thaw plan, with the arguments of NVIDIA's convert_plan.py\nUsage: {}\n",
                      kUsage));
    return true;
  }
  require(words.size() == kWordCount, "expected {} arguments, not {}; usage: {}", kWordCount, words.size(),
          kUsage);
  const Request request(words);
  std::error_code absent;
  require(!fs::equivalent(request.plan, request.graph, absent),
          "OUT.plan names the graph itself; choose another file");
  require(!is_one_of(lowered(fs::path(request.plan).extension().string()), ".onnx .xml .pb"),
          "{} would be a plan under the ending of another format; `thaw convert` writes that format",
          quote(request.plan));
  check_can_save(request.plan);

  const SizedInput input(request);
  notify("note: WORKSPACE is ignored; Thaw works out the memory that it needs");
  if (request.max_batch > 1) notify("note: the plan takes a batch of any size, so MAX_BATCH is no limit");
  const EngineOptions options{
      {.inputs = {request.input}, .outputs = {request.output}, .shapes = {{"", input.shape}}},
      request.is_half ? "fp16" : "fp32"};
  const Conversion result = convert_model(request.graph, options, {.output = request.plan}, notify);
  print(to_string(result));
  if (!result.differences.empty()) return false;
  print(
      fmt::format("\nThis is a Thaw plan: `thaw run` and thaw.load take it, and TensorRT cannot load it.\n"
                  "{} takes {}, with its channels {} as in the graph.\n\nFor a TensorRT engine, which takes "
                  "them first:\n{}",
                  quote(input.name), input.shape, input.is_channels_first ? "first" : "last",
                  tensorrt_commands(request, input)));
  return true;
}

}  // namespace thaw::core
