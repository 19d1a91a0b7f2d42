#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::core::fuzz {

// A field of a protobuf message, at any depth. No schema is needed: what parses as a message is taken for
// one.
struct Field {
  uint64_t number;
  uint64_t wire_type;
  size_t begin, content, end;  // offsets in the outermost message
  int parent;                  // -1 at the top
  uint64_t place;              // a hash of its number and those of its parents
};

// Parents come before their fields. Empty unless `message` is one.
std::vector<Field> list_fields(std::string_view message);
// Takes it off the front of `bytes`; UINT64_MAX if there is none.
uint64_t take_varint(std::string_view& bytes);
std::string encode_field(uint64_t number, uint64_t wire_type, std::string_view content);

// Makes small changes that keep a file well-formed, so that it gets past its parser.
class Editor {
 public:
  // libFuzzer's own mutator, which learns from the comparisons that it sees.
  using ByteMutator = size_t (*)(uint8_t* data, size_t size, size_t most);

  explicit Editor(ByteMutator mutate) : mutate_(mutate) {}

  void seed(unsigned seed) { random_.seed(seed); }
  size_t below(size_t count) { return random_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  // As a protobuf message, as text with keys and values (JSON, XML, protobuf), or as an array of numbers.
  // Fails on an .npy file that is damaged already.
  void edit(std::string& bytes);
  void edit_bytes(std::string& bytes, size_t most_growth);

 private:
  void edit_message(std::string& bytes, const std::vector<Field>& fields);
  const Field& pick_leaf(std::string_view bytes, const std::vector<Field>& fields);
  std::string edited_content(const Field& field, std::string content);
  void edit_text(std::string& text);
  void edit_array(std::string& bytes);
  void edit_numbers(std::string& bytes);
  int64_t awkward_integer(int64_t near);
  double awkward_real();
  void remember(uint64_t place, std::string_view value);
  std::string recall(uint64_t place);

  ByteMutator mutate_;
  std::mt19937 random_;
  // What other inputs had in the same field, or under the same key: their ops, attributes, layers and shapes.
  std::map<uint64_t, std::vector<std::string>> seen_;
};

}  // namespace thaw::core::fuzz
