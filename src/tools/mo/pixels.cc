#include "tools/mo/pixels.h"

#include <fmt/format.h>

#include <cmath>

#include "base/convert.h"
#include "base/text.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "tools/mo/lists.h"
#include "tools/table.h"

namespace thaw::core::mo {
namespace {

constexpr int kColours = 3;
constexpr float kWhite = 255;

int find_channel_axis(const Shape& shape, bool is_channels_last) {
  const bool has_few_last = shape[-1] != kUnknown && shape[-1] <= 4;
  const bool has_few_first = shape.rank() >= 4 && shape[1] != kUnknown && shape[1] <= 4;
  // Where only one of the two could be a picture's channels, that says more than the format does.
  const bool is_first = has_few_first == has_few_last ? !is_channels_last : has_few_first;
  return shape.rank() >= 4 && is_first ? 1 : shape.rank() - 1;
}

void check_numbers(const std::vector<float>& numbers, const ArraySpec& input, int channel_axis) {
  if (!is_float(input.dtype)) {
    refuse("{} is {}, and takes its pixels as they are; leave this out", quote(input.name), input.dtype);
  }
  require(numbers.size() == 1 || (input.shape.rank() > 0 && input.shape[channel_axis] == std::ssize(numbers)),
          "{} numbers are not one for each channel of {}, which is {}", numbers.size(), quote(input.name),
          describe_type(input));
}

using Field = std::vector<float> Preprocessing::*;

void assign(const std::string& text, Field field, const Signature& signature,
            std::vector<Preprocessing>& all) {
  const std::vector<Item> items = parse_tuples(text);
  for (size_t i = 0; i < items.size(); ++i) {
    require(items[i].name.empty() == items[0].name.empty(), "name the input of every list, or of none");
    require(!items[i].name.empty() || items.size() == all.size(),
            "there are {} lists for {} inputs; name the input of each, as in image[127.5]", items.size(),
            all.size());
    const size_t input = items[i].name.empty() ? i : signature.input_index(items[i].name);
    std::vector<float>& numbers = all[input].*field;
    require(numbers.empty(), "{} is named twice", quote(items[i].name));
    numbers = parse_floats(items[i].numbers.value_or(""));
    check_numbers(numbers, signature.inputs[input], all[input].channel_axis);
  }
}

void assign_one_scale(const std::string& text, const Signature& signature, std::vector<Preprocessing>& all) {
  const std::vector<float> scale = parse_floats(text);
  require(scale.size() == 1, "it takes one number; for one a channel there is --scale_values");
  const bool has_floats =
      std::ranges::any_of(signature.inputs, [](const ArraySpec& input) { return is_float(input.dtype); });
  for (size_t i = 0; i < all.size(); ++i) {
    if (has_floats && !is_float(signature.inputs[i].dtype)) continue;
    check_numbers(scale, signature.inputs[i], all[i].channel_axis);
    all[i].scale = scale;
  }
}

Val along_channels(Val x, const std::vector<float>& numbers, int channel_axis) {
  Shape shape;
  for (int axis = channel_axis; numbers.size() > 1 && axis < x.shape().rank(); ++axis) {
    shape.push_back(axis == channel_axis ? std::ssize(numbers) : 1);
  }
  Tensor values = Tensor::allocate(DType::float32, shape);
  std::ranges::copy(numbers, values.data<float>());
  return x.builder().constant(core::convert(values, x.dtype()));
}

float of_channel(const std::vector<float>& numbers, size_t channel, float otherwise) {
  return numbers.empty() ? otherwise : numbers[channel % numbers.size()];
}

// Users round their means, and one level of 255 changes no answer that matters.
bool takes_raw_pixels(const Recipe& recipe) {
  for (int channel = 0; channel < kColours; ++channel) {
    for (const float pixel : {0.0F, kWhite}) {
      if (std::abs(recipe.apply(pixel, channel) - pixel) > 1.5F) return false;
    }
  }
  return true;
}

std::string listed(const std::array<float, kColours>& numbers) {
  return fmt::format("{:.6g}", fmt::join(numbers, ","));
}

}  // namespace

std::vector<Preprocessing> find_preprocessing(const Options& options, const Signature& signature,
                                              bool is_channels_last, Notify notify) {
  require(options.scale.empty() || options.scale_values.empty(),
          "give only one of --scale and --scale_values");
  const bool reverses = !options.reverse_input_channels.empty();
  std::vector<Preprocessing> all;
  for (const ArraySpec& input : signature.inputs) {
    Preprocessing& steps = all.emplace_back();
    if (input.shape.rank() > 0) steps.channel_axis = find_channel_axis(input.shape, is_channels_last);
    const bool may_be_colours =
        !input.shape.has_rank() || (input.shape.rank() >= 4 && input.shape[steps.channel_axis] == kUnknown);
    require(!reverses || !may_be_colours || !(is_float(input.dtype) || input.dtype == DType::uint8),
            "--reverse_input_channels needs to know the channels of {}, which is {}; give --input_shape",
            quote(input.name), describe_type(input));
    steps.reverses = reverses && input.shape.rank() >= 3 && input.shape[steps.channel_axis] == kColours;
  }
  if (reverses && std::ranges::none_of(all, &Preprocessing::reverses)) {
    notify("warning: --reverse_input_channels does nothing, as no input has three channels");
  }
  with_context([] { return "--mean_values"; },
               [&] { assign(options.mean_values, &Preprocessing::mean, signature, all); });
  with_context([] { return "--scale_values"; },
               [&] { assign(options.scale_values, &Preprocessing::scale, signature, all); });
  if (!options.scale.empty()) {
    with_context([] { return "--scale"; }, [&] { assign_one_scale(options.scale, signature, all); });
  }
  for (const Preprocessing& steps : all) {
    require(std::ranges::count(steps.scale, 0.0F) == 0, "a scale cannot be 0, as the input is divided by it");
  }
  return all;
}

void prepend(const Preprocessing& steps, Graph& graph, size_t input) {
  Value* fed = graph.parameter(input);
  const std::vector<Node*> readers = fed->users();
  Builder builder(graph, graph.first());
  builder.sources = {"preprocessing"};
  Val x(builder, fed);
  if (steps.reverses) x = gather(x, builder.ints({2, 1, 0}), steps.channel_axis);
  if (!steps.mean.empty()) x = x - along_channels(x, steps.mean, steps.channel_axis);
  if (!steps.scale.empty()) x = x / along_channels(x, steps.scale, steps.channel_axis);
  for (Node* reader : readers) {
    std::vector<Value*> operands = reader->inputs();
    std::ranges::replace(operands, fed, x.value());
    reader->set_inputs(std::move(operands));
  }
}

Feeding::Feeding(std::string input, const Recipe& trained, const Preprocessing& steps)
    : input_(std::move(input)), fed_{.is_bgr = trained.is_bgr != steps.reverses} {
  Recipe whole;  // as `trained`, without a divisor
  for (size_t channel = 0; channel < kColours; ++channel) {
    whole.mean[channel] = trained.mean[channel] * trained.divisor;
    whole.deviation[channel] = trained.deviation[channel] * trained.divisor;
    const size_t fed = steps.reverses ? kColours - 1 - channel : channel;
    fed_.deviation[fed] = whole.deviation[channel] / of_channel(steps.scale, channel, 1);
    fed_.mean[fed] = whole.mean[channel] - of_channel(steps.mean, channel, 0) * fed_.deviation[fed];
  }
  if (takes_raw_pixels(fed_)) fed_ = {.is_bgr = fed_.is_bgr};
  flags_ = fmt::format("--mean_values '[{}]'", listed(whole.mean));
  if (whole.deviation != Recipe{}.deviation)
    flags_ += fmt::format(" --scale_values '[{}]'", listed(whole.deviation));
}

std::string Feeding::describe(std::string_view model) const {
  std::vector<float> ends;
  for (int channel = 0; channel < kColours; ++channel) {
    ends.insert(ends.end(), {fed_.apply(0, channel), fed_.apply(kWhite, channel)});
  }
  const bool is_raw = takes_raw_pixels(fed_);
  Table table("<<");
  table.add({"channels", fed_.is_bgr ? "BGR" : "RGB"});
  table.add({"range", fmt::format("{:.4g} to {:.4g}", std::ranges::min(ends), std::ranges::max(ends))});
  table.add({"mean", is_raw ? "none left to subtract"
                            : fmt::format("subtract [{}] from the pixels", listed(fed_.mean))});
  if (fed_.deviation != Recipe{}.deviation)
    table.add({"scale", fmt::format("then divide by [{}]", listed(fed_.deviation))});
  const std::string advice =
      is_raw && fed_.is_bgr
          ? "The pixels of cv2.imread suit it as they are.\n"
          : fmt::format(
                "To feed the pixels of cv2.imread as they are, convert with these flags and no other "
                "preprocessing:\n  {}\n",
                flags_);
  return fmt::format(
      "This is a {}. If keras-retinanet trained it as usual, {} must now be fed\n{}{}"
      "It was trained on BGR, so --reverse_input_channels is wrong for OpenCV pictures.\n",
      model, quote(input_), table.text("  "), advice);
}

Notes Feeding::notes() const {
  return {{"recipe_input", input_},    {"recipe_flags", flags_},
          {"preprocess", "raw"},       {"channels", fed_.is_bgr ? "bgr" : "rgb"},
          {"mean", listed(fed_.mean)}, {"std", listed(fed_.deviation)}};
}

}  // namespace thaw::core::mo
