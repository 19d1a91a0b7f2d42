#include "vision/anchors.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace thaw::core {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Anchors, ReadAsPeopleWriteThem) {
  for (const char* text : {
           "[anchor_parameters]\nsizes = 16 32\nstrides = 8 16\nratios = 0.5 2\nscales = 1\n",
           "\uFEFF[Anchor_Parameters] \r\n# tuned\r\nSizes:16  32 ; pixels\r\n strides=8\t16\r\nratios = .5 "
           "2\r\nscales=1",
           "[other]\nsizes = 1\n[anchor_parameters]\nscales = [1]\nratios = [0.5, 2]\nsizes = 16, "
           "32\nstrides = 8 16\n"
           "[pyramid_levels]\nlevels = 3 4\n",
       }) {
    const AnchorSettings settings = parse_anchor_settings(text);
    EXPECT_THAT(settings.sizes, ElementsAre(16, 32)) << text;
    EXPECT_THAT(settings.strides, ElementsAre(8, 16));
    EXPECT_THAT(settings.ratios, ElementsAre(0.5, 2));
    EXPECT_THAT(settings.scales, ElementsAre(1));
  }
}

TEST(Anchors, MistakesAreNamed) {
  const std::string start = "[anchor_parameters]\nsizes = 16\nratios = 1\n";
  for (const auto& mistake : std::vector<std::pair<std::string, std::string>>{
           {"sizes = 16", "no section"},
           {start + "strides = 8", "lacks scales"},
           {start + "strides = 8\nscales = 0,5", "line 5: '0,5' is not a positive number"},
           {start + "strides = -8", "'-8'"},
           {start + "stride = 8", "line 4: cannot read"},
           {start + "sizes = 8", "once each"},
           {start + "strides = 8 16\nscales = 1", "1 sizes and 2 strides"},
       }) {
    EXPECT_THAT([&] { parse_anchor_settings(mistake.first); },
                ThrowsMessage<Error>(HasSubstr(mistake.second)));
  }
}

}  // namespace
}  // namespace thaw::core
