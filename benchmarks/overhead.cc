// Measures what a run costs besides its arithmetic, through the public C++ API. See README.md.
#include <sys/resource.h>
#include <thaw/thaw.h>

#include <algorithm>
#include <chrono>
#include <complex>
#include <iostream>
#include <numeric>

namespace {

constexpr int kSizes = 200;
constexpr int kRunsPerSample = 20;
constexpr int kSamples = 200;

// Zeros for each input. An open rank is 0, an open first dimension 1, and any other `size`.
class Zeros {
 public:
  Zeros(const thaw::Model& model, int64_t size) {
    for (const thaw::TensorSpec& input : model.inputs()) {
      if (input.dtype == thaw::DType::string) throw std::runtime_error("the inputs must be numbers");
      thaw::Shape shape = input.shape.value_or(thaw::Shape());
      if (!shape.empty() && shape[0] < 0) shape[0] = 1;
      std::ranges::replace(shape, -1, size);
      const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
      feeds.emplace(input.name, thaw::Tensor::view(input.dtype, memory_.emplace_back(count).data(), shape));
    }
  }

  thaw::Feeds feeds;

 private:
  std::vector<std::vector<std::complex<double>>> memory_;  // of the widest type
};

double microseconds_per_run(const thaw::Model& model, const thaw::Feeds& feeds, int runs) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) model.run(feeds);
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / runs;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

int64_t peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

void measure_latency(const thaw::Model& model) {
  const Zeros zeros(model, 1);
  std::vector<double> samples(kSamples);
  for (double& sample : samples) sample = microseconds_per_run(model, zeros.feeds, kRunsPerSample);
  std::cout << "median run: " << median(samples) << " us\n";
}

// The largest size goes first, so that memory can grow only with the number of sizes.
void measure_sizes(const thaw::Model& model, int64_t least) {
  std::vector<double> warm;
  std::vector<double> extra;
  for (int i = 1; i <= kSizes; ++i) {
    const Zeros zeros(model, least + kSizes - i);
    const double first = microseconds_per_run(model, zeros.feeds, 1);
    warm.push_back(microseconds_per_run(model, zeros.feeds, 1));
    extra.push_back(first - warm.back());
    if (i == 1 || i % (kSizes / 4) == 0)
      std::cout << "peak memory at size number " << i << ": " << peak_megabytes() << " MB\n";
  }
  std::cout << "median run: " << median(warm) << " us\nextra for a new size: " << median(extra) << " us\n";
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2 && count != 3) throw std::runtime_error("usage: overhead MODEL [LEAST_SIZE]");
  const auto model = thaw::Model::load(arguments[1]);
  count == 2 ? measure_latency(model) : measure_sizes(model, std::max(1, std::stoi(arguments[2])));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
