#include "thaw/thaw.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "support/models.h"

namespace thaw {
namespace {

using ::testing::ElementsAre;

TEST(Model, DescribesItsInputsAndOutputs) {
  const Model model = Model::load_bytes(kGraph, {.outputs = {"square"}, .shape = {{"x", {3}}}, .threads = 2});
  ASSERT_EQ(model.inputs().size(), 1U);
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(model.inputs()[0].dtype, DType::float32);
  ASSERT_EQ(model.outputs().size(), 1U);
  EXPECT_EQ(model.outputs()[0].shape, Shape{3});
}

TEST(Model, SavesAPlanThatLoadsAgain) {
  const std::string path = testing::TempDir() + "thaw_api_" + std::to_string(getpid()) + ".thaw";
  const std::shared_ptr<const char> remover(path.c_str(), unlink);
  const Model model = Model::load_bytes(kGraph);
  model.save(path);
  const float x = -3;
  EXPECT_EQ(
      *static_cast<const float*>(Model::load(path).run({{"x", Tensor::view(&x, {1})}})["square"].data()), 9);
  EXPECT_THAT([&] { model.save(path + ".tflite"); }, throws(Error::Kind::unsupported, ".tflite"));
}

TEST(Model, OutputsOutliveTheModelAndTheFeeds) {
  std::vector<float> x{2, -3};
  const Outputs outputs = Model::load_bytes(kGraph).run({{"x", Tensor::view(x.data(), {2})}});
  x.assign(2, 0);
  EXPECT_EQ(outputs.begin()->first, "square");
  EXPECT_THAT(outputs["square"].elements<float>(), ElementsAre(4, 9));
  EXPECT_THAT(outputs["same"].elements<float>(), ElementsAre(2, -3));
  EXPECT_THAT([&] { outputs["sqare"]; }, throws(Error::Kind::bad_input, "did you mean 'square'"));
  EXPECT_THAT([&] { outputs["same"].elements<double>(); },
              throws(Error::Kind::bad_input, "float32, not float64"));
}

TEST(Model, ErrorsHaveAKindAndACause) {
  const Model model = Model::load_bytes(kGraph);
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
  EXPECT_THAT([] { Model::load_bytes(kGraph, {.device = "cuda:99"}); },
              throws(Error::Kind::internal, "--device cpu"));
}

TEST(Session, HasItsOwnVariablesUntilItIsReset) {
  const Model model = Model::load_bytes(kCounter, {.outputs = {"total"}});
  Session session = model.session();
  EXPECT_EQ(add(model, 10), 10);
  EXPECT_EQ(add(session, 1), 1);
  EXPECT_EQ(add(session, 1), 2);
  session.reset();
  EXPECT_EQ(add(session, 5), 5);
  EXPECT_EQ(add(model, 10), 20);
}

TEST(Model, TakesASignatureInAnyFormOfString) {
  const Model model = Model::load_bytes(kGraph);
  const auto refused = throws(Error::Kind::bad_input, "the model in memory: there is no signature 's'");
  EXPECT_THAT([&] { model.run({}, std::string("s")); }, refused);
  EXPECT_THAT([&] { model.run({}, std::string_view("s")); }, refused);
  EXPECT_THAT([&] { model.run({}, {.signature = "s"}); }, refused);
  EXPECT_THAT([&] { model.inputs("s"); }, refused);
}

// Whatever the last kernel is, it must stay within a buffer that is neither aligned nor padded.
TEST(Model, WritesExactlyTheBuffersThatItIsGiven) {
  for (const auto& [path, side] : {std::pair{"/demo/retinanet.h5", 67}, {"/tests/data/shapes.pb", 64}}) {
    const Model model = Model::load(CHECKOUT + std::string(path), {.on_warning = [](std::string_view) {}});
    const std::vector<float> pixels(size_t{3} * side * side, 0.5F);
    const Feeds feeds{{model.inputs()[0].name, Tensor::view(pixels.data(), {1, side, side, 3})}};
    for (const auto& [name, wanted] : model.run(feeds)) {
      constexpr float kUntouched = -123;
      std::vector<float> padded(wanted.size() + 33, kUntouched);
      std::vector<float> expected = padded;
      std::ranges::copy(wanted.elements<float>(), &expected[1]);
      const Outputs outputs = model.run(feeds, {.out = {{name, Buffer::view(&padded[1], wanted.shape())}}});
      EXPECT_EQ(outputs[name].data(), &padded[1]);
      EXPECT_EQ(padded, expected);
      // The next run must have forgotten the buffer.
      EXPECT_NE(model.run(feeds)[name].data(), &padded[1]);
    }
  }
}

TEST(Model, ABufferMayBeAFeed) {
  std::vector<float> x{2, -3};
  const Buffer both = Buffer::view(x.data(), {2});
  const Outputs outputs = Model::load_bytes(kGraph).run({{"x", both}}, {.out = {{"square", both}}});
  EXPECT_THAT(x, ElementsAre(4, 9));
  EXPECT_THAT(outputs["same"].elements<float>(), ElementsAre(2, -3));
}

}  // namespace
}  // namespace thaw
