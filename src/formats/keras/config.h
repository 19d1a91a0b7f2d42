#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace thaw::core::keras {

// A JSON value of a model's configuration. Copies are cheap. Python's tuples read as lists, however they were
// wrapped. A getter fails, naming the key, on a value of another kind; with a fallback it accepts null.
class Config {
 public:
  Config() = default;  // null
  // Accepts NaN and Infinity, as Python writes them.
  static Config parse(std::string_view json);
  static Config of_list(std::vector<Config> items);
  static Config of_members(std::vector<std::pair<std::string, Config>> members);
  // Stands for a tensor of the model among a call's arguments.
  static Config of_reference(int64_t index);

  explicit operator bool() const { return data_ != nullptr; }  // not null
  bool is_flag() const;
  bool is_number() const;
  bool is_integer() const;  // written without a point
  bool is_text() const;
  bool is_list() const;
  bool is_tuple() const;
  bool is_object() const;
  bool is_reference() const;

  // The member of that name; null if there is none. Spellings of different versions are separated by
  // spaces, and the first that is not null counts: config["units output_dim"].
  Config operator[](std::string_view spellings) const;
  Config at(size_t index) const;  // null past the end
  // Of a list, or the values of an object in the file's order; empty for anything else.
  const std::vector<Config>& items() const;
  const std::vector<std::string>& keys() const;
  size_t size() const { return items().size(); }
  // A copy with one member added or replaced.
  Config with(std::string_view key, Config value) const;
  // The same list, tuple or object with as many other items.
  Config with_items(std::vector<Config> items) const;

  bool flag() const;
  int64_t integer() const;  // also the index of a reference
  double number() const;
  const std::string& text() const;
  bool flag(bool fallback) const { return *this ? flag() : fallback; }
  int64_t integer(int64_t fallback) const { return *this ? integer() : fallback; }
  double number(double fallback) const { return *this ? number() : fallback; }
  std::string text(std::string_view fallback) const { return *this ? text() : std::string(fallback); }

  // A list, or one integer alone. Null gives none.
  Ints ints() const;
  // Exactly `count`; one integer alone is repeated, and null gives `fallback` each time.
  Ints ints(int count, int64_t fallback) const;
  // A list with null for an open dimension.
  Shape shape() const;
  DType dtype() const;
  // A number, text, nested lists of them, or a saved array (__numpy__, __tensor__), as this type.
  Tensor tensor(DType dtype) const;
  // The same with the array's own type, else bool, int32, float32 or string.
  Tensor tensor() const;

 private:
  struct Data;
  friend class ConfigParser;
  [[noreturn]] void fail_kind(std::string_view wanted) const;

  std::shared_ptr<const Data> data_;
  std::string key_;  // that it was looked up by, for messages
};

}  // namespace thaw::core::keras
