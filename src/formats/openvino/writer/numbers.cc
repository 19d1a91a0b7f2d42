#include "formats/openvino/writer/numbers.h"

#include <cmath>
#include <ranges>
#include <unordered_map>

#include "formats/export/recipes.h"
#include "ops/control.h"
#include "ops/matmul.h"
#include "ops/order.h"
#include "ops/positions.h"
#include "rewrite/match.h"

namespace thaw::core::openvino {
namespace {

constexpr int64_t kLargestExactFloat = int64_t{1} << 24;
constexpr std::string_view kNoWideIntegers =
    "it may hold integers beyond 32 bits, which OpenVINO's CPU plugin cuts short";
constexpr std::string_view kNoDoubles = "OpenVINO's CPU plugin would compute its float64 as float32";

// How large an integer may be. Sizes, positions and what follows from them are small.
enum class Reach : uint8_t { small, beyond_floats, beyond_int32 };

bool is_wide(DType dtype) {
  return dtype == DType::int64 || dtype == DType::uint64 || dtype == DType::uint32;
}

bool is_division(const Node& node) {
  return is_binary(&node, Binary::div) || is_binary(&node, Binary::floor_mod);
}

bool is_reduction(const Node* node, Reduction function) {
  return node && node->is(op::reduce) && reduction_function(node->attrs()) == function;
}

// Whether the results' size does not follow from that operand's.
bool only_steers(const Node& node, size_t operand) {
  if (node.is(op::concat) || node.is(op::stack) || node.is(op::binary) || node.is(op::select) ||
      node.is(op::matmul) || node.is(op::range)) {
    return false;
  }
  if (node.is(op::shape_of) || node.is(op::nonzero) || node.is(op::arg_reduce) ||
      node.is(exporting::select_boxes)) {
    return true;
  }
  return node.is(op::scatter) || node.is(op::pad) ? operand == 1 : operand > 0;
}

class Reaches {
 public:
  explicit Reaches(const Graph& graph) {
    for (const auto& parameter : graph.parameters()) {
      if (is_index_of_table(*parameter)) continue;
      raise(parameter.get(), Reach::beyond_int32);
    }
    // A loop hands a result back to its start.
    do {
      has_changed_ = false;
      graph.walk([&](const Node& node) { spread(node); });
    } while (has_changed_);
  }

  Reach of(const Value* value) const { return reaches_.contains(value) ? reaches_.at(value) : Reach::small; }

 private:
  // Then Thaw accepts no value larger than the table.
  static bool is_index_of_table(const Value& value) {
    return std::ranges::any_of(value.users(), [&](const Node* user) {
      return (user->is(op::gather) || user->is(op::gather_nd)) && user->input(1) == &value;
    });
  }

  static Reach of_constant(const Tensor& constant) {
    Reach reach = Reach::small;
    for (const int64_t value : constant.to_ints()) {
      if (value != static_cast<int32_t>(value) || (value < 0 && !is_signed_integer(constant.dtype()))) {
        return Reach::beyond_int32;
      }
      if (std::abs(value) > kLargestExactFloat) reach = Reach::beyond_floats;
    }
    return reach;
  }

  void raise(const Value* value, Reach reach) {
    const DType dtype = value->type.dtype;
    if (!is_integer(dtype) || element_size(dtype) < sizeof(int32_t)) return;
    if (!is_wide(dtype)) reach = std::min(reach, Reach::beyond_floats);
    if (reach <= of(value)) return;
    reaches_[value] = reach;
    has_changed_ = true;
  }

  void spread_through_regions(const Node& node) {
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      const bool is_loop = node.is(op::while_loop);
      raise(node.output(i), of(is_loop ? node.input(i) : node.region(0).results()[i]));
      raise(node.output(i), of(node.region(1).results()[i]));
      if (!is_loop) continue;
      for (const auto& region : node.regions()) raise(region->parameter(i), of(node.output(i)));
    }
  }

  void spread(const Node& node) {
    if (!node.regions().empty()) return spread_through_regions(node);
    if (node.outputs().empty() || !is_integer(node.output()->type.dtype)) return;
    if (node.is(op::constant)) return raise(node.output(), of_constant(*node.output()->constant()));
    Reach reach = Reach::small;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!only_steers(node, i)) reach = std::max(reach, of(node.input(i)));
    }
    if (is_binary(&node, Binary::floor_mod)) reach = of(node.input(1));
    if (is_binary(&node, Binary::mul) && reach != Reach::small) reach = Reach::beyond_int32;
    if (node.is(op::cast) && !is_signed_integer(node.output()->type.dtype) && reach != Reach::small) {
      reach = Reach::beyond_int32;
    }
    for (size_t i = 0; i < (node.is(op::top_k) ? 1 : node.outputs().size()); ++i)
      raise(node.output(i), reach);
  }

  std::unordered_map<const Value*, Reach> reaches_;
  bool has_changed_ = false;
};

// The low 32 bits of a wide integer serve as an index or a length, and give those of a sum or a product.
void require_exact(const Node& node, const Reaches& reaches) {
  if (node.inputs().empty() || !node.regions().empty() || node.is(op::shape_of)) return;
  const DType from = node.input(0)->type.dtype,
              to = node.outputs().empty() ? from : node.output()->type.dtype;
  const auto is_cut = [&](const Value* input) { return reaches.of(input) == Reach::beyond_int32; };
  if (node.is(op::cast)) {
    if (from == DType::float64 && is_integer(to)) refuse("{}", kNoDoubles);
    if (to == DType::float64 && reaches.of(node.input(0)) != Reach::small) refuse("{}", kNoDoubles);
    // An input itself is converted whole.
    if (is_float(to) && is_cut(node.input(0)) && node.input(0)->producer()) refuse("{}", kNoWideIntegers);
    return;
  }
  if (from == DType::float64 || to == DType::float64) refuse("{}", kNoDoubles);
  const auto cut_count = std::ranges::count_if(node.inputs(), is_cut);
  const bool orders = node.is(op::top_k) || node.is(op::arg_reduce);
  const bool reads_bits = node.is(op::binary) && binary_function(node.attrs()) >= Binary::bitwise_and;
  const bool is_mean = is_division(node) && is_wide(from) &&
                       is_reduction(node.input(0)->producer(), Reduction::sum) &&
                       reaches.of(node.input(0)) != Reach::small;
  if (is_mean || ((is_division(node) || reads_bits) && cut_count > 0) ||
      (to == DType::boolean && node.is(op::binary) && cut_count > 1) || (orders && is_cut(node.input(0)))) {
    refuse("{}", kNoWideIntegers);
  }
}

// A Select may pass its integers through float32.
Val exact_select(Val condition, Val if_true, Val if_false) {
  const Val share = cast(condition, if_true.dtype());
  return if_true * share + if_false * (1 - share);
}

// The quotient, whose estimate is wrong only in its low bits, and then by at most 1.
Val exact_quotient(Val a, Val b) {
  Val quotient = a / b;
  quotient = quotient + (a - quotient * b) / b;
  const Val rest = a - quotient * b, one = a.builder().number(1, a.dtype());
  const Val step = select(equal(less(rest, 0), less(b, 0)), one, -1);
  const Val has_other_sign = logical_and(not_equal(rest, 0), not_equal(less(rest, 0), less(a, 0)));
  return quotient + step * cast(logical_or(has_other_sign, greater_equal(abs(rest), abs(b))), a.dtype());
}

Val exact_floor_mod(Val a, Val b) {
  const Val rest = a - exact_quotient(a, b) * b;
  return rest + b * cast(logical_and(not_equal(rest, 0), not_equal(less(rest, 0), less(b, 0))), a.dtype());
}

// Only a running sum stays in integers.
Val exact_sum(Val x, const Ints& axes, bool keeps_dims) {
  Builder& builder = x.builder();
  for (const int64_t axis : axes) {
    Ints margins(2 * static_cast<size_t>(known_rank(x)));
    margins[2 * static_cast<size_t>(positive_axis(x, axis))] = 1;
    const Val sums = cumulative(Reduction::sum, pad(x, margins), builder.constant(Tensor::scalar(axis)));
    x = exporting::cut(sums, builder.ints({-1}, DType::int64), builder.ints({kToEnd}, DType::int64), {axis},
                       {1});
  }
  return keeps_dims ? x : squeeze(x, axes);
}

// A float holds either half of the bits.
Val exact_extreme(Reduction function, Val x, const Ints& axes, bool keeps_dims) {
  constexpr int kLowBits = 0xFFFF;
  const Val low = binary(Binary::bitwise_and, x, x.builder().number(kLowBits, x.dtype())), high = x - low;
  const Val best = reduce(function, high, axes, true);
  const Val rivals = select(equal(high, best), low, function == Reduction::min ? kLowBits : 0);
  const Val whole =
      binary(Binary::bitwise_or, best, clamp(reduce(function, rivals, axes, true), 0, kLowBits));
  return keeps_dims ? whole : squeeze(whole, axes);
}

// Whether so many terms of that tensor surely add up to a number that a float holds.
bool has_small_sum(Val terms, int64_t count, const Reaches& reaches) {
  constexpr int64_t kMostSmallTerms = 256;
  const Node* conversion = terms.value()->produced_by(op::cast);
  if (conversion && conversion->input(0)->type.dtype == DType::boolean) return true;
  return reaches.of(terms.value()) == Reach::small && count != kUnknown && count <= kMostSmallTerms;
}

// Each of these gives nothing for a node that is exact as it is.
Val corrected_reduction(const Node& node, Val x, Val along, const Reaches& reaches) {
  if (!along.known_value() || along.shape().size() == 0 || !x.shape().has_rank()) return {};
  const Ints axes = along.known_value()->to_ints();
  const Reduction function = reduction_function(node.attrs());
  const bool keeps_dims = node.attrs().flag("keep_dims");
  if (function == Reduction::sum) {
    Shape summed;
    for (const int64_t axis : axes) summed.push_back(x.shape()[axis]);
    return has_small_sum(x, summed.size(), reaches) ? Val{} : exact_sum(x, axes, keeps_dims);
  }
  const bool is_extreme = function == Reduction::min || function == Reduction::max;
  return is_extreme && reaches.of(x.value()) != Reach::small ? exact_extreme(function, x, axes, keeps_dims)
                                                             : Val{};
}

Val corrected_product(Val a, Val b, const Reaches& reaches) {
  if (!a.shape().has_rank() || !b.shape().has_rank()) return {};
  if (element_size(a.dtype()) != sizeof(int16_t) && has_small_sum(a, a.shape()[-1], reaches) &&
      has_small_sum(b, a.shape()[-1], reaches)) {
    return {};
  }
  return exact_sum(expand_dims(a, -1) * expand_dims(b, -3), {-2}, false);
}

// The value that fills the margins passes through a float.
Val corrected_pad(const Node& node, Val x, Val margins, const Reaches& reaches) {
  if (node.attrs().text("mode") != "constant" || reaches.of(node.input(2)) == Reach::small) return {};
  const Val value(x.builder(), node.input(2));
  return pad(x - value, margins) + value;
}

// One step of Newton's method, with a remainder that is exact as it comes from halves of 12 bits (Dekker).
Val rounded_quotient(Val a, Val b) {
  const auto halves = [](Val x) {
    constexpr int kSplitter = 4097;
    const Val scaled = x * kSplitter, high = scaled - (scaled - x);
    return std::pair(high, x - high);
  };
  const Val estimate = a / b;
  const auto [q_high, q_low] = halves(estimate);
  const auto [b_high, b_low] = halves(b);
  const Val better = estimate + (a - q_high * b_high - q_high * b_low - q_low * b_high - q_low * b_low) / b;
  return select(is_nan(better), estimate, better);
}

// Whether its last bit can decide a rounding that is at most so many nodes away.
bool is_rounded(const Value& value, int distance) {
  return distance > 0 && std::ranges::any_of(value.users(), [&](const Node* user) {
           if (user->is(op::cast)) return is_integer(user->output()->type.dtype);
           if (is_unary(user, Unary::floor) || is_unary(user, Unary::ceil) || is_unary(user, Unary::round))
             return true;
           const bool passes = user->is(op::binary) || user->is(op::select) || user->op().is_view;
           return passes && is_rounded(*user->output(), distance - 1);
         });
}

bool is_power_of_two(const Value* value) {
  const Tensor* known = value->type.known_value();
  int exponent = 0;
  return known && known->size() == 1 && std::abs(std::frexp(known->to_number(), &exponent)) == 0.5;
}

Val corrected_division(const Node& node, Val a, Val b, const Reaches& reaches) {
  constexpr int kFarthestRounding = 5;
  const bool is_quotient = is_binary(&node, Binary::div);
  // OpenVINO fuses a division into the sum before it, and then rounds to the nearest.
  const bool is_sum = a.value()->produced_by(op::reduce) || a.value()->produced_by(op::matmul);
  if (is_signed_integer(a.dtype()) && (reaches.of(a.value()) == Reach::beyond_floats || is_sum))
    return is_quotient ? exact_quotient(a, b) : exact_floor_mod(a, b);
  const bool decides = is_quotient && a.dtype() == DType::float32 && !is_power_of_two(b.value()) &&
                       is_rounded(*node.output(), kFarthestRounding);
  return decides ? rounded_quotient(a, b) : Val{};
}

bool is_suspect(const Node& node) {
  if (node.is(op::reduce) || node.is(op::matmul) || node.is(op::pad))
    return is_integer(node.output()->type.dtype);
  return is_division(node) || node.is(op::select);
}

Val corrected(const Node& node, Builder& builder, const Reaches& reaches) {
  const Val a(builder, node.input(0)), b(builder, node.input(1));
  if (node.is(op::reduce)) return corrected_reduction(node, a, b, reaches);
  if (node.is(op::matmul)) return corrected_product(a, b, reaches);
  if (node.is(op::pad)) return corrected_pad(node, a, b, reaches);
  if (!node.is(op::select)) return corrected_division(node, a, b, reaches);
  return reaches.of(node.output()) == Reach::small ? Val{} : exact_select(a, b, {builder, node.input(2)});
}

void find_suspects(Graph& graph, const Reaches& reaches, exporting::Obstacles& obstacles,
                   std::vector<Node*>& suspects) {
  for (Node* node = graph.first(); node; node = graph.after(*node)) {
    const bool is_exact = obstacles.attempt(*node, [&] { require_exact(*node, reaches); });
    if (is_exact && is_suspect(*node)) suspects.push_back(node);
    for (const auto& region : node->regions()) find_suspects(*region, reaches, obstacles, suspects);
  }
}

}  // namespace

void keep_numbers_exact(Entry& entry, exporting::Obstacles& obstacles) {
  const Reaches reaches(*entry.graph);
  for (size_t i = 0; i < entry.output_names.size(); ++i) {
    const Value* result = entry.graph->results()[i];
    if (reaches.of(result) == Reach::beyond_int32)
      obstacles.add("Output", entry.output_names[i], kNoWideIntegers);
    if (result->type.dtype == DType::float64 && !result->produced_by(op::cast)) {
      obstacles.add("Output", entry.output_names[i], kNoDoubles);
    }
  }
  std::vector<Node*> suspects;
  find_suspects(*entry.graph, reaches, obstacles, suspects);
  // Backwards, as the values that a correction adds have no known reach.
  for (Node* node : suspects | std::views::reverse) {
    Builder builder(node->graph(), node);
    builder.sources = node->sources;
    if (const Val exact = corrected(*node, builder, reaches))
      node->output()->replace_with(exporting::with_shape(exact, node->output()->type.shape).value());
    if (!node->is_used()) node->graph().erase(*node);
  }
}

}  // namespace thaw::core::openvino
