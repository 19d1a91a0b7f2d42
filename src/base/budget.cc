#include "base/budget.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace thaw::core {
namespace {

constexpr double kMostBytes = 0x1p60;
constexpr std::string_view kPrefixes = "kmgt";

thread_local const std::shared_ptr<MemoryBudget>* thread_budget = nullptr;

std::shared_ptr<MemoryBudget>& process_budget() {
  static auto* const budget =
      new std::shared_ptr<MemoryBudget>;  // threads may allocate while the process exits
  return *budget;
}

struct Quantity {
  double number = NAN;
  std::string unit;  // in lower case
};

Quantity split_unit(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  Quantity quantity;
  const char* rest = std::from_chars(text.begin(), text.end(), quantity.number).ptr;
  for (const char letter : std::string_view(rest, text.end())) {
    if (letter != ' ') quantity.unit += letter >= 'A' && letter <= 'Z' ? char(letter - 'A' + 'a') : letter;
  }
  return quantity;
}

}  // namespace

size_t parse_size(std::string_view text) {
  auto [bytes, unit] = split_unit(text);
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.size() == 2 && unit.ends_with('i')) unit.pop_back();
  if (const size_t power = kPrefixes.find(unit); unit.size() == 1 && power != kPrefixes.npos) {
    bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
    unit.clear();
  }
  require(unit.empty() && bytes >= 1, "{} is not a size above zero, such as 512M or 2G", quote(text));
  return static_cast<size_t>(std::min(bytes, kMostBytes));
}

double parse_seconds(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {{"", 1},   {"s", 1},    {"sec", 1}, {"ms", 1e-3},
                                                            {"m", 60}, {"min", 60}, {"h", 3600}};
  const Quantity quantity = split_unit(text);
  const auto* unit = std::ranges::find(kUnits, quantity.unit, [](const auto& row) { return row.first; });
  require(unit != std::end(kUnits) && quantity.number > 0, "{} is not a number of seconds above zero",
          quote(text));
  return quantity.number * unit->second;
}

std::string describe_size(size_t bytes) {
  auto amount = static_cast<double>(bytes);
  const char* unit = "bytes";
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB"}) {
    if (amount < 1024) break;
    amount /= 1024;
    unit = larger;
  }
  return fmt::format("{} {}", std::round(amount * 10) / 10, unit);
}

void MemoryBudget::set_for_process(std::shared_ptr<MemoryBudget> budget) {
  process_budget() = std::move(budget);
}

MemoryBudget::Scope::Scope(const std::shared_ptr<MemoryBudget>& budget) : outer_(thread_budget) {
  if (budget) thread_budget = &budget;
}

MemoryBudget::Scope::~Scope() { thread_budget = outer_; }

bool MemoryBudget::take(size_t bytes) {
  size_t used = used_bytes_;
  do {
    if (bytes > most_bytes_ - used) return false;
  } while (!used_bytes_.compare_exchange_weak(used, used + bytes));
  return true;
}

std::shared_ptr<void> MemoryBudget::charge(size_t bytes) {
  const std::shared_ptr<MemoryBudget>& budget = thread_budget ? *thread_budget : process_budget();
  if (!budget) return nullptr;
  if (!budget->take(bytes)) {
    release_idle_blocks(*budget);
    if (!budget->take(bytes)) {
      fail("the memory limit of {} is passed: a tensor of {} is needed, with {} in use; raise {}",
           describe_size(budget->most_bytes_), describe_size(bytes), describe_size(budget->used_bytes_),
           budget->name_);
    }
  }
  return {budget.get(), [budget, bytes](void* /*budget*/) { budget->used_bytes_ -= bytes; }};
}

}  // namespace thaw::core
