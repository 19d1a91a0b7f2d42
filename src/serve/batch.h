#pragma once

#include <span>

#include "serve/call.h"

namespace thaw::core::serve {

// Calls that run as one, with their rows end to end. A batch of one call may be any call.
class Batch {
 public:
  struct Member {
    Call call;
    ShouldStop should_stop;
    std::function<void(Response)> answer;
  };

  explicit Batch(Member first);

  size_t size() const { return members_.size(); }
  bool has_room() const;
  // Whether it fits, and the model is proved to keep its rows apart from the others'.
  bool takes(const Call& call) const;
  void add(Member member);

  // Answers every member. If the run fails each runs alone, so that the error goes to the one that caused it.
  void run();

 private:
  bool run_together();

  std::vector<Member> members_;
  bool is_open_;
  int64_t rows_ = 0;
  size_t bytes_ = 0;
};

}  // namespace thaw::core::serve
