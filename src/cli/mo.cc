// CLI11 takes neither abbreviations nor options such as -ms, and Model Optimizer's users wrote both.

#include "tools/mo/mo.h"

#include <getopt.h>

#include <cstdlib>

#include "base/text.h"
#include "cli/compat.h"
#include "cli/output.h"
#include "codecs/text_file.h"
#include "formats/common/words.h"
#include "tools/table.h"

namespace thaw::core {
namespace {

using mo::Options;

struct Known {
  const char* names;  // with spaces between them, the usual one first
  std::string Options::* target;
  const char* placeholder;  // empty for a flag
  const char* help;
};

constexpr std::array kKnown{
    Known{"input_model m w", &Options::input_model, "FILE", "A frozen graph, or any other model"},
    Known{"saved_model_dir", &Options::saved_model_dir, "FOLDER", "A SavedModel"},
    Known{"saved_model_tags", &Options::saved_model_tags, "A,B", "Which of its graphs"},
    Known{"input_meta_graph", &Options::input_meta_graph, "FILE", "A MetaGraph, beside its checkpoint"},
    Known{"input_checkpoint", &Options::input_checkpoint, "PATH", "The weights of a graph that has none"},
    Known{"input", &Options::input, "A,B", "The inputs; also 'a[1 480 640 3]' and 'training->False'"},
    Known{"output", &Options::output, "X,Y", "The outputs"},
    Known{"input_shape", &Options::input_shape, "[1,480,640,3]", "For each input, in the model's own order"},
    Known{"batch b", &Options::batch, "N", "The first dimension of every input"},
    Known{"freeze_placeholder_with_value", &Options::freeze_placeholder_with_value, "'A->1'",
          "Make inputs constants"},
    Known{"data_type", &Options::data_type, "FP32|FP16", "Of the weights; default: FP32"},
    Known{"reverse_input_channels", &Options::reverse_input_channels, "", "First swap red and blue"},
    Known{"mean_values ms", &Options::mean_values, "[M,M,M]",
          "Then subtract, in the model's order of channels"},
    Known{"scale_values", &Options::scale_values, "[S,S,S]", "Then divide"},
    Known{"scale s", &Options::scale, "S", "Or divide every input by one number"},
    Known{"transformations_config tensorflow_use_custom_operations_config", &Options::transformations_config,
          "retinanet.json", "Give a RetinaNet the one output (1, 1, N, 7)"},
    Known{"anchors", &Options::anchors, "CONFIG.ini", "Those that its raw heads were trained with"},
    Known{"disable_nhwc_to_nchw", &Options::disable_nhwc_to_nchw, "", "Keep the model's own layout"},
    Known{"static_shape", &Options::static_shape, "", "Fold the shapes, so that the IR cannot be reshaped"},
    Known{"output_dir o", &Options::output_dir, "FOLDER", "Default: the current one"},
    Known{"model_name n", &Options::model_name, "NAME", "Default: that of the model's file"},
};

// Other options of Model Optimizer's, with an = after those that take a value.
struct Retired {
  const char* names;
  bool is_refused;
  const char* reason;
};

constexpr std::array kRetired{
    Retired{"disable_fusing disable_gfusing disable_resnet_optimization enable_concat_optimization "
            "finegrain_fusing= disable_weights_compression",
            false, "Thaw chooses its own optimisations"},
    Retired{"extensions= tensorflow_custom_layer_libraries= tensorflow_subgraph_patterns= "
            "tensorflow_operation_patterns= offload_unsupported_operations_to_tf",
            false, "Thaw loads no other code, and lists any op that it lacks"},
    Retired{"input_model_is_text framework= use_new_frontend use_legacy_frontend", false,
            "Thaw recognises a model by its content"},
    Retired{"log_level= steps progress stream_output", false, "Thaw keeps no log"},
    Retired{"tensorboard_logdir=", false, "`thaw inspect --html` shows the graph"},
    Retired{"move_to_preprocess", false, "the mean is subtracted in the graph"},
    Retired{"keep_shape_ops", false, "they are kept unless you give --static_shape"},
    Retired{"generate_experimental_IR_V10 legacy_ir_generation", false, "Thaw writes version 11"},
    Retired{"generate_deprecated_IR_V2 generate_deprecated_IR_V7", true, "Thaw writes only version 11"},
    Retired{"tensorflow_object_detection_api_pipeline_config=", true,
            "leave it out for the model's own outputs, or use `thaw convert --detections table`"},
    Retired{"tensorflow_custom_operations_config_update= transform=", true, "leave it out"},
    Retired{"layout= source_layout= target_layout=", true,
            "the IR is channels-first, or with --disable_nhwc_to_nchw as the model is"},
    Retired{"input_proto= d= k= caffe_parser_path= mean_file= mf= mean_file_offsets= mo= "
            "disable_omitting_optional enable_flattening_nested_params input_symbol= nd_prefix_name= "
            "pretrained_model_name= "
            "save_params_from_nd legacy_mxnet_model enable_ssd_gluoncv counts= remove_output_softmax "
            "remove_memory",
            true, "it is for Caffe, MXNet or Kaldi, which Thaw does not read"},
};

constexpr std::array kPaths{
    &Options::input_model,      &Options::saved_model_dir,        &Options::input_meta_graph,
    &Options::input_checkpoint, &Options::transformations_config, &Options::anchors,
    &Options::output_dir};

constexpr std::string_view kOthers = "help h version silent compress_to_fp16";

struct Spelling {
  std::string name;
  bool takes_value = false;
  const Known* known = nullptr;
  const Retired* retired = nullptr;
};

std::vector<Spelling> all_spellings() {
  std::vector<Spelling> all;
  for (const Known& known : kKnown) {
    for (const std::string_view name : words(known.names))
      all.push_back({std::string(name), *known.placeholder != '\0', &known});
  }
  for (const Retired& retired : kRetired) {
    for (const std::string_view name : words(retired.names))
      all.push_back({std::string(name.substr(0, name.find('='))), name.ends_with('='), nullptr, &retired});
  }
  for (const std::string_view name : words(kOthers)) all.push_back({std::string(name)});
  return all;
}

struct Given {
  Spelling spelling;
  std::string value;
};

[[noreturn]] void fail_unknown(std::string_view word, const std::vector<Spelling>& spellings) {
  const std::string_view typed = word.substr(0, word.find('='));
  Strings names;
  for (const Spelling& spelling : spellings) names.push_back("--" + spelling.name);
  require(std::ranges::count(names, typed) == 0, "{} takes no value", typed);
  fail("there is no option {}; {}", quote(typed), suggest(typed, names));
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread has been started
std::vector<Given> read_options(Strings typed) {
  const std::vector<Spelling> spellings = all_spellings();
  constexpr int kFirstIndex = 256;  // beyond the characters that getopt gives
  std::vector<option> table;
  for (const Spelling& spelling : spellings) {
    const int usual = spelling.takes_value ? required_argument : no_argument;
    table.push_back({spelling.name.c_str(), spelling.name == "compress_to_fp16" ? optional_argument : usual,
                     nullptr, kFirstIndex + static_cast<int>(table.size())});
  }
  table.push_back({});
  typed.insert(typed.begin(), "thaw mo");
  std::vector<char*> pointers;
  for (std::string& word : typed) pointers.push_back(word.data());

  std::vector<Given> given;
  optind = 0;
  const auto next = [&] {
    return getopt_long_only(static_cast<int>(pointers.size()), pointers.data(), "-:", table.data(), nullptr);
  };
  for (int found = next(); found != -1; found = next()) {
    const std::string& word = typed[optind - 1];
    if (found == '?') fail_unknown(word, spellings);
    require(found != ':', "{} needs a value", printable(word));
    if (found >= kFirstIndex) {
      given.push_back({spellings[found - kFirstIndex], optarg ? optarg : ""});
      continue;
    }
    require(!given.empty() && given.back().spelling.name == "compress_to_fp16" && given.back().value.empty(),
            "did not expect {}; put a value with blanks in quotes, and the model after --input_model",
            quote(word));
    given.back().value = word;
  }
  require(optind >= std::ssize(typed), "did not expect anything after --");
  return given;
}

// A shell leaves the ~ of --output_dir=~/ir alone, and Model Optimizer expanded it.
void expand_home(std::string& path) {
  const char* home = std::getenv("HOME");
  if (home && (path == "~" || path.starts_with("~/"))) path.replace(0, 1, home);
}
// NOLINTEND(concurrency-mt-unsafe)

std::string help() {
  Table table("<<");
  for (const Known& known : kKnown) {
    table.add({fmt::format("--{} {}", words(known.names)[0], known.placeholder), known.help});
  }
  table.add({"--silent", "Print only warnings and errors"});
  return fmt::format(
      "Write OpenVINO IR, with Model Optimizer's options\nUsage: thaw mo [OPTIONS]\n\n{}\n"
      "Its other options are ignored with a note, or refused if that would change the results.\n",
      table.text("  "));
}

bool is_true(const std::string& value) {
  const std::string word = lowered(value);
  require(word.empty() || is_one_of(word, "true false 1 0"), "--compress_to_fp16 takes True or False, not {}",
          quote(value));
  return !is_one_of(word, "false 0");
}

void notify_without_notes(std::string_view message) {
  if (!message.starts_with("note:")) notify(message);
}

}  // namespace

void mo_command(const Strings& words) {
  const std::vector<Given> all = read_options(words);
  const auto has = [&](std::string_view names) {
    return std::ranges::any_of(all,
                               [&](const Given& given) { return is_one_of(given.spelling.name, names); });
  };
  if (has("help h")) return print(help());
  if (has("version")) return print(fmt::format("thaw {}\n", version()));
  const bool is_silent = has("silent");
  const Notify tell = is_silent ? notify_without_notes : notify;
  Options options;
  for (const auto& [spelling, value] : all) {
    if (spelling.known) options.*spelling.known->target = spelling.takes_value ? value : "true";
    if (spelling.name == "compress_to_fp16" && is_true(value)) options.data_type = "FP16";
    if (spelling.name == "framework" && !is_one_of(lowered(value), "tf onnx")) {
      refuse("--framework {} is not supported; Thaw reads TensorFlow, Keras and ONNX", quote(value));
    }
    if (!spelling.retired) continue;
    if (spelling.retired->is_refused)
      refuse("--{} is not supported; {}", spelling.name, spelling.retired->reason);
    tell(fmt::format("note: --{} is ignored; {}", spelling.name, spelling.retired->reason));
  }
  for (const auto path : kPaths) expand_home(options.*path);
  const std::string report = mo::convert(options, tell);
  if (!is_silent) print(report);
}

}  // namespace thaw::core
