#include "serve/batch.h"

namespace thaw::core::serve {
namespace {

// Each number of rows is compiled for, and an engine keeps 16 such.
constexpr int64_t kMostRows = 16;
// Of the inputs. A model with large ones gains nothing from more, and its memory grows with the rows.
constexpr size_t kMostBytes = size_t{2} << 20;

// The number of rows that all its feeds have; 0 if the proof does not apply to it.
int64_t rows_of(const Call& call) {
  if (!call.version->options().batches || call.version->obstacle_to_batching(*call.signature)) return 0;
  int64_t rows = 0;
  for (size_t i = 0; i < call.feeds.size(); ++i) {
    const Tensor& feed = call.feeds[i];
    const ArraySpec& input = call.signature->inputs[i];
    if (static_cast<bool>(feed) == input.has_fallback()) return 0;
    if (!feed) continue;
    if (feed.rank() == 0 || feed.size() == 0 || (rows > 0 && feed.dim(0) != rows)) return 0;
    rows = feed.dim(0);
  }
  return rows;
}

size_t bytes_of(const Call& call) {
  size_t bytes = 0;
  for (const Tensor& feed : call.feeds) bytes += feed ? feed.byte_size() : 0;
  return bytes;
}

bool have_equal_rows(const Tensor& a, const Tensor& b) {
  return !a || (a.dtype() == b.dtype() && a.shape().slice(1) == b.shape().slice(1));
}

Response respond(const Call& call, FunctionRef<std::vector<Tensor>(float& best_score)> compute) {
  try {
    float best_score = 0;
    const NamedArrays outputs = name_outputs(*call.signature, compute(best_score));
    return call.respond(outputs, best_score);
  } catch (...) {
    return current_error();
  }
}

}  // namespace

Batch::Batch(Member first) : is_open_(rows_of(first.call) > 0) { add(std::move(first)); }

bool Batch::has_room() const {
  // For another call like those that it has.
  return is_open_ && rows_ < kMostRows && bytes_ + bytes_ / size() <= kMostBytes;
}

bool Batch::takes(const Call& call) const {
  const Call& first = members_[0].call;
  const int64_t rows = rows_of(call);
  return is_open_ && call.signature == first.signature && rows > 0 && rows <= kMostRows - rows_ &&
         bytes_ + bytes_of(call) <= kMostBytes &&
         std::ranges::equal(call.feeds, first.feeds, have_equal_rows);
}

void Batch::add(Member member) {
  rows_ += rows_of(member.call);
  bytes_ += bytes_of(member.call);
  members_.push_back(std::move(member));
}

void Batch::run() {
  if (size() > 1 && run_together()) return;
  for (Member& member : members_) {
    const Call& call = member.call;
    member.answer(respond(call, [&](float& best_score) {
      return call.version->run(*call.signature, call.feeds, member.should_stop, &best_score);
    }));
  }
}

bool Batch::run_together() {
  const Call& first = members_[0].call;
  std::vector<Tensor> outputs;
  try {
    std::vector<Tensor> feeds(first.feeds.size());
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (!first.feeds[i]) continue;
      feeds[i] = Tensor::allocate(first.feeds[i].dtype(), Shape{rows_} + first.feeds[i].shape().slice(1));
      int64_t filled = 0;
      for (const Member& member : members_) {
        copy_elements(member.call.feeds[i], 0, feeds[i], filled, member.call.feeds[i].size());
        filled += member.call.feeds[i].size();
      }
    }
    outputs = first.version->run(*first.signature, std::move(feeds), [&] {
      return std::ranges::all_of(members_, [](const Member& member) { return member.should_stop(); });
    });
  } catch (const std::exception&) {
    return false;
  }
  if (std::ranges::any_of(outputs, [&](const Tensor& all) { return all.rank() == 0 || all.dim(0) != rows_; }))
    return false;

  int64_t done = 0;
  for (Member& member : members_) {
    const int64_t rows = rows_of(member.call);
    member.answer(respond(member.call, [&](float& /*best_score*/) {
      std::vector<Tensor> parts;
      for (const Tensor& all : outputs)
        parts.push_back(all.subrange(done * (all.size() / rows_), Shape{rows} + all.shape().slice(1)));
      return parts;
    }));
    done += rows;
  }
  return true;
}

}  // namespace thaw::core::serve
