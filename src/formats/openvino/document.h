#pragma once

#include <map>
#include <pugixml.hpp>
#include <string>

// An IR's .xml file as a whole.

namespace thaw::core::openvino {

// IR has no defaults, and OpenVINO runs on whatever is in the memory of an input that is not fed. So an input
// with a default is a Const, on whose <data> this attribute tells Thaw the shape that may be fed in its
// place.
constexpr const char* kOptionalShape = "thaw_input_shape";

// Whether its first element is <net>.
bool is_model(std::string_view bytes);

// Fails, with the line, on what is not XML.
pugi::xml_document parse(std::string_view bytes);

// What Thaw has put in the model's rt_info.
std::map<std::string, std::string> read_notes(std::string_view bytes);

}  // namespace thaw::core::openvino
