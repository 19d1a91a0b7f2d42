#include "ops/table.h"

#include <absl/strings/str_split.h>

#include "base/text.h"
#include "ops/lookup_table.h"
#include "ops/number_text.h"
#include "ops/rows.h"

namespace thaw::core {
namespace {

constexpr int64_t kLineNumber = -1;
constexpr int64_t kWholeLine = -2;

LookupTable::Layout layout_of(const Attrs& attrs, const Shape& key_shape) {
  using enum LookupTable::Kind;
  const std::string& kind = attrs.text("kind");
  require(kind == "fixed" || kind == "mutable" || kind == "dense", "a table cannot be {}", quote(kind));
  return {kind == "fixed" ? fixed : (kind == "dense" ? dense : changing), attrs.dtype("key_type"),
          attrs.dtype("value_type"), key_shape, attrs.get<Shape>("value_shape")};
}

void infer_table(Infer& in) {
  const LookupTable::Layout layout = layout_of(in.attrs, in.count() > 0 ? in.shape(0) : Shape{});
  if (!is_integer(layout.key_type) && layout.key_type != DType::string)
    refuse("a table with {} keys is not supported", layout.key_type);
  if (is_object(layout.value_type)) refuse("a table of {} values is not supported", layout.value_type);
  require(layout.value_shape.is_static() && layout.key_shape.size() != 0,
          "a table cannot have keys of shape {} and values of shape {}", layout.key_shape,
          layout.value_shape);
  for (int i = 0; i < in.count(); ++i) {
    require_dtype(in, i, layout.key_type);
    merge(layout.key_shape, in.shape(i));
  }
  Type handle{DType::resource, {}};
  // Only with scalar keys does the shape of a value tell that of a lookup.
  if (layout.key_shape.rank() == 0)
    handle.element = std::make_shared<const Type>(Type{layout.value_type, layout.value_shape});
  in.result(std::move(handle));
}

Tensor named_table(State& state, const std::string& name) {
  return state.resource<LookupTable>("table " + name);  // apart from the variables' names
}

void open_table(KernelCall& k) {
  std::vector<Tensor> reserved;
  for (int i = 0; i < k.count(); ++i) reserved.push_back(k[i]);
  const Tensor handle = named_table(k.state(), k.attrs.text("name"));
  handle.object<LookupTable>().declare(layout_of(k.attrs, k.count() > 0 ? k[0].shape() : Shape{}), reserved);
  k.set_output(0, handle);
}

void infer_write(Infer& in) { require_dtype(in, 0, DType::resource); }

void infer_find(Infer& in) {
  require_dtype(in, 0, DType::resource);
  const Type* value = in.element(0);
  in.result(in.dtype(2), value ? in.shape(1) + value->shape : Shape::unranked());
}

void infer_export(Infer& in) {
  require_dtype(in, 0, DType::resource);
  const Type* value = in.element(0);
  in.result(in.attrs.dtype("key_type"), {kUnknown});
  in.result(in.attrs.dtype("value_type"), value ? Shape{kUnknown} + value->shape : Shape::unranked());
}

void export_entries(KernelCall& k) {
  auto [keys, values] = k[0].object<LookupTable>().entries();
  require(keys.dtype() == k.output_type(0).dtype && values.dtype() == k.output_type(1).dtype,
          "the table maps {} to {}", keys.dtype(), values.dtype());
  k.set_output(0, std::move(keys));
  k.set_output(1, std::move(values));
}

// As TensorFlow reads them: carriage returns vanish, and the last line need not end.
Strings vocabulary_lines(std::string text, int64_t wanted) {
  std::erase(text, '\r');
  Strings lines = absl::StrSplit(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  if (wanted != -1) {
    require(wanted >= 0 && wanted <= std::ssize(lines), "the vocabulary should have {} lines, and has {}",
            wanted, lines.size());
    lines.resize(wanted);
  }
  const auto blank = std::ranges::find(lines, "");
  require(blank == lines.end(), "line {} of the vocabulary is empty", blank - lines.begin() + 1);
  return lines;
}

Tensor vocabulary_column(const Strings& lines, int64_t column, DType dtype, const Attrs& attrs) {
  const int64_t offset = attrs.integer("offset");
  Tensor values = Tensor::allocate(dtype, {std::ssize(lines)});
  if (column == kLineNumber) {
    int64_t number = offset;
    for (int64_t& value : values.elements<int64_t>()) value = number++;
    return values;
  }
  Strings fields = lines;
  for (size_t i = 0; column != kWholeLine && i < lines.size(); ++i) {
    const std::vector<absl::string_view> all = absl::StrSplit(lines[i], attrs.text("delimiter")[0]);
    require(column < std::ssize(all), "line {} of the vocabulary has no column {}", i + 1, column + 1);
    fields[i] = std::string(all[column]);
  }
  if (dtype == DType::string) return string_vector(std::move(fields));
  parse_numbers(fields, values);
  // TensorFlow shifts the int32 fields too, and no others.
  if (dtype == DType::int32) {
    for (int32_t& value : values.elements<int32_t>()) value += static_cast<int32_t>(offset);
  }
  return values;
}

void infer_read_text(Infer& in) {
  require_dtype(in, 0, DType::resource);
  require_dtype(in, 1, DType::string);
  require(in.attrs.text("delimiter").size() == 1, "the delimiter should be one character");
  require(in.attrs.integer("key_column") >= kWholeLine && in.attrs.integer("value_column") >= kWholeLine,
          "a column's index cannot be below {}", kWholeLine);
}

void read_text(KernelCall& k) {
  LookupTable& table = k[0].object<LookupTable>();
  const LookupTable::Layout& layout = table.layout();
  require(layout.kind == LookupTable::Kind::fixed, "a mutable table cannot be filled from a file");
  // Tables that are shared by name each have an initializer.
  if (table.is_ready()) return;
  const Strings lines = vocabulary_lines(k[1].item<std::string>(), k.attrs.integer("lines"));
  table.import(vocabulary_column(lines, k.attrs.integer("key_column"), layout.key_type, k.attrs),
               vocabulary_column(lines, k.attrs.integer("value_column"), layout.value_type, k.attrs));
}

}  // namespace

const OpDef op::table{.name = "Table",
                      .operands = {0, 2},
                      .infer = infer_table,
                      .reference = open_table,
                      .effects = kReadsState};

const OpDef op::table_find{
    .name = "TableFind",
    .operands = {3},
    .infer = infer_find,
    .reference = [](KernelCall& k) { k.set_output(0, k[0].object<LookupTable>().find(k[1], k[2])); },
    .effects = kReadsState,
};

const OpDef op::table_insert{
    .name = "TableInsert",
    .operands = {3},
    .infer = infer_write,
    .reference =
        [](KernelCall& k) {
          LookupTable& table = k[0].object<LookupTable>();
          k.attrs.flag("replace") ? table.import(k[1], k[2]) : table.insert(k[1], k[2]);
        },
    .effects = kWritesState,
};

const OpDef op::table_remove{
    .name = "TableRemove",
    .operands = {2},
    .infer = infer_write,
    .reference = [](KernelCall& k) { k[0].object<LookupTable>().remove(k[1]); },
    .effects = kWritesState,
};

const OpDef op::table_size{
    .name = "TableSize",
    .operands = {1},
    .infer =
        [](Infer& in) {
          require_dtype(in, 0, DType::resource);
          in.result(DType::int64, {});
        },
    .reference = [](KernelCall& k) { *k.output().data<int64_t>() = k[0].object<LookupTable>().size(); },
    .effects = kReadsState,
};

const OpDef op::table_export{.name = "TableExport",
                             .operands = {1},
                             .infer = infer_export,
                             .reference = export_entries,
                             .effects = kReadsState};

const OpDef op::table_read_text{.name = "TableReadText",
                                .operands = {2},
                                .infer = infer_read_text,
                                .reference = read_text,
                                .effects = kWritesState};

}  // namespace thaw::core
