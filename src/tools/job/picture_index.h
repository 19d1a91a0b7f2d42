#pragma once

#include <algorithm>
#include <filesystem>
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
    for (size_t i = 0; i < list.size(); ++i) real_path(list.folder(i));
    std::ranges::sort(order_, [&](uint32_t a, uint32_t b) {
      return list.name(a) != list.name(b) ? list.name(a) < list.name(b)
                                          : std::pair(key(a), a) < std::pair(key(b), b);
    });
  }

  // The real paths of folders that the list does not spell in this way, wherever the spellings now lead.
  void set_meanings(const std::map<std::string, std::string>& meanings) {
    real_paths_.insert(meanings.begin(), meanings.end());
  }

  // Whether each picture is also earlier in the list.
  std::vector<bool> repeats() {
    std::vector<bool> repeated(order_.size());
    for (size_t i = 1; i < order_.size(); ++i) repeated[order_[i]] = key(order_[i]) == key(order_[i - 1]);
    return repeated;
  }

  // The first of its places in the list.
  std::optional<size_t> find(const std::string& path) {
    const Key wanted = key(path);
    const auto found = lower_bound(wanted);
    return found != order_.end() && key(*found) == wanted ? std::optional(*found) : std::nullopt;
  }

  // If the picture is no longer there, one of its name, which it may have become by a move.
  std::optional<size_t> find_moved(const std::string& path) {
    const auto [name, folder] = key(path);
    const auto found = lower_bound({name, ""});
    if (found == order_.end() || list_.name(*found) != name) return std::nullopt;
    std::error_code absent;
    const bool is_there = !folder.empty() && exists(std::filesystem::path(folder) / name, absent);
    return is_there ? std::nullopt : std::optional(*found);
  }

 private:
  using Key = std::pair<std::string_view, std::string_view>;  // the name, and the folder's real path

  Key key(size_t index) { return {list_.name(index), real_path(list_.folder(index))}; }
  Key key(const std::string& path) {
    const size_t start = path.rfind('/') + 1;
    return {std::string_view(path).substr(start), real_path(path.substr(0, start))};
  }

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
