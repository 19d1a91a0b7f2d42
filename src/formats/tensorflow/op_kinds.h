#pragma once

#include <string_view>

// What import needs to know of a TensorFlow op besides its lowering.

namespace thaw::core {

inline constexpr std::string_view kPlaceholderOps = "Placeholder PlaceholderV2";
// Their outputs are taken for inputs of the model.
inline constexpr std::string_view kPipelineOps =
    "IteratorGetNext IteratorGetNextSync QueueDequeue QueueDequeueV2 QueueDequeueMany QueueDequeueManyV2 "
    "QueueDequeueUpTo QueueDequeueUpToV2";
inline constexpr std::string_view kVocabularyOps =
    "InitializeTableFromTextFile InitializeTableFromTextFileV2";
inline constexpr std::string_view kDataflowOps =
    "Switch RefSwitch Merge RefMerge Enter RefEnter Exit RefExit NextIteration RefNextIteration LoopCond";

// "Switch" for "RefSwitch", and so on; any other op itself.
std::string_view plain_twin(std::string_view op);

// Whether it writes to the variable that is its first input.
bool is_update(std::string_view op);
bool is_optimizer(std::string_view op);
bool is_summary(std::string_view op);
bool is_random(std::string_view op);

// Why Thaw never runs it; empty for any other op.
std::string_view why_never_run(std::string_view op);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace thaw::core
