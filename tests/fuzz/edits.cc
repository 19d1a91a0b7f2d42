#include "fuzz/edits.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/convert.h"
#include "codecs/message.h"
#include "codecs/npy.h"

namespace thaw::core::fuzz {
namespace {

constexpr uint64_t kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5;

std::string encode_varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

bool is_printable(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c < 0x7f; });
}

// Adds the fields of one message, or none if it is not one.
void add_fields(std::string_view whole, std::string_view rest, int parent, std::vector<Field>& fields) {
  const size_t count = fields.size();
  const auto offset = [&] { return static_cast<size_t>(rest.data() - whole.data()); };
  while (!rest.empty()) {
    const size_t begin = offset();
    const uint64_t tag = take_varint(rest), number = tag >> 3, type = tag & 7;
    uint64_t size = type == kFixed64   ? 8
                    : type == kFixed32 ? 4
                    : type == kBytes   ? take_varint(rest)
                                       : UINT64_MAX;
    if (std::string_view after = rest; type == kVarint && !rest.empty()) {
      take_varint(after);
      size = rest.size() - after.size();
    }
    if (number == 0 || number > 99 || size > rest.size()) return fields.resize(count);
    const uint64_t place = (parent < 0 ? 0 : fields[parent].place) * 1021 + tag;
    fields.push_back({number, type, begin, offset(), offset() + size, parent, place});
    rest.remove_prefix(size);
  }
}

// A value in text, and the key before it.
struct Entry {
  size_t begin, value, end;
  uint64_t place;
};

bool is_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '-' || c == '.';
}

// Of a word, a string, or brackets with all that is in them.
size_t end_of_value(std::string_view text, size_t at) {
  if (is_word(text[at])) return std::find_if_not(text.begin() + at, text.end(), is_word) - text.begin();
  if (text[at] == '"') return std::min(text.find('"', at + 1), text.size() - 1) + 1;
  for (int depth = 0; at < text.size();) {
    const char c = text[at++];
    depth += (c == '[' || c == '{' || c == '(') - (c == ']' || c == '}' || c == ')');
    if (depth <= 0) break;
  }
  return at;
}

std::vector<Entry> list_entries(std::string_view text) {
  std::vector<Entry> entries;
  for (size_t at = 1; at < text.size(); ++at) {
    const size_t value = text.find_first_not_of(' ', at + 1);
    if ((text[at] != ':' && text[at] != '=') || value == text.npos) continue;
    const size_t begin = text.find_last_of(" \n,{", at) + 1;
    entries.push_back({begin, value, end_of_value(text, value),
                       std::hash<std::string_view>()(text.substr(begin, at - begin))});
  }
  return entries;
}

template <typename T>
void overwrite(std::string& bytes, size_t at, T value) {
  std::memcpy(bytes.data() + at, &value, std::min(sizeof value, bytes.size() - at));
}

}  // namespace

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return UINT64_MAX;
}

std::string encode_field(uint64_t number, uint64_t wire_type, std::string_view content) {
  return encode_varint(number << 3 | wire_type) + (wire_type == kBytes ? encode_varint(content.size()) : "") +
         std::string(content);
}

std::vector<Field> list_fields(std::string_view message) {
  std::vector<Field> fields;
  add_fields(message, message, -1, fields);
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::string_view content = message.substr(fields[i].content, fields[i].end - fields[i].content);
    if (fields[i].wire_type == kBytes && !is_printable(content))
      add_fields(message, content, static_cast<int>(i), fields);
  }
  return fields;
}

void Editor::edit(std::string& bytes) {
  if (bytes.empty() || one_in(24)) return edit_bytes(bytes, 64);
  if (is_npy(bytes) && !one_in(8)) return edit_array(bytes);
  if (is_text(bytes)) return edit_text(bytes);
  if (const std::vector<Field> fields = list_fields(bytes); !fields.empty())
    return edit_message(bytes, fields);
  one_in(2) ? edit_numbers(bytes) : edit_bytes(bytes, one_in(4) ? 16 : 0);
}

// With no growth the size stays as it is, and so do the offsets that a file has of its own parts.
void Editor::edit_bytes(std::string& bytes, size_t most_growth) {
  const size_t size = bytes.size();
  const size_t begin = most_growth == 0 && size > 0 ? below(size) : 0;
  std::string piece = bytes.substr(begin, most_growth == 0 ? 32 : size);
  const size_t length = piece.size();
  piece.resize(std::max<size_t>(length + most_growth, 1));
  const size_t changed = mutate_(reinterpret_cast<uint8_t*>(piece.data()), length, piece.size());
  bytes.replace(begin, length, piece, 0, most_growth == 0 ? length : changed);
}

void Editor::edit_message(std::string& bytes, const std::vector<Field>& fields) {
  const auto whole = [&](const Field& field) { return bytes.substr(field.begin, field.end - field.begin); };
  const auto family = [&](const Field& field) { return field.parent < 0 ? 0 : ~fields[field.parent].place; };
  for (int i = 0; i < 16; ++i) {
    const Field& field = fields[below(fields.size())];
    remember(field.place, whole(field));
    remember(family(field), whole(field));
  }
  const size_t choice = below(20);
  const Field* field = choice < 6 ? &fields[below(fields.size())] : &pick_leaf(bytes, fields);
  std::string changed;  // nothing removes the field
  if (choice == 1) changed = whole(*field) + whole(*field);
  if (choice == 2) changed = whole(*field) + recall(family(*field));
  if (choice == 3 || choice == 4 || choice == 6) changed = recall(field->place);
  if (choice == 5 || choice == 7) {
    // Another of this message's names or values, as when an input is connected elsewhere.
    const Field* other = field;
    for (int i = 0; i < 64 && (other == field || other->place != field->place); ++i)
      other = &fields[below(fields.size())];
    changed = whole(*other);
  }
  if (choice > 7) {
    const std::string content = bytes.substr(field->content, field->end - field->content);
    changed = encode_field(field->number, field->wire_type, edited_content(*field, content));
  }
  for (; field->parent >= 0; field = &fields[field->parent]) {
    const Field& parent = fields[field->parent];
    changed = encode_field(parent.number, kBytes,
                           bytes.substr(parent.content, field->begin - parent.content) + changed +
                               bytes.substr(field->end, parent.end - field->end));
  }
  bytes.replace(field->begin, field->end - field->begin, changed);
}

// Each kind of field is as likely as any other, however many there are of it, but names are seldom picked.
const Field& Editor::pick_leaf(std::string_view bytes, const std::vector<Field>& fields) {
  std::vector<bool> is_parent(fields.size());
  for (const Field& field : fields) {
    if (field.parent >= 0) is_parent[field.parent] = true;
  }
  const bool takes_text = one_in(6);
  std::map<uint64_t, std::vector<const Field*>> kinds;
  for (size_t i = 0; i < fields.size(); ++i) {
    const Field& field = fields[i];
    const bool is_text =
        field.wire_type == kBytes && is_printable(bytes.substr(field.content, field.end - field.content));
    if (!is_parent[i] && (takes_text || !is_text)) kinds[field.place].push_back(&field);
  }
  if (kinds.empty()) return fields.back();
  const auto& kind = std::next(kinds.begin(), static_cast<int>(below(kinds.size())))->second;
  return *kind[below(kind.size())];
}

std::string Editor::edited_content(const Field& field, std::string content) {
  std::string_view rest = content;
  if (field.wire_type == kVarint)
    return encode_varint(awkward_integer(static_cast<int64_t>(take_varint(rest))));
  if (content.empty() || (field.wire_type == kBytes && (is_printable(content) || one_in(6)))) {
    edit_bytes(content, 8);
  } else if (field.wire_type != kBytes || (content.size() % 4 == 0 && !one_in(3))) {
    edit_numbers(content);
  } else {
    // One of a list of varints.
    for (size_t skipped = below(content.size()); content.size() - rest.size() < skipped;) take_varint(rest);
    const size_t begin = content.size() - rest.size();
    const auto old = static_cast<int64_t>(take_varint(rest));
    content.replace(begin, content.size() - rest.size() - begin, encode_varint(awkward_integer(old)));
  }
  return content;
}

void Editor::edit_text(std::string& text) {
  const std::vector<Entry> entries = list_entries(text);
  const size_t choice = entries.empty() ? 0 : below(10);
  if (choice < 4) {
    const size_t digit = text.find_first_of("0123456789", below(text.size()));
    if (digit == text.npos) return edit_bytes(text, 16);
    const size_t begin = text.find_last_not_of("-.0123456789", digit) + 1;
    text.replace(begin, text.find_first_not_of("-.0123456789", digit) - begin,
                 one_in(6) ? fmt::format("{}", awkward_real())
                           : std::to_string(awkward_integer(std::strtoll(&text[begin], nullptr, 10))));
  } else if (choice == 4 && text.starts_with('<')) {
    const size_t begin = text.rfind('\n', below(text.size())) + 1;
    const std::string line = text.substr(begin, text.find('\n', begin) + 1 - begin);
    text.replace(begin, line.size(), one_in(2) ? line + line : "");
  } else {
    const auto value = [&](const Entry& entry) { return text.substr(entry.value, entry.end - entry.value); };
    for (int i = 0; i < 16; ++i) {
      const Entry& entry = entries[below(entries.size())];
      remember(entry.place, value(entry));
    }
    const Entry& entry = entries[below(entries.size())];
    if (choice == 5) {
      text.insert(entry.begin + (text[entry.begin] == '"'), "x");  // as if it were missing
    } else {
      const uint64_t place = choice == 6 ? entries[below(entries.size())].place : entry.place;
      text.replace(entry.value, entry.end - entry.value, recall(place));
    }
  }
}

// Gives it another element or another shape.
void Editor::edit_array(std::string& bytes) {
  Tensor array = decode_npy(bytes, nullptr).clone();
  if (array.size() > 0 && !one_in(3)) {
    const auto index = static_cast<int64_t>(below(array.size()));
    const int64_t old = is_integer(array.dtype()) ? array.to_ints()[index] : 0;
    if (array.dtype() == DType::string) {
      edit(array.data<std::string>()[index]);
    } else {
      const Tensor number =
          is_float(array.dtype()) ? Tensor::scalar(awkward_real()) : Tensor::scalar(awkward_integer(old));
      copy_elements(convert(number, array.dtype()), 0, array, index, 1);
    }
  } else {
    Ints dims(array.shape().begin(), array.shape().end());
    const auto axis = dims.begin() + static_cast<int>(below(std::max<size_t>(dims.size(), 1)));
    if (dims.empty() || one_in(6)) {
      dims.insert(axis, static_cast<int64_t>(below(3)));
    } else if (one_in(6)) {
      dims.erase(axis);
    } else {
      *axis = array.size() == 0 ? awkward_integer(*axis)
              : one_in(3)       ? 0
                                : static_cast<int64_t>(below(*axis + 4));
    }
    require(Shape(dims).is_static() && Shape(dims).size() < 1 << 14, "the array is too large");
    Tensor resized = Tensor::zeros(array.dtype(), Shape(dims));
    copy_elements(array, 0, resized, 0, std::min(array.size(), resized.size()));
    array = resized;
  }
  const EncodedNpy encoded = encode_npy(array);
  bytes = encoded.header +
          std::string(reinterpret_cast<const char*>(encoded.body.bytes()), encoded.body.byte_size());
}

void Editor::edit_numbers(std::string& bytes) {
  size_t at = below(bytes.size());
  for (int i = 0; i < 3 && bytes[at] == 0; ++i) at = below(bytes.size());  // zeros are mostly padding
  const size_t width = size_t{1} << std::min<size_t>(below(5), one_in(2) ? 2 : 3);
  at -= at % width;
  int64_t old = 0;
  std::memcpy(&old, &bytes[at], std::min(width, bytes.size() - at));
  if (width == 4 && one_in(3)) return overwrite(bytes, at, static_cast<float>(awkward_real()));
  if (width == 8 && one_in(6)) return overwrite(bytes, at, awkward_real());
  const int64_t number = awkward_integer(old);
  std::memcpy(&bytes[at], &number, std::min(width, bytes.size() - at));
}

int64_t Editor::awkward_integer(int64_t near) {
  constexpr int kBits[] = {7, 8, 15, 16, 20, 30, 31, 31, 32, 32, 33, 40, 61, 62, 63, 63};
  const auto small = static_cast<int64_t>(below(5)) - 2;
  const auto power = static_cast<int64_t>(uint64_t{1} << kBits[below(std::size(kBits))]);
  const int64_t choices[] = {0,     small, near + small, static_cast<int64_t>(below(24)),
                             -near, power, power - 1,    small - power};
  return choices[below(std::size(choices))];
}

double Editor::awkward_real() {
  constexpr double kReals[] = {0, 1e-40, 1e-10, 0.5, 1, 1.5, 1e3, 3e9, 1e19, 3e38, INFINITY, NAN};
  return kReals[below(std::size(kReals))] * (one_in(3) ? -1 : 1);
}

void Editor::remember(uint64_t place, std::string_view value) {
  constexpr size_t kLongest = 1024, kMostKept = 512;
  std::vector<std::string>& values = seen_[place];
  if (value.size() > kLongest || std::ranges::count(values, value) > 0) return;
  (values.size() < kMostKept ? values.emplace_back() : values[below(kMostKept)]) = value;
}

std::string Editor::recall(uint64_t place) {
  const std::vector<std::string>& values = seen_[place];
  return values.empty() ? "" : values[below(values.size())];
}

}  // namespace thaw::core::fuzz
