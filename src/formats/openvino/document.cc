#include "formats/openvino/document.h"

#include <algorithm>

#include "base/error.h"

namespace thaw::core::openvino {

bool is_model(std::string_view bytes) {
  // A document keeps what was parsed before it broke off.
  constexpr size_t kHeadBytes = 1 << 14;
  const size_t start = bytes.find_first_not_of(std::string_view("\xEF\xBB\xBF\xFF\xFE\0 \t\r\n", 10));
  if (start == bytes.npos || bytes[start] != '<') return false;
  pugi::xml_document head;
  head.load_buffer(bytes.data(), std::min(bytes.size(), kHeadBytes));
  const std::string_view root = head.document_element().name();
  return root == "net" || root == "Net";
}

pugi::xml_document parse(std::string_view bytes) {
  pugi::xml_document document;
  const pugi::xml_parse_result result = document.load_buffer(bytes.data(), bytes.size());
  require(bool{result}, "its XML is damaged or cut short at line {} ({}); get the file again",
          std::ranges::count(bytes.substr(0, result.offset), '\n') + 1, result.description());
  return document;
}

// OpenVINO saves <channels value="bgr"/> again as <info name="channels" value="bgr"/>.
std::map<std::string, std::string> read_notes(std::string_view bytes) {
  const auto name_of = [](pugi::xml_node fact) {
    return std::string(fact.attribute("name").as_string(fact.name()));
  };
  const pugi::xml_document document = parse(bytes);
  std::map<std::string, std::string> notes;
  for (const pugi::xml_node section : document.document_element().child("rt_info")) {
    if (name_of(section) != "thaw") continue;
    for (const pugi::xml_node fact : section) notes[name_of(fact)] = fact.attribute("value").value();
  }
  notes.erase("version");
  return notes;
}

}  // namespace thaw::core::openvino
