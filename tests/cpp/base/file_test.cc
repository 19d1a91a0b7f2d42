#include "base/file.h"

#include <filesystem>

#include "support/errors.h"

namespace thaw::core {
namespace {

class Files : public testing::Test {
 protected:
  Files()
      : folder_(testing::TempDir() + "thaw-XXXXXX"), path_(std::string(mkdtemp(folder_.data())) + "/out") {}
  ~Files() override { std::filesystem::remove_all(folder_); }

  void write(std::string_view bytes, bool commits) const {
    AtomicFile file(path_);
    file.write(bytes);
    if (commits) file.commit();
  }

  std::string folder_;
  std::string path_;
};

TEST_F(Files, AnAbandonedWriteLeavesTheEarlierFileAndNothingElse) {
  write("first", true);
  write("second", false);
  EXPECT_EQ(MappedFile::open(path_)->bytes(), "first");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, ReleasedPagesAreReadAgain) {
  const std::string bytes(100'000, 'x');
  write(bytes, true);
  const auto file = MappedFile::open(path_);
  file->release(file->bytes());
  EXPECT_EQ(file->bytes(), bytes);
}

TEST_F(Files, ErrorsNameThePathAndTheCause) {
  EXPECT_THAT([&] { MappedFile::open(path_); }, fails_with("/out': No such file"));
  EXPECT_THAT([&] { MappedFile::open(folder_); }, fails_with("it is a folder"));
  EXPECT_THAT([&] { AtomicFile(path_ + "/deeper"); }, fails_with("cannot write"));
}

}  // namespace
}  // namespace thaw::core
