#pragma once

#include <deque>
#include <memory_resource>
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

// Paths of pictures, of which there may be millions: each takes the bytes of its own name and nine more.
class PictureList {
 public:
  void add_file(std::string_view path);
  // Its pictures, sorted by name. Fails if there are none.
  void add_folder(const std::string& folder);

  size_t size() const { return names_.size(); }
  bool empty() const { return names_.empty(); }
  std::string operator[](size_t index) const { return folder(index) + names_[index]; }
  // The two parts of that path. The first is empty or ends in a slash.
  const std::string& folder(size_t index) const;
  std::string_view name(size_t index) const { return names_[index]; }

 private:
  struct Folder {
    size_t first;  // of its names
    std::string path;
  };

  std::unique_ptr<std::pmr::memory_resource> text_ = std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::deque<const char*> names_;
  std::vector<Folder> folders_;
};

// Sorted by name. Fails if there are none.
Strings list_pictures(const std::string& folder);

}  // namespace thaw::core
