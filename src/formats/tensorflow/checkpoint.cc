#include "formats/tensorflow/checkpoint.h"

#include <charconv>

#include "base/text.h"
#include "formats/tensorflow/checkpoint_formats.h"

namespace thaw::core {
namespace {

// `box` with every axis spelled out, checked against the tensor that it lies in.
Box resolved(Box box, const Shape& whole) {
  require(whole.is_static(), "it is stored with the shape {}", whole);
  if (box.start.empty()) return {Ints(whole.rank()), Ints(whole.begin(), whole.end())};
  require(std::ssize(box.start) == whole.rank(), "a slice with {} axes does not fit its shape {}",
          box.start.size(), whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    int64_t& length = box.length[axis];
    if (length == -1) length = whole[axis];
    require(box.start[axis] >= 0 && length >= 0 && box.start[axis] <= whole[axis] - length,
            "a slice lies outside its shape {}", whole);
  }
  return box;
}

Box overlap(Box a, const Box& b) {
  for (size_t axis = 0; axis < a.start.size(); ++axis) {
    const int64_t end = std::min(a.start[axis] + a.length[axis], b.start[axis] + b.length[axis]);
    a.start[axis] = std::max(a.start[axis], b.start[axis]);
    a.length[axis] = std::max<int64_t>(end - a.start[axis], 0);
  }
  return a;
}

// Where the element `index` of `part` is, in a tensor that holds the box `held`.
int64_t offset_in(const Box& held, const Box& part, int64_t index) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t axis = held.start.size(); axis-- > 0;) {
    offset += (part.start[axis] - held.start[axis] + index % part.length[axis]) * stride;
    index /= part.length[axis];
    stride *= held.length[axis];
  }
  return offset;
}

Tensor assemble(const Checkpoint::Stored& stored, const Box& wanted) {
  const Shape shape(wanted.length);
  Tensor whole;
  int64_t filled = 0;
  for (const Checkpoint::Piece& piece : stored.pieces) {
    const Box held = resolved(piece.box, stored.shape);
    if (held == wanted) return piece.load(shape);
    const Box part = overlap(held, wanted);
    const int64_t size = Shape(part.length).size();
    if (size == 0 && shape.size() > 0) continue;
    const Tensor source = piece.load(Shape(held.length));
    // Whole rows of one piece are contiguous, and can stay where they are.
    if (part == wanted && shape.slice(1) == source.shape().slice(1)) {
      return source.subrange(size > 0 ? offset_in(held, part, 0) : 0, shape);
    }
    if (!whole) whole = Tensor::zeros(source.dtype(), shape);
    for (int64_t i = 0; i < size; i += part.length.back()) {
      copy_elements(source, offset_in(held, part, i), whole, offset_in(wanted, part, i), part.length.back());
    }
    filled += size;
  }
  require(whole && filled == shape.size(), "its slices hold {} of its {} elements", filled, shape.size());
  return whole;
}

}  // namespace

Box parse_box(std::string_view shape_and_slice) {
  std::string_view rest = shape_and_slice.substr(shape_and_slice.rfind(' ') + 1);
  const auto take_number = [&] {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    require(error == std::errc(), "{} is not a slice", quote(shape_and_slice));
    rest.remove_prefix(std::min<size_t>(end - rest.data() + 1, rest.size()));
    return number;
  };
  Box box;
  while (!rest.empty()) {
    const bool is_whole_axis = rest.front() == '-';
    if (is_whole_axis) rest.remove_prefix(std::min<size_t>(2, rest.size()));
    box.start.push_back(is_whole_axis ? 0 : take_number());
    box.length.push_back(is_whole_axis ? -1 : take_number());
  }
  return box;
}

Checkpoint::Checkpoint(std::string prefix) : prefix_(std::move(prefix)) {
  const bool is_v2 = std::ranges::any_of(checkpoint_files(prefix_), [](const std::string& file) {
    return file.ends_with(".index") || is_data_shard(file);
  });
  catalog_ = is_v2 ? read_bundle_index(prefix_) : read_slice_files(prefix_);
}

const Checkpoint::Stored* Checkpoint::find(std::string_view key) const {
  const auto found = catalog_.find(key);
  return found == catalog_.end() ? nullptr : &found->second;
}

Tensor Checkpoint::read(std::string_view key, const Box& box) const {
  const Stored* stored = find(key);
  require(stored != nullptr, "the checkpoint {} has no {}", quote(prefix_), quote(key));
  return with_context([&] { return fmt::format("the saved tensor {}", quote(key)); },
                      [&] { return assemble(*stored, resolved(box, stored->shape)); });
}

}  // namespace thaw::core
