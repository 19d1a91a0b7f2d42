#include "tools/mo/source.h"

#include <filesystem>

#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/common/options.h"
#include "formats/common/words.h"
#include "tools/mo/lists.h"

namespace thaw::core::mo {
namespace {

// Model Optimizer's "NAME" and "0:NAME" are what a node reads, where TensorFlow's "NAME" is what it gives.
// For these ops there is no difference.
constexpr std::string_view kOpsThatGiveWhatIsFed =
    "Placeholder PlaceholderV2 PlaceholderWithDefault Identity StopGradient Const IteratorGetNext "
    "QueueDequeue QueueDequeueV2 QueueDequeueMany QueueDequeueManyV2 QueueDequeueUpTo QueueDequeueUpToV2";

std::string model_path(const Options& options) {
  Strings paths{options.input_model, options.saved_model_dir, options.input_meta_graph};
  std::erase(paths, "");
  require(paths.size() == 1,
          "name the model with one of --input_model, --saved_model_dir and --input_meta_graph; see `thaw mo "
          "--help`");
  return paths[0];
}

std::string default_name(const std::string& path) {
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent)) return "saved_model";
  const std::string stem = std::filesystem::path(path).stem();
  return stem.empty() || stem.starts_with('.') ? "model" : stem;
}

std::vector<Item> named_items(std::string_view option, const std::string& text) {
  return with_context([&] { return option; },
                      [&] {
                        std::vector<Item> items = parse_items(text);
                        for (const Item& item : items) {
                          require(!item.name.empty(), "{} lacks a name", quote(text));
                          const size_t digits = item.name.find_first_not_of("0123456789");
                          if (digits > 0 && digits != item.name.npos && item.name[digits] == ':') {
                            refuse(
                                "a cut at a node's input port, {}, is not supported; name the tensor that "
                                "it reads, as in NODE:0",
                                quote(item.name));
                          }
                        }
                        return items;
                      });
}

Strings plain_names(std::string_view option, const std::string& text) {
  Strings names;
  for (const Item& item : named_items(option, text)) {
    require(!item.numbers && !item.value && item.type.empty(), "{} takes only names, not {}", option,
            quote(text));
    names.push_back(item.name);
  }
  return names;
}

// The items of --input, each with its shape from there or from --input_shape. A name may be empty.
std::vector<Item> given_inputs(const Options& options) {
  std::vector<Item> inputs = named_items("--input", options.input);
  const std::vector<Item> shapes =
      with_context([] { return "--input_shape"; }, [&] { return parse_tuples(options.input_shape); });
  const bool has_shapes =
      std::ranges::any_of(inputs, [](const Item& item) { return item.numbers.has_value(); });
  require(int{has_shapes} + int{!shapes.empty()} + int{!options.batch.empty()} <= 1,
          "give only one of --input_shape, --batch and shapes in --input");
  for (const Item& shape : shapes) {
    require(shape.name.empty(), "--input_shape takes no names; they go in --input");
  }
  if (shapes.empty()) return inputs;
  if (inputs.empty()) inputs.emplace_back();
  // With fewer shapes than inputs, those that are given a value have none.
  std::vector<Item*> shaped;
  for (Item& input : inputs) {
    if (shapes.size() == inputs.size() || !input.value) shaped.push_back(&input);
  }
  require(shapes.size() == shaped.size(), "--input_shape has {} shapes; --input must name an input for each",
          shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) shaped[i]->numbers = shapes[i].numbers;
  return inputs;
}

void require_own_type(const Item& item, DType dtype) {
  const std::map<std::string, DType> types{
      {"f16", DType::float16}, {"f32", DType::float32}, {"f64", DType::float64}, {"i8", DType::int8},
      {"u8", DType::uint8},    {"i32", DType::int32},   {"i64", DType::int64},   {"boolean", DType::boolean}};
  const auto found = types.find(lowered(item.type));
  if (!item.type.empty() && (found == types.end() || found->second != dtype)) {
    refuse("--input cannot change the type of {} from {} to {}; leave out the type", quote(item.name), dtype,
           quote(item.type));
  }
}

Shape shape_of_item(const Item& item) {
  return with_context([&] { return "the shape " + quote(item.numbers.value_or("")); },
                      [&] { return parse_shape(item.numbers.value_or("")); });
}

// A frozen value takes its shape and its type from the model, which must then be those that are given.
void check_frozen(const Item& item, const std::string& path, ImportOptions import) {
  if (!item.numbers && item.type.empty()) return;
  import.inputs = import.outputs = {item.name};
  import.set.clear();
  const Type type = open_model(path, import).module.entries.at(0).graph->parameter(0)->type;
  require_own_type(item, type.dtype);
  const Shape shape = parse_value(item.value.value_or(""), type).shape();
  if (item.numbers && shape != shape_of_item(item)) {
    refuse("{} can be frozen only in the shape that the model gives it, {}", quote(item.name), shape);
  }
}

void freeze(const Item& item, const std::string& path, ImportOptions& import) {
  require(item.value && !item.value->empty(), "{} has no value to be frozen with; write \"NAME->VALUE\"",
          quote(item.name));
  const std::string value = item.value.value_or("");
  require(import.set.emplace(item.name, value).first->second == value, "{} is frozen with two values",
          quote(item.name));
  check_frozen(item, path, import);
}

void refuse_cuts_before_nodes(const Strings& inputs, const ImportReport& report) {
  for (const std::string& name : inputs) {
    const auto node = std::ranges::find(report.outline, name, &SavedNode::name);
    if (node == report.outline.end() || is_one_of(node->op, kOpsThatGiveWhatIsFed)) continue;
    refuse(
        "--input {} asks to feed what that {} reads, which is not supported; name that tensor with its "
        "port, or {} to feed what the node gives and leave the node out",
        quote(name), printable(node->op), quote(name + ":0"));
  }
}

void set_batch(const std::string& text, Signature& signature) {
  const Shape given = with_context([] { return "--batch"; }, [&] { return parse_shape(text); });
  require(given.rank() == 1 && given[0] > 0, "--batch takes a whole number from 1 up, not {}", quote(text));
  for (ArraySpec& input : signature.inputs) {
    if (input.shape.rank() == 0) continue;
    require(input.shape.has_rank() && (input.shape[0] <= 1 || input.shape[0] == given[0]),
            "{} is {}, which has no batch for --batch to set; give --input_shape", quote(input.name),
            describe_type(input));
    input.shape.set(0, given[0]);
  }
}

// A batch of 1 is taken to be open, as scripts expect to change it.
Shape opened(Shape given, const Shape& own) {
  const bool is_picture = given.rank() == 4 || given.rank() == 5;
  for (int axis = 0; axis < given.rank(); ++axis) {
    const bool may_be_channels = is_picture && axis == given.rank() - 1 && given[axis] <= 4;
    const bool is_batch = axis == 0 && given.rank() > 1 && own[0] == 1;
    if (is_batch || (own[axis] == kUnknown && !may_be_channels)) given.set(axis, kUnknown);
  }
  return given;
}

}  // namespace

Source::Source(const Options& options)
    : path(model_path(options)),
      name(default_name(path)),
      import{.outputs = plain_names("--output", options.output),
             .weights = options.input_checkpoint,
             .tags = plain_names("--saved_model_tags", options.saved_model_tags)} {
  const std::vector<Item> given = given_inputs(options);
  for (const Item& item :
       named_items("--freeze_placeholder_with_value", options.freeze_placeholder_with_value))
    freeze(item, path, import);
  for (const Item& item : given) {
    if (item.value) freeze(item, path, import);
    if (!item.name.empty() && !import.set.contains(item.name)) import.inputs.push_back(item.name);
  }

  ImportOptions outlined = import;
  outlined.outlines = !import.inputs.empty();
  const Plan plan = open_model(path, outlined);
  if (!plan.report.format.starts_with("Keras")) refuse_cuts_before_nodes(import.inputs, plan.report);
  is_channels_last = !plan.report.format.starts_with("ONNX") && !plan.report.format.starts_with("OpenVINO");
  signature = Signature::of(plan.module.entries.at(0), *plan.module.entries.at(0).graph);
  // An IR has no optional inputs, so those that nobody asked for keep their defaults.
  if (import.inputs.empty() && !std::ranges::all_of(signature.inputs, &ArraySpec::has_fallback) &&
      std::erase_if(signature.inputs, std::mem_fn(&ArraySpec::has_fallback)) > 0) {
    for (const ArraySpec& input : signature.inputs) import.inputs.push_back(input.name);
  }

  const std::vector<ArraySpec> own = signature.inputs;
  for (const Item& item : given) {
    if (import.set.contains(item.name)) continue;
    require(!item.name.empty() || own.size() == 1,
            "the model has {} inputs, so --input must say which of them --input_shape is for", own.size());
    ArraySpec& input = signature.inputs[item.name.empty() ? 0 : signature.input_index(item.name)];
    require_own_type(item, input.dtype);
    if (!item.numbers) continue;
    const Shape shape = shape_of_item(item);
    require(!input.shape.has_rank() || input.shape.rank() == shape.rank(),
            "{} is {}, so it cannot have the shape {}", quote(input.name), describe_type(input), shape);
    require(shape.rank() < 4 || compatible(input.shape[-1], shape[-1]) || input.shape[-1] != shape[1],
            "{} is {}; give its shape in that order, with the channels last", quote(input.name),
            describe_type(input));
    input.shape = shape;
  }
  if (!options.batch.empty()) set_batch(options.batch, signature);
  for (size_t i = 0; i < own.size(); ++i)
    open_shapes.push_back(opened(signature.inputs[i].shape, own[i].shape));
}

}  // namespace thaw::core::mo
