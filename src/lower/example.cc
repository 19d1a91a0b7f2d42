// The parsers of records: tf.Example and CSV.
#include "ops/example.h"

#include "lower/families.h"
#include "ops/csv.h"

namespace thaw::core {
namespace {

using DTypes = std::vector<DType>;

// The keys in the inputs from `first` up to `last`.
Strings known_keys(const Call& c, size_t first, size_t last) {
  Strings keys;
  for (size_t i = first; i < last; ++i) {
    const auto more = c.known(i, "feature names").elements<std::string>();
    keys.insert(keys.end(), more.begin(), more.end());
  }
  return keys;
}

Vals parse(Call& c, size_t first_default, Strings sparse_keys, Strings dense_keys, Strings ragged_keys = {}) {
  Vals inputs = c.range(first_default, c.count());
  inputs.insert(inputs.begin(), c[0]);
  return c.builder.add_all(op::parse_example, inputs,
                           {{"sparse_keys", std::move(sparse_keys)},
                            {"sparse_types", c.attrs.get_or("sparse_types", DTypes{})},
                            {"dense_keys", std::move(dense_keys)},
                            {"dense_shapes", c.attrs.get_or("dense_shapes", std::vector<Shape>{})},
                            {"ragged_keys", std::move(ragged_keys)},
                            {"ragged_types", c.attrs.get_or("ragged_value_types", DTypes{})},
                            {"ragged_split_types", c.attrs.get_or("ragged_split_types", DTypes{})}});
}

constexpr Lowering kLowerings[] = {
    {"ParseExample",
     [](Call& c) {
       const size_t first_dense = 2 + c.integer("Nsparse", 0);
       const size_t first_default = first_dense + c.integer("Ndense", 0);
       return parse(c, first_default, known_keys(c, 2, first_dense),
                    known_keys(c, first_dense, first_default));
     }},
    {"ParseExampleV2",
     [](Call& c) { return parse(c, 5, known_keys(c, 2, 3), known_keys(c, 3, 4), known_keys(c, 4, 5)); }},
    {"ParseSingleExample",
     [](Call& c) {
       return parse(c, 1, c.attrs.get<Strings>("sparse_keys"), c.attrs.get<Strings>("dense_keys"));
     }},
    {"DecodeCSV",
     [](Call& c) {
       return c.builder.add_all(op::decode_csv, c.inputs,
                                {{"delimiter", c.text("field_delim", ",")},
                                 {"quotes", c.flag("use_quote_delim", true)},
                                 {"missing", c.text("na_value", "")},
                                 {"columns", c.attrs.get_or("select_cols", Ints{})}});
     }},
};

}  // namespace

Family example_lowerings() { return kLowerings; }

}  // namespace thaw::core
