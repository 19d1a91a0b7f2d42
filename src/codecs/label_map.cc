#include "codecs/label_map.h"

#include <google/protobuf/text_format.h>

#include "codecs/first_error.h"
#include "label_map.pb.h"

namespace thaw::core {

std::vector<std::pair<int64_t, std::string>> parse_label_map(std::string_view text) {
  constexpr int kDeepestNesting = 16;
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kDeepestNesting);
  label_map::LabelMap map;
  if (!parser.ParseFromString(std::string(text), &map)) fail("it is not a valid label map: {}", error.text);
  std::vector<std::pair<int64_t, std::string>> names;
  for (const label_map::Item& item : map.item()) {
    require(item.has_id() && item.id() >= 0, "item {} of the label map needs an id from 0 up",
            names.size() + 1);
    names.emplace_back(item.id(), item.has_display_name() ? item.display_name() : item.name());
  }
  return names;
}

}  // namespace thaw::core
