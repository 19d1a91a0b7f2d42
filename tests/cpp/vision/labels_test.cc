#include "vision/labels.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace thaw::core {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Names = std::map<int64_t, std::string>;
using namespace std::string_literals;

TEST(Labels, EveryFormGivesTheSameNames) {
  const Names wanted{{0, "cat"}, {1, "tench, Tinca tinca"}, {2, "green box"}};
  for (const char* text : {
           "cat\ntench, Tinca tinca\ngreen box",
           "\uFEFFcat \r\n\r\n\ttench, Tinca tinca\r\ngreen box\u00A0\r\n",
           "cat\rtench, Tinca tinca\rgreen box\r",
           "Class name\ncat\n\"tench, Tinca tinca\"\ngreen box\n",
           "green box,2\ncat,0\n\"tench, Tinca tinca\",1\n",
           "My classes\nname, id\ncat , 0\ntench, Tinca tinca, 1\n,\n\"green box\",\"2\",\n# the end",
           "name;id\ncat;0\ntench, Tinca tinca;1\ngreen box;2",
           "id\tname\n0\tcat\n1\ttench, Tinca tinca\n2\tgreen box",
           "index,mid,display_name,note\n0,/m/1,cat,\n1.0,/m/2,\"tench, Tinca tinca\",a\n2,/m/3,green box,b",
           "0:cat\n1:tench, Tinca tinca\n2:green box",
           "0 cat\n1 tench, Tinca tinca\n2 green box",
           R"(["cat", "tench, Tinca tinca", "green box"])",
           R"({"2": "green box", "0": "cat", "1": ["n01440764", "tench, Tinca tinca"]})",
           R"({"green box": 2, "cat": 0, "tench, Tinca tinca": 1})",
       }) {
    EXPECT_EQ(parse_labels(text).names, wanted) << text;
  }
}

TEST(Labels, ReadsALabelMap) {
  const Labels labels = parse_labels(R"(# pets
      item
      { id: 1 name: 'cat' }
      item { name: "/m/2" id: 3 display_name: "dog" keypoints { id: 7 } })");
  EXPECT_EQ(labels.names, (Names{{1, "cat"}, {3, "dog"}}));
  EXPECT_THAT([] { parse_labels("item { id: cat }"); }, ThrowsMessage<Error>(HasSubstr("line 1")));
}

TEST(Labels, NamesMayLookLikeNumbersOrJson) {
  EXPECT_EQ(parse_labels("7\n8").names, (Names{{0, "7"}, {1, "8"}}));
  EXPECT_EQ(parse_labels("1 euro\n2 euros").names, (Names{{0, "1 euro"}, {1, "2 euros"}}));
  EXPECT_EQ(parse_labels("[PAD]\nword").names, (Names{{0, "[PAD]"}, {1, "word"}}));
  EXPECT_EQ(parse_labels("7,0\n8,1").names, (Names{{0, "7"}, {1, "8"}}));
  EXPECT_EQ(parse_labels("id,name\n0,7\n1,8").names, (Names{{0, "7"}, {1, "8"}}));
}

TEST(Labels, ClassZeroOf1001IsTheBackground) {
  std::string text;
  for (int i = 0; i < 1000; ++i) text += "name" + std::to_string(i) + "\n";
  const Labels labels = parse_labels(text);
  EXPECT_EQ(labels.fitted_to(1000).names.at(0), "name0");
  EXPECT_EQ(labels.fitted_to(1001).names.at(0), "background");
  EXPECT_EQ(labels.fitted_to(1001).names.at(1000), "name999");
}

TEST(Labels, NamesWhatIsWrong) {
  for (const auto& row : std::map<std::string, std::string>{
           {"", "no names"},
           {"a\nb", "2 names, and the model has 3 classes"},
           {"a,0\nb,3", "class 3"},
           {"a,0\n,1", "no name"},
           {"a,0\nb,0", "both 'a' and 'b'"},
           {"a,0\nb,one\nc,2", "line 2"},
           {"caf\xE9\nb\nc", "UTF-8"},
           {"a\0\n\0"s, "UTF-8"},
           {R"(["a", "b")", "not valid JSON"},
           {R"(["a", 2, "c"])", "must be a string"},
           {R"({"a": "b"})", "key 'a'"},
       }) {
    EXPECT_THAT([&] { parse_labels(row.first).fitted_to(3); }, ThrowsMessage<Error>(HasSubstr(row.second)));
  }
}

}  // namespace
}  // namespace thaw::core
