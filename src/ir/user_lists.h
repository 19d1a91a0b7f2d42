#pragma once

#include <vector>

// Taking nodes out of a Value's list of users, in constant time however long that is: one constant may be
// read by every node of a graph. Appending needs no help.

namespace thaw::core {

class Node;

// Removes one entry, which must be there, and moves the last to its place.
void remove_user(std::vector<Node*>& users, const Node* user);
void clear_users(std::vector<Node*>& users);

}  // namespace thaw::core
