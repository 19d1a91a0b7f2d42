#include <gmock/gmock.h>
#include <unistd.h>

#include "support/models.h"
#include "thaw/thaw.h"

namespace thaw {
namespace {

using ::testing::ElementsAre;

constexpr std::array kValues{1.0F, -2.0F, 3.0F};

std::string graph(const std::string& rest) {
  return R"(node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } } )" + rest;
}

Outputs run(const Model& model, const RunOptions& options = {}) {
  return model.run({{"x", Tensor::view(kValues.data(), {3})}}, options);
}

std::vector<TensorType> same_types(const std::vector<TensorType>& inputs, const Attributes& /*attributes*/) {
  return inputs;
}

void scale(OpCall& call) {
  const auto factor = static_cast<float>(call.attributes().get<double>("factor", 2));
  std::ranges::transform(call.inputs().at(0).elements<float>(), call.output().writable<float>().begin(),
                         [&](float x) { return x * factor; });
}

// Its first output has a shape that depends on the elements.
Op positives() {
  const auto run = [](OpCall& call) {
    std::vector<float> kept;
    std::ranges::copy_if(call.inputs()[0].elements<float>(), std::back_inserter(kept),
                         [](float x) { return x > 0; });
    std::ranges::copy(kept, call.output(0, Shape{std::ssize(kept)}).writable<float>().begin());
    call.output(1).writable<std::string>()[0] = std::to_string(kept.size());
  };
  const auto infer = [](const std::vector<TensorType>& /*inputs*/, const Attributes& /*attributes*/) {
    return std::vector<TensorType>{{DType::float32, Shape{-1}}, {DType::string, Shape{}}};
  };
  return {infer, run, {"kept", "count"}};
}

TEST(RegisterOp, RunsWithAttributesAndTheirDefaults) {
  const std::string text = graph(R"(
    node { name: "twice" op: "Scale" input: "x" }
    node { name: "y" op: "Scale" input: "twice" attr { key: "factor" value { f: 5 } } })");
  EXPECT_THAT([&] { Model::load_bytes(text); }, throws(Error::Kind::unsupported, "Scale"));
  register_op("Scale", {same_types, scale});
  const Model model = Model::load_bytes(text, {.shape = {{"x", {3}}}});
  EXPECT_EQ(model.outputs().at(0).shape, Shape{3});
  EXPECT_THAT(run(model)["y"].elements<float>(), ElementsAre(10, -20, 30));
  EXPECT_THAT([] { register_op("Scale", {same_types, scale}); }, throws(Error::Kind::bad_input, "already"));
  EXPECT_THAT([] { register_op("Empty", {}); }, throws(Error::Kind::bad_input, "`infer` and `run`"));
}

TEST(RegisterOp, ReadsEveryKindOfAttribute) {
  const auto infer = [](const std::vector<TensorType>& inputs, const Attributes& given) {
    EXPECT_TRUE(given.get<bool>("b"));
    EXPECT_EQ(given.get<int64_t>("i"), 7);
    EXPECT_EQ(given.get<std::string>("s"), "text");
    EXPECT_EQ(given.get<DType>("T"), DType::uint8);
    EXPECT_EQ(given.get<std::optional<Shape>>("shape"), (Shape{-1, 2}));
    EXPECT_THAT(given.get<Tensor>("tensor").elements<int32_t>(), ElementsAre(4));
    EXPECT_THAT(given.get<std::vector<int64_t>>("is"), ElementsAre(1, 2));
    EXPECT_THAT(given.get<std::vector<DType>>("Ts"), ElementsAre(DType::boolean));
    EXPECT_THAT(given.get<std::vector<std::string>>("none"), ElementsAre());
    EXPECT_THAT([&] { given.get<double>("i"); }, throws(Error::Kind::bad_input, "wrong type"));
    return inputs;
  };
  register_op("Reader", {infer, scale});
  const Model model = Model::load_bytes(graph(R"(
    node { name: "y" op: "Reader" input: "x"
           attr { key: "b" value { b: true } } attr { key: "i" value { i: 7 } }
           attr { key: "s" value { s: "text" } } attr { key: "T" value { type: DT_UINT8 } }
           attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } }
           attr { key: "tensor" value { tensor { dtype: DT_INT32 int_val: 4 } } }
           attr { key: "is" value { list { i: 1 i: 2 } } } attr { key: "Ts" value { list { type: DT_BOOL } } }
           attr { key: "none" value { list { } } } })"));
  EXPECT_EQ(run(model)["y"].size(), 3U);
}

TEST(RegisterOp, HasNamedOutputsInASavedModelsFunction) {
  register_op("Positives", positives());
  const std::string nodes = graph(R"(
    node { name: "call" op: "PartitionedCall" input: "x" attr { key: "f" value { func { name: "f" } } } }
    library { function {
      signature { name: "f" input_arg { name: "a" type: DT_FLOAT }
                  output_arg { name: "n" type: DT_STRING } output_arg { name: "k" type: DT_FLOAT } }
      node_def { name: "p" op: "Positives" input: "a" }
      ret { key: "n" value: "p:count:0" } ret { key: "k" value: "p:kept:0" } } })");
  const Outputs outputs = run(Model::load_bytes("meta_graphs { graph_def { " + nodes + R"( }
    signature_def { key: "serving_default" value { inputs { key: "x" value { name: "x:0" } }
      outputs { key: "count" value { name: "call:0" } } outputs { key: "kept" value { name: "call:1" } } } } })"));
  EXPECT_THAT(outputs["kept"].elements<float>(), ElementsAre(1, 3));
  EXPECT_THAT(outputs["count"].elements<std::string>(), ElementsAre("2"));
}

TEST(RegisterOp, WritesStraightToTheCallersBufferThroughAReshape) {
  static const void* written = nullptr;
  register_op("Spy", {same_types, [](OpCall& call) {
                        scale(call);
                        written = call.output().data();
                      }});
  const Model model = Model::load_bytes(graph(R"(
    node { name: "spy" op: "Spy" input: "x" }
    node { name: "axis" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT32 } } } }
    node { name: "y" op: "ExpandDims" input: "spy" input: "axis" })"));
  std::array<float, 3> y{};
  run(model, {.out = {{"y", Buffer::view(y.data(), {1, 3})}}});
  EXPECT_EQ(written, y.data());
  EXPECT_THAT(y, ElementsAre(2, -4, 6));
}

TEST(RegisterOp, ItsMistakesAreErrorsThatNameTheNode) {
  const auto expect_error = [](const std::string& name, Op op, const char* words) {
    register_op(name, std::move(op));
    const std::string text = graph(R"(node { name: "y" input: "x" op: ")" + name + "\" }");
    EXPECT_THAT([&] { run(Model::load_bytes(text)); }, throws(Error::Kind::bad_input, words));
    EXPECT_THAT([&] { run(Model::load_bytes(text)); }, throws(Error::Kind::bad_input, "'y'"));
  };
  expect_error("Throws", {same_types, [](OpCall&) { throw std::domain_error("too small"); }}, "too small");
  expect_error("Odd", {same_types, [](OpCall&) { throw 3; }}, "no std::exception");  // NOLINT
  expect_error("Idle", {same_types, [](OpCall&) {}}, "did not write the output 0");
  expect_error("Extra", {same_types, [](OpCall& call) { call.output(1); }}, "no output 1");
  expect_error("Wide", {same_types, [](OpCall& call) { call.output(0, Shape{4}); }}, "the shape [4]");
  expect_error("Unnamed", {positives().infer, positives().run}, "name them");
}

TEST(RegisterOp, StaysInAPlanThatOnlyAProgramWithTheOpCanLoad) {
  const std::string path = testing::TempDir() + "thaw_op_" + std::to_string(getpid()) + ".thaw";
  const std::shared_ptr<const char> remover(path.c_str(), unlink);
  const auto convert = [&] {
    register_op("Planned", {same_types, scale});
    Model::load_bytes(
        graph(R"(node { name: "y" op: "Planned" input: "x" attr { key: "factor" value { f: 3 } } })"))
        .save(path);
    _exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(convert(), testing::ExitedWithCode(0), "");
  EXPECT_THAT([&] { Model::load(path); }, throws(Error::Kind::unsupported, "'Planned' is not registered"));
  register_op("Planned", {same_types, scale});
  EXPECT_THAT(run(Model::load(path))["y"].elements<float>(), ElementsAre(3, -6, 9));
}

}  // namespace
}  // namespace thaw
