#include "api/signature.h"

#include <cmath>

#include "base/convert.h"
#include "base/text.h"

namespace thaw::core {
namespace {

std::string describe(const ArraySpec& spec) {
  return fmt::format("{} ({})", quote(spec.name), describe_type(spec));
}

[[noreturn]] void fail_type(const Tensor& feed, const ArraySpec& input, std::string_view advice) {
  fail("input {} takes {}, and was fed {}; {}", quote(input.name), describe_type(input), feed, advice);
}

bool is_same_kind(DType a, DType b) {
  return a == b || (is_float(a) && is_float(b)) || (is_integer(a) && is_integer(b)) ||
         (is_complex(a) && is_complex(b));
}

// The elements as doubles; a complex number gives two.
Tensor real_parts(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return convert(tensor, DType::float64);
  const Tensor wide = convert(tensor, DType::complex128);
  return Tensor::view(DType::float64, {2 * wide.size()}, wide.bytes(), wide.owner());
}

void require_nothing_lost(const Tensor& feed, const Tensor& converted, const ArraySpec& input) {
  const bool may_round = is_float(input.dtype) || is_complex(input.dtype);
  const Tensor before = real_parts(is_complex(input.dtype) ? convert(feed, DType::complex128) : feed);
  const Tensor after = real_parts(converted);
  const double* results = after.data<double>();
  for (const double value : before.elements<double>()) {
    const double result = *results++;
    if (may_round ? std::isinf(result) != std::isinf(value) : result != value) {
      fail_type(feed, input, fmt::format("it holds {}, which {} cannot represent", value, input.dtype));
    }
  }
}

// What would most likely make `fed` fit.
std::string_view shape_advice(const Shape& fed, const Shape& wanted) {
  if (fed.rank() + 1 == wanted.rank() && compatible(Shape{1} + fed, wanted)) {
    return "add the batch dimension in front, as x[None] does";
  }
  if (fed.rank() == 4 && compatible(Shape{fed[0], fed[2], fed[3], fed[1]}, wanted)) {
    return "the model wants channels last, as x.transpose(0, 2, 3, 1) gives";
  }
  if (fed.rank() == 4 && compatible(Shape{fed[0], fed[3], fed[1], fed[2]}, wanted)) {
    return "the model wants channels first, as x.transpose(0, 3, 1, 2) gives";
  }
  return "feed an array of that shape";
}

void check_feed(Tensor& feed, const ArraySpec& input) {
  if (!compatible(feed.shape(), input.shape)) fail_type(feed, input, shape_advice(feed.shape(), input.shape));
  if (!is_same_kind(feed.dtype(), input.dtype)) {
    fail_type(feed, input, fmt::format("feed an array of type {}", input.dtype));
  }
  if (feed.dtype() != input.dtype) feed = convert_feed(feed, input);
}

}  // namespace

std::string describe_type(const ArraySpec& spec) { return fmt::format("{}{}", spec.dtype, spec.shape); }

Signature Signature::of(const Entry& entry, const Graph& graph) {
  Signature signature{entry.signature};
  for (size_t i = 0; i < entry.input_names.size(); ++i) {
    const Type& type = graph.parameter(i)->type;
    signature.inputs.push_back({entry.input_names[i], type.dtype, type.shape,
                                i < entry.defaults.size() ? entry.defaults[i] : Tensor()});
  }
  for (size_t i = 0; i < entry.output_names.size(); ++i) {
    // A graph with unsupported nodes may have no results.
    const Type type = i < graph.results().size() ? graph.results()[i]->type : Type();
    signature.outputs.push_back({entry.output_names[i], type.dtype, type.shape});
  }
  return signature;
}

const ArraySpec* Signature::find_input(std::string_view input_name) const {
  auto found = std::ranges::find(inputs, input_name, &ArraySpec::name);
  if (found == inputs.end() && input_name.ends_with(":0")) {
    found = std::ranges::find(inputs, input_name.substr(0, input_name.size() - 2), &ArraySpec::name);
  }
  return found == inputs.end() ? nullptr : &*found;
}

size_t Signature::input_index(std::string_view input_name) const {
  if (const ArraySpec* input = find_input(input_name)) return input - inputs.data();
  Strings names;
  for (const ArraySpec& input : inputs) names.push_back(input.name);
  fail("the model has no input named {}; {}", quote(input_name), suggest(input_name, names));
}

size_t Signature::output_index(std::string_view output_name) const {
  const auto found = std::ranges::find(outputs, output_name, &ArraySpec::name);
  if (found != outputs.end()) return found - outputs.begin();
  Strings names;
  for (const ArraySpec& output : outputs) names.push_back(output.name);
  fail("the model has no output named {}; {}", quote(output_name), suggest(output_name, names));
}

size_t Signature::only_input() const {
  if (inputs.size() == 1) return 0;
  if (std::ranges::count(inputs, false, &ArraySpec::has_fallback) == 1) {
    return std::ranges::find(inputs, false, &ArraySpec::has_fallback) - inputs.begin();
  }
  require(!inputs.empty(), "the model has no inputs, so run it without a feed");
  Strings described;
  for (const ArraySpec& input : inputs) described.push_back(describe(input));
  fail("the model has {} inputs, so each feed needs the name of one: {}", inputs.size(), join(described));
}

void Signature::add_feed(std::vector<Tensor>& feeds, size_t input, Tensor feed) const {
  if (feeds[input]) fail("the input {} is fed twice", quote(inputs[input].name));
  feeds[input] = std::move(feed);
}

void Signature::check_feeds(std::vector<Tensor>& feeds) const {
  if (feeds.size() != inputs.size()) panic("{} feeds for {} inputs", feeds.size(), inputs.size());
  Strings missing;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (feeds[i]) {
      check_feed(feeds[i], inputs[i]);
    } else if (inputs[i].fallback) {
      feeds[i] = inputs[i].fallback;
    } else {
      missing.push_back(describe(inputs[i]));
    }
  }
  if (!missing.empty()) {
    fail("nothing was fed to {}; feed every input, or make it a constant with --set", join(missing));
  }
}

Tensor convert_feed(const Tensor& feed, const ArraySpec& input) {
  if (feed.dtype() == input.dtype) return feed;
  if (!is_plain(feed.dtype()) || !is_plain(input.dtype) ||
      (is_complex(feed.dtype()) && !is_complex(input.dtype))) {
    fail_type(feed, input, fmt::format("feed an array of type {}", input.dtype));
  }
  Tensor converted = convert(feed, input.dtype);
  require_nothing_lost(feed, converted, input);
  return converted;
}

}  // namespace thaw::core
