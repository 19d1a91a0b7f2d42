#pragma once

#include <string>

#include "base/file.h"

namespace google::protobuf {
class Message;
}

namespace thaw::core {

// Parses a file in protobuf's binary or text form, skipping the fields that `message` lacks. The file's pages
// are given back as they are read. Fails, calling the file a `kind` ("GraphDef"), if it is damaged.
void parse_message(const MappedFile& file, std::string_view kind, google::protobuf::Message& message);

// Whether the file starts as text does; a binary message never has so many printable bytes in a row.
bool is_text(std::string_view bytes);

std::string_view without_bom(std::string_view text);

}  // namespace thaw::core
