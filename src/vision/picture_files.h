#pragma once

#include <string>
#include <string_view>

#include "ir/attrs.h"

namespace thaw::core {

// Whether the name has one of these lower-case endings, in any letter case.
bool has_ending(const std::string& path, std::initializer_list<std::string_view> endings);
// Also those that Thaw cannot read, so that they are reported rather than passed over.
bool has_picture_ending(const std::string& path);
// By its first bytes: a JPEG or a PNG.
bool is_picture(std::string_view bytes);

// Sorted by name. Fails if there are none.
Strings list_pictures(const std::string& folder);

}  // namespace thaw::core
