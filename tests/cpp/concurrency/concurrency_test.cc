// Many threads on one model. `make tsan` runs these under ThreadSanitizer.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "support/models.h"
#include "thaw/thaw.h"

namespace thaw {
namespace {

using namespace std::chrono_literals;

constexpr int kThreads = 8;
constexpr float kZero = 0;
constexpr float kInfinity = INFINITY;
constexpr int32_t kOne = 1;

void on_every_thread(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) threads.emplace_back(work, i);
}

bool have_equal_bits(const Outputs& a, const Outputs& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.second.shape() == y.second.shape() &&
           std::ranges::equal(std::as_bytes(x.second.template elements<float>()),
                              std::as_bytes(y.second.template elements<float>()));
  });
}

// Threads start together on a model that has never run, and must get what one thread gets from another copy.
// Each goes through the cases once, and then on for THAW_SOAK_SECONDS.
void expect_identical_answers(const std::function<Model(int threads)>& load,
                              const std::vector<Feeds>& cases) {
  const Model alone = load(1);
  std::vector<Outputs> wanted;
  wanted.reserve(cases.size());
  for (const Feeds& feeds : cases) wanted.push_back(alone.run(feeds));

  const Model shared = load(3);
  const char* soak = std::getenv("THAW_SOAK_SECONDS");
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(soak ? std::stoi(soak) : 0);
  std::atomic<int> runs = 0;
  on_every_thread([&](int thread) {
    Session session = shared.session();
    for (size_t step = 0; step < cases.size() || std::chrono::steady_clock::now() < end; ++step, ++runs) {
      const size_t i = (step + thread / 2) % cases.size();
      const Outputs got = thread % 3 == 0   ? shared.run(cases[i])
                          : thread % 3 == 1 ? session.run(cases[i])
                                            : shared.run_async(cases[i]).get();
      ASSERT_TRUE(have_equal_bits(got, wanted[i])) << "case " << i;
    }
  });
  testing::Test::RecordProperty("runs", runs);
}

const float* noise() {
  static const std::vector<float> values = [] {
    std::vector<float> drawn(1 << 16);
    std::mt19937 random(0);
    std::ranges::generate(drawn, [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
    return drawn;
  }();
  return values.data();
}

void expect_identical_pictures(const std::string& path, const std::vector<Shape>& shapes) {
  const auto load = [&](int threads) {
    return Model::load(CHECKOUT + path, {.threads = threads, .on_warning = [](std::string_view) {}});
  };
  const std::string input = load(1).inputs()[0].name;
  std::vector<Feeds> cases;
  cases.reserve(shapes.size());
  for (const Shape& shape : shapes) cases.push_back({{input, Tensor::view(noise() + cases.size(), shape)}});
  expect_identical_answers(load, cases);
}

TEST(SameAnswers, OfAClassifier) {
  expect_identical_pictures("/tests/data/shapes.pb", {{1, 64, 64, 3}, {1, 64, 64, 3}, {3, 64, 64, 3}});
}

TEST(SameAnswers, OfADetectorWithOpenShapes) {
  expect_identical_pictures("/demo/retinanet.h5", {{1, 32, 48, 3}, {1, 65, 33, 3}, {2, 40, 40, 3}});
}

// There are more shapes than a model keeps specialisations, so some are dropped while others run them.
TEST(SameAnswers, OfALoopOnManyShapes) {
  constexpr float kEnd = 200;
  std::vector<Feeds> cases;
  for (size_t i = 0; i < 25; ++i) {
    cases.push_back(
        {{"x", Tensor::view(noise() + i, Shape(i / 5, 1))}, {"end", Tensor::view(&kEnd, Shape(i % 5, 1))}});
  }
  expect_identical_answers([](int threads) { return Model::load_bytes(kLoop, {.threads = threads}); }, cases);
}

TEST(State, CallsTakeTurnsAndSessionsStayApart) {
  const Model model = Model::load_bytes(kCounter, {.outputs = {"total"}});
  on_every_thread([&](int thread) {
    Session session = model.session();
    for (int call = 1; call <= 100; ++call) {
      add(model, 1);
      ASSERT_EQ(add(session, thread), call * thread);
    }
  });
  EXPECT_EQ(add(model, 0), 100 * kThreads);
}

TEST(Async, RunsWithStateKeepTheirOrderAndOutliveTheirSession) {
  std::vector<std::future<Outputs>> futures;
  {
    const Model model = Model::load_bytes(kCounter, {.outputs = {"total"}});
    Session session = model.session();
    for (int i = 0; i < 100; ++i) {
      futures.push_back(session.run_async({{"step", Tensor::view(&kOne, {})}}));
      futures.push_back(model.run_async({{"step", Tensor::view(&kOne, {})}}));
    }
  }
  for (int i = 0; i < 200; ++i) ASSERT_EQ(futures[i].get()["total"].elements<int32_t>()[0], i / 2 + 1);
}

Feeds endless() { return {{"x", Tensor::view(&kZero, {})}, {"end", Tensor::view(&kInfinity, {})}}; }

TEST(Stopping, EndsRunsThatHaveBegunAndRunsThatWait) {
  const Model model = Model::load_bytes(kLoop);
  const std::stop_source stop;
  std::vector<std::shared_future<Outputs>> futures(300);
  for (auto& future : futures) future = model.run_async(endless(), {.stop = stop.get_token()});
  EXPECT_THAT([&] { model.run(endless(), {.timeout = 10ms}); }, throws(Error::Kind::timed_out, "0.01 s"));
  stop.request_stop();
  for (const auto& future : futures)
    EXPECT_THAT([&] { future.get(); }, throws(Error::Kind::cancelled, "cancel"));
  EXPECT_EQ(model.run({{"x", Tensor::view(&kZero, {})}, {"end", Tensor::view(&kZero, {})}}).size(), 1U);
}

// Counts, then waits in the op Gate for as long as its test wants, and then loops.
class GatedCounter : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    const auto run = [](OpCall& call) {
      call.output().writable<float>()[0] = call.inputs()[0].elements<float>()[0];
      if (at_gate) at_gate();
    };
    register_op("Gate",
                {[](const std::vector<TensorType>& inputs, const Attributes&) { return inputs; }, run});
  }
  void TearDown() override { at_gate = nullptr; }

  static std::string graph() {
    std::string loop = kLoop;
    loop.replace(loop.find("input: \"end\""), std::strlen("input: \"end\""), "input: \"gate\"");
    return kCounter + loop + R"(node { name: "gate" op: "Gate" input: "end" input: "^total" })";
  }

  static int32_t count(auto& runner, const float& end = kZero, const RunOptions& options = {}) {
    return runner.run({{"end", Tensor::view(&end, {})}}, options)["total"].template elements<int32_t>()[0];
  }

  static inline std::function<void()> at_gate;
  Model model = Model::load_bytes(graph(), {.outputs = {"total", "y"}, .set = {{"x", "0"}, {"step", "1"}}});
};

TEST_F(GatedCounter, ARunThatIsStoppedMidwayNeedsAReset) {
  const std::stop_source stop;
  Session session = model.session();
  at_gate = [&] { stop.request_stop(); };
  EXPECT_THAT([&] { count(session, kInfinity, {.stop = stop.get_token()}); },
              throws(Error::Kind::cancelled, "cancelled"));
  EXPECT_THAT([&] { count(session); }, throws(Error::Kind::bad_input, "call reset"));
  EXPECT_EQ(count(model), 1);
  session.reset();
  EXPECT_EQ(count(session), 1);
}

TEST_F(GatedCounter, ARunThatIsStoppedBeforeItsTurnChangesNothing) {
  EXPECT_THAT([&] { count(model, kZero, {.timeout = 0s}); }, throws(Error::Kind::timed_out, "timeout"));
  at_gate = [&] {
    const std::jthread other([&] {
      EXPECT_THAT([&] { count(model, kZero, {.timeout = 10ms}); }, throws(Error::Kind::timed_out, "timeout"));
    });
  };
  EXPECT_EQ(count(model), 1);
  at_gate = nullptr;
  EXPECT_EQ(count(model), 2);
}

// ThreadSanitizer does not follow a process with threads across a fork.
#ifndef __SANITIZE_THREAD__

TEST_F(GatedCounter, AChildThatWasForkedInMidRunNeedsAReset) {
  const auto in_child = [&] {
    at_gate = nullptr;
    if (!testing::Matches(throws(Error::Kind::bad_input, "call reset"))([&] { count(model); })) _exit(1);
    model.reset();
    _exit(10 + count(model));
  };
  int status = 0;
  at_gate = [&] {
    const std::jthread other([&] {
      const pid_t child = fork();
      if (child == 0) in_child();
      waitpid(child, &status, 0);
    });
  };
  EXPECT_EQ(count(model), 1);
  EXPECT_EQ(WEXITSTATUS(status), 11);
}

TEST(Async, AProcessCanExitWhileRunsGoOn) {
  const auto leave = [] {
    const Model model = Model::load_bytes(kLoop);
    const Feeds brief{{"x", Tensor::view(&kZero, {})}, {"end", Tensor::view(&kZero, {})}};
    const size_t outputs = model.run_async(brief).get().size();
    for (int i = 0; i < 20; ++i) model.run_async(endless());
    std::exit(static_cast<int>(outputs));
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(1), "");
}

#endif

}  // namespace
}  // namespace thaw
