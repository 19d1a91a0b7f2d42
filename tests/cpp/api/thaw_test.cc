#include "thaw/thaw.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <thread>

namespace thaw {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;

constexpr const char* kGraph = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shape" value { shape { dim { size: -1 } } } } }
  node { name: "square" op: "Mul" input: "x" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "same" op: "Identity" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
)";

// Each run adds "step" to a variable, and gives its new value.
constexpr const char* kCounter = R"(
  node { name: "step" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "count" op: "VariableV2" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "shape" value { shape { } } } }
  node { name: "zero" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { } int_val: 0 } } } }
  node { name: "count/Assign" op: "Assign" input: "count" input: "zero" attr { key: "T" value { type: DT_INT32 } } }
  node { name: "total" op: "AssignAdd" input: "count" input: "step" attr { key: "T" value { type: DT_INT32 } } }
)";

Model load_text(const char* graph, const Options& options = {}) {
  const std::string path = testing::TempDir() + "thaw_api_" + std::to_string(getpid());
  std::ofstream(path) << graph;
  const std::shared_ptr<const char> remover(path.c_str(), unlink);
  return Model::load(path, options);
}

auto throws(Error::Kind kind, const char* words) {
  return Throws<Error>(AllOf(Property(&Error::kind, kind), Property(&Error::what, HasSubstr(words))));
}

TEST(Model, DescribesItsInputsAndOutputs) {
  const Model model = load_text(kGraph, {.outputs = {"square"}, .shape = {{"x", {3}}}, .threads = 2});
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(model.inputs()[0].dtype, DType::float32);
  ASSERT_EQ(model.outputs().size(), 1U);
  EXPECT_EQ(model.outputs()[0].shape, Shape{3});
}

TEST(Model, SavesAPlanThatLoadsAgain) {
  const std::string path = testing::TempDir() + "thaw_api_" + std::to_string(getpid()) + ".thaw";
  const std::shared_ptr<const char> remover(path.c_str(), unlink);
  const Model model = load_text(kGraph);
  model.save(path);
  const float x = -3;
  EXPECT_EQ(
      *static_cast<const float*>(Model::load(path).run({{"x", Tensor::view(&x, {1})}})["square"].data()), 9);
  EXPECT_THAT([&] { model.save(path + ".onnx"); }, throws(Error::Kind::unsupported, "ONNX"));
}

TEST(Model, OutputsOutliveTheModelAndTheFeeds) {
  std::vector<float> x{2, -3};
  const Outputs outputs = load_text(kGraph).run({{"x", Tensor::view(x.data(), {2})}});
  x.assign(2, 0);
  EXPECT_EQ(outputs.begin()->first, "square");
  EXPECT_THAT(outputs["square"].elements<float>(), ElementsAre(4, 9));
  EXPECT_THAT(outputs["same"].elements<float>(), ElementsAre(2, -3));
  EXPECT_THAT([&] { outputs["sqare"]; }, throws(Error::Kind::bad_input, "did you mean 'square'"));
  EXPECT_THAT([&] { outputs["same"].elements<double>(); },
              throws(Error::Kind::bad_input, "float32, not float64"));
}

TEST(Model, ErrorsHaveAKindAndACause) {
  const Model model = load_text(kGraph);
  const float real = 1;
  const int32_t whole = 1;
  const auto bad_input = [](const char* words) { return throws(Error::Kind::bad_input, words); };
  EXPECT_THAT([&] { model.run({}); }, bad_input("'x' (float32[?])"));
  EXPECT_THAT([&] { model.run({{"X", Tensor::view(&real, {1})}}); }, bad_input("did you mean 'x'"));
  EXPECT_THAT([&] { model.run({{"x", Tensor::view(&real, {})}}); }, bad_input("batch dimension"));
  EXPECT_THAT([&] { model.run({{"x", Tensor::view(&whole, {1})}}); }, bad_input("was fed int32[1]"));
  EXPECT_THAT([&] { model.run({}, "serve"); }, bad_input("no signature 'serve'"));
  EXPECT_THAT([&] { Tensor::view(&real, {-1}); }, bad_input("shape"));
  EXPECT_THAT([] { Tensor::view(DType::float32, nullptr, {1}); }, bad_input("null"));
  EXPECT_THAT([] { Model::load("absent.pb"); }, bad_input("absent.pb"));
  EXPECT_THAT([] { load_text(kGraph, {.device = "cuda:1"}); }, throws(Error::Kind::unsupported, "cuda:1"));
}

int32_t add(auto& runner, int32_t step) {
  return runner.run({{"step", Tensor::view(&step, {})}})["total"].template elements<int32_t>()[0];
}

TEST(Session, HasItsOwnVariablesUntilItIsReset) {
  const Model model = load_text(kCounter, {.outputs = {"total"}});
  Session session = model.session();
  EXPECT_EQ(add(model, 10), 10);
  EXPECT_EQ(add(session, 1), 1);
  EXPECT_EQ(add(session, 1), 2);
  session.reset();
  EXPECT_EQ(add(session, 5), 5);
  EXPECT_EQ(add(model, 10), 20);
}

TEST(Model, CallsWithStateTakeTurns) {
  const Model model = load_text(kCounter, {.outputs = {"total"}});
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int call = 0; call < 500; ++call) add(model, 1);
    });
  }
  threads.clear();
  EXPECT_EQ(add(model, 0), 2000);
}

}  // namespace
}  // namespace thaw
