#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/file.h"
#include "cuda/nvrtc/compiler.h"

namespace thaw::core::device::cuda {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kCubin = "\177ELF";
constexpr const char* kSource = R"(THAW_BODY void body(uint32_t index, const Arguments& a) {
  const auto x = read<Half, 8>(a, 0, index);
  Pack<Half, 8> y;
  for (int i = 0; i < 8; ++i) y.at[i] = narrow<Half>(add(square(widen(x.at[i])), number<float>(a, 0)));
  write(a, index, y);
})";

class Cache : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(mkdtemp(home.data())); }
  void TearDown() override { fs::remove_all(home); }

  fs::path folder() const { return home + "/.cache/thaw"; }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder()), {}}; }
  // Whether it had to be made.
  static bool misses(const DiskCache& cache, const std::string& key) {
    bool is_made = false;
    const std::string binary = key + std::string(1000, '\0');
    EXPECT_EQ(cache.get(key, [&] { return is_made = true, binary; }), binary);
    return is_made;
  }

  std::string home = testing::TempDir() + "thaw-XXXXXX";
};

TEST_F(Cache, KeepsBinariesInAPrivateFolder) {
  EXPECT_TRUE(misses(DiskCache(folder()), "a"));
  EXPECT_TRUE(misses(DiskCache(folder()), "b"));
  EXPECT_FALSE(misses(DiskCache(folder()), "a"));
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
  fs::permissions(folder(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_TRUE(misses(DiskCache(folder()), "a"));
}

TEST_F(Cache, ReplacesADamagedEntry) {
  const DiskCache cache(folder());
  misses(cache, "a");
  for (const int offset : {0, 5, 500}) {
    std::fstream(files()[0], std::ios::in | std::ios::out).seekp(offset).put('?');
    EXPECT_TRUE(misses(cache, "a"));
  }
  for (const int size : {0, 10, 900}) {
    fs::resize_file(files()[0], size);
    EXPECT_TRUE(misses(cache, "a"));
  }
  EXPECT_FALSE(misses(cache, "a"));
}

TEST_F(Cache, DropsWhatWasUsedLongestAgo) {
  const DiskCache cache(folder(), 2500);
  for (const char* key : {"a", "b", "a", "c"}) {
    for (const fs::path& file : files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    misses(cache, key);
  }
  EXPECT_EQ(files().size(), 2);
  EXPECT_FALSE(misses(cache, "a"));
  EXPECT_TRUE(misses(cache, "b"));
}

TEST_F(Cache, NeedsNoFolder) {
  for (const std::string& nowhere :
       {std::string(), std::string("/dev/null/thaw"), home + "/absent/.cache/thaw"})
    EXPECT_TRUE(misses(DiskCache(nowhere), "a"));
  const DiskCache cache(folder());
  fs::remove(folder());
  EXPECT_TRUE(misses(cache, "a"));
}

TEST_F(Cache, HoldsAKernelForEachArchitecture) {
  const DiskCache cache(folder());
  const std::string cubin = compile_chain(kSource, 75, cache);
  EXPECT_THAT(cubin, StartsWith(kCubin));
  EXPECT_EQ(compile_chain(kSource, 75, cache), cubin);
  EXPECT_EQ(files().size(), 1);
  EXPECT_NE(compile_chain(kSource, 87, cache), cubin);
  EXPECT_EQ(files().size(), 2);
}

TEST(Nvrtc, GivesANewerGpuPtxWithWideLoadsAndNoContraction) {
  const std::string ptx = compile_chain(kSource, newest_capability() + 10, DiskCache(""));
  EXPECT_THAT(ptx, HasSubstr(fmt::format(".entry {}(", kChainEntry)));
  EXPECT_THAT(ptx, testing::ContainsRegex("ld.global.v4.[ub]32"));
  EXPECT_THAT(ptx, testing::ContainsRegex("st.global.v4.[ub]32"));
  EXPECT_THAT(ptx, HasSubstr("mul.rn.ftz.f32"));
  EXPECT_THAT(ptx, Not(HasSubstr("fma.")));
  EXPECT_THAT(ptx, Not(HasSubstr(".local")));
}

void compile_recorded(int capability) {
  const char* folder = std::getenv("THAW_RECORD_CHAINS");
  if (!folder) GTEST_SKIP() << "scripts/test-generated runs this";
  ASSERT_FALSE(fs::is_empty(folder));
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    EXPECT_THAT(compile_chain(MappedFile::open(file.path())->bytes(), capability, DiskCache("")),
                StartsWith(kCubin));
  }
}

TEST(Recorded, CompileForTheOldestGpu) { compile_recorded(75); }
TEST(Recorded, CompileForTheNewestGpu) { compile_recorded(newest_capability()); }

}  // namespace
}  // namespace thaw::core::device::cuda
