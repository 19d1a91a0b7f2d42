#include "ops/random.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "base/text.h"
#include "ops/function_table.h"
#include "ops/philox.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

constexpr int64_t kGeneratorSize = 3;

struct Stream : Object {
  std::optional<Philox> generator;
};

Philox generator_of(const KernelCall& k) {
  const uint64_t* state = k[0].data<uint64_t>();
  return {state[0], state[1], state[2]};
}

void require_generator(const Infer& in) {
  require(in.dtype(0) == DType::uint64 && compatible(in.shape(0), {kGeneratorSize}),
          "a random generator cannot be {}{}", in.dtype(0), in.shape(0));
}

int64_t count_operand(Infer& in, int i) {
  const std::optional<int64_t> count = in.integer(i);
  require(count.value_or(0) >= 0, "{} samples cannot be drawn", count.value_or(0));
  return count.value_or(kUnknown);
}

Philox new_stream(const Attrs& attrs) {
  const auto seed = static_cast<uint64_t>(attrs.integer("seed"));
  const auto seed2 = static_cast<uint64_t>(attrs.integer("seed2"));
  if (seed != 0 || seed2 != 0) return {seed, 0, seed2};
  std::random_device device;
  std::uniform_int_distribution<uint64_t> any;
  return {any(device), 0, any(device)};
}

void run_stream(KernelCall& k) {
  auto& stream = k.state().resource<Stream>("random stream " + k.attrs.text("stream")).object<Stream>();
  if (!stream.generator) stream.generator = new_stream(k.attrs);
  std::ranges::copy(stream.generator->state(), k.output().data<uint64_t>());
  stream.generator->skip(static_cast<uint64_t>(k[0].to_int()));
}

void infer_seed(Infer& in) {
  require(compatible(in.shape(0), {2}), "a seed is two integers, and has the shape {}", in.shape(0));
  in.result(DType::uint64, {kGeneratorSize});
}

// Scrambles the seed, so that similar ones give unrelated numbers.
void run_seed(KernelCall& k) {
  const Ints seed = k[0].to_ints();
  Philox scrambler(0x02461e29'3ec8f720, static_cast<uint64_t>(seed[0]), static_cast<uint64_t>(seed[1]));
  std::ranges::copy(std::array<uint64_t, 3>{scrambler.next64(), 0, scrambler.next64()},
                    k.output().data<uint64_t>());
}

// The random bits are the mantissa of a number in [0, 1).
template <typename T>
T uniform(Philox& generator, int bits = std::numeric_limits<T>::digits - 1) {
  uint64_t word = generator.next32();
  if (bits > 32) word = word << 32 | generator.next32();
  const uint64_t steps = uint64_t{1} << bits;
  return static_cast<T>(word & (steps - 1)) / static_cast<T>(steps);
}

// Box and Muller's method.
template <typename T>
std::array<T, 2> normal_pair(Philox& generator) {
  const T radius = std::sqrt(-2 * std::log(std::max(uniform<T>(generator), T(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * uniform<T>(generator));
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

// Draws pairs until `count` numbers are within `limit`.
template <typename T>
void draw_normal(Philox generator, T* y, int64_t count, T limit) {
  for (int64_t i = 0; i < count;) {
    for (const T value : normal_pair<T>(generator)) {
      if (i < count && std::abs(value) < limit) y[i++] = value;
    }
  }
}

// Each block's worth of results has its own stretch of the stream, however much of it the rejections use.
template <typename T>
void draw_truncated_normal(Philox generator, T* y, int64_t count) {
  constexpr int64_t kGroup = 16 / sizeof(T);
  constexpr int64_t kBlocksPerResult = 64;
  for (int64_t i = 0; i < count; i += kGroup) {
    draw_normal(generator, y + i, std::min(kGroup, count - i), T(2));
    generator.skip(kGroup * kBlocksPerResult);
  }
}

void infer_floats(Infer& in) {
  require_generator(in);
  require_kind(in.attrs.dtype("dtype"), kFloats, "this distribution");
  in.result(in.attrs.dtype("dtype"), in.shape_from(1));
}

void run_floats(KernelCall& k) {
  Philox generator = generator_of(k);
  const std::string& distribution = k.attrs.text("distribution");
  const int64_t count = k.output().size();
  write_widened(FloatTypes{}, k.output(), [&]<typename T>(T* y) {
    if (distribution == "normal") return draw_normal(generator, y, count, T(INFINITY));
    if (distribution == "truncated_normal") return draw_truncated_normal(generator, y, count);
    if (distribution != "uniform") refuse("there is no distribution called {}", quote(distribution));
    std::generate_n(y, count,
                    [&, bits = mantissa_bits(k.output().dtype())] { return uniform<T>(generator, bits); });
  });
}

void infer_integers(Infer& in) {
  require_generator(in);
  require(in.count() != 3, "random integers need both bounds or none");
  require_kind(in.attrs.dtype("dtype"), kIntegers, "this distribution");
  in.result(in.attrs.dtype("dtype"), in.shape_from(1));
}

void run_integers(KernelCall& k) {
  if (k.output().size() == 0) return;
  const bool is_bounded = k.count() > 2;
  const int64_t low = is_bounded ? k[2].to_int() : 0;
  const int64_t high = is_bounded ? k[3].to_int() : 1;
  require(low < high, "there are no integers from {} up to {}", low, high);
  const bool is_long = element_size(k.output().dtype()) == 8;
  Philox generator = generator_of(k);
  write_as(DType::uint64, k.output(), [&](Tensor& y) {
    for (uint64_t& value : y.elements<uint64_t>()) {
      value = is_long ? generator.next64() : generator.next32();
      if (is_bounded) value = static_cast<uint64_t>(low) + value % static_cast<uint64_t>(high - low);
    }
  });
}

void infer_permutation(Infer& in) {
  require_generator(in);
  in.result(DType::int64, {count_operand(in, 1)});
}

void run_permutation(KernelCall& k) {
  Philox generator = generator_of(k);
  const std::span<int64_t> order = k.output().elements<int64_t>();
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; i + 1 < order.size(); ++i)
    std::swap(order[i], order[i + generator.next32() % (order.size() - i)]);
}

void infer_classes(Infer& in) {
  require_generator(in);
  require_kind(in.dtype(1), kFloats, "a logit");
  require_kind(in.attrs.dtype("dtype"), kIntegers, "a class");
  const Shape logits = in.shape(1, 2);
  require(logits[1] != 0, "there are no classes to draw from");
  in.result(in.attrs.dtype("dtype"), {logits[0], count_operand(in, 2)});
}

// The running total of the classes' weights. A logit that is not finite has none.
std::vector<double> cumulative_weights(std::span<const double> logits) {
  double largest = -INFINITY;
  for (const double logit : logits) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  std::vector<double> totals;
  double total = 0;
  for (const double logit : logits)
    totals.push_back(total += std::isfinite(logit) ? std::exp(logit - largest) : 0);
  return totals;
}

void run_classes(KernelCall& k) {
  Philox generator = generator_of(k);
  const Tensor logits = convert(k[1], DType::float64);
  write_as(DType::int64, k.output(), [&](Tensor& y) {
    int64_t* drawn = y.data<int64_t>();
    for (int64_t row = 0; row < y.dim(0); ++row) {
      const std::vector<double> totals = cumulative_weights(logits.row(row).elements<double>());
      for (int64_t i = 0; i < y.dim(1); ++i) {
        *drawn++ =
            std::ranges::upper_bound(totals, uniform<double>(generator) * totals.back()) - totals.begin();
      }
    }
  });
}

}  // namespace

const OpDef op::random_stream{
    .name = "RandomStream",
    .operands = {1},
    .infer = [](Infer& in) { in.result(DType::uint64, {kGeneratorSize}); },
    .reference = run_stream,
    .effects = kRandom,
};
const OpDef op::random_seed{"RandomSeed", {1}, infer_seed, run_seed};
const OpDef op::random_floats{"RandomFloats", {2}, infer_floats, run_floats};
const OpDef op::random_integers{"RandomIntegers", {2, 4}, infer_integers, run_integers};
const OpDef op::random_permutation{"RandomPermutation", {2}, infer_permutation, run_permutation};
const OpDef op::random_classes{"RandomClasses", {3}, infer_classes, run_classes};

}  // namespace thaw::core
