#include "simulated/chains.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <map>

#include "base/denormals.h"
#include "base/file.h"
#include "device/chain.h"
#include "device/kernels/chain_functions.h"
#include "simulated/host_routine.h"

namespace thaw::core::device::simulated {
namespace {

namespace chain = kernels::chain;
using chain::Arguments;
using chain::reinterpreted;

using Word = uint64_t;  // starts with a value of any wide type
using Function = Word (*)(Word, Word, Word);
using Functions = std::map<std::string_view, Function>;

template <typename T>
Word word_of(T value) {
  Word word = 0;
  std::memcpy(&word, &value, sizeof value);
  return word;
}

#define ONE(name) {#name, [](Word x, Word, Word) { return word_of(chain::name(reinterpreted<T>(x))); }}
#define TWO(name) \
  {#name, [](Word a, Word b, Word) { return word_of(chain::name(reinterpreted<T>(a), reinterpreted<T>(b))); }}

template <typename T>
Functions functions_of() {
  // clang-format off
  Functions all{
      ONE(abs), ONE(neg), ONE(sign), ONE(square), ONE(relu), ONE(relu6), TWO(add), TWO(sub), TWO(mul), TWO(div),
      TWO(mod), TWO(floor_mod), TWO(pow), TWO(minimum), TWO(maximum), TWO(equal), TWO(not_equal), TWO(less),
      TWO(less_equal), TWO(greater), TWO(greater_equal)};
  if constexpr (chain::kIsFloat<T>) {
    all.insert({
        ONE(sqrt), ONE(rsqrt), ONE(reciprocal), ONE(exp), ONE(expm1), ONE(log), ONE(log1p), ONE(sin), ONE(cos),
        ONE(tan), ONE(asin), ONE(acos), ONE(atan), ONE(sinh), ONE(cosh), ONE(tanh), ONE(asinh), ONE(acosh),
        ONE(atanh), ONE(erf), ONE(erfc), ONE(floor), ONE(ceil), ONE(round), ONE(sigmoid), ONE(elu), ONE(selu),
        ONE(softplus), ONE(swish), ONE(hard_swish), ONE(gelu), ONE(gelu_tanh), ONE(is_nan), ONE(is_inf),
        ONE(is_finite), TWO(leaky_relu), TWO(atan2)});
  } else {
    all.insert({
        ONE(logical_not), ONE(bitwise_not), ONE(popcount), TWO(floor_div), TWO(logical_and), TWO(logical_or),
        TWO(bitwise_and), TWO(bitwise_or), TWO(bitwise_xor), TWO(shift_left), TWO(shift_right)});
  }
  // clang-format on
  all["select"] = [](Word condition, Word a, Word b) {
    return word_of(chain::select(static_cast<int64_t>(condition), reinterpreted<T>(a), reinterpreted<T>(b)));
  };
  return all;
}

// Calls `work` for the type that the source names.
template <typename Work>
void with_stored(DType dtype, const Work& work) {
  if (dtype == DType::float16) return work.template operator()<chain::Half>();
  if (dtype == DType::bfloat16) return work.template operator()<chain::BrainFloat>();
  if (dtype == DType::boolean) return work.template operator()<chain::Truth>();
  dispatch<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(dtype,
                                                                                                    work);
}

template <typename Work>
void with_wide(DType dtype, const Work& work) {
  if (dtype == DType::float64) return work.template operator()<double>();
  if (is_float(dtype)) return work.template operator()<float>();
  dispatch<int64_t, uint64_t>(dtype == DType::uint64 ? dtype : DType::int64, work);
}

constexpr uint32_t kBatch = 256;  // elements
using Batch = std::array<Word, kBatch>;

// One element an index, so only the compiled source proves the reading and writing of whole packs.
class Interpreted : public HostRoutine {
 public:
  explicit Interpreted(Chain chain) : chain_(std::move(chain)) {}

  void run(std::span<const Buffer> buffers, Buffer /*workspace*/) const override {
    const FlushDenormals as_on_the_gpu;
    const Arguments a = chain_.bound_to(buffers);
    std::vector<Batch> values(chain_.steps.size());
    for (uint32_t first = 0; first < a.count; first += kBatch) {
      const uint32_t count = std::min(kBatch, a.count - first);
      for (size_t i = 0; i < values.size(); ++i) {
        const Chain::Step& step = chain_.steps[i];
        step.kind == Chain::Step::call ? call(step, values, count, values[i])
                                       : read(step, a, first, count, values[i]);
      }
      for (uint32_t i = 0; chain_.fault && i < count; ++i) {
        if (values[*chain_.fault][i]) chain::flag_fault(a);
      }
      write(a, first, count, values.back());
    }
  }

 private:
  static void read(const Chain::Step& step, const Arguments& a, uint32_t first, uint32_t count, Batch& y) {
    with_stored(step.dtype, [&]<typename T>() {
      for (uint32_t i = 0; i < count; ++i) {
        y[i] = word_of(step.kind == Chain::Step::number
                           ? chain::number<T>(a, step.index)
                           : chain::widen(chain::read<T, 1>(a, step.index, first + i).at[0]));
      }
    });
  }

  void call(const Chain::Step& step, const std::vector<Batch>& values, uint32_t count, Batch& y) const {
    Function function = nullptr;
    with_wide(chain_.steps[step.arguments.back()].dtype, [&]<typename T>() {
      static const Functions all = functions_of<T>();
      function = all.at(step.function);
    });
    const auto argument = [&](size_t i) { return values[step.arguments[i % step.arguments.size()]].data(); };
    const Word *a = argument(0), *b = argument(1), *c = argument(2);
    for (uint32_t i = 0; i < count; ++i) y[i] = function(a[i], b[i], c[i]);
  }

  void write(const Arguments& a, uint32_t first, uint32_t count, const Batch& y) const {
    with_wide(chain_.steps.back().dtype, [&]<typename Wide>() {
      with_stored(chain_.result, [&]<typename T>() {
        for (uint32_t i = 0; i < count; ++i)
          kernels::store(a.result, first + i, chain::narrow<T>(reinterpreted<Wide>(y[i])));
      });
    });
  }

  Chain chain_;
};

class Compiled : public HostRoutine {
 public:
  Compiled(Chain chain, const char* library, const std::string& name) : chain_(std::move(chain)) {
    void* loaded = dlopen(library, RTLD_NOW);
    body_ = reinterpret_cast<Body>(loaded ? dlsym(loaded, name.c_str()) : nullptr);
    if (!body_) panic("{}", dlerror());
  }

  void run(std::span<const Buffer> buffers, Buffer /*workspace*/) const override {
    const FlushDenormals as_on_the_gpu;
    const Arguments a = chain_.bound_to(buffers);
    for (uint32_t index = chain_.indices(); index-- > 0;) body_(index, a);
  }

 private:
  using Body = void (*)(uint32_t, const Arguments&);
  Chain chain_;
  Body body_;
};

}  // namespace

RoutinePtr make_chain(const Chain& chain) {
  const std::string name = fmt::format("chain_{:016x}", std::hash<std::string>()(chain.source));
  if (const char* folder = std::getenv("THAW_RECORD_CHAINS")) {
    if (const std::string path = fmt::format("{}/{}.chain", folder, name); access(path.c_str(), F_OK) != 0) {
      AtomicFile file(path);
      file.write(chain.source);
      file.commit();
    }
  }
  if (const char* library = std::getenv("THAW_COMPILED_CHAINS"))
    return std::make_shared<Compiled>(chain, library, name);
  return std::make_shared<Interpreted>(chain);
}

}  // namespace thaw::core::device::simulated
