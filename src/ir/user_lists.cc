#include "ir/user_lists.h"

#include <mutex>
#include <unordered_map>

#include "base/fork_safe_mutex.h"

namespace thaw::core {
namespace {

using Users = std::vector<Node*>;

// So many entries at the end of a list are searched plainly. Hardly any list is longer, so the positions in
// those that are live here and not in every Value.
constexpr size_t kSearched = 256;

class Positions {
 public:
  // Of `user`, whose place the last entry is about to take.
  size_t take(const Users& users, const Node* user) {
    const std::lock_guard lock(mutex_);
    Hints& hints = hints_[&users];
    size_t position = take_hint(hints, users, user);
    // The entries without a hint are the latest, so this passes each of them once.
    if (position == users.size()) {
      while (users[--position] != user) hints.emplace(users[position], position);
    }
    hints.emplace(users.back(), position);
    return position;
  }

  void forget(const Users& users) {
    const std::lock_guard lock(mutex_);
    hints_.erase(&users);
  }

 private:
  using Hints = std::unordered_multimap<const Node*, size_t>;  // some may be stale

  static size_t take_hint(Hints& hints, const Users& users, const Node* user) {
    for (auto hint = hints.find(user); hint != hints.end(); hint = hints.find(user)) {
      const size_t position = hint->second;
      hints.erase(hint);
      if (position < users.size() && users[position] == user) return position;
    }
    return users.size();
  }

  ForkSafeMutex mutex_;
  std::unordered_map<const Users*, Hints> hints_;
};

Positions& positions() {
  static auto* const positions = new Positions;  // graphs may be freed while the process exits
  return *positions;
}

}  // namespace

void remove_user(Users& users, const Node* user) {
  size_t position = users.size() - 1;
  while (users[position] != user && users.size() - position < kSearched) --position;
  if (users[position] != user) position = positions().take(users, user);
  users[position] = users.back();
  users.pop_back();
  if (users.size() == kSearched) positions().forget(users);
}

void clear_users(Users& users) {
  if (users.size() > kSearched) positions().forget(users);
  users.clear();
}

}  // namespace thaw::core
