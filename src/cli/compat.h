#pragma once

#include <string>
#include <vector>

// The commands that stand in for discontinued tools. Each takes the words after its name, in that tool's
// syntax.

namespace thaw::core {

void mo_command(const std::vector<std::string>& words);
// False if the plan failed its check.
bool convert_plan_command(const std::vector<std::string>& words);

}  // namespace thaw::core
