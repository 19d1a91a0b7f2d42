#include "ops/csv.h"

#include "ops/number_text.h"
#include "ops/rows.h"

namespace thaw::core {
namespace {

// These two take a field from the start of `rest`, and leave the delimiter after it.
std::string take_plain(std::string_view& rest, char delimiter, bool has_quotes) {
  const std::string_view field = rest.substr(0, rest.find(delimiter));
  require(field.find_first_of(has_quotes ? "\"\r\n" : "\r\n") == std::string_view::npos,
          "a field that is not in quotes has a quote or a line end");
  rest.remove_prefix(field.size());
  return std::string(field);
}

std::string take_quoted(std::string_view& rest, char delimiter) {
  std::string field;
  while (true) {
    const size_t quote = rest.find('"', 1);
    require(quote != std::string_view::npos, "a field's quotes are not closed");
    field += rest.substr(1, quote - 1);
    rest.remove_prefix(quote + 1);
    if (rest.empty() || rest[0] == delimiter) return field;
    require(rest[0] == '"', "a quote inside a field must be doubled");
    field += '"';
  }
}

// What follows the first `most` fields is not looked at.
Strings split_record(std::string_view record, size_t most, const Attrs& attrs) {
  const char delimiter = attrs.text("delimiter")[0];
  const bool has_quotes = attrs.flag("quotes");
  Strings fields;
  for (std::string_view rest = record; !rest.empty() && fields.size() < most;) {
    if (rest[0] != '\r' && rest[0] != '\n') {
      fields.push_back(has_quotes && rest[0] == '"' ? take_quoted(rest, delimiter)
                                                    : take_plain(rest, delimiter, has_quotes));
    }
    if (!rest.empty()) rest.remove_prefix(1);
  }
  if (record.ends_with(delimiter) && fields.size() < most) fields.emplace_back();
  return fields;
}

void decode_record(KernelCall& k, int64_t row) {
  const Ints& columns = k.attrs.ints("columns");
  const size_t needed = columns.empty() ? k.output_count() : static_cast<size_t>(columns.back()) + 1;
  Strings fields = split_record(k[0].data<std::string>()[row], columns.empty() ? SIZE_MAX : needed, k.attrs);
  require(fields.size() == needed, "it should have {} fields, and has {}", needed, fields.size());
  for (int i = 0; i < k.output_count(); ++i) {
    const int64_t column = columns.empty() ? i : columns[i];
    std::string& field = fields[column];
    Tensor value = k.output(i).subrange(row, {});
    if (field.empty() || field == k.attrs.text("missing")) {
      require(k[i + 1].size() == 1, "field {} is missing, and has no default", column);
      copy_elements(k[i + 1], 0, value, 0, 1);
    } else if (value.dtype() == DType::string) {
      *value.data<std::string>() = std::move(field);
    } else {
      parse_numbers({&field, 1}, value);
    }
  }
}

void infer_decode(Infer& in) {
  require_dtype(in, 0, DType::string);
  require(in.attrs.text("delimiter").size() == 1, "the delimiter should be one character");
  const Ints& columns = in.attrs.ints("columns");
  require(columns.empty() || (std::ssize(columns) == in.count() - 1 && columns[0] >= 0 &&
                              std::ranges::adjacent_find(columns, std::greater_equal{}) == columns.end()),
          "the chosen columns should ascend, with one for each default");
  for (int i = 1; i < in.count(); ++i) {
    require(in.shape(i).size() <= 1, "a column's default cannot have the shape {}", in.shape(i));
    in.result(in.dtype(i), in.shape(0));
  }
}

void run_decode(KernelCall& k) {
  for (int i = 0; i < k.output_count(); ++i) k.output(i);
  for (int64_t row = 0; row < k[0].size(); ++row)
    with_context([&] { return fmt::format("record {}", row); }, [&] { decode_record(k, row); });
}

}  // namespace

const OpDef op::decode_csv{
    .name = "DecodeCsv", .operands = {2, Arity::kAny}, .infer = infer_decode, .reference = run_decode};

}  // namespace thaw::core
