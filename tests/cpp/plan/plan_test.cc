#include "formats/plan/plan.h"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "formats/plan/container.h"
#include "ir/infer.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/shape.h"
#include "ops/variable.h"
#include "plan.pb.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace thaw::core {
namespace {

Plan plan_of(std::unique_ptr<Graph> graph) {
  Entry entry{.signature = "main", .graph = std::move(graph)};
  for (size_t i = 0; i < entry.graph->parameters().size(); ++i)
    entry.input_names.push_back(fmt::format("x{}", i));
  for (size_t i = 0; i < entry.graph->results().size(); ++i)
    entry.output_names.push_back(fmt::format("y{}", i));
  Plan plan;
  plan.module.entries.push_back(std::move(entry));
  return plan;
}

// A loop around a condition, a variable, and constants of several kinds.
Plan varied_plan() {
  Plan plan = plan_of(make_graph([](Builder& b) {
    const Val x = float_input(b, {kUnknown, 2});
    const Val limit = b.parameter({DType::int32, {}});
    x.value()->marks = {"x:0", "not \xff UTF-8"};
    b.sources = {"first", "second"};
    const Val step = read_variable(variable(b, "step", DType::float32, {2}), DType::float32);
    const Vals looped = while_loop(
        b, {b.number(0, DType::int32), x}, [&](const Vals& v) { return less(v[0], limit); },
        [&](const Vals& v) {
          const Vals next =
              if_else(less(v[0], 1), [&] { return Vals{v[1] * 2}; }, [&] { return Vals{v[1] + step}; });
          return Vals{v[0] + 1, next[0]};
        });
    return Vals{looped[1], b.constant(Tensor::of<std::string>({3}, {"", std::string("a\0b", 3), "c"})),
                b.constant(Tensor::scalar(true)), b.constant(Tensor::zeros(DType::float16, {0, 3}))};
  }));
  plan.module.entries[0].defaults = {Tensor(), Tensor::scalar<int32_t>(3)};
  plan.module.initializer = make_graph([](Builder& b) {
    write_variable(variable(b, "step", DType::float32, {2}), b.constant(Tensor::of<float>({2}, {10, 20})));
    return Vals{};
  });
  plan.report = {.format = "GraphDef", .repairs = {"a repair"}, .op_counts = {{"While", 1}}};
  plan.settings = {{"labels", "cat\ndog\n"}};
  plan.record = {{{"x0", Tensor::of<float>({1, 2}, {1, 2})}}, {{"y0", Tensor::of<float>({1, 2}, {22, 44})}}};
  return plan;
}

std::vector<Tensor> run_plan(const Plan& plan, const std::vector<Tensor>& feeds) {
  State state;
  const RunOptions options{.state = &state, .should_stop = [] { return true; }};
  if (plan.module.initializer) Executable(plan.module.initializer->clone(), nullptr).run({}, options);
  return Executable(plan.module.entries[0].graph->clone(), nullptr).run(feeds, options);
}

class PlanFile : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  std::string bytes_of(const Plan& plan) const {
    AtomicFile file(path_);
    write_plan(plan, file);
    file.commit();
    return std::string(MappedFile::open(path_)->bytes());
  }

  Plan read(std::string_view bytes, const ImportOptions& options = {}) const {
    std::filesystem::remove(path_);  // an earlier plan may still map it
    std::ofstream(path_, std::ios::binary) << bytes;
    return read_plan(path_, options);
  }

  // The plan with another description, and the right checksums.
  static std::string forged(std::string_view bytes, FunctionRef<void(stored::Plan&)> change) {
    const plan::Sections sections = plan::find_sections(bytes);
    stored::Plan description;
    description.ParseFromString(std::string(sections.description));
    change(description);
    return plan::front_matter(description.SerializeAsString(), sections.data.size()) +
           std::string(sections.data);
  }

  std::optional<Fault> fault_of(std::string_view bytes) const {
    try {
      read(bytes);
      return std::nullopt;
    } catch (const Error& error) {
      return error.fault();
    }
  }

 private:
  std::string path_ = fmt::format("{}plan-{}.thaw", testing::TempDir(), getpid());
};

const std::vector<Tensor> kFeeds{Tensor::of<float>({1, 2}, {1, 2}), Tensor::scalar<int32_t>(3)};

TEST_F(PlanFile, GivesBackAllThatWasWritten) {
  const Plan original = varied_plan();
  const std::string bytes = bytes_of(original);
  const Plan copy = read(bytes);
  verify(*copy.module.entries[0].graph);
  EXPECT_EQ(to_string(*copy.module.entries[0].graph), to_string(*original.module.entries[0].graph));
  EXPECT_TRUE(std::ranges::equal(run_plan(copy, kFeeds), run_plan(original, kFeeds), identical));
  EXPECT_TRUE(identical(run_plan(copy, kFeeds)[0], copy.record.value_or(PlanRecord()).answers.at("y0")));
  EXPECT_EQ(copy.settings, original.settings);
  EXPECT_EQ(copy.report.repairs, original.report.repairs);
  EXPECT_EQ(bytes_of(copy), bytes);
}

TEST_F(PlanFile, KeepsEveryKindOfAttribute) {
  const Attrs attrs{{"value", Tensor::scalar(1.5F)},
                    {"flag", false},
                    {"integer", INT64_MIN},
                    {"real", -0.0},
                    {"text", std::string("\xff")},
                    {"dtype", DType::resource},
                    {"scalar", Shape{}},
                    {"unranked", Shape::unranked()},
                    {"integers", Ints{}},
                    {"reals", std::vector<double>{0.1}},
                    {"texts", Strings{"", "a"}},
                    {"dtypes", std::vector<DType>{DType::boolean}},
                    {"shapes", std::vector<Shape>{{kUnknown, 0}, {}}}};
  const Plan copy =
      read(bytes_of(plan_of(make_graph([&](Builder& b) { return b.add_all(op::constant, {}, attrs); }))));
  EXPECT_TRUE(copy.module.entries[0].graph->nodes().front().attrs() == attrs);
}

TEST_F(PlanFile, StoresEqualWeightsOnceAndAligned) {
  const Tensor weights = Random(1).floats({300, 1000});
  std::string bytes = bytes_of(plan_of(make_graph([&](Builder& b) {
    return Vals{b.ints({1}), b.constant(weights), b.constant(weights.clone().reshaped({1000, 300}))};
  })));
  EXPECT_LT(bytes.size(), weights.byte_size() + 1000);
  const Plan copy = read(bytes);
  const std::vector<Value*>& results = copy.module.entries[0].graph->results();
  EXPECT_TRUE(identical(results[1]->type.value, weights));
  EXPECT_EQ(results[1]->type.value.bytes(), results[2]->type.value.bytes());
  EXPECT_EQ(reinterpret_cast<uintptr_t>(results[1]->type.value.bytes()) % 64, 0);
  bytes.back() ^= 1;  // in the second block
  EXPECT_THAT([&] { read(bytes); }, fails_with("checksum of its weights"));
}

TEST_F(PlanFile, KeepsANodeThatFailsOnlyIfItRuns) {
  Plan plan = plan_of(make_graph([](Builder& b) {
    const Val x = float_input(b, Shape::unranked());
    return if_else(
        b.parameter({DType::boolean, {}}), [&] { return Vals{reshape(x, Ints{5})}; },
        [&] { return Vals{x}; });
  }));
  plan.module.entries[0].graph->parameter(0)->type.shape = {1, 2};
  refresh_types(*plan.module.entries[0].graph);
  const Plan copy = read(bytes_of(plan));
  EXPECT_TRUE(identical(run_plan(copy, {kFeeds[0], Tensor::scalar(false)})[0], kFeeds[0]));
  EXPECT_THAT([&] { run_plan(copy, {kFeeds[0], Tensor::scalar(true)}); }, fails_with("Reshape"));
}

TEST_F(PlanFile, NeverHoldsAFusedOp) {
  auto graph = std::make_unique<Graph>();
  graph->insert(nullptr, op::fused_conv, {}, {});
  const Plan plan = plan_of(std::move(graph));
  EXPECT_THAT([&] { bytes_of(plan); }, fails_with("cannot hold"));
}

TEST_F(PlanFile, NoticesDamageAnywhere) {
  const std::string bytes = bytes_of(varied_plan());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] = static_cast<char>(flipped[i] ^ 1 << i % 8);
    ASSERT_EQ(fault_of(flipped), Fault::bad_input) << "flipped at " << i;
    ASSERT_EQ(fault_of(bytes.substr(0, i)), Fault::bad_input) << "cut at " << i;
  }
  EXPECT_THAT([&] { read(bytes + '\0'); }, fails_with("past its end"));
}

TEST_F(PlanFile, NamesTheWriterOfANewerFormat) {
  std::string bytes = bytes_of(varied_plan()).substr(0, 40);
  bytes[8] = plan::kFormatVersion + 1;
  bytes.replace(12, 7, "99.1.0\0", 7);
  const uint64_t sum = plan::checksum(bytes.substr(0, 32));
  std::memcpy(&bytes[32], &sum, sizeof(sum));
  EXPECT_THAT([&] { read(bytes); }, fails_with("written by Thaw 99.1.0; upgrade"));
  EXPECT_EQ(fault_of(bytes), Fault::unsupported);
}

stored::Graph& graph_of(stored::Plan& plan) { return *plan.mutable_entries(0)->mutable_graph(); }

stored::Node& node_of(stored::Graph& graph, std::string_view op) {
  return *std::ranges::find(*graph.mutable_nodes(), op, &stored::Node::op);
}
stored::Node& loop_of(stored::Plan& plan) { return node_of(graph_of(plan), "While"); }
stored::Node& if_of(stored::Plan& plan) { return node_of(*loop_of(plan).mutable_regions(1), "If"); }
stored::Tensor& fallback_of(stored::Plan& plan) {
  return *plan.mutable_entries(0)->mutable_inputs(1)->mutable_fallback();
}

void nest(stored::Plan& plan) {
  stored::Node* node = &loop_of(plan);
  for (int depth = 0; depth < 40; ++depth) {
    node = node->add_regions()->add_nodes();
    node->set_op("If");
  }
}

TEST_F(PlanFile, RejectsForgeriesWithRightChecksums) {
  using P = stored::Plan;
  const std::pair<const char*, void (*)(P&)> forgeries[] = {
      {"no graph", [](P& p) { p.clear_entries(); }},
      {"not defined", [](P& p) { graph_of(p).set_results(0, 1000); }},
      {"not defined", [](P& p) { graph_of(p).mutable_nodes(0)->add_operands(2); }},
      {"names do not fit", [](P& p) { graph_of(p).add_results(0); }},
      {"do not fit its variables", [](P& p) { loop_of(p).mutable_regions()->RemoveLast(); }},
      {"do not fit its variables", [](P& p) { loop_of(p).add_operands(0); }},
      {"do not fit its variables", [](P& p) { loop_of(p).mutable_regions(0)->clear_results(); }},
      {"0 branches", [](P& p) { if_of(p).clear_regions(); }},
      {"choose a branch", [](P& p) { if_of(p).clear_operands(); }},
      {"do not fit each other", [](P& p) { if_of(p).mutable_regions(1)->clear_results(); }},
      {"cannot have regions", [](P& p) { graph_of(p).mutable_nodes(0)->add_regions(); }},
      {"results, not", [](P& p) { loop_of(p).add_outputs(); }},
      {"is missing", [](P& p) { graph_of(p).mutable_nodes(0)->clear_attributes(); }},
      {"nested more than", nest},
      {"does not know the op 'Novel'", [](P& p) { loop_of(p).set_op("Novel"); }},
      {"outside its place", [](P& p) { p.mutable_blobs(0)->set_size(UINT64_MAX); }},
      {"outside its place", [](P& p) { p.mutable_blobs(1)->set_offset(0); }},
      {"lack their checksums", [](P& p) { p.clear_block_checksums(); }},
      {"no data", [](P& p) { fallback_of(p).set_blob(1000); }},
      {"bytes are not", [](P& p) { fallback_of(p).mutable_shape()->add_dims(1 << 20); }},
      {"lacks some of its strings", [](P& p) { fallback_of(p).set_dtype("string"); }},
      {"a tensor cannot be", [](P& p) { fallback_of(p).set_dtype("list"); }},
      {"the default of", [](P& p) { fallback_of(p).set_dtype("float32"); }},
      {"initializer", [](P& p) { p.mutable_initializer()->add_results(0); }},
  };
  const std::string bytes = bytes_of(varied_plan());
  for (const auto& forgery : forgeries) {
    EXPECT_THAT([&] { read(forged(bytes, [&](P& p) { forgery.second(p); })); }, fails_with(forgery.first));
  }
}

TEST_F(PlanFile, SurvivesRandomForgeries) {
  const std::string bytes = bytes_of(varied_plan());
  const plan::Sections sections = plan::find_sections(bytes);
  Random random(2);
  int ran = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string description(sections.description);
    description[random.between(0, std::ssize(description) - 1)] = static_cast<char>(random.between(0, 16));
    try {
      run_plan(read(plan::front_matter(description, sections.data.size()) + std::string(sections.data)),
               kFeeds);
      ++ran;
    } catch (const Error& error) {
      ASSERT_NE(error.fault(), Fault::internal) << error.what();
    }
  }
  EXPECT_GT(ran, 0);
}

TEST_F(PlanFile, TakesTheOptionsThatNarrowIt) {
  const std::string bytes = bytes_of(varied_plan());
  const Plan plan =
      read(bytes, {.inputs = {"x0:0"}, .outputs = {"y0"}, .shapes = {{"", {1, 2}}}, .set = {{"x1", "2"}}});
  verify(*plan.module.entries[0].graph);
  EXPECT_EQ(plan.module.entries[0].graph->parameter(0)->type.shape, (Shape{1, 2}));
  EXPECT_THAT(plan.module.entries[0].output_names, testing::ElementsAre("y0"));
  EXPECT_TRUE(identical(run_plan(plan, {kFeeds[0]})[0], Tensor::of<float>({1, 2}, {12, 24})));
  EXPECT_FALSE(plan.record);

  const std::pair<const char*, ImportOptions> refused[] = {
      {"--inputs cannot cut", {.inputs = {"first"}}},
      {"--outputs cannot cut", {.outputs = {"first"}}},
      {"--shape cannot", {.shapes = {{"x0", {1, 3}}}}},
      {"--shape cannot", {.shapes = {{"x0", {1, kUnknown}}}}},
      {"no input 'x2'", {.set = {{"x2", "1"}}}},
      {"leave out --weights", {.weights = "w"}},
      {"no signature 'other'", {.signature = "other"}},
      {"leave out --tags", {.tags = {"serve"}}},
  };
  for (const auto& refusal : refused)
    EXPECT_THAT([&] { read(bytes, refusal.second); }, fails_with(refusal.first));
}

}  // namespace
}  // namespace thaw::core
