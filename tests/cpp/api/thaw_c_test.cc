#include "thaw/thaw_c.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <sstream>

#include "support/models.h"

namespace thaw {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ModelHandle = std::unique_ptr<thaw_model, void (*)(thaw_model*)>;
using CallHandle = std::unique_ptr<thaw_call, void (*)(thaw_call*)>;

#define EXPECT_OK(status) EXPECT_EQ(status, THAW_OK) << thaw_last_error()

void expect_failure(thaw_status got, thaw_status wanted, const char* words) {
  EXPECT_EQ(got, wanted);
  EXPECT_THAT(thaw_last_error(), HasSubstr(words));
}

ModelHandle load(std::string_view bytes, std::vector<const char*> options = {}) {
  options.push_back(nullptr);
  thaw_model* model = nullptr;
  EXPECT_OK(thaw_model_load_bytes(bytes.data(), bytes.size(), options.data(), &model));
  return {model, thaw_model_free};
}

CallHandle call_of(const ModelHandle& model) {
  thaw_call* call = nullptr;
  EXPECT_OK(thaw_call_new(model.get(), nullptr, &call));
  return {call, thaw_call_free};
}

thaw_tensor output(const CallHandle& call, const char* name) {
  thaw_tensor tensor{};
  EXPECT_OK(thaw_call_run(call.get()));
  EXPECT_OK(thaw_call_output(call.get(), name, &tensor));
  return tensor;
}

void feed(const CallHandle& call, const char* name, const thaw_tensor& tensor) {
  EXPECT_OK(thaw_call_feed(call.get(), name, &tensor));
}

std::string identity(const std::string& type) {
  return R"(node { name: "y" op: "Identity" input: "x" }
            node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_)" +
         type + " } } }";
}

constexpr int64_t kTwo = 2;

TEST(C, ListsWhatTheOptionsChose) {
  const ModelHandle model = load(kGraph, {"outputs=same,square", "shape=x=2", "threads=1"});
  const thaw_spec* specs = nullptr;
  size_t count = 0;
  EXPECT_OK(thaw_model_outputs(model.get(), nullptr, &specs, &count));
  ASSERT_EQ(count, 2U);
  EXPECT_STREQ(specs[1].name, "square");
  EXPECT_THAT(std::vector(specs[1].dims, specs[1].dims + specs[1].rank), ElementsAre(2));
  const ModelHandle open = load(kLoop, {"set=x=1"});
  EXPECT_OK(thaw_model_inputs(open.get(), nullptr, &specs, &count));
  ASSERT_EQ(count, 1U);
  EXPECT_EQ(specs[0].rank, -1);
  const char* const* names = nullptr;
  EXPECT_OK(thaw_model_signatures(model.get(), &names, &count));
  EXPECT_EQ(count, 0U);
  EXPECT_EQ(thaw_version(), version());
}

TEST(C, EveryPlainTypeComesBackAsItWentIn) {
  const std::vector<std::tuple<const char*, thaw_dtype, size_t>> types{
      {"FLOAT", THAW_FLOAT32, 4},     {"DOUBLE", THAW_FLOAT64, 8},      {"HALF", THAW_FLOAT16, 2},
      {"BFLOAT16", THAW_BFLOAT16, 2}, {"INT8", THAW_INT8, 1},           {"INT16", THAW_INT16, 2},
      {"INT32", THAW_INT32, 4},       {"INT64", THAW_INT64, 8},         {"UINT8", THAW_UINT8, 1},
      {"UINT16", THAW_UINT16, 2},     {"UINT32", THAW_UINT32, 4},       {"UINT64", THAW_UINT64, 8},
      {"BOOL", THAW_BOOL, 1},         {"COMPLEX64", THAW_COMPLEX64, 8}, {"COMPLEX128", THAW_COMPLEX128, 16}};
  for (const auto& [name, dtype, width] : types) {
    const CallHandle call = call_of(load(identity(name)));  // which outlives its model
    const std::vector<char> bytes(2 * width, 1);
    feed(call, "x", {dtype, 1, &kTwo, bytes.data()});
    const thaw_tensor y = output(call, "y");
    ASSERT_EQ(y.dtype, dtype) << name;
    EXPECT_TRUE(std::equal(bytes.begin(), bytes.end(), static_cast<const char*>(y.data))) << name;
  }
}

TEST(C, StringsAreAnyBytesAndAreCopied) {
  const CallHandle call = call_of(load(identity("STRING")));
  std::string text("a\0b", 3);
  const std::array<thaw_string, 2> strings{{{text.data(), 3}, {nullptr, 0}}};
  feed(call, "x", {THAW_STRING, 1, &kTwo, strings.data()});
  text[0] = 'z';
  const auto* y = static_cast<const thaw_string*>(output(call, "y").data);
  EXPECT_EQ(std::string(y[0].data, y[0].size), std::string("a\0b", 3));
  EXPECT_STREQ(y[1].data, "");
}

TEST(C, RunsAPlanFromMemoryAgainAndAgainIntoABuffer) {
  const std::string path = testing::TempDir() + "thaw_c_" + std::to_string(getpid()) + ".thaw";
  EXPECT_OK(thaw_model_save(load(kGraph).get(), path.c_str()));
  std::ostringstream plan;
  plan << std::ifstream(path).rdbuf();
  unlink(path.c_str());
  const CallHandle call = call_of(load(plan.str()));
  std::array<float, 2> x{2, 3};
  const thaw_tensor tensor{THAW_FLOAT32, 1, &kTwo, x.data()};
  feed(call, "x", tensor);
  EXPECT_OK(thaw_call_output_into(call.get(), "square", &tensor));
  output(call, "square");
  EXPECT_EQ(output(call, "square").data, x.data());
  EXPECT_THAT(x, ElementsAre(16, 81));
}

TEST(C, ASessionHasItsOwnVariables) {
  const ModelHandle model = load(kCounter, {"outputs=total", "set=step=1"});
  const auto total = [](const CallHandle& call) {
    return *static_cast<const int32_t*>(output(call, "total").data);
  };
  thaw_session* session = nullptr;
  thaw_call* made = nullptr;
  EXPECT_OK(thaw_session_new(model.get(), &session));
  EXPECT_OK(thaw_call_new_in_session(session, nullptr, &made));
  const CallHandle apart(made, thaw_call_free);
  const CallHandle own = call_of(model);
  EXPECT_THAT((std::array{total(apart), total(apart), total(own)}), ElementsAre(1, 2, 1));
  EXPECT_OK(thaw_session_reset(session));
  thaw_session_free(session);
  EXPECT_THAT((std::array{total(apart), total(own)}), ElementsAre(1, 2));
  EXPECT_OK(thaw_model_reset(model.get()));
  EXPECT_EQ(total(own), 1);
}

TEST(C, StopsARun) {
  const CallHandle call = call_of(load(kLoop, {"set=x=0"}));
  const float end = INFINITY;
  feed(call, "end", {THAW_FLOAT32, 0, nullptr, &end});
  EXPECT_OK(thaw_call_set_timeout(call.get(), 0.005));
  expect_failure(thaw_call_run(call.get()), THAW_TIMED_OUT, "0.005 s");
  thaw_call_cancel(call.get());
  expect_failure(thaw_call_run(call.get()), THAW_CANCELLED, "cancelled");
}

TEST(C, FailuresHaveAStatusAndAMessage) {
  const auto load_with = [](const char* option) {
    const std::array<const char*, 2> options{option, nullptr};
    thaw_model* model = nullptr;
    return thaw_model_load_bytes(kGraph, std::strlen(kGraph), options.data(), &model);
  };
  expect_failure(load_with("thread=2"), THAW_BAD_INPUT, "did you mean 'threads'");
  expect_failure(load_with("max-error=0.1"), THAW_BAD_INPUT, "for --precision int8");
  expect_failure(load_with("max-memory=2X"), THAW_BAD_INPUT, "is not a size");
  expect_failure(load_with("timeout=1e-9"), THAW_TIMED_OUT, "loading passed its timeout");
  expect_failure(load_with("threads=two"), THAW_BAD_INPUT, "'two'");
  expect_failure(load_with("threads"), THAW_BAD_INPUT, "NAME=VALUE");
  expect_failure(load_with("device=cuda:99"), THAW_INTERNAL, "--device cpu");
  const ModelHandle model = load(kGraph);
  thaw_model* other = model.get();
  expect_failure(thaw_model_load("absent.pb", nullptr, &other), THAW_BAD_INPUT, "absent.pb");
  EXPECT_EQ(other, nullptr);
  expect_failure(thaw_model_load_bytes("\1\2", 2, nullptr, &other), THAW_BAD_INPUT, "the model in memory: ");
  expect_failure(thaw_call_run(nullptr), THAW_BAD_INPUT, "`call` is NULL");

  const CallHandle call = call_of(model);
  thaw_tensor tensor{99, 1, &kTwo, &kTwo};
  expect_failure(thaw_call_feed(call.get(), "x", &tensor), THAW_BAD_INPUT, "no type numbered 99");
  tensor = {THAW_FLOAT32, -1, nullptr, nullptr};
  expect_failure(thaw_call_feed(call.get(), "x", &tensor), THAW_BAD_INPUT, "rank -1");
  expect_failure(thaw_call_run(call.get()), THAW_BAD_INPUT, "nothing was fed");
  expect_failure(thaw_call_output(call.get(), "same", &tensor), THAW_BAD_INPUT, "no outputs");
}

}  // namespace
}  // namespace thaw
