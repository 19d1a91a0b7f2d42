#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "tools/job/folder_record.h"

namespace thaw::core {

// Finds a picture of a list by its path, however its folder is spelled. It takes four bytes for each.
class PictureIndex {
 public:
  explicit PictureIndex(const PictureList& list) : list_(list), order_(list.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, [&](uint32_t a, uint32_t b) {
      return list.name(a) != list.name(b) ? list.name(a) < list.name(b)
                                          : std::pair(key(a), a) < std::pair(key(b), b);
    });
  }

  // Whether each picture is also earlier in the list.
  std::vector<bool> repeats() {
    std::vector<bool> repeated(order_.size());
    for (size_t i = 1; i < order_.size(); ++i) repeated[order_[i]] = key(order_[i]) == key(order_[i - 1]);
    return repeated;
  }

  // The first of its places in the list. `folder` is a real path.
  std::optional<size_t> find(std::string_view folder, std::string_view name) {
    const auto found = lower_bound({name, folder});
    return found != order_.end() && key(*found) == Key(name, folder) ? std::optional(*found) : std::nullopt;
  }

  // By a path as it now leads.
  std::optional<size_t> find(const std::string& path) {
    const size_t start = path.rfind('/') + 1;
    return find(real_path(path.substr(0, start)), std::string_view(path).substr(start));
  }

  // One of that name, in any folder.
  std::optional<size_t> find_namesake(std::string_view name) {
    const auto found = lower_bound({name, ""});
    return found != order_.end() && list_.name(*found) == name ? std::optional(*found) : std::nullopt;
  }

 private:
  using Key = std::pair<std::string_view, std::string_view>;  // the name, and the folder's real path

  Key key(size_t index) { return {list_.name(index), real_path(list_.folder(index))}; }

  // Empty for a folder that is not there.
  const std::string& real_path(const std::string& folder) {
    const auto [entry, is_new] = real_paths_.try_emplace(folder);
    if (is_new) entry->second = real_folder(folder);
    return entry->second;
  }

  std::vector<uint32_t>::iterator lower_bound(const Key& wanted) {
    return std::ranges::lower_bound(order_, wanted, {}, [&](uint32_t index) { return key(index); });
  }

  const PictureList& list_;
  std::vector<uint32_t> order_;
  std::map<std::string, std::string> real_paths_;
};

}  // namespace thaw::core
