// Lookup tables.
#include "lower/table.h"

#include "lower/families.h"
#include "ops/table.h"

namespace thaw::core {
namespace {

Val table(Call& c, std::string kind) {
  const std::string shared_name = c.text("shared_name", "");
  const std::string name =
      fmt::format("{}/{}", c.text("container", ""), shared_name.empty() ? c.name : shared_name);
  return c.builder.add(op::table, c.inputs,
                       {{"name", name},
                        {"kind", std::move(kind)},
                        {"key_type", c.attrs.dtype("key_dtype")},
                        {"value_type", c.attrs.dtype("value_dtype")},
                        {"value_shape", c.attrs.get_or("value_shape", Shape{})}});
}

constexpr Lowering kLowerings[] = {
    {"HashTable HashTableV2 AnonymousHashTable", [](Call& c) { return table(c, "fixed"); }},
    {"MutableHashTable MutableHashTableV2 MutableHashTableOfTensors MutableHashTableOfTensorsV2",
     [](Call& c) { return table(c, "mutable"); }},
    {"MutableDenseHashTable MutableDenseHashTableV2", [](Call& c) { return table(c, "dense"); }},
    {"LookupTableFind LookupTableFindV2", [](Call& c) { return c.builder.add(op::table_find, c.inputs); }},
    {"LookupTableImport LookupTableImportV2 InitializeTable InitializeTableV2",
     [](Call& c) { return c.builder.add_all(op::table_insert, c.inputs, {{"replace", true}}); }},
    {"LookupTableInsert LookupTableInsertV2",
     [](Call& c) { return c.builder.add_all(op::table_insert, c.inputs, {{"replace", false}}); }},
    {"LookupTableRemoveV2", [](Call& c) { return c.builder.add_all(op::table_remove, c.inputs); }},
    {"LookupTableSize LookupTableSizeV2", [](Call& c) { return c.builder.add(op::table_size, c.inputs); }},
    {"LookupTableExport LookupTableExportV2",
     [](Call& c) {
       return c.builder.add_all(
           op::table_export, c.inputs,
           {{"key_type", c.attrs.dtype("Tkeys")}, {"value_type", c.attrs.dtype("Tvalues")}});
     }},
};

}  // namespace

Vals initialize_table_from_text(Call& call, Val contents) {
  return call.builder.add_all(op::table_read_text, {call[0], contents},
                              {{"key_column", call.attrs.integer("key_index")},
                               {"value_column", call.attrs.integer("value_index")},
                               {"lines", call.integer("vocab_size", -1)},
                               {"delimiter", call.text("delimiter", "\t")},
                               {"offset", call.integer("offset", 0)}});
}

Family table_lowerings() { return kLowerings; }

}  // namespace thaw::core
