#include "ops/lookup_table.h"

#include "base/text.h"
#include "ops/rows.h"

namespace thaw::core {

void LookupTable::declare(const Layout& layout, std::span<const Tensor> reserved) {
  std::call_once(declared_, [&] {
    layout_ = layout;
    values_ = Tensor::allocate(layout.value_type, Shape{0} + layout.value_shape);
    for (const Tensor& key : reserved)
      for_each_key(key, [&](int64_t, std::string_view bytes) { reserved_.emplace_back(bytes); });
  });
  require(layout_ == layout, "two tables of different kinds or types have the same name");
}

Shape LookupTable::shape_of_values(const Tensor& keys) const {
  const int batch_rank = keys.rank() - layout_.key_shape.rank();
  require(keys.dtype() == layout_.key_type && batch_rank >= 0 &&
              keys.shape().slice(batch_rank) == layout_.key_shape,
          "the table's keys are {}{}, and it was given {}", layout_.key_type, layout_.key_shape, keys);
  return keys.shape().slice(0, batch_rank) + layout_.value_shape;
}

void LookupTable::for_each_key(const Tensor& keys, FunctionRef<void(int64_t, std::string_view)> visit) const {
  const int64_t width = layout_.key_shape.size();
  for (int64_t i = 0; i < keys.size() / width; ++i) {
    if (keys.dtype() != DType::string) {
      visit(i, bytes_of(keys, i * width, width));
    } else if (width == 1) {
      visit(i, keys.data<std::string>()[i]);
    } else {
      std::string joined;
      for (const std::string& part : keys.elements<std::string>().subspan(i * width, width))
        joined += fmt::format("{}:{}", part.size(), part);
      visit(i, joined);
    }
  }
}

bool LookupTable::is_reserved(std::string_view key) const {
  return std::ranges::find(reserved_, key) != reserved_.end();
}

void LookupTable::require_usable(std::string_view key) const {
  require(!is_reserved(key), "a key is the one that marks the table's empty or deleted buckets");
}

void LookupTable::require_changing() const {
  require(layout_.kind != Kind::fixed, "the table cannot change once it is filled");
}

Tensor LookupTable::find(const Tensor& keys, const Tensor& fallback) const {
  require(is_ready(), "the table is empty, as nothing in the model initialises it");
  const Shape shape = shape_of_values(keys);
  const int64_t width = layout_.value_shape.size();
  require(fallback.dtype() == layout_.value_type && (fallback.size() == width || fallback.shape() == shape),
          "the table's values are {}{}, and the default is {}", layout_.value_type, layout_.value_shape,
          fallback);
  // TensorFlow's other tables accept a default for each key, and use the first for all.
  const int64_t fallback_step = layout_.kind == Kind::changing && fallback.shape() == shape ? width : 0;
  Tensor values = Tensor::allocate(layout_.value_type, shape);
  for_each_key(keys, [&](int64_t i, std::string_view key) {
    require_usable(key);
    const auto found = rows_.find(key);
    if (found == rows_.end()) {
      copy_elements(fallback, i * fallback_step, values, i * width, width);
    } else {
      copy_elements(values_, found->second * width, values, i * width, width);
    }
  });
  return values;
}

void LookupTable::store(std::string_view key, const Tensor& values, int64_t position) {
  const int64_t width = layout_.value_shape.size();
  if (const auto found = rows_.find(key); found != rows_.end()) {
    if (layout_.kind == Kind::fixed && !identical(values_.subrange(found->second * width, {width}),
                                                  values.subrange(position * width, {width}))) {
      fail("entry {} gives a second value to its key{}", position,
           layout_.key_type == DType::string ? " " + quote(key) : "");
    }
    return copy_elements(values, position * width, values_, found->second * width, width);
  }
  const int64_t row = free_rows_.empty() ? size() : free_rows_.back();
  if (row == values_.dim(0)) {
    Tensor larger = Tensor::allocate(values_.dtype(), Shape{2 * row + 1} + layout_.value_shape);
    copy_elements(values_, 0, larger, 0, values_.size());
    values_ = std::move(larger);
  }
  copy_elements(values, position * width, values_, row * width, width);
  rows_.emplace(key, row);
  if (!free_rows_.empty()) free_rows_.pop_back();
}

void LookupTable::insert(const Tensor& keys, const Tensor& values) {
  require_changing();
  require(values.dtype() == layout_.value_type && values.shape() == shape_of_values(keys),
          "the keys {} cannot have the values {} in a table of {}{}", keys, values, layout_.value_type,
          layout_.value_shape);
  for_each_key(keys, [&](int64_t i, std::string_view key) {
    require_usable(key);
    store(key, values, i);
  });
}

void LookupTable::import(const Tensor& keys, const Tensor& values) {
  // A dense table is saved as matrices with a row for each bucket, so only the sizes can be compared.
  const int64_t count = keys.size() / layout_.key_shape.size();
  require(keys.dtype() == layout_.key_type && values.dtype() == layout_.value_type &&
              keys.size() == count * layout_.key_shape.size() &&
              values.size() == (Shape{count} + layout_.value_shape).size(),
          "a table from {}{} to {}{} cannot take the keys {} and the values {}", layout_.key_type,
          layout_.key_shape, layout_.value_type, layout_.value_shape, keys, values);
  if (layout_.kind == Kind::fixed && is_filled_) {
    return require(count == size(), "the table was already filled with other entries");
  }
  rows_.clear();
  free_rows_.clear();
  rows_.reserve(count);
  for_each_key(keys, [&](int64_t i, std::string_view key) {
    if (!is_reserved(key)) store(key, values, i);
  });
  is_filled_ = true;
}

void LookupTable::remove(const Tensor& keys) {
  require_changing();
  shape_of_values(keys);
  for_each_key(keys, [&](int64_t, std::string_view key) {
    require_usable(key);
    if (const auto found = rows_.find(key); found != rows_.end()) {
      free_rows_.push_back(found->second);
      rows_.erase(found);
    }
  });
}

std::pair<Tensor, Tensor> LookupTable::entries() const {
  if (layout_.kind == Kind::dense) refuse("exporting the buckets of a dense hash table is not supported");
  require(is_ready(), "the table is empty, as nothing in the model initialises it");
  Tensor keys = Tensor::allocate(layout_.key_type, {size()});
  Ints rows;
  for (const auto& [key, row] : rows_) {
    if (keys.dtype() == DType::string) {
      keys.data<std::string>()[rows.size()] = key;
    } else {
      key.copy(reinterpret_cast<char*>(keys.bytes()) + rows.size() * key.size(), key.size());
    }
    rows.push_back(row);
  }
  return {keys, take_rows(values_, rows)};
}

}  // namespace thaw::core
