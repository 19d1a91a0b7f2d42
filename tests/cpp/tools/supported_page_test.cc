// Writes docs/supported.md from the importers' tables if THAW_WRITE_DOCS is set, and tests that it is
// current.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "base/file.h"
#include "formats/common/words.h"
#include "formats/import.h"
#include "formats/keras/families.h"

namespace thaw::core {
namespace {

using Names = std::set<std::string>;

constexpr size_t kLineWidth = 120;

// A paragraph for each initial.
std::string section(std::string_view title, std::string_view introduction, const Names& names) {
  std::string text = fmt::format("\n## {}\n\n{}", title, introduction);
  char initial = 0;
  for (const std::string& name : names) {
    const std::string item = "`" + name + "`";
    const bool fits = text.size() - text.rfind('\n') + item.size() <= kLineWidth;
    text += std::exchange(initial, name[0]) != name[0] ? "\n\n" : fits ? " " : "\n";
    text += item;
  }
  return text + "\n";
}

std::string supported_page() {
  constexpr std::string_view kOperation = "ops.";
  Names layers;
  Names operations;
  for (const auto family : keras::kFamilies) {
    for (const keras::LayerRule& rule : family()) {
      for (const std::string_view name : words(rule.names)) {
        if (name.starts_with(kOperation)) {
          operations.emplace(name.substr(kOperation.size()));
        } else {
          layers.emplace(name);
        }
      }
    }
  }
  const Strings ops = supported_tensorflow_ops();
  return "# Supported ops and layers\n\n"
         "This page is generated from the importers' tables. `thaw inspect MODEL` tells whether one model "
         "runs.\n" +
         section("TensorFlow ops", "[TensorFlow ops](ops.md) has their limits.", {ops.begin(), ops.end()}) +
         section("Keras layers", "By the class in the file. [Keras models](keras.md) has their limits.",
                 layers) +
         section("Keras operations", "The nodes that `keras.ops` adds to a model, by their class.",
                 operations);
}

TEST(SupportedPage, IsCurrent) {
  const std::string path = CHECKOUT "/docs/supported.md";
  if (std::getenv("THAW_WRITE_DOCS")) std::ofstream(path) << supported_page();
  EXPECT_EQ(MappedFile::open(path)->bytes(), supported_page()) << "run this test with THAW_WRITE_DOCS=1";
}

}  // namespace
}  // namespace thaw::core
