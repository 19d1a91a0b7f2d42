// Random ops. Each stateful one has its own stream, and takes as much of it as in TensorFlow, so that a
// seeded model gives the same numbers run after run.
#include "ops/random.h"

#include "lower/families.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/variable.h"

namespace thaw::core {
namespace {

constexpr int64_t kBlocksPerSample = 256;
constexpr int kPhilox = 1;
constexpr int kAnyAlgorithm = 3;

Val take_from_stream(Call& c, Val blocks) {
  return build(
      op::random_stream, {blocks},
      {{"stream", std::string(c.name)}, {"seed", c.integer("seed", 0)}, {"seed2", c.integer("seed2", 0)}});
}

void require_philox(const Call& c, size_t input) {
  const int64_t algorithm = c.known(input, "algorithm").to_int();
  if (algorithm != kPhilox && algorithm != kAnyAlgorithm)
    refuse("its algorithm is {}, not Philox", algorithm);
}

// The variable of a tf.random.Generator holds the two halves of the counter, and then the key.
Val read_and_skip(Call& c) {
  require_philox(c, 1);
  const Val state = ensure_shape(read_variable(c[0], DType::int64), {3});
  const Vals words = unstack(bitcast(state, DType::uint64), 0, 3);
  const Val low = words[0] + cast(c[2], DType::uint64) * kBlocksPerSample;
  const Val high = words[1] + cast(less(low, words[0]), DType::uint64);
  write_variable(c[0], bitcast(stack({low, high, words[2]}), DType::int64));
  return state;
}

// The generator for an op whose first input is a shape, and the number of the inputs that it accounts for.
std::pair<Val, size_t> generator_for(Call& c) {
  if (!c.op.starts_with("Stateless")) {
    return {
        take_from_stream(c, reduce(Reduction::prod, cast(c[0], DType::int64), Ints{0}) * kBlocksPerSample),
        1};
  }
  if (!c.op.ends_with("V2")) return {build(op::random_seed, {c[1]}), 2};
  require_philox(c, 3);
  return {concat({c[1], slice_axis(c[2], 0, 0, 2)}, 0), 4};
}

Val floats(Call& c, std::string distribution) {
  return build(op::random_floats, {generator_for(c).first, c[0]},
               {{"distribution", std::move(distribution)}, {"dtype", c.dtype("dtype", DType::float32)}});
}

Val bounded_integers(Call& c) {
  const auto [generator, low] = generator_for(c);
  return build(op::random_integers, {generator, c[0], c[low], c[low + 1]}, {{"dtype", c[low].dtype()}});
}

Val full_integers(Call& c) {
  return build(op::random_integers, {generator_for(c).first, c[0]},
               {{"dtype", c.dtype("dtype", DType::uint64)}});
}

Vals key_and_counter(Call& c) {
  const Val generator = build(op::random_seed, {c[0]});
  Vals outputs = {slice_axis(generator, 0, 0, 1), slice_axis(generator, 0, 1)};
  if (c.op.ends_with("Alg")) outputs.push_back(c.builder.number(kPhilox, DType::int32));
  return outputs;
}

Val shuffle(Call& c) {
  if (c[0].shape().rank() == 0) return c[0];
  const Val count = dim(c[0], 0, DType::int64);
  return gather(c[0], build(op::random_permutation, {take_from_stream(c, (count + 2) / 4), count}));
}

Val classes(Call& c, Val generator) {
  return build(op::random_classes, {generator, c[0], c[1]},
               {{"dtype", c.dtype("output_dtype", DType::int64)}});
}

Val multinomial(Call& c) {
  const Val words_per_row = (cast(c[1], DType::int64) + 3) / 4 * 8;
  return classes(c, take_from_stream(c, dim(c[0], 0, DType::int64) * words_per_row * kBlocksPerSample));
}

constexpr Lowering kLowerings[] = {
    {"RandomUniform StatelessRandomUniform StatelessRandomUniformV2",
     [](Call& c) { return floats(c, "uniform"); }},
    {"RandomStandardNormal StatelessRandomNormal StatelessRandomNormalV2",
     [](Call& c) { return floats(c, "normal"); }},
    {"TruncatedNormal StatelessTruncatedNormal StatelessTruncatedNormalV2",
     [](Call& c) { return floats(c, "truncated_normal"); }},
    {"RandomUniformInt StatelessRandomUniformInt StatelessRandomUniformIntV2",
     [](Call& c) { return bounded_integers(c); }},
    {"StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2",
     [](Call& c) { return full_integers(c); }},
    {"StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg",
     [](Call& c) { return key_and_counter(c); }},
    {"StatelessRandomGetAlg", [](Call& c) { return c.builder.number(kPhilox, DType::int32); }},
    {"RngReadAndSkip", [](Call& c) { return read_and_skip(c); }},
    {"RandomShuffle", [](Call& c) { return shuffle(c); }},
    {"Multinomial", [](Call& c) { return multinomial(c); }},
    {"StatelessMultinomial", [](Call& c) { return classes(c, build(op::random_seed, {c[2]})); }},
};

}  // namespace

Family random_lowerings() { return kLowerings; }

}  // namespace thaw::core
