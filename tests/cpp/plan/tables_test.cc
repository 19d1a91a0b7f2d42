#include "formats/plan/tables.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <numeric>

#include "formats/plan/plan.h"
#include "ir/print.h"
#include "ops/gather.h"
#include "rewrite/rules.h"
#include "runtime/executable.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace thaw::core {
namespace {

constexpr int64_t kWidth = 250;  // so that some rows lie in two blocks
constexpr int64_t kRows = 9000;
constexpr int64_t kLast = kRows - 1;

class PlanTable : public testing::Test {
 protected:
  PlanTable() { std::iota(table_.data<int32_t>(), table_.data<int32_t>() + table_.size(), 0); }
  ~PlanTable() override { std::filesystem::remove(path_); }

  // `use` gets the table and an index.
  void write(FunctionRef<Vals(Val, Val)> use) const {
    Plan plan;
    plan.module.entries.push_back({"", {"index"}, {"y"}, {Tensor()}, make_graph([&](Builder& b) {
                                     return use(b.constant(table_), b.parameter({DType::int64, {}}));
                                   })});
    AtomicFile file(path_);
    write_plan(plan, file);
    file.commit();
  }
  void write_lookup() const {
    write([](Val table, Val index) { return Vals{gather(table, index, 0, 0)}; });
  }

  void damage(int64_t bytes_from_end) const {
    std::fstream(path_, std::ios::in | std::ios::out).seekp(-bytes_from_end, std::ios::end).put('\x7f');
  }

  Plan read() const { return read_plan(path_, {.defers_tables = true}); }

  static Tensor row(const Plan& plan, int64_t index) {
    std::unique_ptr<Graph> graph = plan.module.entries[0].graph->clone();
    rewrite(*graph, portable_rules());
    return Executable(std::move(graph), nullptr).run({Tensor::scalar(index)}, {})[0];
  }

  Tensor table_ = Tensor::allocate(DType::int32, {kRows, kWidth});
  std::string path_ = fmt::format("{}table-{}.thaw", testing::TempDir(), getpid());
};

const auto kIsDamaged = fails_with("checksum of its weights");

TEST_F(PlanTable, IsTestedWhereItsRowsAreRead) {
  write_lookup();
  constexpr int64_t kDamagedRow = 5000;
  damage((kRows - kDamagedRow) * kWidth * 4 - 3);
  const Plan plan = read();
  for (int64_t index = kDamagedRow - 150; index < kDamagedRow + 150; ++index) {
    try {
      EXPECT_TRUE(identical(row(plan, index), table_.row(index))) << index;
    } catch (const Error&) {
      EXPECT_LT(std::abs(index - kDamagedRow), 70);
    }
  }
  EXPECT_THAT([&] { row(plan, kDamagedRow); }, kIsDamaged);
  EXPECT_THAT([&] { row(plan, kRows); }, fails_with("out of range"));
  EXPECT_THAT([&] { plan::restore_gathers(*plan.module.entries[0].graph); }, kIsDamaged);
  EXPECT_THAT([&] { read_plan(path_); }, kIsDamaged);
}

TEST_F(PlanTable, IsTestedAtLoadIfAnythingElseReadsIt) {
  const auto expect_tested = [&](FunctionRef<Vals(Val, Val)> use) {
    write(use);
    read();
    damage(4'000'001);
    EXPECT_THAT([&] { read(); }, kIsDamaged);
  };
  expect_tested([](Val table, Val) { return Vals{table}; });
  expect_tested([](Val table, Val index) { return Vals{gather(table, index, 1, 0)}; });
  expect_tested([](Val table, Val) {
    return Vals{gather(table, gather_nd(table, table.builder().ints({0, 0}), {}), 0, 0)};
  });
}

TEST_F(PlanTable, GetsItsGathersBack) {
  write_lookup();
  const Plan plan = read();
  EXPECT_TRUE(identical(row(plan, kLast), table_.row(kLast)));
  plan::restore_gathers(*plan.module.entries[0].graph);
  EXPECT_EQ(to_string(*plan.module.entries[0].graph), to_string(*read_plan(path_).module.entries[0].graph));
}

}  // namespace
}  // namespace thaw::core
